"""Differential evolution on the indices of values.

SciPy's version is not used: it cannot repair a child that breaks a restriction, or start from a small space.
"""

from itertools import count

import numpy as np

from kernel_tuner_core.search import options
from kernel_tuner_core.search.moves import Moves, Positions
from kernel_tuner_core.search.stepwise import Steps, Stepwise, costs_of
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.space.grid import Mask

_BASES = ("best1", "rand1", "best2", "rand2", "currenttobest1", "randtobest1")
_METHODS = [base + crossover for base in _BASES for crossover in ("bin", "exp")]


def diff_evo(
    search: Search,
    *,
    popsize: int = 16,
    popsize_times_dimensions: bool = True,
    maxiter: int | None = None,
    F: float = 0.7,
    CR: float = 0.6,
    method: str = "best1bin",
    constraint_aware: bool = True,
) -> Strategy:
    dimensions = max(1, sum(values > 1 for values in search.space.counts))
    size = options.population_size(popsize) * (dimensions if popsize_times_dimensions else 1)
    generations = None if maxiter is None else options.count("maxiter", maxiter)
    weight, rate = options.number("F", F, 0, 2), options.number("CR", CR, 0, 1)
    options.choice("method", method, _METHODS)

    def run(moves: Moves) -> Steps[None]:
        population = moves.starts(min(size, search.space.size))
        costs = yield from costs_of(moves, population)
        for _ in count() if generations is None else range(generations - 1):
            current = moves.positions(population)
            donors = _donors(method[:-3], current, current[np.argmin(costs)], weight, moves.rng)
            taken = _crossover(method[-3:], moves, len(population), rate)
            rivals = moves.rows_at(np.where(taken, donors, current), constraint_aware)
            members = set(population)
            for place, cost in enumerate((yield from costs_of(moves, rivals))):
                # Twins have no difference, so a population of them would stop moving.
                if cost <= costs[place] and rivals[place] not in members:
                    members.add(rivals[place])
                    population[place], costs[place] = rivals[place], cost

    return Stepwise(search, run, restartable=maxiter is None, patience=5)


def _donors(base: str, current: Positions, best: Positions, F: float, rng: np.random.Generator) -> Positions:
    a, b, c, d, e = (rng.permutation(current) for _ in range(5))
    origin = {"best": best, "rand": a, "currenttobest": current, "randtobest": a}[base[:-1]]
    donors: Positions = origin + F * (b - c)
    if base.endswith("2"):
        donors += F * (d - e)
    if "tobest" in base:
        donors += F * (best - origin)
    return donors


def _crossover(kind: str, moves: Moves, size: int, rate: float) -> Mask:
    """Where each child follows its donor: at least in one place, and for `exp` in one unbroken stretch."""
    free = len(moves.free)
    offsets = (np.arange(free) - moves.rng.integers(max(free, 1), size=(size, 1))) % max(free, 1)
    chosen = moves.rng.random((size, free)) < rate
    chosen[:, :1] = True
    if kind == "exp":
        chosen = np.logical_and.accumulate(chosen, axis=1)
    taken = np.zeros((size, len(moves.counts)), np.bool_)
    taken[:, moves.free] = np.take_along_axis(chosen, offsets, axis=1)
    return taken
