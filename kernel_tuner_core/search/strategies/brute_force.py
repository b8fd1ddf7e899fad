"""Every configuration in order, with the last parameter varying fastest."""

from collections.abc import Sequence
from itertools import chain, islice

from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.strategy import Search
from kernel_tuner_core.space import Row


class BruteForce:
    adaptive = False

    def __init__(self, search: Search) -> None:
        self._rows = chain([search.start] if search.start else [], search.space.iter_rows())

    def propose(self, n: int) -> Sequence[Row]:
        return list(islice(self._rows, n))

    def hear(self, row: Row, outcome: Outcome) -> None:
        """The order is fixed."""
