"""Hill climbing, for the local searches."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.search import options
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, cost_of, costs_of
from kernel_tuner_core.space import Row, SearchSpace
from kernel_tuner_core.space.neighbours import KINDS


@dataclass(frozen=True)
class Climber:
    neighbourhood: str
    greedy: bool
    """Move on the first improvement. Otherwise all neighbours are tried side by side, and the best wins."""
    randomize: bool = True
    order: Sequence[int] | None = None
    """The columns to change, in the order in which to try them."""

    def __post_init__(self) -> None:
        options.choice("neighbor", self.neighbourhood, KINDS)

    def climb(self, moves: Moves, row: Row) -> Steps[tuple[float, Row]]:
        """Ends on a row that no neighbour beats."""
        cost = yield from cost_of(moves, row)
        order = deque(moves.free if self.order is None else self.order)
        while True:
            neighbours = self._neighbours(moves, row, list(order))
            for batch in [[neighbour] for neighbour in neighbours] if self.greedy else [neighbours]:
                # Known rows are settled here, so that a long walk past them does not look like convergence.
                if fresh := [neighbour for neighbour in batch if neighbour not in moves.outcomes]:
                    yield from costs_of(moves, fresh)
                best = min(((moves.search.cost(moves.outcomes[n]), n) for n in batch), default=(cost, row))
                if best[0] < cost:
                    # Go on from the parameter that helped, or the first ones would be swept over and over.
                    order.rotate(-[row[column] != best[1][column] for column in order].index(True))
                    cost, row = best
                    break
            else:
                return cost, row

    def _neighbours(self, moves: Moves, row: Row, order: list[int]) -> list[Row]:
        neighbours = list(moves.neighbours(row, self.neighbourhood))
        if self.randomize:
            moves.rng.shuffle(neighbours)
            moves.rng.shuffle(order)
        place = {n: next((i for i, c in enumerate(order) if n[c] != row[c]), -1) for n in neighbours}
        return sorted((n for n in neighbours if place[n] >= 0), key=place.__getitem__)


def columns_in(order: Any, space: SearchSpace) -> list[int] | None:
    """The option `order`, which holds positions of parameters or their names."""
    if order is None:
        return None
    if not isinstance(order, (list, tuple, range)):
        raise ProblemError(f"The option 'order' must list parameters by position or name, but got {order!r}.")
    return [
        space.names.index(options.choice("order", item, space.names))
        if isinstance(item, str)
        else options.count("order", item, 0, len(space.names) - 1)
        for item in order
    ]
