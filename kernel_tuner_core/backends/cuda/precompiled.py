"""NVRTC's precompiled headers. Reading CUB takes seconds, which is most of such a variant's build."""

import shutil
import tempfile
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any

STOP = "#pragma nv_hdrstop\n"
"""What stands before it is precompiled."""

# One of CUB's block algorithms makes a file of 300 MB, and each build worker has its own.
_HEAP_BYTES = 1 << 30
_FREE_BYTES = 8 << 30


class Precompiled:
    """The first preamble that builds, with its options. The file is valid only in this process."""

    def __init__(self, nvrtc: Any) -> None:
        self._nvrtc = nvrtc
        self._key: Hashable = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._usable = True

    def option(self, key: Hashable) -> str | None:
        """What makes a build create or use the file, or None if it should do without."""
        if not self._usable:
            return None
        if self._key is not None:
            return f"--use-pch={self._path}" if key == self._key else None
        if shutil.disk_usage(tempfile.gettempdir()).free < _FREE_BYTES:
            return None
        _reserve_heap(self._nvrtc)
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="ktune-nvrtc-")
        return f"--create-pch={self._path}"

    def built(self, key: Hashable, program: Any) -> None:
        """Call it after a build with `option` has succeeded."""
        if self._key is None:
            (failed,) = self._nvrtc.nvrtcGetPCHCreateStatus(program)
            self._key, self._usable = key, not failed

    def give_up(self) -> None:
        self._usable = False

    @property
    def _path(self) -> Path:
        assert self._folder
        return Path(self._folder.name, "preamble.pch")


@cache
def _reserve_heap(nvrtc: Any) -> None:
    """Once, because a new heap spoils the files made so far. It is address space until it is used."""
    nvrtc.nvrtcSetPCHHeapSize(_HEAP_BYTES)
