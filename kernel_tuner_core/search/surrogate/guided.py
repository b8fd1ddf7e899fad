"""A strategy that plays an opening and then follows the model."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice

from threadpoolctl import ThreadpoolController

from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.strategies.random_sample import shuffled_rows
from kernel_tuner_core.search.strategy import Search
from kernel_tuner_core.search.surrogate.acquisition import Acquisition
from kernel_tuner_core.search.surrogate.model import Model
from kernel_tuner_core.space import Row

_thread_pools = cache(ThreadpoolController)


class Guided:
    def __init__(
        self, search: Search, model: Model, opening: Iterable[Row], acquisition: Acquisition
    ) -> None:
        self._model, self._acquisition = model, acquisition
        self._opening = (
            row for row in chain([search.start] if search.start else [], opening) if row not in model
        )
        self._any = (row for row in shuffled_rows(search) if row not in model)

    def propose(self, n: int) -> Sequence[Row]:
        # The matrices are small, and BLAS's idle threads would spin on cores that are timing a kernel.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return list(islice(iter(self._next, None), n))

    def hear(self, row: Row, outcome: Outcome) -> None:
        self._model.hear(row, outcome)

    def _next(self) -> Row | None:
        row = next(self._opening, None)
        if row is None and self._model.costs and (row := self._model.choose(self._acquisition)) is not None:
            return row
        if row is None:
            row = next(self._any, None)
        if row is not None:
            self._model.expect(row)
        return row
