"""`tune`: a problem and a space in, a result out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from kernel_tuner_core.api import measuring_options
from kernel_tuner_core.api.definition import Problem
from kernel_tuner_core.api.measuring import measure
from kernel_tuner_core.api.plan import Plan, priors_from
from kernel_tuner_core.api.remembering import Memory, database_from, key_of
from kernel_tuner_core.api.resolution import resolve
from kernel_tuner_core.api.run_kernel import run_once
from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.arguments import is_array, selected
from kernel_tuner_core.measure.bench import Bench
from kernel_tuner_core.measure.evaluator import Method
from kernel_tuner_core.measure.metrics import Metric, Metrics
from kernel_tuner_core.measure.staging import Stager
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.search.outcome import Objective
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.storage.database import Database
from kernel_tuner_core.storage.documents import as_path

Space = SearchSpace | Mapping[str, Iterable[Any]]


def tune(
    problem: Problem,
    space: Space,
    *,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    stop: Any = None,
    objective: str | Sequence[str] | Mapping[str, bool] = "time",
    metrics: Mapping[str, Metric] | None = None,
    observers: Sequence[Any] = (),
    iterations: int | None = None,
    timeout: float | None = None,
    isolate: bool | None = None,
    flush_cache: bool = False,
    parallel: bool | int | None = None,
    cache: str | os.PathLike[str] | None = None,
    database: bool | str | os.PathLike[str] | Database = False,
    warm_start: Any = None,
    seed: int | None = None,
    quiet: bool = False,
    verbose: bool = False,
) -> Result:
    """Build, verify and time the problem's variants, and find the best. docs/python.md has each argument.

    NumPy arrays go to a worker process. The application's own device arrays are used in place, in this
    process, unless `isolate` is True. Either way they hold their first contents afterwards.
    """
    if not isinstance(problem, Problem):
        raise ProblemError(f"tune takes a Problem, not a {type(problem).__name__}. Or call tune_kernel.")
    measuring_options.check_limits(iterations, timeout)
    space = space_from(space)
    resolved = resolve(problem, example := next(iter(space)))
    isolate = resolved.context is None or bool(parallel) if isolate is None else isolate
    measured = resolved.problem
    if isolate and resolved.context:
        with closing(measured.backend.open_device()) as device:
            measured = resolved.detached(device, isolate=True)
    context = {"platform": problem.platform, "lang": resolved.target.language}
    method = Method(_objectives(objective), Metrics(metrics), (), iterations, timeout, isolate, flush_cache)
    priors = priors_from(warm_start)

    memory = None
    if store := database_from(database):
        if len(method.objectives) > 1:
            raise ProblemError("A database remembers one winner, so give one objective.")
        with closing(Bench(measured.backend, isolate=isolate, timeout=timeout)) as bench:
            arrays = filter(is_array, (selected(argument, example) for argument in measured.arguments))
            memory = Memory(store, key_of(measured, space, bench.info, arrays, method.objectives[0]))
        if winner := memory.winner(space):
            details = {"device_name": bench.info.name, **bench.info.details}
            return Result((winner,), tuple(method.objectives), (winner,), device=details, name=measured.name)
        priors += memory.priors()

    plan = Plan(strategy, strategy_options, stop, priors, seed)
    shown = measuring_options.shown_values(method.objectives, method.metrics.names)
    with measuring_options.displayed(measured.name, shown, quiet=quiet, verbose=verbose, log=None) as display:
        result = measure(
            measured,
            space,
            method,
            plan,
            display,
            cache=None if cache is None else as_path(cache, "cache"),
            parallel=parallel,
            observers_on=lambda device: measuring_options.observers_from(observers, device=device, **context),
        )
    if memory:
        memory.keep(result)
    return result


def run(problem: Problem, configuration: Mapping[str, Any], timeout: float | None) -> dict[str, Any]:
    if not isinstance(configuration, Mapping):
        found = type(configuration).__name__
        raise ProblemError(f"run takes a dict, such as result.best.configuration, not a {found}.")
    measuring_options.check_limits(None, timeout)
    resolved = resolve(problem, configuration)
    isolate = resolved.context is None
    with closing(Stager(resolved.problem, configuration, isolate=isolate, timeout=timeout)) as stager:
        return dict(zip(problem.arguments, run_once(stager, configuration), strict=True))


def space_from(given: Space) -> SearchSpace:
    space = given if isinstance(given, SearchSpace) else SearchSpace(given)
    measuring_options.check_parameter_names(space.names)
    return space


def _objectives(given: str | Sequence[str] | Mapping[str, bool]) -> tuple[Objective, ...]:
    if isinstance(given, Mapping):
        return measuring_options.objectives_from(None, None, given)
    return measuring_options.objectives_from(given, None, advice="Give objective={name: more_is_better}.")
