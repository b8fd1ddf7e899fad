"""Messages between a caller and its own worker: pickles, with arrays beside them so that none is copied."""

import pickle
import socket
import struct
from typing import Any

_SIZE = struct.Struct("<Q")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        # Buffered, so that a small message takes one system call.
        self._incoming = connection.makefile("rb")

    def send(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
        frames = [buffer.raw() for buffer in buffers]
        sizes = struct.pack(f"<{len(frames) + 2}Q", len(frames) + 1, len(body), *map(len, frames))
        self.socket.sendall(sizes + body)
        for frame in frames:
            self.socket.sendall(frame)

    def receive(self) -> Any:
        """Raises `EOFError` once the other side is gone."""
        (count,) = _SIZE.unpack(self._exactly(_SIZE.size))
        body, *frames = map(self._exactly, struct.unpack(f"<{count}Q", self._exactly(count * _SIZE.size)))
        return pickle.loads(body, buffers=frames)

    def close(self) -> None:
        self._incoming.close()
        self.socket.close()

    def _exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        if self._incoming.readinto(data) < size:
            raise EOFError
        return data
