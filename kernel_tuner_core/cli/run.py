"""`ktune run`: a script that was written for Kernel Tuner."""

import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernel_tuner_core.compat import aliases


def run(
    script: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, metavar="SCRIPT", help="A Python file.")
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGUMENTS]...", help="Passed to the script as they are.")
    ] = None,
) -> None:
    """Run a Kernel Tuner script, unedited.

    As `python SCRIPT`, except that `import kernel_tuner` gives this tuner.

    \b
    Examples:
      ktune run vector_add.py
      ktune run tune_gemm.py --size 4096
    """
    aliases.install(as_kernel_tuner=True)
    sys.argv = [str(script), *(arguments or ())]
    sys.path.insert(0, str(script.resolve().parent))
    filename = str(script.absolute())
    try:
        runpy.run_path(filename, run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        # Show the traceback that Python would, which starts in the script.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != filename:
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        raise typer.Exit(130 if isinstance(error, KeyboardInterrupt) else 1) from None
