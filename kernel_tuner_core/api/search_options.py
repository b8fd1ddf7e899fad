"""Opens a session from Kernel Tuner's strategy names and options. Nothing below this module knows them."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Any

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.search.clock import SimulatedClock, WallClock
from kernel_tuner_core.search.journal import Journal
from kernel_tuner_core.search.outcome import Objective
from kernel_tuner_core.search.session import RecallHook, Session
from kernel_tuner_core.search.stop import Fraction, Stop, Time, Trials, as_stop
from kernel_tuner_core.search.strategy import Prior, StrategyFactory
from kernel_tuner_core.space import Row, SearchSpace


@dataclass(frozen=True)
class _Named:
    """A strategy's options are the keyword-only arguments of its factory, which is imported on first use."""

    module: str
    factory: str
    default_stop: Stop | None = None


STRATEGIES = {
    "auto": _Named("auto", "Auto"),
    "bayes_opt": _Named("auto_bayes_opt", "BayesOpt", Trials(100)),
    "brute_force": _Named("brute_force", "BruteForce"),
    "random_sample": _Named("random_sample", "RandomSample", Fraction(0.1)),
}
_UNSUPPORTED = ("skopt", "pyatf_strategies", "hybrid_vndx", "adaptive_tabu_greywolf", "nsga3")
_COMMON_OPTIONS = ("max_fevals", "time_limit", "fraction", "x0", "searchspace_construction_options")


def open_session(
    space: SearchSpace,
    *,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    stop: Any = None,
    priors: Sequence[Prior] = (),
    objectives: Sequence[Objective] = (Objective(),),
    seed: int | None = None,
    journal: Journal | None = None,
    on_recall: RecallHook | None = None,
    simulated: bool = False,
) -> Session:
    """Without a strategy, this sweeps the space, or uses `auto` if there is a budget or a prior."""
    options = dict(strategy_options or {})
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise ProblemError(f"The seed must be a whole number from 0 up, but got {seed!r}.")
    condition = _stop_condition(options, stop)
    if strategy is None:
        strategy = "brute_force" if condition is None and not priors else "auto"
    named = _look_up(strategy)
    factory = getattr(import_module(f"kernel_tuner_core.search.strategies.{named.module}"), named.factory)
    return Session(
        space,
        _with_options(factory, strategy, options),
        stop=named.default_stop if condition is None else condition,
        objectives=objectives,
        seed=seed,
        start=_start(space, options.get("x0")),
        priors=priors,
        journal=journal,
        on_recall=on_recall,
        clock=SimulatedClock() if simulated else WallClock(),
    )


def _look_up(name: str) -> _Named:
    if name in _UNSUPPORTED:
        raise ProblemError(f"Kernel Tuner's strategy {name!r} is not supported. Use 'auto' instead.")
    if name not in STRATEGIES:
        raise ProblemError(f"There is no strategy {name!r}. {suggestion(name, STRATEGIES)}")
    return STRATEGIES[name]


def _with_options(factory: Any, name: str, options: Mapping[str, Any]) -> StrategyFactory:
    arguments = inspect.signature(factory).parameters.values()
    own = [argument.name for argument in arguments if argument.kind is argument.KEYWORD_ONLY]
    for key in options:
        if key not in (known := [*own, *_COMMON_OPTIONS]):
            raise ProblemError(f"The strategy {name!r} has no option {key!r}. {suggestion(str(key), known)}")
    return partial(factory, **{key: value for key, value in options.items() if key in own})


def _stop_condition(options: Mapping[str, Any], stop: Any) -> Stop | None:
    conditions = [] if stop is None else [as_stop(stop)]
    if options.get("max_fevals") is not None:
        conditions.append(Trials(options["max_fevals"]))
    elif options.get("fraction") is not None:
        conditions.append(Fraction(options["fraction"]))
    if options.get("time_limit") is not None:
        conditions.append(Time(options["time_limit"]))
    return as_stop(conditions) if conditions else None


def _start(space: SearchSpace, x0: Any) -> Row | None:
    if x0 is None:
        return None
    if not isinstance(x0, Mapping):
        if not hasattr(x0, "__len__") or len(x0) != len(space.names):
            raise ProblemError(f"x0 needs one value for each of {', '.join(space.names)}, but got {x0!r}.")
        x0 = dict(zip(space.names, x0, strict=True))
    if not space.has_row(row := space.row(x0)):
        raise ProblemError(f"x0 breaks a restriction: {x0}. Start from a valid configuration.")
    return row
