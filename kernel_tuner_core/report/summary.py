"""The end of a run in a few lines: the winners, and how sure that is."""

from collections.abc import Sequence

from kernel_tuner_core.report.result import Result, Tried
from kernel_tuner_core.report.wording import counts_text, settings_text, value_text, values_text

_ROWS = 5


def leaders(result: Result) -> list[tuple[str, Tried]]:
    """The rows of the table of winners, each with its label."""
    if len(result.objectives) > 1:
        return [("front", tried) for tried in result.front]
    rows = [("best", result.best), *(("tie", tried) for tried in result.ties)]
    listed = {id(tried) for _, tried in rows}
    others = [tried for tried in result.trials if tried.outcome.correct and id(tried) not in listed]
    others.sort(key=lambda tried: result.objectives[0].cost(tried.outcome))
    return rows + [("", tried) for tried in others[: max(0, _ROWS - len(rows))]]


def winner_lines(result: Result, shown: Sequence[str]) -> list[str]:
    return [
        f"{label}: {settings_text(tried.configuration)}, {values_text(tried.outcome.values, shown)}"
        for label, tried in leaders(result)
        if label
    ]


def closing_lines(result: Result) -> list[str]:
    lines = []
    if result.interval is not None:
        name = result.objectives[0].name
        low, high, estimate = (value_text(name, value) for value in (*result.interval, result.estimate))
        lines.append(f"Measured again, the winner has {name} = {estimate} (95% interval {low} to {high}).")
    counts = counts_text(tried.outcome for tried in result.trials)
    return [*lines, f"{len(result.trials)} trials in {result.seconds:.1f} s: {counts}."]
