"""Calling the observers' hooks at the right moments."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.device import DeviceInfo
from kernel_tuner_core.measure.observers import (
    BenchmarkObserver,
    ContinuousObserver,
    OutputObserver,
    PrologueObserver,
)

_POLL_SECONDS = 1e-4


class Observation:
    def __init__(self, observers: Sequence[BenchmarkObserver], device: DeviceInfo) -> None:
        self.all = list(observers)
        for observer in self.all:
            observer.register_device(device)
        self.of_output = [o for o in self.all if isinstance(o, OutputObserver)]
        self.of_prologue = [o for o in self.all if isinstance(o, PrologueObserver)]
        self.of_continuous = [o for o in self.all if isinstance(o, ContinuousObserver)]
        self.of_samples = [o for o in self.all if not isinstance(o, PrologueObserver | ContinuousObserver)]

    def continuously(self, launch: Callable[[int], object], values: Mapping[str, Any]) -> dict[str, Any]:
        """`launch(n)` makes `n` launches back to back."""
        if not self.of_continuous:
            return {}
        for observer in self.of_continuous:
            observer.results = values
        seconds = max(observer.continuous_duration for observer in self.of_continuous)
        batch = min(1000, math.ceil(100 * seconds / max(values["time"], 1e-3)))
        with watched(self.of_continuous):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                launch(batch)
        return results(self.of_continuous)


def results(observers: Sequence[BenchmarkObserver]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for observer in observers:
        values = observer.get_results()
        if not isinstance(values, Mapping):
            raise ProblemError(f"{type(observer).__name__}.get_results gave {values!r}, not a dict.")
        merged.update(values)
    return merged


def forget(observers: Sequence[BenchmarkObserver]) -> None:
    """Observers reset themselves in `get_results`, so a variant that failed midway needs that call too."""
    for observer in observers:
        with suppress(Exception):  # It may well have seen no launch at all.
            observer.get_results()


@contextmanager
def watched(observers: Sequence[BenchmarkObserver]) -> Iterator[None]:
    for observer in observers:
        observer.before_start()
    for observer in observers:
        observer.after_start()
    polling = [o for o in observers if getattr(o.during, "__func__", None) is not BenchmarkObserver.during]
    if polling:
        finished = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            poller = thread.submit(_poll, polling, finished)
            try:
                yield
            finally:
                finished.set()
        poller.result()
    else:
        yield
    for observer in observers:
        observer.after_finish()


def _poll(observers: Sequence[BenchmarkObserver], finished: threading.Event) -> None:
    while True:
        for observer in observers:
            observer.during()
        if finished.wait(_POLL_SECONDS):
            return
