"""Configurations, values and failures as short text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kernel_tuner_core.search.outcome import Outcome

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the characters that a terminal would act on."""
    return _CONTROL.sub("?", text)


def value_text(name: str, value: Any) -> str:
    if isinstance(value, float | np.floating):
        text = f"{value:.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    else:
        text = printable(str(value))
    return f"{text} ms" if name == "time" else text


def settings_text(configuration: Mapping[str, Any]) -> str:
    return printable(", ".join(f"{name}={value}" for name, value in configuration.items()))


def values_text(values: Mapping[str, Any], names: Sequence[str]) -> str:
    return ", ".join(f"{name}={value_text(name, values[name])}" for name in names if name in values)


def headline(message: str) -> str:
    """The line of a failure's message that says most."""
    lines = [line.strip() for line in message.splitlines() if line.strip()] or [""]
    return printable(next((line for line in lines if re.search(r"\berror\b\W*:", line, re.I)), lines[0]))


def cause(outcome: Outcome) -> str:
    """The same for failures that differ only in their numbers or their temporary files."""
    return f"{outcome.status}: " + re.sub(r"\S*/\S*|-?\b\d[\w.+-]*", "…", headline(outcome.message))


def counts_text(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())
