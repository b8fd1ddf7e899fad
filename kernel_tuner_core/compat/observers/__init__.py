"""Kernel Tuner's `observers`, and `observers.observer`."""

from kernel_tuner_core.measure.observers import (
    BenchmarkObserver,
    ContinuousObserver,
    OutputObserver,
    PrologueObserver,
)

IterationObserver = BenchmarkObserver

__all__ = [
    "BenchmarkObserver",
    "ContinuousObserver",
    "IterationObserver",
    "OutputObserver",
    "PrologueObserver",
]
