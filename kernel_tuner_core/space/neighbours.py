"""The kinds of neighbourhood, under Kernel Tuner's names."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Protocol

import numpy as np

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.space.grid import Mask, Row, Rows

_MAX_CANDIDATES = 4096


class Space(Protocol):
    counts: tuple[int, ...]
    rows: Rows | None

    def allows(self, rows: Rows) -> Mask: ...


def _hamming(space: Space, row: Row) -> Rows:
    """One parameter differs."""
    columns = np.repeat(np.arange(len(row)), space.counts)
    indices = np.concatenate([np.arange(count) for count in (0, *space.counts)])
    differs = indices != np.array(row, np.intp)[columns]
    rows = np.tile(np.array(row, np.int32), (int(differs.sum()), 1))
    rows[np.arange(len(rows)), columns[differs]] = indices[differs]
    return rows[space.allows(rows)]


def _hamming_adjacent(space: Space, row: Row) -> Rows:
    """One parameter moves to the nearest value, up or down, that gives a valid configuration."""
    rows = _hamming(space, row)
    steps = rows - np.array(row, np.int32)
    kept = []
    for column in range(len(row)):
        kept += [*np.flatnonzero(steps[:, column] < 0)[-1:], *np.flatnonzero(steps[:, column] > 0)[:1]]
    return rows[np.array(kept, np.intp)]


def _box(space: Space, row: Row, choices: Sequence[Sequence[int]]) -> Rows:
    if math.prod(map(len, choices)) <= _MAX_CANDIDATES:
        rows = np.array(list(product(*choices)), np.int32)
    elif space.rows is not None:
        rows = space.rows
        for column, indices in enumerate(choices):
            rows = rows[(rows[:, column] >= indices[0]) & (rows[:, column] <= indices[-1])]
    else:
        # 3**n is too many, so take a fixed sample in which most rows change few parameters.
        rng = np.random.default_rng(row)
        drawn = np.stack([rng.choice(indices, _MAX_CANDIDATES) for indices in choices], axis=1)
        changed = rng.random(drawn.shape) < rng.random((len(drawn), 1)) ** 3
        rows = np.unique(np.where(changed, drawn, row), axis=0)
    others: Rows = rows[(rows != np.array(row)).any(axis=1)]
    return others[space.allows(others)]


def _strictly_adjacent(space: Space, row: Row) -> Rows:
    """Every parameter moves by at most one place."""
    return _box(
        space, row, [range(max(i - 1, 0), min(i + 2, n)) for i, n in zip(row, space.counts, strict=True)]
    )


def _adjacent(space: Space, row: Row) -> Rows:
    """The same, but skipping values that no valid configuration has."""
    if space.rows is None:
        return _strictly_adjacent(space, row)
    choices = []
    for column, index in enumerate(row):
        used = np.flatnonzero(np.bincount(space.rows[:, column]))
        choices.append([*used[used < index][-1:], index, *used[used > index][:1]])
    return _box(space, row, choices)


def _closest(space: Space, row: Row) -> Rows:
    """The least sum of moves. Without a list, only rows that are near in some other sense are considered."""
    rows = _hamming(space, row)
    if not (np.abs(rows - np.array(row)).sum(axis=1) == 1).any():
        if space.rows is not None:
            rows = space.rows
        elif not len(rows):
            rows = _strictly_adjacent(space, row)
    distance = np.zeros(len(rows), np.int32)
    for column, index in enumerate(row):
        if space.counts[column] > 1:
            distance += np.abs(rows[:, column] - index)
    others = distance[distance > 0]
    return rows[distance == others.min()] if len(others) else rows[:0]


KINDS: dict[str, Callable[[Space, Row], Rows]] = {
    "Hamming": _hamming,
    "Hamming-adjacent": _hamming_adjacent,
    "adjacent": _adjacent,
    "strictly-adjacent": _strictly_adjacent,
    "closest-param-indices": _closest,
}


def neighbour_rows(space: Space, row: Row, kind: str) -> Rows:
    if kind not in KINDS:
        raise ProblemError(f"There is no neighbourhood {kind!r}. {suggestion(str(kind), KINDS)}")
    return KINDS[kind](space, row)
