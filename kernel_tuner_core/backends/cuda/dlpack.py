"""Reading where a DLPack tensor lies. NumPy reads only those in host memory."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np

CUDA_DEVICE_TYPES = (2, 13)
"""kDLCUDA and kDLCUDAManaged."""

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def array_interface(array: Any) -> dict[str, Any]:
    """The tensor in the terms of `__cuda_array_interface__`."""
    # The capsule is never consumed, so its own destructor hands the tensor back.
    capsule = array.__dlpack__()
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    width = -(-tensor.bits * tensor.lanes // 8)
    kind = _KINDS.get(tensor.code, "V") if tensor.lanes == 1 else "V"
    return {
        "data": (tensor.data + tensor.byte_offset, False),
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "strides": tuple(step * width for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        "typestr": np.dtype(f"{kind}{width}").str,
    }


def address_for(array: Any, stream: int) -> int:
    """The array's library also makes `stream` wait for its own work on the array."""
    capsule = array.__dlpack__(stream=stream or 1)  # The protocol spells the legacy stream only as 1.
    tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    return int(tensor.data + tensor.byte_offset)
