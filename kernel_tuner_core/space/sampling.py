"""Finds rows that pass the restrictions, in a space that is not listed."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space.checks import Check, allowed
from kernel_tuner_core.space.grid import Grid, Rows
from kernel_tuner_core.space.vectorised import Numbers

_PROBE = 1 << 14
_WALKERS = 256
_DESCENT_STEPS = 3000


class Sampler:
    """Draws at random and rejects, which is uniform. Where next to nothing passes, it walks instead.

    Walkers first descend on how far they are from passing, and then move at random among rows that pass.
    """

    def __init__(
        self,
        grid: Grid,
        columns: Sequence[int],
        checks: Sequence[Check],
        propose: Callable[[int, np.random.Generator], Rows],
        kept: Sequence[Check] = (),
    ) -> None:
        """`propose` gives rows that already pass the checks in `kept`."""
        self._grid, self._checks, self._propose = grid, checks, propose
        self._all_checks = [*kept, *checks]
        self._columns = np.array([column for column in columns if grid.counts[column] > 1])
        self._counts = np.array(grid.counts)

    def hits(self, draws: int) -> int:
        """How many of so many proposals pass. The seed is fixed, so that a space is always the same."""
        return int(allowed(self._checks, self._propose(draws, np.random.default_rng(0))).sum())

    def estimate(self, proposals: int) -> int:
        """How many of all proposals pass. If none was seen to, this is probably far too high."""
        return max(1, proposals * max(self._probe_hits, 1) // _PROBE)

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        if not self._checks:
            return self._propose(count, rng)
        found, missing = [], count
        while missing > 0:
            if self._probe_hits >= 8:
                rows = self._propose(min(_PROBE, missing * _PROBE // self._probe_hits + 8), rng)
                rows = rows[allowed(self._checks, rows)]
            else:
                starts = rng.integers(len(self._walkers), size=min(missing, _PROBE))
                rows = self._wander(self._walkers[starts], rng)
            found.append(rows)
            missing -= len(rows)
        return np.concatenate(found)[:count]

    @cached_property
    def _probe_hits(self) -> int:
        return self.hits(_PROBE)

    @cached_property
    def _walkers(self) -> Rows:
        rng = np.random.default_rng(0)
        rows = self._propose(_PROBE, rng)
        if len(lucky := rows[allowed(self._checks, rows)]):
            return self._wander(lucky[rng.integers(len(lucky), size=_WALKERS)], rng)
        rows = rows[:_WALKERS]
        distance = self._shortfall(rows)
        for step in range(_DESCENT_STEPS):
            moved = self._moved(rows, rng)
            new_distance = self._shortfall(moved)
            # Now and then a step uphill, to leave a dead end.
            taken = new_distance <= distance + (distance > 0) * rng.exponential(0.1 * (step > 200), len(rows))
            rows[taken], distance[taken] = moved[taken], new_distance[taken]
            if np.count_nonzero(distance == 0) >= max(1, 32 - step // 20):
                break
        if not len(arrived := rows[allowed(self._all_checks, rows)]):
            worst = min(self._all_checks, key=lambda check: np.count_nonzero(check.passes(rows)))
            raise ProblemError(
                f"The space seems empty: it is too large to list, and a search found no configuration that "
                f"passes the {worst.label}. Loosen it, or write it as text if it is a function."
            )
        return arrived

    def _shortfall(self, rows: Rows) -> Numbers:
        return sum((check.shortfall(rows) for check in self._all_checks), np.zeros(len(rows)))

    def _wander(self, rows: Rows, rng: np.random.Generator) -> Rows:
        for _ in range(20 + 2 * len(self._columns)):
            moved = self._moved(rows, rng)
            taken = allowed(self._all_checks, moved)
            rows[taken] = moved[taken]
        return rows

    def _moved(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Change one parameter, or in half of the rows two: an equality holds only if two move together."""
        moved = rows.copy()
        for lines in (np.arange(len(rows)), np.flatnonzero(rng.random(len(rows)) < 0.5)):
            columns = self._columns[rng.integers(len(self._columns), size=len(lines))]
            counts = self._counts[columns]
            stride = np.where(rng.random(len(lines)) < 0.5, 1, rng.integers(1, counts))
            moved[lines, columns] = (
                moved[lines, columns] + stride * rng.choice((-1, 1), len(lines))
            ) % counts
        return moved
