"""Configurations at random, without repeats."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.strategy import Search
from kernel_tuner_core.space import Row


class RandomSample:
    adaptive = False

    def __init__(self, search: Search) -> None:
        self._rows = chain([search.start] if search.start else [], shuffled_rows(search))

    def propose(self, n: int) -> Sequence[Row]:
        return list(islice(self._rows, n))

    def hear(self, row: Row, outcome: Outcome) -> None:
        """The order depends on the seed alone."""


def shuffled_rows(search: Search) -> Iterator[Row]:
    """The order does not depend on the budget, so a longer run with the same seed extends a shorter one."""
    space, rng = search.space, search.rng
    if space.rows is not None:
        for position in rng.permutation(len(space.rows)):
            yield tuple(space.rows[position].tolist())
        return
    seen: set[Row] = set()
    while fresh := [row for row in map(tuple, space.sample_rows(256, rng).tolist()) if row not in seen]:
        seen.update(fresh)
        yield from fresh
