"""A launch's arguments, laid out as the compiled kernel expects them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernel_tuner_core.backends.declarations import declared_slots
from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.driver import Bytes, Region
from kernel_tuner_core.measure.variant import Binary, Slot, Variant


@dataclass(frozen=True)
class Layout:
    kernel: str
    slots: tuple[Slot, ...]
    offsets: list[int]
    sizes: list[int]

    @classmethod
    def of(cls, variant: Variant, binary: Binary) -> "Layout":
        places = binary.notes["arguments"]
        slots = declared_slots(variant)
        if slots is None or len(slots) != len(places):
            slots = tuple(Slot(f"#{i}", f"{size} bytes", None) for i, (_, size) in enumerate(places))
        return cls(variant.name, slots, [offset for offset, _ in places], [size for _, size in places])

    def pack(self, arguments: Sequence[Any]) -> Bytes:
        """The driver checks neither the count nor the sizes. Surplus arguments are dropped."""
        if len(arguments) < len(self.slots):
            raise ProblemError(f"{self.kernel} takes {len(self.slots)} arguments, and got {len(arguments)}.")
        packed = bytearray()
        for index, (offset, size) in enumerate(zip(self.offsets, self.sizes, strict=True)):
            argument = arguments[index]
            value = np.uint64(address(argument)) if isinstance(argument, Region) else argument
            if not isinstance(value, np.generic) or value.nbytes != size:
                raise self._misfit(index, argument)
            packed += bytes(offset - len(packed)) + value.tobytes()
        return np.frombuffer(packed, np.uint8)

    def _misfit(self, index: int, argument: Any) -> ProblemError:
        given = "an array" if isinstance(argument, Region) else f"the {type(argument).__name__} {argument}"
        return ProblemError(
            f"Argument {index} ({self.slots[index].name}) of {self.kernel} is {self.sizes[index]} bytes "
            f"wide, and got {given}. Pass a NumPy scalar of the type that the kernel declares."
        )


def address(region: Region) -> int:
    return int(region.memory) + region.offset
