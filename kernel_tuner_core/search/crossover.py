"""Ways to mix two parents, for the evolutionary strategies."""

from collections.abc import Callable

import numpy as np

from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.space import Row

Crossover = Callable[[Moves, Row, Row], list[int]]
"""Chooses the columns that two parents swap."""


def single_point(moves: Moves, mother: Row, father: Row) -> list[int]:
    return moves.free[moves.rng.integers(1, max(2, len(moves.free))) :]


def two_point(moves: Moves, mother: Row, father: Row) -> list[int]:
    if len(moves.free) < 3:
        return single_point(moves, mother, father)
    first, second = sorted(1 + moves.rng.choice(len(moves.free) - 1, 2, replace=False))
    return moves.free[first:second]


def uniform(moves: Moves, mother: Row, father: Row) -> list[int]:
    return [column for column in moves.free if moves.rng.random() < 0.5]


def disruptive_uniform(moves: Moves, mother: Row, father: Row) -> list[int]:
    """Exactly half of the columns in which they differ, so that the children are unlike either parent."""
    differing = np.flatnonzero(np.not_equal(mother, father))
    return [int(column) for column in moves.rng.permutation(differing)[: (len(differing) + 1) // 2]]


def children(crossover: Crossover, moves: Moves, mother: Row, father: Row) -> list[Row]:
    daughter, son = list(mother), list(father)
    for column in crossover(moves, mother, father):
        daughter[column], son[column] = son[column], daughter[column]
    return [tuple(daughter), tuple(son)]
