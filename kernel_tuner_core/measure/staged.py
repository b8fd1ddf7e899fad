"""A variant on the device, with its arguments, ready to launch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kernel_tuner_core.measure.device import Buffer, Call, Device


class Staged(Protocol):
    """One kernel, or several under a launcher. A launch may change `arguments` and `buffers`."""

    @property
    def names(self) -> Sequence[str]:
        """Of the arguments, for messages. Empty where unknown."""

    @property
    def arguments(self) -> Sequence[Any]: ...

    @property
    def buffers(self) -> Mapping[int, Buffer]:
        """By the position of their argument."""

    def launch_afresh(self) -> float:
        """Launch once, with every buffer as the caller gave it. This launch is never a sample."""

    def spoiled(self, changed: Sequence[Buffer]) -> Sequence[Buffer]:
        """The buffers to restore before another launch, given those that the first one changed."""

    def launch(self, repeat: int, restore: Sequence[Buffer], flush: bool) -> list[float]: ...

    def values(self) -> dict[str, Any]:
        """What it adds to the record."""


@dataclass(frozen=True)
class StagedKernel:
    device: Device
    call: Call
    resources: Mapping[str, Any]
    names: Sequence[str]
    arguments: Sequence[Any]
    buffers: Mapping[int, Buffer]

    def launch_afresh(self) -> float:
        return self.launch(1, list(self.buffers.values()), False)[0]

    def spoiled(self, changed: Sequence[Buffer]) -> Sequence[Buffer]:
        return changed

    def launch(self, repeat: int, restore: Sequence[Buffer], flush: bool) -> list[float]:
        return self.device.launch(self.call, repeat, restore, flush)

    def values(self) -> dict[str, Any]:
        return dict(self.resources)
