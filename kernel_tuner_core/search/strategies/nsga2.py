"""NSGA-II, for several objectives: survival goes by Pareto rank, and within a rank to the least crowded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.search import crossover, options
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.space import Row

_OPERATORS = {
    "single-point-crossover": crossover.single_point,
    "two-point-crossover": crossover.two_point,
    "uniform-crossover": crossover.uniform,
}
_GENERATIONS = 100
_PATIENCE = 5


def nsga2(
    search: Search,
    *,
    popsize: int = 20,
    crossover_operator: str = "two-point-crossover",
    crossover_prob: float = 1.0,
    mutation_prob: float = 0.1,
    ref_dirs_list: Sequence[Any] = (),
) -> Strategy:
    """`ref_dirs_list` has no effect: Kernel Tuner accepts it here, but it belongs to NSGA-III."""
    size = options.count("popsize", popsize, 1, 2000)
    mix = _OPERATORS[options.choice("crossover_operator", crossover_operator, _OPERATORS)]
    crossing = options.number("crossover_prob", crossover_prob, 0, 1)
    mutating = options.number("mutation_prob", mutation_prob, 0, 1)

    def breed(moves: Moves, ranked: list[Row]) -> list[Row]:
        brood: list[Row] = []
        while len(brood) < size:
            # The population is in order, so the lower of two places wins a tournament.
            parents = [ranked[place] for place in moves.rng.integers(len(ranked), size=(2, 2)).min(axis=1)]
            brood += crossover.children(mix, moves, *parents) if moves.rng.random() < crossing else parents
        return [
            moves.random_neighbour(child)
            if child in moves.outcomes or moves.rng.random() < mutating
            else child
            for child in moves.repaired(brood[:size])
        ]

    def run(moves: Moves) -> Steps[None]:
        population: list[Row] = []
        brood = moves.starts(size)
        for _ in range(_GENERATIONS):
            pool = list(dict.fromkeys(population + brood))
            outcomes = yield pool
            costs = np.array([[objective.cost(o) for objective in search.objectives] for o in outcomes])
            population = [pool[place] for place in fittest_first(costs)[:size]]
            brood = breed(moves, population)

    return Stepwise(search, run, patience=_PATIENCE)


def fittest_first(costs: NDArray[np.float64]) -> list[int]:
    """Order the lines of costs. A line with any infinite cost has failed, and comes last."""
    failed = np.asarray(np.isinf(costs).any(axis=1))
    no_worse = np.asarray((costs[:, None] <= costs[None, :]).all(axis=2))
    dominates = no_worse & ~no_worse.T
    order: list[int] = []
    left: NDArray[np.bool_] = ~failed
    while left.any():
        front = np.flatnonzero(left & ~dominates[left].any(axis=0))
        order += front[np.argsort(-_room(costs[front]), kind="stable")].tolist()
        left[front] = False
    return [*order, *np.flatnonzero(failed).tolist()]


def _room(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """The crowding distance: how far apart each point's two neighbours are, summed over the objectives."""
    room = np.zeros(len(costs))
    for column in costs.T:
        order = np.argsort(column, kind="stable")
        room[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / (np.ptp(column) or 1)
        room[order[[0, -1]]] = np.inf
    return room
