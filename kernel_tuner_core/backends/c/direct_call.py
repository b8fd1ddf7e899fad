"""Calling a loaded function on the application's own NumPy arrays, with no copy in between."""

import ctypes
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.backends.c.function import Function, c_type
from kernel_tuner_core.measure.signature import converted, label_of
from kernel_tuner_core.measure.variant import Slot

Converter = Callable[[Any], Any]

_POINTS_TO_CONST = re.compile(r"[^*]*\bconst\b[^*]*\*")
_in_place = (ctypes.c_char * 0).from_buffer  # Several times quicker than `array.ctypes`.


def direct_call(function: Function, example: Sequence[Any], *, fortran: bool) -> Callable[..., None] | None:
    """None if one of the example's arrays is not laid out as the function expects, or is read-only."""
    slots = function.signature.slots or [Slot("", "", None)] * len(example)
    types, converters = [], []
    for position, (value, slot) in enumerate(zip(example, slots, strict=False)):
        if isinstance(value, np.ndarray):
            kind, convert = ctypes.c_void_p, _array(value, slot, fortran)
        else:
            kind = c_type(value, position)
            convert = _scalar(label_of(position, slot), value.dtype, kind)
            if position in function.signature.by_reference:
                kind, convert = ctypes.c_void_p, _by_reference(convert)
        if convert is None:
            return None
        types.append(kind)
        converters.append(convert)
    typed, library = ctypes.CFUNCTYPE(None, *types)(function.address), function.library

    def call(*given: Any) -> None:
        typed(*[convert(value) for convert, value in zip(converters, given, strict=False)])

    return library.own_float_modes()(call) if library.changes_float_modes else call


def _array(example: NDArray[Any], slot: Slot, fortran: bool) -> Converter | None:
    flags = example.flags
    if not (flags.aligned and (flags.c_contiguous or (fortran and flags.f_contiguous))):
        return None
    if not (flags.writeable or _POINTS_TO_CONST.match(slot.declared)):
        return None
    if not flags.writeable or example.dtype.kind not in "biufc":
        return attrgetter("ctypes.data")
    return _in_place if flags.c_contiguous else lambda array: _in_place(array.T)


def _scalar(label: str, dtype: np.dtype[Any], kind: Any) -> Converter:
    if dtype.kind in "bf":
        convert: Converter = kind
        return convert
    if dtype.kind not in "iu":
        return lambda value: kind.from_buffer_copy(np.asarray(value, dtype).tobytes())
    # ctypes would cut a number down to size in silence.
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return lambda value: kind(value if least <= int(value) <= most else converted(label, value, dtype))


def _by_reference(convert: Converter) -> Converter:
    return lambda value: ctypes.byref(convert(value))
