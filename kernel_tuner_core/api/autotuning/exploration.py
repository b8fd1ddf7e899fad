"""The search for one key, a trial at a time, between an application's own launches."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernel_tuner_core.api.loop import Loop
from kernel_tuner_core.api.measuring import DeviceJudge
from kernel_tuner_core.api.plan import Plan
from kernel_tuner_core.errors import ProblemError, TuningError
from kernel_tuner_core.measure.device import VariantError
from kernel_tuner_core.measure.evaluator import Evaluator, Method
from kernel_tuner_core.measure.finals import Verdict
from kernel_tuner_core.measure.problem import FirstVariant, Problem
from kernel_tuner_core.report.progress import open_display
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.report.wording import settings_text
from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.session import Session, Trial
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.cache import CacheJournal

Snapshot = Callable[[], Problem]
"""Gives the problem on a copy of the present call's data."""


class TooPlainError(Exception):
    """On this call's data the kernel changes nothing, so a wrong variant would pass for a right one."""


class Exploration:
    """Every variant is timed on `problem`, which holds copies, so the application's arrays are never at risk.

    `notes` is a file that lets the next process go on from here, and pass over a variant that ended this one.
    """

    def __init__(
        self,
        problem: Problem,
        space: SearchSpace,
        method: Method,
        plan: Plan,
        default: Mapping[str, Any],
        *,
        notes: Path | None,
        quiet: bool,
    ) -> None:
        self.trusted = default
        """The fastest configuration that is fit for the application's real work."""
        self.is_isolated = method.isolate
        self.trials = 0
        self.result: Result | None = None
        self._default, self._notes = default, None
        self._started = time.perf_counter()
        self._snapshot: Snapshot | None = None
        self._ended = False
        with ExitStack() as stack:
            self._evaluator = stack.enter_context(Evaluator(problem, space.names, method))
            try:
                if not self._evaluator.changes_data(default):
                    raise TooPlainError
                self._evaluator.verified(default)
            except VariantError as error:
                raise TuningError(
                    f"The default configuration, {settings_text(default)}, failed ({error.status}). "
                    f"Pass a default that is known to work.\n{error}"
                ) from None
            journal = None
            if notes:
                # Another process may hold the file, or it cannot be written. The search then does without.
                with suppress(TuningError, ProblemError, OSError):
                    journal = stack.enter_context(self._journal(notes, space, method))
                    self._notes = notes
            self._session = stack.enter_context(plan.session(space, method, journal))
            judge = _Judge(self, problem.name, self._evaluator, self._session, journal)
            self._loop = Loop(self._session, judge, open_display(["time"], quiet=quiet, verbose=False))
            self.close = stack.pop_all().close
        self._spent = time.perf_counter() - self._started

    @property
    def share(self) -> float:
        """Of the time since the search began, what it has taken."""
        return self._spent / (time.perf_counter() - self._started)

    @property
    def is_whole(self) -> bool:
        """False if a variant cut the search short, by making the device unusable."""
        return not self._evaluator.broken

    def advance(self, snapshot: Snapshot | None) -> None:
        """One trial, or else the finals. With `snapshot`, a new leader must pass on the present data too."""
        started = time.perf_counter()
        self._snapshot = snapshot
        if self._ended:
            self.result = self._loop.finish()
            self.trusted = self.result.best.configuration
            self.close()
        else:
            self._ended = not self._loop.step()
            while (best := self._session.best) and best[0].configuration != self.trusted:
                if self.vouch_for(best[0]):
                    self.trusted = best[0].configuration
        self._snapshot = None
        self._spent += time.perf_counter() - started

    def discard_notes(self) -> None:
        if self._notes:
            self._notes.unlink(missing_ok=True)

    def vouch_for(self, trial: Trial) -> bool:
        """The first call's data may have been too plain, such as all zeros, to show a fault."""
        if self._snapshot is None or trial.configuration == self._default or not self.is_whole:
            return True
        evaluator, problem = self._evaluator, self._snapshot()
        try:
            with evaluator.on_other_data(problem):
                if isinstance(problem.check.answer, FirstVariant):
                    evaluator.verified(self._default)
                evaluator.verified(trial.configuration)
        except VariantError as error:
            failure = evaluator.failure(error)
            message = f"It passed on the first call's data, then failed on a later call's. {failure.message}"
            self._session.amend(trial, replace(failure, message=message))
            if trial.configuration == self.trusted:
                self.trusted = self._default
            return False
        return True

    def _journal(self, path: Path, space: SearchSpace, method: Method) -> CacheJournal:
        path.parent.mkdir(parents=True, exist_ok=True)
        return CacheJournal(
            path,
            device_name=self._evaluator.device.name,
            kernel_name=self._evaluator.stager.problem.name,
            problem_size="callable",
            parameters=space.parameters,
            objectives=method.objectives,
            fingerprint={"the key": path.stem},
        )


class _Judge(DeviceJudge):
    def __init__(
        self,
        owner: Exploration,
        name: str,
        evaluator: Evaluator,
        session: Session,
        journal: CacheJournal | None,
    ) -> None:
        super().__init__(name, evaluator, session, journal)
        self._owner = owner
        # One round of builds at a time, so that no single call of the application waits long.
        self._most = evaluator.lookahead(adaptive=True)

    def wanted(self, waiting: int) -> int:
        return min(super().wanted(waiting), self._most - waiting)

    def judge(self, trial: Trial, best: float) -> Outcome:
        self._owner.trials += 1
        return super().judge(trial, best)

    def verdict(self) -> Verdict | None:
        while (verdict := super().verdict()) and not self._owner.vouch_for(verdict.winner):
            pass
        return verdict
