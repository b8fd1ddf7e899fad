"""The first trials, before a model has anything to go on."""

from collections.abc import Iterator

import numpy as np

from kernel_tuner_core.search.strategy import Search
from kernel_tuner_core.search.surrogate.model import Model
from kernel_tuner_core.space import Row


def leaning(search: Search, model: Model, strength: float) -> Iterator[Row]:
    """Rows at random, and more often those with powers of two in them."""
    rows = model.candidates.anywhere()
    luck = strength * model.features.lean(rows) + search.rng.gumbel(size=len(rows))
    for index in np.argsort(-luck):
        yield tuple(rows[index].tolist())


def latin_hypercube(search: Search, model: Model, count: int) -> Iterator[Row]:
    """The valid rows nearest to points that cover each parameter's range evenly."""
    rng, counts = search.rng, np.array(search.space.counts)
    rows = model.candidates.anywhere()
    centres = (rows + 0.5) / counts
    count = min(count, len(rows))
    strata = np.transpose([rng.permutation(count) for _ in counts])
    for point in (strata + rng.random(strata.shape)) / max(count, 1):
        nearest = int(np.square(centres - point).sum(axis=1).argmin())
        centres[nearest] = np.inf
        yield tuple(rows[nearest].tolist())
