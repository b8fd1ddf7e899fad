"""What a run gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernel_tuner_core.search.outcome import Objective, Outcome
from kernel_tuner_core.storage.records import to_record


@dataclass(frozen=True)
class Tried:
    configuration: dict[str, Any]
    outcome: Outcome

    @property
    def record(self) -> dict[str, Any]:
        return to_record(self.configuration, self.outcome)


@dataclass(frozen=True, repr=False)
class Result:
    trials: tuple[Tried, ...]
    """In the order tried."""
    objectives: tuple[Objective, ...]
    front: tuple[Tried, ...]
    """The winner alone, or with several objectives the Pareto front."""
    ties: tuple[Tried, ...] = ()
    """The finalists that the winner did not beat."""
    estimate: float | None = None
    """The winner's objective when it was measured again in the finals."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of `estimate`."""
    seconds: float = 0.0
    device: Mapping[str, Any] = field(default_factory=dict)
    """`device_name`, and the backend's versions and limits."""

    @property
    def best(self) -> Tried:
        return self.front[0]

    @property
    def failures(self) -> list[Tried]:
        return [tried for tried in self.trials if not tried.outcome.correct]

    @property
    def table(self) -> list[dict[str, Any]]:
        """A flat record for each trial."""
        return [tried.record for tried in self.trials]

    def __repr__(self) -> str:
        return f"<Result of {len(self.trials)} trials, best {self.best.configuration}>"
