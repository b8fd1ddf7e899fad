"""A device with the problem's data and its recent kernels on it, set up again whenever it is lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.arguments import is_array
from kernel_tuner_core.measure.backend import Backend
from kernel_tuner_core.measure.device import (
    Buffer,
    Call,
    Device,
    DeviceLostError,
    Launch,
    Loaded,
    VariantError,
)
from kernel_tuner_core.measure.signature import fitted
from kernel_tuner_core.measure.timeouts import build_patience, launch_patience
from kernel_tuner_core.measure.variant import Binary, Variant
from kernel_tuner_core.measure.worker_device import WorkerDevice

# Enough for all finalists at once, and for the builds that a sweep's launch sizes keep returning to.
KEPT_KERNELS = 32


@dataclass(frozen=True)
class Staged:
    """A variant on the device, with its arguments, ready to launch."""

    call: Call
    loaded: Loaded
    arguments: Sequence[Any]
    buffers: Mapping[int, Buffer]
    """By the position of their argument."""


class Bench:
    def __init__(self, backend: Backend, *, isolate: bool, timeout: float | None) -> None:
        self.backend = backend
        self.isolated = isolate
        self.staged = 0
        """How many variants the present device has seen."""
        self._patience = build_patience(timeout), launch_patience(timeout)
        self._device: Device | None = None
        self._held: dict[tuple[int | None, int], tuple[Any, Buffer]] = {}
        self._kernels: dict[str | Variant, Loaded] = {}
        try:
            self.info = self.device.describe()
        except BaseException:
            self.close()
            raise

    @property
    def device(self) -> Device:
        if self._device is None:
            backend = self.backend
            self._device = WorkerDevice(backend, *self._patience) if self.isolated else backend.open_device()
        return self._device

    def stage(
        self, variant: Variant, binary: Binary | None, launch: Launch, arguments: Sequence[Any]
    ) -> Staged:
        self.staged += 1
        loaded = self._load(variant, binary)
        passed = fitted(variant.name, arguments, loaded.slots) if self.backend.macros else arguments
        buffers = {at: self._hold(value, at) for at, value in enumerate(arguments) if is_array(value)}
        values = tuple(buffers[at] if is_array(value) else value for at, value in enumerate(passed))
        call = Call(loaded.id, launch, values)
        self.device.prepare(call)
        return Staged(call, loaded, arguments, buffers)

    def launch_afresh(self, staged: Staged) -> float:
        """Launch once, with every buffer as the caller gave it."""
        return self.device.launch(staged.call, 1, list(staged.buffers.values()), False)[0]

    def reference(self, array: Any) -> Buffer:
        return self._hold(array, None)

    def release(self, staged: Staged) -> None:
        """Free the buffers of arguments that will not be used again."""
        for position in staged.buffers:
            self.device.release(self._held.pop((position, id(staged.arguments[position])))[1])

    def close(self) -> None:
        """Give up the device. The next use opens a new one."""
        device, self._device = self._device, None
        self._held.clear()
        self._kernels.clear()
        self.staged = 0
        if device is not None:
            device.close()

    def _hold(self, array: Any, position: int | None) -> Buffer:
        # The array is kept beside its buffer so that its id stays its own.
        key = position, id(array)
        if key not in self._held:
            try:
                buffer = self.device.hold_reference(array) if position is None else self.device.hold(array)
            except DeviceLostError:
                raise
            except VariantError as error:
                raise ProblemError(f"The device cannot hold the arguments: {error}") from None
            self._held[key] = array, buffer
        return self._held[key][1]

    def _load(self, variant: Variant, binary: Binary | None) -> Loaded:
        # Bound values need not be hashable, and 1, 1.0 and True would collide if they were.
        key = variant if self.backend.macros else repr((variant.name, variant.source, variant.values))
        loaded = self._kernels.pop(key, None) or self.device.load(variant, binary)
        self._kernels[key] = loaded
        if len(self._kernels) > KEPT_KERNELS:
            self.device.unload(self._kernels.pop(next(iter(self._kernels))).id)
        return loaded
