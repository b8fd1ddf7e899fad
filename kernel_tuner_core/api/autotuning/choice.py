"""Which configuration does the work for one key: a remembered one, the default, or a search's leader."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kernel_tuner_core.api.autotuning.exploration import Exploration, TooPlainError
from kernel_tuner_core.api.autotuning.launching import Launcher
from kernel_tuner_core.api.autotuning.sampling import SparingRule
from kernel_tuner_core.api.plan import Plan
from kernel_tuner_core.api.remembering import Memory
from kernel_tuner_core.api.resolution import Resolved
from kernel_tuner_core.cache_folder import cache_folder
from kernel_tuner_core.errors import TuningWarning
from kernel_tuner_core.measure.evaluator import Method
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.database import Database, Key, digest


@dataclass(frozen=True)
class Policy:
    space: SearchSpace
    default: Mapping[str, Any]
    mode: str
    plan: Plan
    database: Database | None
    share: float | None
    isolate: bool | None
    timeout: float | None
    quiet: bool


class Choice:
    def __init__(self, key: Key, policy: Policy) -> None:
        self._policy = policy
        self._memory = policy.database and Memory(policy.database, key)
        remembered = self._memory and self._memory.winner(policy.space)
        self.configuration = remembered.configuration if remembered else policy.default
        self.is_final = bool(remembered) or policy.mode == "never"
        self.trials = 0
        self.result: Result | None = None
        self._search: Exploration | None = None
        self._calls = self._next_attempt = 0

    def explore(self, launcher: Launcher, resolved: Callable[[], Resolved]) -> None:
        """Do as much of the search as this call is to do. `resolved` gives the problem on its arguments."""
        policy = self._policy
        self._calls += 1
        if self.is_final or self._calls < self._next_attempt:
            return
        if self._search and policy.share and self._search.share > policy.share:
            return
        # The application's queued work would distort the times.
        launcher.settle()
        try:
            search = self._search = self._search or self._start(launcher, resolved())
            before, isolate = search.trials, search.is_isolated
            if policy.mode == "online":
                search.advance(lambda: resolved().detached(launcher.bench.device, isolate=isolate))
            while policy.mode == "tune" and not search.result:
                search.advance(None)
        except TooPlainError:
            self._postpone()
            return
        except BaseException:
            self.put_aside()
            raise
        self.trials += search.trials - before
        self.configuration = search.trusted
        if search.result:
            self.result, self.is_final, self._search = search.result, True, None
            if self._memory and search.is_whole:
                self._memory.keep(search.result)
                search.discard_notes()

    def put_aside(self) -> None:
        search, self._search = self._search, None
        if search:
            search.close()

    def _postpone(self) -> None:
        """Ever more seldom, since each attempt copies the arrays and may start a worker."""
        first, self._next_attempt = not self._next_attempt, 2 * self._calls
        if first:
            message = (
                "The kernel changes nothing on this call's data, so no check could tell a wrong variant. "
                "The default does the work, and tuning waits for a call with other data."
            )
            warnings.warn(message, TuningWarning, stacklevel=5)

    def _start(self, launcher: Launcher, resolved: Resolved) -> Exploration:
        policy, memory = self._policy, self._memory
        isolate = resolved.context is None if policy.isolate is None else policy.isolate
        name = memory and digest([str(memory.database.path), *memory.key])
        method = Method(timeout=policy.timeout, isolate=isolate)
        return Exploration(
            resolved.detached(launcher.bench.device, isolate=isolate),
            policy.space,
            replace(method, rule=SparingRule(), brief_finals=True) if policy.mode == "online" else method,
            replace(policy.plan, priors=memory.priors() if memory else ()),
            policy.default,
            notes=cache_folder() / "unfinished" / f"{name}.json" if name else None,
            quiet=policy.quiet,
        )
