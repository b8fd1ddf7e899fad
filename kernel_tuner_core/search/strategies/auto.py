"""Sweeps a space that fits the budget, and otherwise follows a model of the trials so far."""

from itertools import chain, islice

from kernel_tuner_core.search.strategies.brute_force import BruteForce
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.search.surrogate.settings import Settings


def Auto(search: Search) -> Strategy:
    return BruteForce(search) if _sweeps(search) else modelled(search, Settings())


def modelled(search: Search, settings: Settings) -> Strategy:
    # A sweep should not wait for SciPy to load.
    from kernel_tuner_core.search.surrogate import (
        acquisition,
        earlier_run,
        guided,
        model,
        opening,
        warm_opening,
    )

    earlier = earlier_run.earlier_runs(search, settings)
    surrogate = model.Model(search, settings, earlier)
    warm = warm_opening.recommended(search, surrogate, earlier) if earlier else ()
    cold = islice(opening.leaning(search, surrogate, settings.opening_lean), settings.opening)
    return guided.Guided(search, surrogate, chain(warm, cold), acquisition.expected_improvement)


def _sweeps(search: Search) -> bool:
    """Whether every configuration will be tried anyway, so that the order does not matter."""
    space = search.space
    if not space.size_is_exact:
        return False
    if space.size == 1:
        return True
    if search.priors or search.may_stop_early:
        return False
    return search.budget is None or space.size <= search.budget
