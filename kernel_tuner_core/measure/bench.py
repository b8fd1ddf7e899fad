"""A device with the problem's data and its recent kernels on it, set up again whenever it is lost."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernel_tuner_core.errors import ProblemError, TuningWarning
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
from kernel_tuner_core.measure.problem import Kernel
from kernel_tuner_core.measure.signature import fitted
from kernel_tuner_core.measure.timeouts import build_patience, launch_patience
from kernel_tuner_core.measure.variant import Binary, Variant
from kernel_tuner_core.measure.worker_device import WorkerDevice

# Enough for all finalists at once, and for the builds that a sweep's launch sizes keep returning to.
_KEPT_VARIANTS = 32


class Bench:
    def __init__(self, backend: Backend, *, isolate: bool, timeout: float | None, kernels: float = 1) -> None:
        """`kernels` is how many make up a variant. With infinitely many, none is ever unloaded."""
        self.backend = backend
        self.isolated = isolate
        self.used = False
        """Whether the present device has seen a kernel."""
        self.launching = launch_patience(timeout)
        self._building = build_patience(timeout)
        self._capacity = _KEPT_VARIANTS * kernels
        self._device: Device | None = None
        self._held: dict[tuple[int | None, int], tuple[Any, Buffer]] = {}
        self._temporaries: list[Buffer] = []
        self._kernels: dict[str | Variant, Loaded] = {}
        try:
            self.info = self.device.describe()
        except BaseException:
            self.close()
            raise

    @property
    def device(self) -> Device:
        if self._device is None and self.isolated:
            self._device = WorkerDevice(self.backend, self._building, self.launching)
        elif self._device is None:
            self._device = self.backend.open_device()
        return self._device

    def load(self, variant: Variant, binary: Binary | None) -> Loaded:
        self.used = True
        # Bound values need not be hashable, and 1, 1.0 and True would collide if they were.
        key = variant if self.backend.macros else repr((variant.name, variant.source, variant.values))
        loaded = self._kernels.pop(key, None) or self.device.load(variant, binary)
        self._kernels[key] = loaded
        if len(self._kernels) > self._capacity:
            self.device.unload(self._kernels.pop(next(iter(self._kernels))).id)
        return loaded

    def call(
        self,
        kernel: Kernel,
        loaded: Loaded,
        launch: Launch,
        arguments: Sequence[Any],
        buffers: Mapping[int, Buffer],
    ) -> Call:
        positions = range(len(arguments)) if kernel.takes is None else kernel.takes
        taken = [arguments[position] for position in positions]
        passed = fitted(kernel.name, taken, loaded.slots) if self.backend.macros else taken
        values = (
            buffers[at] if is_array(value) else value for at, value in zip(positions, passed, strict=False)
        )
        return Call(loaded.id, launch, tuple(values))

    def hold_all(self, arguments: Sequence[Any]) -> dict[int, Buffer]:
        """A buffer for each array, by its position."""
        return {at: self._hold(value, at) for at, value in enumerate(arguments) if is_array(value)}

    def reference(self, array: Any) -> Buffer:
        return self._hold(array, None)

    def temporary(self, array: Any) -> Buffer:
        self._temporaries.append(self.device.hold(array))
        return self._temporaries[-1]

    def release_temporaries(self) -> None:
        while self._temporaries:
            self.device.release(self._temporaries.pop())

    @contextmanager
    def holding_briefly(self) -> Iterator[None]:
        """Free the arguments and references that are first held within."""
        before = set(self._held)
        try:
            yield
        except (DeviceLostError, KeyboardInterrupt):
            # It could not answer a request to free them.
            self.close()
            raise
        finally:
            for key in self._held.keys() - before:
                self.device.release(self._held.pop(key)[1])

    def close(self) -> None:
        """Give up the device. The next use opens a new one."""
        device, self._device = self._device, None
        for kept in (self._held, self._temporaries, self._kernels):
            kept.clear()
        self.used = False
        if device is not None:
            device.close()

    def _hold(self, array: Any, position: int | None) -> Buffer:
        # The array is kept beside its buffer so that its id stays its own.
        key = position, id(array)
        if key not in self._held:
            if position is not None:
                self._warn_of_layout(array, position)
            try:
                buffer = self.device.hold_reference(array) if position is None else self.device.hold(array)
            except DeviceLostError:
                raise
            except VariantError as error:
                raise ProblemError(f"The device cannot hold the arguments: {error}") from None
            self._held[key] = array, buffer
        return self._held[key][1]

    def _warn_of_layout(self, array: Any, position: int) -> None:
        by_rows = self.backend.macros and self.backend.language != "Fortran"
        if by_rows and isinstance(array, np.ndarray) and np.isfortran(array):
            message = (
                f"Argument {position} lies in memory by columns, and the kernel gets a copy by rows. To keep "
                "the columns, as Kernel Tuner does, pass its transpose. If rows are meant, use "
                "numpy.ascontiguousarray."
            )
            warnings.warn(message, TuningWarning, stacklevel=2)
