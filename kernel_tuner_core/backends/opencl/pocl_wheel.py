"""Lets PoCL's wheel work on x86 processors that are newer than the LLVM 14 inside it, such as AMD's Zen 5.

LLVM calls such a processor "generic", a name that its own compiler then rejects, so that no kernel builds
(pocl issue 1049). The wheel holds PoCL 3.0, which has no setting for the name. It keeps the name in its
device structure, and the only cure is to point that field at the processor its kernel library was built for.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

_STRUCTURE_BYTES = 2048
_UNKNOWN = b"generic\0"
_BY_FEATURE = {
    "avx512f": ctypes.create_string_buffer(b"skylake-avx512"),
    "avx2": ctypes.create_string_buffer(b"haswell"),
    "sse2": ctypes.create_string_buffer(b"x86-64"),
}
_named: set[int] = set()


def name_processor(device: Any) -> None:
    """Does nothing to any other platform, version or processor."""
    if "PoCL 3.0" not in device.platform.version or not device.version.endswith(
        "x86_64-unknown-linux-gnu-generic"
    ):
        return
    if device.int_ptr in _named:
        return
    _named.add(device.int_ptr)
    features = Path("/proc/cpuinfo").read_text().split()
    name = next(name for feature, name in _BY_FEATURE.items() if feature in features)
    fields = (ctypes.c_uint64 * (_STRUCTURE_BYTES // 8)).from_address(device.int_ptr)
    # Read through this file, a field that is no pointer gives an error instead of a crash.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        for position, address in enumerate(fields):
            try:
                if os.pread(memory.fileno(), len(_UNKNOWN), address) == _UNKNOWN:
                    fields[position] = ctypes.addressof(name)
                    return
            except (OSError, OverflowError):
                continue
