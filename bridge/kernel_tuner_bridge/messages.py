"""Signed messages, as the frames that ZeroMQ carries. PROTOCOL.md is the specification."""

import hmac
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack
import zmq

VERSION = 1
MAX_FRAME_BYTES = 1 << 30
MAX_HEADER_BYTES = 4 << 10
# The largest whole number that JavaScript holds exactly.
LAST_ID = 2**53 - 1

# Below this a copy is cheaper than ZeroMQ's bookkeeping for a shared buffer.
_COPIED_BYTES = 64 << 10
# A plain number, since pyzmq's flags are slow enums.
_MORE = int(zmq.SNDMORE)

Frame = bytes | memoryview
Socket = zmq.Socket[bytes]


class ProtocolError(ValueError):
    """A message breaks the rules of PROTOCOL.md."""


class Message(NamedTuple):
    """The content stays packed, so that nothing is decoded for a message that is then refused."""

    type: str
    id: int
    session: str
    content: Frame
    buffers: Sequence[Frame] = ()
    reply_to: int | None = None
    from_core: bool = False
    """Both sides have one key, so without this a message could be played back to its own sender."""
    repeats: int | None = None
    version: int = VERSION

    @property
    def first_id(self) -> int:
        """What a reply calls it, however often it has been sent."""
        return self.repeats or self.id

    def header(self) -> dict[str, Any]:
        header = {"version": self.version, "type": self.type, "id": self.id, "session": self.session}
        if self.reply_to is not None:
            header["reply_to"] = self.reply_to
        if self.from_core:
            header["from"] = "core"
        if self.repeats is not None:
            header["repeats"] = self.repeats
        return header

    def to_frames(self, key: bytes) -> list[Frame]:
        return signed(key, [msgpack.packb(self.header()), self.content, *self.buffers])

    @classmethod
    def from_frames(cls, key: bytes, frames: Sequence[Frame]) -> "Message":
        if len(frames) < 3:
            raise ProtocolError(f"A message has at least 3 frames, and this one has {len(frames)}.")
        if len(frames[1]) > MAX_HEADER_BYTES:
            raise ProtocolError(f"The header has {len(frames[1])} bytes. The limit is {MAX_HEADER_BYTES}.")
        if not hmac.compare_digest(frames[0], signature(key, frames[1:])):
            raise ProtocolError("The signature is wrong. Use the key of the current connection file.")
        try:
            header = msgpack.unpackb(frames[1])
        except (ValueError, msgpack.UnpackException) as error:
            raise ProtocolError(f"The header is not msgpack: {error!r:.200}") from error
        if type(header) is dict:
            kind, number, session = header.get("type"), header.get("id"), header.get("session")
            version, reply_to, repeats = header.get("version"), header.get("reply_to"), header.get("repeats")
            if (
                type(kind) is str
                and type(session) is str
                and type(version) is int
                and type(number) is int
                and 0 < number <= LAST_ID
                and (reply_to is None or type(reply_to) is int)
                and (repeats is None or (type(repeats) is int and 0 < repeats < number))
            ):
                from_core = header.get("from") == "core"
                return cls(
                    kind, number, session, frames[2], frames[3:], reply_to, from_core, repeats, version
                )
        raise ProtocolError(
            "A header is a map with the texts type and session, and the integers version and id (from 1)."
        )


def signature(key: bytes, frames: Sequence[Frame]) -> bytes:
    """Each frame's length is signed too, so that bytes cannot be moved from one frame to the next."""
    digest = hmac.new(key, digestmod="sha256")
    for frame in frames:
        digest.update(len(frame).to_bytes(8, "big"))
        digest.update(frame)
    return digest.digest()


def signed(key: bytes, frames: Sequence[Frame]) -> list[Frame]:
    return [signature(key, frames), *frames]


def send_frames(socket: Socket, frames: Sequence[Frame]) -> None:
    for frame in frames[:-1]:
        socket.send(frame, _MORE)
    socket.send(frames[-1])


def receive_frames(socket: Socket) -> list[Frame]:
    frames: list[Frame] = []
    while True:
        frame = socket.recv(copy=False)
        frames.append(frame.bytes if len(frame) < _COPIED_BYTES else frame.buffer)
        if not frame.more:
            return frames
