"""Kernel Tuner's `observers.register`."""

from kernel_tuner_core.backends.cuda.registers import RegisterObserver

__all__ = ["RegisterObserver"]
