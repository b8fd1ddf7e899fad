"""Checks on the options of strategies."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from kernel_tuner_core.errors import ProblemError, suggestion


def choice(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ProblemError(f"The option {name!r} cannot be {value!r}. {suggestion(str(value), known)}")
    return value


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        limits = f"from {least} " + ("up" if most == math.inf else f"to {most}")
        raise ProblemError(f"The option {name!r} must be a number {limits}, but got {value!r}.")
    return float(value)


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not number(name, value, least, most).is_integer():
        raise ProblemError(f"The option {name!r} must be a whole number, but got {value!r}.")
    return int(value)


def population_size(value: Any) -> int:
    return count("popsize", value, 1, 100_000)
