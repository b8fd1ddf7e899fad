"""The stopping rule: how many more times to launch a variant, given its samples so far."""

from collections.abc import Callable, Sequence
from statistics import median

FEWEST = 3
USUAL = 7
MOST = 32
MARGIN = 1.05
"""A variant has lost once even its fastest sample is this much slower than it would have to be."""

_FALLING = 0.98
_STEADY = 0.01
_AGREEING = 1.2
_WAKING_MILLISECONDS = 100.0
_SHORT_MILLISECONDS = 0.1
"""Such a launch costs less than asking for it, so they are asked for in few batches."""
_LONG_MILLISECONDS = 10.0
_ENOUGH_MILLISECONDS = 100.0


def samples_wanted(warm_up: float, samples: Sequence[float], has_lost: Callable[[float], bool]) -> int:
    """`has_lost(time)` says whether a variant with that time would be worse than the best so far.

    `warm_up` is the time of the launch that was verified. It is evidence, but never a sample.
    """
    count = len(samples)
    if count < FEWEST:
        if min([warm_up, *samples]) < _LONG_MILLISECONDS:
            return FEWEST - count
        return 0 if samples and _long_ones_suffice(warm_up, samples, has_lost) else 1
    if count >= MOST:
        return 0
    # Some kernels take several launches to warm up, and look like losers until they have.
    if samples[-1] < _FALLING * min(samples[:-1]):
        return 1
    if has_lost(min(samples) / MARGIN):
        return 0
    # The finals settle the order of the leaders, so a contender's median need only be near the truth.
    if sum(samples) >= _ENOUGH_MILLISECONDS or (
        count >= USUAL and _spread(samples) <= _STEADY * median(samples)
    ):
        return 0
    if samples[-1] < _SHORT_MILLISECONDS:
        return next(total for total in (USUAL, MOST // 2, MOST) if total > count) - count
    return min(count // 2, MOST - count)


def _long_ones_suffice(warm_up: float, samples: Sequence[float], has_lost: Callable[[float], bool]) -> bool:
    """Clocks and caches settle within a long launch, so two that agree say as much as many short ones."""
    *earlier, last = warm_up, *samples
    fastest, apart = min(*earlier, last), max(earlier[-1], last) / min(earlier[-1], last)
    if apart > _AGREEING:
        return False
    if len(samples) == 1:
        # A GPU that has idled may start both the warm-up and the first sample at half its speed.
        awake = max(fastest / 2, fastest - _WAKING_MILLISECONDS)
        return has_lost(min(awake, fastest / _AGREEING))
    if apart <= MARGIN and last >= _FALLING * min(earlier):
        return has_lost(fastest / MARGIN) or sum(samples) >= _ENOUGH_MILLISECONDS
    return has_lost(fastest / _AGREEING)


def _spread(samples: Sequence[float]) -> float:
    middle = median(samples)
    return median(abs(sample - middle) for sample in samples)
