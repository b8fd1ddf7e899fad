"""An array in a driver's memory, between two guard bands, that can be put back as it was."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.measure.device import Inspection
from kernel_tuner_core.measure.driver import Bytes, Driver, Region, WorksOnDevice

GUARD_BYTES = 4096
_CHUNK_BYTES = 1 << 20


def as_bytes(array: NDArray[Any], order: Literal["C", "F"] = "C") -> Bytes:
    return array.ravel(order).view(np.uint8)


def upload(driver: Driver, data: Bytes) -> Region:
    region = Region(driver.allocate(max(1, data.size)), 0, data.size)
    if data.size:
        driver.write(region, data)
    return region


def download(driver: Driver, region: Region) -> Bytes:
    data = np.empty(region.size, np.uint8)
    if region.size:
        driver.read(region, data)
    return data


class GuardedArray:
    def __init__(self, driver: Driver, array: NDArray[Any], order: Literal["C", "F"], number: int) -> None:
        self.shape, self.dtype, self.order = array.shape, array.dtype, order
        self._driver = driver
        self._on_device = driver if isinstance(driver, WorksOnDevice) else None
        self._band = _band(array.dtype, number)
        memory = driver.allocate(array.nbytes + 2 * GUARD_BYTES)
        self.region = Region(memory, GUARD_BYTES, array.nbytes)
        self._before = Region(memory, 0, GUARD_BYTES)
        self._after = Region(memory, GUARD_BYTES + array.nbytes, GUARD_BYTES)
        data = as_bytes(array, order)
        self._original = upload(driver, data) if self._on_device else data
        self.restore()

    def restore(self) -> None:
        self._driver.write(self._before, self._band)
        self._driver.write(self._after, self._band)
        if not self.region.size:
            return
        if isinstance(self._original, Region):
            assert self._on_device
            self._on_device.copy(self.region, self._original)
        else:
            self._driver.write(self.region, self._original)

    def read(self) -> NDArray[Any]:
        return download(self._driver, self.region).view(self.dtype).reshape(self.shape, order=self.order)

    def inspect(self) -> Inspection:
        before = np.flatnonzero(download(self._driver, self._before) != self._band) - GUARD_BYTES
        after = np.flatnonzero(download(self._driver, self._after) != self._band)
        if not (before.size or after.size):
            return Inspection(self._changed())
        nearest = self.region.size + after[0] if after.size else before[-1]
        contained = bool((np.abs(np.concatenate([before, after])) < GUARD_BYTES // 2).all())
        return Inspection(True, int(nearest // self.dtype.itemsize), contained)

    def free(self) -> None:
        self._driver.free(self.region.memory)
        if isinstance(self._original, Region):
            self._driver.free(self._original.memory)

    def _changed(self) -> bool:
        if isinstance(self._original, Region):
            assert self._on_device
            return bool(self.region.size) and not self._on_device.equal(self.region, self._original)
        for start in range(0, self.region.size, _CHUNK_BYTES):
            original = self._original[start : start + _CHUNK_BYTES]
            if not np.array_equal(download(self._driver, self.region.part(start, original.size)), original):
                return True
        return False


def _band(dtype: np.dtype[Any], number: int) -> Bytes:
    """A fill that a stray write changes, even `y[i] += x[i]` or `y[i] = x[i]` with both past their ends.

    So each buffer gets its own, and floats an ordinary number: NaN or a tiny value would survive the sum.
    """
    if dtype.kind in "fc":
        value = 1.2345 + 0.618 * (number % 64)
        return as_bytes(np.full(GUARD_BYTES // dtype.itemsize, value, dtype))
    return np.full(GUARD_BYTES, 0xA5 + number % 64, np.uint8)
