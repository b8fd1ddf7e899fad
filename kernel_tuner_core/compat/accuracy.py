"""Kernel Tuner's `accuracy`."""

from kernel_tuner_core.measure.accuracy import AccuracyObserver, TunablePrecision, error_metric_from_name
from kernel_tuner_core.measure.arguments import Tunable

__all__ = ["AccuracyObserver", "Tunable", "TunablePrecision", "error_metric_from_name"]
