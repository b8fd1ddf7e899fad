"""`ktune run`: a script that was written for Kernel Tuner."""

import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernel_tuner_core.cli.exits import plain_warnings
from kernel_tuner_core.compat import aliases


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file or, with -m, a module.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGUMENTS", help="Passed to the script as they are.")
    ] = None,
    as_module: Annotated[bool, typer.Option("-m", help="Run a module, as `python -m` does.")] = False,
) -> None:
    """Run a Kernel Tuner script, unedited.

    As `python SCRIPT`, except that `import kernel_tuner` gives this tuner.

    \b
    Examples:
      ktune run vector_add.py
      ktune run tune_gemm.py --size 4096
      ktune run -m pytest test_kernels.py
    """
    if not (as_module or Path(script).is_file()):
        raise typer.BadParameter(f"There is no file {script!r}.", param_hint="SCRIPT")
    plain_warnings()
    aliases.install(as_kernel_tuner=True)
    sys.argv = [script, *(arguments or ())]
    sys.path.insert(0, str(Path.cwd() if as_module else Path(script).resolve().parent))
    try:
        if as_module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(str(Path(script).absolute()), run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        # Show the traceback that Python would, which starts in the script.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        raise typer.Exit(130 if isinstance(error, KeyboardInterrupt) else 1) from None
