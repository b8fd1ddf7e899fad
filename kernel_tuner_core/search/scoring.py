"""How well runs did on a space whose every cost is known: regret, and the methodology score.

The score follows Willemsen et al., "A methodology for comparing optimization algorithms for auto-tuning"
(doi:10.1016/j.future.2024.05.021). Costs are minimised, and that of a failure is infinite.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression

from kernel_tuner_core.errors import ProblemError

Floats = NDArray[np.floating[Any]]

_GRID_POINTS = 1000
_BAGS = 10


@dataclass(frozen=True)
class Trace:
    """One run: for each trial, its cost and the seconds that had passed when it ended."""

    costs: Floats
    seconds: Floats


def regret(costs: Floats, everything: Floats, trials: int) -> Floats:
    """After each trial, how far the best so far is from the optimum, as a share of that.

    Until a trial succeeds the worst cost counts, and a run that ends early keeps its best.
    """
    valid = everything[np.isfinite(everything)]
    padded = np.concatenate([costs[:trials], np.full(max(trials - len(costs), 0), np.inf)])
    best = np.minimum.accumulate(np.minimum(padded, valid.max()))
    shares: Floats = (best - valid.min()) / (abs(valid.min()) or 1.0)
    return shares


class Methodology:
    """The scale on which 0 is random search and 1 is the optimum, over the time that random search needs."""

    def __init__(self, costs: Floats, seconds: Floats, cutoff: float, cutoff_start: float) -> None:
        valid = np.isfinite(costs)
        self._worst_first = np.sort(costs[valid])[::-1]
        self._optimum = self._worst_first[-1]
        if self._worst_first[0] == self._optimum:
            raise ProblemError("all its correct results are equal, so no strategy can beat another.")
        # Were the target or the baseline the optimum itself, there would be nothing left to gain.
        self._runner_up = int((self._worst_first > self._optimum).sum()) - 1
        typical = float(np.median(seconds[valid]))
        first, last = (self.draws_to_reach(share) * typical for share in (cutoff_start, cutoff))
        self.grid: Floats = np.linspace(first, last, _GRID_POINTS)
        """The seconds at which runs are scored."""
        self.time_limit = 1.1 * last
        self.baseline = self._random_search(seconds[valid].mean() + seconds[~valid].sum() / len(costs))

    def draws_to_reach(self, share: float) -> int:
        """The draws after which random search has covered this share of the way from median to optimum."""
        ordered = self._worst_first
        target = self._optimum + (1 - share) * (np.median(ordered) - self._optimum)
        index = min(int((ordered > target).sum()), self._runner_up)
        return max(1, math.ceil(index / (len(ordered) + 1 - index)))

    def performance(self, traces: Sequence[Trace]) -> Floats:
        """At each time of the grid, the share of the baseline's distance to the optimum that runs closed."""
        performance: Floats = (self.baseline - self._typical_best(traces)) / (self.baseline - self._optimum)
        return performance

    def _random_search(self, seconds_per_draw: float) -> Floats:
        count = len(self._worst_first)
        draws = np.maximum(1, np.round(self.grid / seconds_per_draw))
        indices = np.minimum(self._runner_up, np.round(draws * (count + 1) / (draws + 1))).astype(int)
        steps: Floats = self._worst_first[indices]
        corners = np.flatnonzero(np.diff(steps, prepend=np.inf))
        if len(corners) < 2:
            return steps
        smooth = PchipInterpolator(self.grid[corners], steps[corners])
        baseline: Floats = smooth(np.minimum(self.grid, self.grid[corners[-1]]))
        return baseline

    def _typical_best(self, traces: Sequence[Trace]) -> Floats:
        """A falling curve through the ranks of all runs' best so far, turned back into costs."""
        best_first = self._worst_first[::-1]
        seconds = np.concatenate([trace.seconds for trace in traces])
        best = np.concatenate([np.minimum.accumulate(trace.costs) for trace in traces])
        order = np.argsort(seconds)
        if not len(order := order[np.isfinite(best[order])]):
            return np.full(len(self.grid), best_first[-1])
        seconds, ranks = seconds[order], np.searchsorted(best_first, best[order])
        times = np.minimum(self.grid, np.median([trace.seconds.max(initial=0) for trace in traces]))
        rng, fits = np.random.default_rng(0), []
        for _ in range(_BAGS):
            bag = rng.integers(len(seconds), size=len(seconds))
            moments, moment_of, weights = np.unique(seconds[bag], return_inverse=True, return_counts=True)
            means = np.bincount(moment_of, ranks[bag]) / weights
            fits.append(
                np.interp(times, moments, isotonic_regression(means, weights=weights, increasing=False).x)
            )
        costs: Floats = best_first[np.round(np.mean(fits, axis=0)).astype(int)]
        return costs
