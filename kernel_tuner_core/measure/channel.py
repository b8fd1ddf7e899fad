"""Messages between a caller and its own worker: pickles, with arrays beside them so that none is copied."""

import pickle
import socket
import struct
from typing import Any

_SIZE = struct.Struct("<Q")


def send(connection: socket.socket, message: Any) -> None:
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    frames = [buffer.raw() for buffer in buffers]
    sizes = struct.pack(f"<{len(frames) + 2}Q", len(frames) + 1, len(body), *map(len, frames))
    connection.sendall(sizes + body)
    for frame in frames:
        connection.sendall(frame)


def receive(connection: socket.socket) -> Any:
    """Raises `EOFError` once the other side is gone."""
    (count,) = _SIZE.unpack(_exactly(connection, _SIZE.size))
    sizes = _exactly(connection, count * _SIZE.size)
    body, *frames = [_exactly(connection, size) for (size,) in _SIZE.iter_unpack(sizes)]
    return pickle.loads(body, buffers=frames)


def _exactly(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        received = connection.recv_into(rest)
        if not received:
            raise EOFError
        rest = rest[received:]
    return data
