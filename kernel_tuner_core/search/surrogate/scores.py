"""Costs become scores, which depend on their order alone. So no unit, outlier or failure upsets the model."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kernel_tuner_core.search.surrogate.features import Floats

MAX_MODELLED = 256


def quantiles(costs: Floats) -> Floats:
    """Between 0 for the best and 1 for the worst. Equal costs, such as those of failures, share one."""
    ordered = np.sort(costs)
    doubled = np.searchsorted(ordered, costs) + np.searchsorted(ordered, costs, "right")
    return np.asarray(doubled / (2 * len(costs)))


def rank_scores(costs: Floats) -> Floats:
    """Evenly spaced, so that small gains on a plateau do not look like the start of a peak."""
    return _standardised(quantiles(costs))


def normal_scores(costs: Floats) -> Floats:
    """Spread like a normal sample, which sets the few best of a long run apart from its many good ones."""
    return _standardised(ndtri(quantiles(costs)))


def _standardised(scores: Floats) -> Floats:
    return np.asarray((scores - scores.mean()) / float(scores.std() or 1.0))


def blended(costs: Floats, rng: np.random.Generator) -> Floats:
    """One cost from a column for each objective, by a trade-off drawn at random.

    The worst weighted objective decides, because a weighted sum never favours the hollows of a front.
    """
    if costs.shape[1] == 1:
        return costs[:, 0]
    weights = rng.dirichlet(np.full(costs.shape[1], 0.7))
    ranks = np.transpose([quantiles(column) for column in costs.T])
    ranks -= ranks.min(axis=0)
    blend = (ranks * weights).max(axis=1) + 0.05 * ranks.mean(axis=1)
    return np.where(np.isinf(costs).any(axis=1), np.inf, blend)


def standing(costs: Floats, rng: np.random.Generator) -> Floats:
    """Low for the trials that are among the best under some trade-off."""
    draws = 1 if costs.shape[1] == 1 else 16
    best: Floats = np.min([quantiles(blended(costs, rng)) for _ in range(draws)], axis=0)
    return best


def telling(ranking: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """The trials to model, given all from best to worst: the best and a sample, so the cost stays bounded."""
    if len(ranking) <= MAX_MODELLED:
        return ranking
    half = MAX_MODELLED // 2
    return np.concatenate([ranking[:half], rng.choice(ranking[half:], half, replace=False)])
