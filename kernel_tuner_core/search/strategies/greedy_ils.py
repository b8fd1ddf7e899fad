"""Iterated local search: climb, take a short random walk from the best optimum so far, and climb again."""

from kernel_tuner_core.search import options
from kernel_tuner_core.search.climbing import Climber
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise
from kernel_tuner_core.search.strategy import Search, Strategy


def greedy_ils(
    search: Search,
    *,
    neighbor: str = "Hamming",
    restart: bool = True,
    no_improvement: int = 50,
    random_walk: float = 0.3,
) -> Strategy:
    climber = Climber(neighbor, restart)
    patience = options.count("no_improvement", no_improvement)
    # One step would lead to a neighbour, from which the climb goes straight back.
    length = max(2, int(options.number("random_walk", random_walk, 0, 100) * len(search.space.names)))

    def run(moves: Moves) -> Steps[None]:
        best_cost, best = yield from climber.climb(moves, moves.starts()[0])
        fruitless = 0
        while fruitless < patience:
            row = best
            for _ in range(length):
                row = moves.random_neighbour(row)
            cost, row = yield from climber.climb(moves, row)
            fruitless = 0 if cost < best_cost else fruitless + 1
            if cost <= best_cost:
                best_cost, best = cost, row

    return Stepwise(search, run)
