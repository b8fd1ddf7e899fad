"""The time that stop conditions see."""

import time
from typing import Protocol

from kernel_tuner_core.search.outcome import Outcome


class Clock(Protocol):
    def elapsed(self) -> float:
        """Seconds since the search began."""

    def count(self, outcome: Outcome) -> None:
        """Learn of a trial that has ended."""


class WallClock:
    def __init__(self) -> None:
        self._start = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def count(self, outcome: Outcome) -> None:
        """Its time has already passed."""


class SimulatedClock:
    """The time that the trials took when they were measured, for replay."""

    def __init__(self) -> None:
        self._milliseconds = 0.0

    def elapsed(self) -> float:
        return self._milliseconds / 1000

    def count(self, outcome: Outcome) -> None:
        self._milliseconds += outcome.spent.total
