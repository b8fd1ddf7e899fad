"""Hooks around a variant's launches, with Kernel Tuner's names. They run in the caller's own process."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from kernel_tuner_core.measure.device import DeviceInfo


class BenchmarkObserver(ABC):
    """Watches each timed launch, and adds values to the record."""

    def register_device(self, dev: DeviceInfo) -> None:
        self.dev = dev

    def register_configuration(self, params: dict[str, Any]) -> None:  # noqa: B027
        """Called once for each variant that is timed."""

    def before_start(self) -> None:  # noqa: B027
        """Called before each launch, once the buffers have been restored."""

    def after_start(self) -> None:  # noqa: B027
        """Called as the launch is handed to the device."""

    def during(self) -> None:  # noqa: B027
        """Called over and over, from another thread, while the kernel runs."""

    def after_finish(self) -> None:  # noqa: B027
        """Called after each launch has ended."""

    @abstractmethod
    def get_results(self) -> Mapping[str, Any]:
        """The values for this variant's record."""


class PrologueObserver(BenchmarkObserver):
    """Watches one launch of its own, before the timed ones."""


class ContinuousObserver(BenchmarkObserver):
    """Watches launches that follow each other without a pause, as a slow sensor needs."""

    continuous_duration: float = 1.0
    """Seconds."""
    results: Mapping[str, Any] | None = None
    """The variant's values so far, among them `time`. Set before `before_start`."""


class OutputObserver(BenchmarkObserver):
    """Judges the outputs in place of the tolerances."""

    @abstractmethod
    def process_output(self, answer: Any, output: list[Any]) -> None:
        """Both lists run beside the arguments, with None for those that are not checked."""
