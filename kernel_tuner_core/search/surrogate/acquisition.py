"""How much a trial of each candidate is worth. Higher is better."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from kernel_tuner_core.search.surrogate.features import Floats


@dataclass(frozen=True)
class Forecast:
    mean: Floats
    deviation: Floats
    goal: float
    """The score to beat."""


Acquisition = Callable[[Forecast], Floats]


def expected_improvement(forecast: Forecast) -> Floats:
    # Far in the tail the formula underflows, and a small multiple of the margin keeps the order instead.
    margin = probable_improvement(forecast)
    near = np.maximum(margin, -8)
    gain = near * ndtr(near) + np.exp(-near * near / 2) / math.sqrt(2 * math.pi)
    worth: Floats = forecast.deviation * gain + 1e-12 * (margin - near)
    return worth


def probable_improvement(forecast: Forecast) -> Floats:
    """In standard deviations, which orders candidates as the probability does."""
    return (forecast.goal - forecast.mean) / forecast.deviation


def confidence_bound(forecast: Forecast, deviations: float = 2.0) -> Floats:
    return deviations * forecast.deviation - forecast.mean
