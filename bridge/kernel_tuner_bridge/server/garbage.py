"""Gives the memory of ended searches back to the system, which an idle process never does by itself."""

import ctypes
import gc

_WORTH_COLLECTING_TRIALS = 2000


class Garbage:
    def __init__(self) -> None:
        self._trials = 0

    def add(self, trials: int) -> None:
        self._trials += trials

    def collect(self) -> None:
        """Call it between requests, when the results have been sent and dropped."""
        if self._trials >= _WORTH_COLLECTING_TRIALS:
            self._trials = 0
            gc.collect()  # A session and its strategy refer to each other.
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc needs telling.
                trim(0)
