"""Kernel Tuner's `observers`."""

from kernel_tuner_core.measure.observers import (
    BenchmarkObserver,
    ContinuousObserver,
    OutputObserver,
    PrologueObserver,
)

__all__ = ["BenchmarkObserver", "ContinuousObserver", "OutputObserver", "PrologueObserver"]
