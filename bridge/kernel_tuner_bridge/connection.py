"""The private folder that holds a connection file, its socket and its shared arrays."""

import json
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kernel_tuner_bridge.messages import VERSION

_PREFIX = "ktune-bridge-"
# sockaddr_un holds 104 bytes on macOS.
_MAX_SOCKET_PATH = 100


class Connection:
    def __init__(self) -> None:
        _remove_abandoned()
        self.key = secrets.token_hex(32)
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self.file = self.folder / "connection.toml"
        self._lock = FileLock(self.folder / "lock", thread_local=False)
        self._lock.acquire()

    def local_address(self) -> str:
        socket = self.folder / "socket"
        if os.name == "posix" and len(bytes(socket)) <= _MAX_SOCKET_PATH:
            return f"ipc://{socket}"
        return "tcp://127.0.0.1:*"

    def publish(self, address: str) -> None:
        fields = {"version": VERSION, "address": address, "key": self.key, "folder": str(self.folder)}
        # A JSON string or integer is also a TOML one.
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in fields.items()]
        self.file.touch(0o600)
        self.file.write_text("".join(lines), encoding="utf-8")

    def close(self) -> None:
        self.file.unlink(missing_ok=True)
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)


def _remove_abandoned() -> None:
    """A killed process cannot tidy up, but the system frees its lock, so the next one can."""
    for file in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/connection.toml"):
        with suppress(Timeout, OSError), FileLock(file.parent / "lock", timeout=0):
            shutil.rmtree(file.parent)
