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
_COLD = 2.0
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
        # Clocks and caches settle within a long launch, so two that agree already tell a clear loser. But a
        # GPU that has idled may run both the warm-up and the first sample at little over half its speed.
        last, doubt = [warm_up, *samples][-2:], _COLD if count == 1 else _AGREEING
        clear = count and max(last) <= _AGREEING * min(last) and has_lost(min(warm_up, *samples) / doubt)
        return 0 if clear else 1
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
    return min(count // 2, MOST - count)


def _spread(samples: Sequence[float]) -> float:
    middle = median(samples)
    return median(abs(sample - middle) for sample in samples)
