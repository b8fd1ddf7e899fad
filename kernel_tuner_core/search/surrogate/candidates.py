"""The rows among which the model chooses: all of a small space, or a pool that moves through a large one."""

from functools import cache

import numpy as np

from kernel_tuner_core.search.surrogate.features import Features
from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.space.grid import Rows

MAX_WHOLE = 16_384
_AT_RANDOM = 1024
_NEAR = 2048


class Candidates:
    def __init__(self, space: SearchSpace, features: Features, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self.whole = space.rows if space.rows is not None and len(space.rows) <= MAX_WHOLE else None
        """Every row, if the model can afford to look at them all."""
        odds = {column: np.cumsum(np.exp(roundness)) for column, roundness in features.roundness.items()}
        self._odds = {column: sums / sums[-1] for column, sums in odds.items()}

    def anywhere(self) -> Rows:
        """Valid rows from all over the space. A uniform sample alone would hold few round ones."""
        if self.whole is not None:
            return self.whole
        sample = self._space.sample_rows(_AT_RANDOM, self._rng)
        return distinct(np.vstack([sample, self._varied(sample, _AT_RANDOM, len(self._odds) / 2)]))

    def around(self, leaders: Rows, promising: Rows) -> Rows:
        """The same, with rows near the best trials and near the best candidates of the last pool."""
        if self.whole is not None:
            return self.whole
        near = [self._varied(rows, _NEAR, 0.7) for rows in (leaders, promising) if len(rows)]
        return distinct(np.vstack([self.anywhere(), promising, *near]))

    def _varied(self, parents: Rows, count: int, further_changes: float) -> Rows:
        """Copies with a parameter or more changed, to the next value or to any. Earlier parents get more."""
        rng = self._rng
        rows = parents[(rng.random(count) ** 2 * len(parents)).astype(int)]
        first = rng.choice(list(self._odds), count)
        for column, odds in self._odds.items():
            changed = np.flatnonzero(
                (first == column) | (rng.random(count) < further_changes / len(self._odds))
            )
            reach = np.ceil((len(odds) / 8) ** rng.random(len(changed))).astype(int)
            stepped = rows[changed, column] + reach * rng.choice([-1, 1], len(changed))
            drawn = np.searchsorted(odds, rng.random(len(changed)))
            steps = (rng.random(len(changed)) < 0.5) & (stepped >= 0) & (stepped < len(odds))
            rows[changed, column] = np.where(steps, stepped, drawn)
        rows = distinct(rows)
        return rows[self._space.allows(rows)]


def keys(rows: Rows) -> np.ndarray:
    """One number for each row, to sort and match rows by. Two rows share one with odds below 1 in 2**44."""
    return np.asarray(rows.astype(np.uint64) @ _multipliers(rows.shape[1]))


@cache
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def distinct(rows: Rows) -> Rows:
    return rows[np.unique(keys(rows), return_index=True)[1]]
