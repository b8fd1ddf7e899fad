"""The `ktune` command. A command imports what it needs when it runs, so that `--help` is instant."""

import sys
from typing import Annotated

import typer

from kernel_tuner_core.cli import devices, run
from kernel_tuner_core.errors import ProblemError, TuningError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(devices.devices)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ktune {version('kernel-tuner-bridge')}")
        raise typer.Exit


@app.callback()
def _ktune(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tune GPU kernels.

    \b
    Examples:
      ktune devices          see what can run here
      ktune run script.py    run a Kernel Tuner script, unedited
    """


def main() -> None:
    try:
        app(prog_name="ktune")
    except (ProblemError, TuningError) as error:
        sys.exit(f"ktune: {error}")
