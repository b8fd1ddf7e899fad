"""Evicting the cache of a device that is the host's own processor."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

# Several times the last-level cache that one core can fill on current processors.
_SWEEP_BYTES = 256 << 20


@cache
def _scratch() -> NDArray[np.uint64]:
    return np.zeros(_SWEEP_BYTES // 8, np.uint64)


def evict_host_cache() -> None:
    # Read and write: a plain fill may use streaming stores, which go around the cache.
    np.add(_scratch(), 1, out=_scratch())
