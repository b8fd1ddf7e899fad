"""What the model believes before it has seen a trial. None of this is for users to set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """`benchmarks/auto_settings.py` chooses among these, and checks the choice on a kernel that it left out.

    A weight is the squared distance that a feature spans, in length scales: 1 makes its ends half alike.
    """

    opening: int = 8
    """Trials before the model takes over."""
    covariance: str = "matern52"
    length_scale: float = 1.0
    order_weight: float = 1.0
    identity_weight: float = 0.1
    switch_weight: float = 0.15
    roundness_weight: float = 0.5
    alignment_weight: float = 0.3
    weight_spread: float = 0.7
    """How far the trials may move the logarithm of a weight, as a standard deviation."""
    noise: float = 0.01
    lean: float = 0.5
    """How much better a power of two is expected to be, in standard deviations of the scores."""
    lean_doubt: float = 0.2
    """The standard deviation of that expectation, which lets the trials overrule it."""
    opening_lean: float = 3.0
    prior_slope: float = 0.2
    """How closely this run's scores are expected to follow those of earlier runs."""
    prior_doubt: float = 0.3
