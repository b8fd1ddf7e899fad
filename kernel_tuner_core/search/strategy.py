"""What a session needs from a strategy, and what it offers one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from kernel_tuner_core.search.outcome import Objective, Outcome, Status
from kernel_tuner_core.space import Row, SearchSpace

Prior = Sequence[tuple[dict[str, object], Outcome]]
"""The results of one earlier run. Its configurations need not lie in this space."""

INVALID = Outcome(Status.CONSTRAINTS, message="The configuration breaks a restriction.")
"""What a strategy hears of a row outside the space, which is never run and costs no trial."""


@dataclass(frozen=True)
class Search:
    """Everything that a strategy is given when it starts."""

    space: SearchSpace
    rng: np.random.Generator
    """The only source of chance, so that a seed repeats a run."""
    objectives: tuple[Objective, ...] = (Objective(),)
    budget: int | None = None
    """The most trials that there will be, if that is known."""
    start: Row | None = None
    """A valid row that the user wants tried first."""
    priors: Sequence[Prior] = ()
    spent: Callable[[], float] = lambda: 0.0
    """The share of the trials or of the time that is gone, from 0 to 1."""
    has_stop: bool = False
    """Whether a stop condition will end the search, so that a strategy that has converged should go on."""
    may_stop_early: bool = False
    """Whether it may end before the budget is spent, so that the order of the trials matters."""

    def cost(self, outcome: Outcome) -> float:
        """The first objective, such that lower is better and a failure is infinite."""
        return self.objectives[0].cost(outcome)


class Strategy(Protocol):
    """Proposes rows and hears outcomes. It never calls a backend and never owns the loop.

    A strategy that sets `adaptive = False` promises that outcomes do not change its proposals.
    """

    def propose(self, n: int) -> Sequence[Row]:
        """Up to `n` rows. None means "wait" while trials are in flight, and otherwise "done"."""

    def hear(self, row: Row, outcome: Outcome) -> None:
        """Called once for each proposal, in any order. A repeated or invalid row is answered for free."""


@runtime_checkable
class Closeable(Protocol):
    """A strategy that holds something, such as a thread, until the session ends."""

    def close(self) -> None: ...


StrategyFactory = Callable[[Search], Strategy]
