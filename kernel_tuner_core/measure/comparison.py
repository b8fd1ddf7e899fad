"""Whether an output is close enough to its reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Absolute and relative tolerance, by the bytes in a float. Single precision's are Kernel Tuner's.
_FLOAT_DEFAULTS = {2: (1e-3, 1e-2), 4: (1e-6, 1e-5), 8: (1e-10, 1e-9)}
_BFLOAT_DEFAULTS = (1e-2, 4e-2)
_CHUNK = 1 << 18


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|actual - expected| <= atol + rtol * |expected|`, or both are NaN."""

    atol: float | None = None
    rtol: float | None = None
    count: int | None = None
    """Compare only this many leading elements."""

    def bounds(self, *dtypes: np.dtype[Any]) -> tuple[float, float]:
        """`atol` and `rtol`, where not given those that suit the coarsest of `dtypes`."""
        atol, rtol = max(_defaults(dtype) for dtype in dtypes)
        if self.atol is not None:
            # Scripts that pass atol were written against allclose, whose own rtol comes on top.
            atol, rtol = self.atol, max(rtol, 1e-5) if rtol else 0.0
        return atol, rtol if self.rtol is None else self.rtol


@dataclass(frozen=True)
class Mismatch:
    index: tuple[int, ...]
    """Of the first element that differs, counted from 0."""
    expected: str
    actual: str
    differing: int
    compared: int
    field: str = ""


def compare(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> Mismatch | None:
    """Compare arrays of one size, element by element in row-major order, in little extra memory."""
    got = actual.reshape(-1)[: tolerance.count]
    wanted = expected.reshape(-1)[: len(got)]
    first, differing = None, 0
    for start in range(0, len(got), _CHUNK):
        part = slice(start, start + _CHUNK)
        wrong = np.zeros(len(got[part]), dtype=bool)
        for name, a, e in _fields(got[part], wanted[part]):
            bad = _differs(a, e, tolerance).reshape(len(wrong), -1).any(axis=1)
            if bad.any() and (first is None or start + bad.argmax() < first.index[0]):
                at = int(bad.argmax())
                first = Mismatch((start + at,), str(e[at]), str(a[at]), 0, len(got), name)
            wrong |= bad
        differing += int(np.count_nonzero(wrong))
    if first is None:
        return None
    index = tuple(int(i) for i in np.unravel_index(first.index[0], actual.shape))
    return replace(first, index=index, differing=differing)


def _defaults(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind in "fc":
        return _FLOAT_DEFAULTS[min(8, dtype.itemsize // (2 if dtype.kind == "c" else 1))]
    return _BFLOAT_DEFAULTS if dtype.kind == "V" and dtype.name == "bfloat16" else (0.0, 0.0)


def _fields(
    actual: NDArray[Any], expected: NDArray[Any], path: str = ""
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    if actual.dtype.names is None:
        yield path, actual, expected
    else:
        for name in actual.dtype.names:
            yield from _fields(actual[name], expected[name], f"{path}.{name}" if path else name)


def _differs(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    wrong: NDArray[np.bool_] = actual != expected
    atol, rtol = tolerance.bounds(actual.dtype, expected.dtype)
    if not wrong.any() or actual.dtype.kind in "SU":
        return wrong
    if actual.dtype.kind in "biu" and expected.dtype.kind in "biu":
        if not (atol or rtol):
            return wrong
        wide: np.dtype[Any] = np.dtype(np.longdouble)  # Keeps 64-bit integers apart.
    else:
        wide = np.result_type(actual.dtype, expected.dtype, np.float32)
    with np.errstate(all="ignore"):
        close: NDArray[np.bool_] = np.isclose(
            actual.astype(wide, copy=False), expected.astype(wide, copy=False), rtol, atol, True
        )
    return ~close
