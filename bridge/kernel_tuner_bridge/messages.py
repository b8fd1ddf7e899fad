"""Signed messages, as the frames that ZeroMQ carries. PROTOCOL.md is the specification."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

import msgpack

VERSION = 1
MAX_FRAME_BYTES = 1 << 30

Frame = bytes | memoryview


class ProtocolError(ValueError):
    """A message breaks the rules of PROTOCOL.md."""


@dataclass(frozen=True)
class Message:
    """The content stays packed, so that nothing is decoded for a message that is then refused."""

    type: str
    id: int
    session: str
    content: Frame
    buffers: tuple[Frame, ...] = ()
    reply_to: int | None = None
    version: int = VERSION

    def to_frames(self, key: bytes) -> list[Frame]:
        header = {"version": self.version, "type": self.type, "id": self.id, "session": self.session}
        if self.reply_to is not None:
            header["reply_to"] = self.reply_to
        signed = [msgpack.packb(header), self.content, *self.buffers]
        return [signature(key, signed), *signed]

    @classmethod
    def from_frames(cls, key: bytes, frames: Sequence[Frame]) -> "Message":
        if len(frames) < 3:
            raise ProtocolError(f"A message has at least 3 frames, and this one has {len(frames)}.")
        if not hmac.compare_digest(frames[0], signature(key, frames[1:])):
            raise ProtocolError("The signature is wrong. Use the key of the current connection file.")
        try:
            header = msgpack.unpackb(frames[1])
        except (ValueError, msgpack.UnpackException) as error:
            raise ProtocolError(f"The header is not msgpack: {error!r}") from error
        match header:
            case {"version": int(version), "type": str(kind), "id": int(number), "session": str(session)} if (
                isinstance(reply_to := header.get("reply_to"), int | None)
            ):
                return cls(kind, number, session, frames[2], tuple(frames[3:]), reply_to, version)
        raise ProtocolError(f"A header needs version, type, id and session. This one is {header!r:.200}.")


def signature(key: bytes, frames: Sequence[Frame]) -> bytes:
    """Each frame's length is signed too, so that bytes cannot be moved from one frame to the next."""
    digest = hmac.new(key, digestmod="sha256")
    for frame in frames:
        digest.update(len(frame).to_bytes(8, "big"))
        digest.update(frame)
    return digest.digest()
