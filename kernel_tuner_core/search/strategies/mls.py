"""Multi-start local search: climb from a random start to a local optimum, and start again.

`greedy_mls` and `ordered_greedy_mls` are the same search with other defaults.
"""

from collections.abc import Sequence
from functools import partial

from kernel_tuner_core.search.climbing import Climber, columns_in
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise
from kernel_tuner_core.search.strategy import Search, Strategy


def mls(
    search: Search,
    *,
    neighbor: str = "Hamming",
    restart: bool = False,
    order: Sequence[int | str] | None = None,
    randomize: bool = True,
) -> Strategy:
    climber = Climber(neighbor, restart, randomize, columns_in(order, search.space))

    def run(moves: Moves) -> Steps[None]:
        yield from climber.climb(moves, moves.starts()[0])

    return Stepwise(search, run)


greedy_mls = partial(mls, restart=True)
ordered_greedy_mls = partial(mls, restart=True, randomize=False)
