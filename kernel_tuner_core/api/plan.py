"""How a space is to be searched, whatever gives the outcomes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernel_tuner_core.api.search_options import open_session
from kernel_tuner_core.measure.evaluator import Method
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.search.journal import Journal
from kernel_tuner_core.search.session import Session
from kernel_tuner_core.search.strategy import Prior
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.results import read_results


@dataclass(frozen=True)
class Plan:
    strategy: Any = None
    strategy_options: Mapping[str, Any] | None = None
    stop: Any = None
    priors: Sequence[Prior] = ()
    seed: int | None = None

    def session(
        self, space: SearchSpace, method: Method, journal: Journal | None = None, *, simulated: bool = False
    ) -> Session:
        return open_session(
            space,
            strategy=self.strategy,
            strategy_options=self.strategy_options,
            stop=self.stop,
            priors=self.priors,
            objectives=method.objectives,
            seed=self.seed,
            journal=journal,
            on_recall=method.metrics.apply,
            simulated=simulated,
        )


def priors_from(warm_start: Any) -> list[Prior]:
    """From a file of results, a `Result`, or a list of these."""
    sources = (
        [] if warm_start is None else warm_start if isinstance(warm_start, list | tuple) else [warm_start]
    )
    priors: list[Prior] = []
    for source in sources:
        if isinstance(source, Result):
            trials = [(tried.configuration, tried.outcome) for tried in source.trials]
        else:
            trials = read_results(os.fspath(source)).trials
        priors.append(trials)
    return priors
