"""A result as a table in a terminal or a pipe."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from kernel_tuner_core.report import summary
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.report.wording import headline, printable, settings_text

_MOST_VALUES = 4
_MOST_CAUSES = 5
_UNBOUNDED = 1_000_000


def print_result(result: Result, top: int) -> None:
    console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(printable(summary.title(result)), style="bold")
    if result.front:
        _print_table(console, *summary.leader_rows(result, top, _MOST_VALUES))
        parameters = summary.varied(result)
        if fixed := {
            name: value for name, value in result.best.configuration.items() if name not in parameters
        }:
            console.print(f"Not varied: {settings_text(fixed)}")
    console.print(printable("\n".join([*summary.gain_lines(result), *summary.closing_lines(result)])))
    groups = summary.failure_groups(result)
    for group in groups[:_MOST_CAUSES]:
        outcome = group[0].outcome
        console.print(
            f"{len(group):>7} {outcome.status}  {headline(summary.abridged(outcome.message))}".rstrip()
        )
    if rest := groups[_MOST_CAUSES:]:
        console.print(f"{sum(map(len, rest)):>7} with {len(rest)} other causes")


def _print_table(console: Console, headings: Sequence[str], *rows: Sequence[str]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    for row in rows:
        table.add_row(*row, style="bold" if row[0] == "best" else None)
    if not console.is_terminal:
        console.width = _UNBOUNDED  # A pipe gets each row on one line.
    console.print(table, soft_wrap=False)
