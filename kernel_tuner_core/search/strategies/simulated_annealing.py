"""Simulated annealing. The temperature is relative to the cost, so it does not depend on the unit."""

import math

from kernel_tuner_core.search import options
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise, cost_of
from kernel_tuner_core.search.strategy import Search, Strategy

_STUCK_AFTER = 100


def simulated_annealing(
    search: Search,
    *,
    T: float = 0.1,
    T_min: float = 1e-4,
    alpha: float = 0.9975,
    maxiter: int = 1,
    constraint_aware: bool = True,
) -> Strategy:
    """It cools from `T` to `T_min`, by `alpha` every `maxiter` trials, or faster if the budget runs out."""
    hot = options.number("T", T, 1e-300, 1e300)
    cooling = math.log(options.number("T_min", T_min, 1e-300, hot)) - math.log(hot)
    stages = cooling / math.log(options.number("alpha", alpha, 1e-300, 1 - 1e-12))
    trials = max(1.0, stages * options.count("maxiter", maxiter))

    def run(moves: Moves) -> Steps[None]:
        begun, stuck = len(moves.outcomes), 0
        row = moves.starts()[0]
        cost = yield from cost_of(moves, row)
        while (done := (len(moves.outcomes) - begun) / trials) < 1:
            if stuck < _STUCK_AFTER:
                candidate = moves.random_neighbour(row, constraint_aware)
            else:
                candidate, cost = moves.starts()[0], math.inf
            stuck = stuck + 1 if candidate in moves.outcomes else 0
            new_cost = yield from cost_of(moves, candidate)
            temperature = hot * math.exp(cooling * max(done, search.spent()))
            if new_cost <= cost or new_cost - cost < abs(cost) * temperature * moves.rng.exponential():
                row, cost = candidate, new_cost

    return Stepwise(search, run, patience=2 * _STUCK_AFTER)
