"""Telling in a few microseconds whether a call is like an earlier one."""

import weakref
from collections.abc import Callable, Hashable, Sized
from operator import attrgetter
from typing import Any

import numpy as np

from kernel_tuner_core.api.resolution import on_cpu

Reader = Callable[[Any], Hashable]

# Whichever of these an array has say how it is laid out and where it lives.
_FACTS = ("shape", "dtype", "strides", "offset", "context", "queue", "device.id")
_BARE_FACTS = ("size", "context")
_of_numpy = attrgetter("shape", "dtype", "strides", "flags.writeable")


def reader_for(example: Any, *, by_value: bool) -> Reader | None:
    """Reads what bears on the launch. Of a number only its type does, unless `by_value`."""
    if isinstance(example, int | float | complex | np.generic):
        return _itself if by_value else None
    if callable(getattr(example, "stride", None)):
        return lambda tensor: (tensor.shape, tensor.dtype, tensor.stride(), tensor.device)
    if isinstance(example, np.ndarray):
        return _of_numpy
    if hasattr(example, "shape"):
        return attrgetter(*(fact for fact in _FACTS if _has(example, fact)))
    if hasattr(example, "__cuda_array_interface__"):
        return _from_interface
    if facts := [fact for fact in _BARE_FACTS if _has(example, fact)]:
        return attrgetter(*facts)
    if hasattr(example, "__dlpack__") and on_cpu(example) is not example:
        return lambda array: _of_numpy(on_cpu(array))
    # Only the very same allocation is known to be alike, and it must not be kept from being freed.
    return len if isinstance(example, Sized) else weakref.ref


def _itself(value: Hashable) -> Hashable:
    return value


def _from_interface(array: Any) -> Hashable:
    interface = array.__cuda_array_interface__
    return tuple(interface["shape"]), interface["typestr"], tuple(interface.get("strides") or ())


def _has(example: Any, fact: str) -> bool:
    try:
        return not callable(attrgetter(fact)(example))
    except AttributeError:
        return False
