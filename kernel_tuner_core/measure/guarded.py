"""Arrays in a driver's memory that can be put back as they were, and show what a kernel did to them."""

from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.measure.arguments import Resident
from kernel_tuner_core.measure.comparison import Mismatch, Tolerance, compare
from kernel_tuner_core.measure.device import Inspection
from kernel_tuner_core.measure.driver import Bytes, Driver, Region, WorksInPlace, WorksOnDevice

GUARD_BYTES = 4096
_CHUNK_BYTES = 1 << 20
_SMALL_BYTES = 1 << 17

Order = Literal["C", "F"]


def as_bytes(array: NDArray[Any], order: Order = "C") -> Bytes:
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


class HeldArray:
    """An array in a driver's memory, with a copy of its first contents wherever that is cheapest."""

    def __init__(
        self, driver: Driver, region: Region, original: Bytes | Region, like: Any, order: Order
    ) -> None:
        self.region, self.shape, self.dtype, self.order = region, like.shape, like.dtype, order
        self._driver, self._original = driver, original

    def restore(self) -> None:
        if not self.region.size:
            return
        if isinstance(self._original, Region):
            cast(WorksOnDevice, self._driver).copy(self.region, self._original)
        else:
            self._driver.write(self.region, self._original)

    def read(self) -> NDArray[Any]:
        elements: NDArray[Any] = download(self._driver, self.region).view(self.dtype)
        return elements.reshape(self.shape, order=self.order)

    def compare(self, expected: NDArray[Any], tolerance: Tolerance) -> Mismatch | None:
        """A large array comes to the host a part at a time, so that no copy of it is needed."""
        if self.order != "C" or self.region.size <= _CHUNK_BYTES:
            return compare(self.read(), expected, tolerance)
        width = self.dtype.itemsize
        wanted = expected.reshape(-1)[: self.region.size // width][: tolerance.count]
        first, differing, step = None, 0, max(1, _CHUNK_BYTES // width)
        for start in range(0, len(wanted), step):
            part = wanted[start : start + step]
            actual = download(self._driver, self.region.part(start * width, len(part) * width))
            if found := compare(actual.view(self.dtype), part, tolerance):
                index = tuple(map(int, np.unravel_index(start + found.index[0], self.shape)))
                first, differing = first or replace(found, index=index), differing + found.differing
        return first and replace(first, differing=differing, compared=len(wanted))

    def inspect(self) -> Inspection:
        if isinstance(self._original, Region):
            driver = cast(WorksOnDevice, self._driver)
            return Inspection(bool(self.region.size) and not driver.equal(self.region, self._original))
        for start in range(0, self.region.size, _CHUNK_BYTES):
            original = self._original[start : start + _CHUNK_BYTES]
            if not np.array_equal(download(self._driver, self.region.part(start, original.size)), original):
                return Inspection(True)
        return Inspection(False)

    def free(self) -> None:
        if isinstance(self._original, Region):
            self._driver.free(self._original.memory)


class BorrowedArray(HeldArray):
    """The application's own array. It has no guard bands, and gets its contents back in the end."""

    def __init__(self, driver: Driver, array: Resident) -> None:
        cast(WorksInPlace, driver).settle()
        region = cast(WorksInPlace, driver).adopt(array.array)
        original: Bytes | Region
        if isinstance(driver, WorksOnDevice) and region.size:
            original = Region(driver.allocate(region.size), 0, region.size)
            driver.copy(original, region)
        else:
            original = download(driver, region)
        super().__init__(driver, region, original, array, "C")

    def free(self) -> None:
        self.restore()
        super().free()


class GuardedArray(HeldArray):
    def __init__(self, driver: Driver, array: NDArray[Any], order: Order, number: int) -> None:
        memory, data = driver.allocate(array.nbytes + 2 * GUARD_BYTES), as_bytes(array, order)
        original = upload(driver, data) if isinstance(driver, WorksOnDevice) else data
        super().__init__(driver, Region(memory, GUARD_BYTES, array.nbytes), original, array, order)
        self._band = _band(array.dtype, number)
        self._before = Region(memory, 0, GUARD_BYTES)
        self._after = Region(memory, GUARD_BYTES + array.nbytes, GUARD_BYTES)
        # For a small array a transfer costs more than its bytes, so the bands travel along with it.
        self._whole = Region(memory, 0, array.nbytes + 2 * GUARD_BYTES)
        self._image = np.concatenate([self._band, data, self._band]) if data.size <= _SMALL_BYTES else None
        self.restore()

    def restore(self) -> None:
        if self._image is not None:
            self._driver.write(self._whole, self._image)
            return
        self._driver.write(self._before, self._band)
        self._driver.write(self._after, self._band)
        super().restore()

    def inspect(self) -> Inspection:
        if self._image is None:
            bands = download(self._driver, self._before), download(self._driver, self._after)
            return self._overrun(*bands) or super().inspect()
        now = download(self._driver, self._whole)
        if now.tobytes() == self._image.tobytes():
            return Inspection(False)
        return self._overrun(now[:GUARD_BYTES], now[-GUARD_BYTES:]) or Inspection(True)

    def free(self) -> None:
        self._driver.free(self.region.memory)
        super().free()

    def _overrun(self, band_before: Bytes, band_after: Bytes) -> Inspection | None:
        if band_before.tobytes() == band_after.tobytes() == self._band.tobytes():
            return None
        before = np.flatnonzero(band_before != self._band) - GUARD_BYTES
        after = np.flatnonzero(band_after != self._band)
        nearest = self.region.size + after[0] if after.size else before[-1]
        contained = bool((np.abs(np.concatenate([before, after])) < GUARD_BYTES // 2).all())
        return Inspection(True, int(nearest // self.dtype.itemsize), contained)


def _band(dtype: np.dtype[Any], number: int) -> Bytes:
    """A fill that a stray write changes, even `y[i] += x[i]` or `y[i] = x[i]` with both past their ends.

    So each buffer gets its own, and floats an ordinary number: NaN or a tiny value would survive the sum.
    """
    if dtype.kind in "fc":
        value = 1.2345 + 0.618 * (number % 64)
        return as_bytes(np.full(GUARD_BYTES // dtype.itemsize, value, dtype))
    return np.full(GUARD_BYTES, 0xA5 + number % 64, np.uint8)
