"""The firefly algorithm: each point drifts towards every better one, the more so the nearer it is."""

import numpy as np

from kernel_tuner_core.search import options
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise, costs_of
from kernel_tuner_core.search.strategy import Search, Strategy

_ITERATIONS = 100


def firefly_algorithm(
    search: Search,
    *,
    popsize: int = 20,
    maxiter: int | None = None,
    B0: float = 1.0,
    gamma: float = 1.0,
    alpha: float = 0.2,
    constraint_aware: bool = True,
) -> Strategy:
    """`B0` is the pull at no distance, `gamma` how fast it fades, and `alpha` the size of a random step."""
    size = options.population_size(popsize)
    iterations = _ITERATIONS if maxiter is None else options.count("maxiter", maxiter)
    pull, fading, jitter = (
        options.number("B0", B0),
        options.number("gamma", gamma),
        options.number("alpha", alpha),
    )

    def run(moves: Moves) -> Steps[None]:
        rows = moves.starts(size)
        positions = moves.positions(rows)
        for _ in range(iterations):
            costs = np.array((yield from costs_of(moves, rows)))
            lights = moves.positions(rows)
            for brighter in np.argsort(-costs, kind="stable"):
                dimmer = costs > costs[brighter]
                towards = lights[brighter] - positions[dimmer]
                positions[dimmer] += (
                    pull * np.exp(-fading * (towards**2).sum(axis=1, keepdims=True)) * towards
                )
            positions = (positions + jitter * moves.rng.uniform(-1, 1, positions.shape)).clip(0, 1)
            rows = moves.rows_at(positions, constraint_aware)

    return Stepwise(search, run, restartable=maxiter is None, patience=10)
