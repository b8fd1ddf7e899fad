"""Tuning on a device."""

import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kernel_tuner_core.api.failures import stop_if_unbuildable
from kernel_tuner_core.api.kernel_options import BLOCK_SIZE_NAMES
from kernel_tuner_core.api.loop import drive
from kernel_tuner_core.api.plan import Plan
from kernel_tuner_core.errors import TuningWarning
from kernel_tuner_core.measure.device import DeviceInfo
from kernel_tuner_core.measure.evaluator import Evaluator, Method
from kernel_tuner_core.measure.finals import Verdict, decide
from kernel_tuner_core.measure.fingerprint import fingerprint
from kernel_tuner_core.measure.problem import Problem
from kernel_tuner_core.report.progress import Display
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.search.journal import Journal
from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.session import Session, Trial
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.cache import CacheJournal


def measure(
    problem: Problem,
    space: SearchSpace,
    method: Method,
    plan: Plan,
    display: Display,
    *,
    cache: Path | None = None,
    parallel: bool | int | str | None = None,
) -> Result:
    with ExitStack() as stack:
        evaluator = stack.enter_context(Evaluator(problem, space.names, method))
        space = _fitted(space, problem, evaluator.device)
        journal = cache and stack.enter_context(_journal(cache, problem, space, method, evaluator.device))
        session = stack.enter_context(plan.session(space, method, journal))
        return drive(session, DeviceJudge(problem.name, evaluator, session, journal), display)


def _fitted(space: SearchSpace, problem: Problem, device: DeviceInfo) -> SearchSpace:
    """As in Kernel Tuner, oversized work-groups leave the space if they go by the usual names."""
    tuned = [name for name in problem.kernels[0].group_size_macros if name in space.names]
    if len(space.groups) > 1 or not (tuned and device.max_group_size and set(tuned) <= set(BLOCK_SIZE_NAMES)):
        return space
    if math.prod(max(space.parameters[name]) for name in tuned) <= device.max_group_size:
        return space
    limit = f"{' * '.join(tuned)} <= {device.max_group_size}"
    return SearchSpace(space.parameters, [*space.restrictions, limit])


def _journal(
    path: Path, problem: Problem, space: SearchSpace, method: Method, device: DeviceInfo
) -> CacheJournal:
    return CacheJournal(
        path,
        device_name=device.name,
        kernel_name=problem.name,
        problem_size=problem.kernels[0].geometry.size.given,
        parameters=space.parameters,
        objectives=method.objectives,
        fingerprint=fingerprint(problem, next(iter(space)), flush_cache=method.flush_cache),
    )


class DeviceJudge:
    def __init__(self, name: str, evaluator: Evaluator, session: Session, journal: Journal | None) -> None:
        self.title = f"{evaluator.device.notice}\nTuning {name} on {evaluator.device.name}".lstrip()
        self.name = name
        self.problem_size = evaluator.stager.problem.kernels[0].geometry.size.given
        self.device: Mapping[str, Any] = {"device_name": evaluator.device.name, **evaluator.device.details}
        self._evaluator, self._session, self._journal = evaluator, session, journal
        self._measured = False

    def wanted(self, waiting: int) -> int:
        if waiting and not self._evaluator.builds_overlap:
            return 0
        return self._evaluator.lookahead(self._session.adaptive) - waiting

    def prepare(self, trials: list[Trial]) -> None:
        self._evaluator.prepare([trial.configuration for trial in trials])

    def judge(self, trial: Trial, best: float) -> Outcome:
        self._measured = True
        if self._journal is not None and not self._evaluator.method.isolate:
            self._journal.begin(trial.configuration)
        return self._evaluator.evaluate(trial.configuration, best)

    def can_go_on(self) -> bool:
        stop_if_unbuildable(self._session, self._evaluator.stager)
        if self._evaluator.broken:
            flag = "isolate=true" if self._evaluator.stager.bench.backend.first_index else "isolate=True"
            message = (
                f"The run stops here: {self._session.history[-1][0].configuration} left the device unusable, "
                f"and it cannot be replaced within this process. With {flag} the run would go on."
            )
            warnings.warn(message, TuningWarning, stacklevel=2)
        return not self._evaluator.broken

    def verdict(self) -> Verdict | None:
        return decide(self._session, self._evaluator, stored=not self._measured)
