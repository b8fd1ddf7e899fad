"""A temporary folder with a snapshot of the user's, from which each build gets a copy."""

import hashlib
import itertools
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from kernel_tuner_core.backends.program.processes import Processes
from kernel_tuner_core.errors import ProblemError, TuningError
from kernel_tuner_core.storage.flag_settings import Recipe

MAX_BYTES = 1 << 31
MAX_FILES = 50_000

_NOT_COPIED = {".git", ".hg", ".svn"}
_CODE = ".c .cc .cpp .cxx .cu .hip .h .hh .hpp .hxx .cuh .inc .inl .f .f90 .f95 .f03 .f08 .s .rs .mk .sh"
# It waits a moment, for the commands that are being killed for the same reason.
_SWEEPER = 'read _; sleep 1; rm -rf "$1"'


class Workspace:
    """Use as a context manager. The folder is removed however the tuner ends."""

    def __init__(self, recipe: Recipe) -> None:
        self._source = recipe.folder
        self._folders: list[Path] = []
        self._files: list[Path] = []
        self._numbers = itertools.count()
        size = 0
        try:
            for path, status in _entries(self._source, [self._source]):
                name = path.relative_to(self._source)
                # With a stale executable, a Makefile that ignores errors would seem to succeed.
                if str(name) != recipe.executable or stat.S_ISDIR(status.st_mode):
                    (self._folders if stat.S_ISDIR(status.st_mode) else self._files).append(name)
                    size += status.st_size
                if size > MAX_BYTES or len(self._files) + len(self._folders) > MAX_FILES:
                    raise ProblemError(
                        f"{self._source} holds more than {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files, and "
                        "each build copies it. Set source_dir to a folder with only the program in it."
                    )
        except OSError as error:
            raise ProblemError(f"Cannot read {error.filename}: {error.strerror}.") from None

    def __enter__(self) -> Self:
        self._root = Path(tempfile.mkdtemp(prefix="ktune-")).resolve()
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, "ktune-sweeper", self._root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            (self._root / "tmp").mkdir()
            self.processes = Processes(self._root / "tmp")
            self.snapshot = self._copy(self._source)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._root, ignore_errors=True)
        self._sweeper.kill()
        self._sweeper.communicate()

    def fresh_copy(self) -> Path:
        return self._copy(self.snapshot)

    def discard(self, copy: Path) -> None:
        shutil.rmtree(copy.parent, ignore_errors=True)

    def digest(self, also: Collection[str]) -> str:
        """Of code and Makefiles. Logs and reports come and go in the same folder, and change no result."""
        digest = hashlib.sha256()
        for name in self._files:
            if name.suffix.lower() in _CODE.split() or "makefile" in name.name.lower() or str(name) in also:
                digest.update(os.fsencode(name) + file_digest(self.snapshot / name))
        return digest.hexdigest()

    def _copy(self, source: Path) -> Path:
        # A level deeper, so that what a build writes to ".." is its own too.
        copy = self._root / str(next(self._numbers)) / "copy"
        try:
            for name in [Path(), *self._folders]:
                (copy / name).mkdir(parents=True)
            for name in self._files:
                shutil.copy2(source / name, copy / name)
        except OSError as error:
            raise TuningError(f"Cannot copy {self._source} to {self._root}: {error}.") from None
        return copy


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _entries(folder: Path, above: list[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Links are followed, since a build could otherwise write through one to the user's files."""
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path, path.stat()
        elif path.is_dir() and path.name not in _NOT_COPIED:
            real = path.resolve()
            if not any(outer.is_relative_to(real) for outer in above):
                yield path, path.stat()
                yield from _entries(path, [*above, real])
