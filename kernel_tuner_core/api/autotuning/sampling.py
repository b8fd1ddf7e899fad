"""The stopping rule while an application waits: every launch that is spent here is one of its steps."""

from collections.abc import Callable, Sequence

from kernel_tuner_core.measure.sampling import FEWEST, samples_wanted

# Below this a launch costs less than the rest of its trial, and one sample says little.
_SHORT_MILLISECONDS = 0.2
_CLEAR_MARGIN = 1.2


def sparing_samples(warm_up: float, samples: Sequence[float], has_lost: Callable[[float], bool]) -> int:
    """One sample will do if the warm-up bears it out, since the finals order the contenders."""
    fastest = min([warm_up, *samples])
    if fastest < _SHORT_MILLISECONDS:
        return samples_wanted(warm_up, samples, has_lost)
    if not samples:
        return 1
    agreeing = max(warm_up, *samples) <= _CLEAR_MARGIN * fastest
    return 0 if agreeing or len(samples) >= FEWEST or has_lost(fastest / _CLEAR_MARGIN) else 1
