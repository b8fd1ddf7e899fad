"""A problem's place in the tuning database."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kernel_tuner_core.measure.device import DeviceInfo
from kernel_tuner_core.measure.fingerprint import code_of, sizes_of, source_of, spelt
from kernel_tuner_core.measure.problem import Problem
from kernel_tuner_core.report.result import Result, Tried
from kernel_tuner_core.search.outcome import Objective, Outcome, Status
from kernel_tuner_core.search.strategy import Prior
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.database import (
    Database,
    Key,
    digest,
    objective_text,
    problem_text,
    space_digest,
)


@dataclass(frozen=True)
class Memory:
    database: Database
    key: Key

    def winner(self, space: SearchSpace) -> Tried | None:
        entry = self.database.lookup(self.key)
        # A restriction that is a closure may have changed with no change to its text.
        if entry is None or (configuration := entry.configuration_in(space.parameters)) not in space:
            return None
        values = {} if entry.value is None else {self.key.objective.partition(" ")[2]: entry.value}
        return Tried(configuration, Outcome(Status.CORRECT, values))

    def priors(self) -> list[Prior]:
        return [entry.prior for entry in self.database.near(self.key)]

    def keep(self, result: Result) -> None:
        value = result.best.outcome.values[result.objectives[0].name]
        trials = [(tried.configuration, tried.outcome) for tried in result.trials]
        self.database.remember(self.key, result.name, result.best.configuration, value, trials)


def database_from(given: Any) -> Database | None:
    """True names the user's own, and False none."""
    if given is None or given is False:
        return None
    return given if isinstance(given, Database) else Database(None if given is True else given)


def key_of(
    problem: Problem, space: SearchSpace, device: DeviceInfo, parts: Iterable[Any], objective: Objective
) -> Key:
    """`parts` are the arguments that tell one problem from another."""
    restrictions = [r if isinstance(r, str) else source_of(r) for r in space.restrictions]
    return Key(
        digest(_texts(problem, next(iter(space)))),
        device.name,
        device.driver,
        problem_text(parts),
        space_digest(space.parameters, restrictions),
        objective_text(objective),
    )


def _texts(problem: Problem, example: Mapping[str, Any]) -> list[str]:
    geometries = [sizes_of(kernel.geometry) for kernel in problem.kernels]
    for sizes in geometries:
        # A size given as a number is left out, so that another size of the same kernel is a near entry.
        sizes[0] = [size for size in sizes[0] or () if not size.isdecimal()]
    return [problem.name, spelt(code_of(problem, example)), spelt(geometries)]
