"""Telling in a few microseconds whether a call is like an earlier one."""

from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

import numpy as np

Reader = Callable[[Any], Hashable]

# Whichever of these an array has say how it is laid out and where it lives.
_FACTS = ("shape", "dtype", "strides", "offset", "context", "queue", "device.id")
_BARE_FACTS = ("size", "context")


def reader_for(example: Any, *, by_value: bool) -> Reader | None:
    """Reads what bears on the launch. Of a number only its type does, unless `by_value`."""
    if isinstance(example, int | float | complex | np.generic):
        return _itself if by_value else None
    if callable(getattr(example, "stride", None)):
        return lambda tensor: (tensor.shape, tensor.dtype, tensor.stride(), tensor.device)
    if isinstance(example, np.ndarray):
        return attrgetter("shape", "dtype", "strides", "flags.writeable")
    if hasattr(example, "shape"):
        return attrgetter(*(fact for fact in _FACTS if _has(example, fact)))
    if hasattr(example, "__cuda_array_interface__"):
        return _from_interface
    facts = [fact for fact in _BARE_FACTS if _has(example, fact)]
    return attrgetter(*facts) if facts else _itself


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
