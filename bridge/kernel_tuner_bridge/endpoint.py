"""The core's socket, and its conversation with each host that has said hello."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import zmq

from kernel_tuner_bridge import failures, values
from kernel_tuner_bridge.arrays import FramesAndFiles
from kernel_tuner_bridge.connection import Connection
from kernel_tuner_bridge.failures import HostLostError
from kernel_tuner_bridge.messages import MAX_FRAME_BYTES, VERSION, Frame, Message, ProtocolError

TICK_SECONDS = 0.1
_PROBE_SECONDS = 1.0
_log = logging.getLogger(__name__)


class Peer:
    """One session with a host."""

    def __init__(self, endpoint: "Endpoint", identity: bytes) -> None:
        self.session = secrets.token_hex(16)
        self.last_id = 0
        self.shares_memory = False
        self._endpoint = endpoint
        self._identity = identity
        self._ids = count(1)

    def content(self, message: Message) -> dict[str, Any]:
        return values.unpack(message.content, self._carrier(message.buffers))

    def send(self, kind: str, content: Mapping[str, Any], reply_to: int | None = None) -> int:
        carrier = self._carrier()
        packed = values.pack(content, carrier)
        with self._endpoint.lock:
            message = Message(kind, next(self._ids), self.session, packed, tuple(carrier.frames), reply_to)
            self._endpoint.transmit(self._identity, message.to_frames(self._endpoint.key))
        return message.id

    def call(self, kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
        """Wait for the reply for as long as the host is there: it may be minutes inside its compiler."""
        with self._endpoint.lock:
            reply = self._await(self.send(kind, content))
        if reply.type == "error":
            raise failures.from_content(self.content(reply))
        return self.content(reply)

    def probe(self) -> None:
        """A ROUTER only finds that a peer has gone by sending it something."""
        self._endpoint.transmit(self._identity, [b""])

    def _await(self, request: int) -> Message:
        probed = time.monotonic()
        while True:
            match self._endpoint.receive():
                case (peer, message) if peer is not self:
                    self._endpoint.postponed.append((peer, message))
                case (_, message) if message.reply_to == request:
                    return message
                case (_, message) if message.reply_to is None:
                    self._endpoint.on_nested_request(self, message)
                case None:
                    self._endpoint.on_silence()
            if time.monotonic() - probed > _PROBE_SECONDS:
                self.probe()
                probed = time.monotonic()

    def _carrier(self, frames: tuple[Frame, ...] = ()) -> FramesAndFiles:
        return FramesAndFiles(self._endpoint.connection.folder if self.shares_memory else None, frames)


class Endpoint:
    """`on_silence` may raise to end a wait. `on_nested_request` serves a host that asks while it is asked."""

    def __init__(self, *, tcp: bool = False) -> None:
        self.connection = Connection()
        self.key = self.connection.key.encode()
        self.lock = threading.RLock()
        self.peers: dict[bytes, Peer] = {}
        self.postponed: deque[tuple[Peer, Message]] = deque()
        self.on_silence: Callable[[], None] = lambda: None
        self.on_nested_request: Callable[[Peer, Message], None] = _refuse
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.router_mandatory = True
        self._socket.sndhwm = 0
        self._socket.maxmsgsize = MAX_FRAME_BYTES
        self._socket.bind("tcp://127.0.0.1:*" if tcp else self.connection.local_address())
        self.connection.publish(self._socket.getsockopt_string(zmq.LAST_ENDPOINT))

    def receive(self) -> tuple[Peer, Message] | None:
        """The next message of a session, or None after a tick. Hellos and refusals are dealt with here."""
        with self.lock:
            if not self._socket.poll(int(TICK_SECONDS * 1000)):
                return None
            identity, *frames = self._socket.recv_multipart()
        try:
            return self._admit(identity, Message.from_frames(self.key, frames))
        except ProtocolError as error:
            _log.warning("Dropped a message: %s", error)
        except HostLostError:
            pass
        return None

    def transmit(self, identity: bytes, frames: list[Frame]) -> None:
        try:
            with self.lock:
                self._socket.send_multipart([identity, *frames])
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            self.peers.pop(identity, None)
            raise HostLostError("The host has disconnected.") from None

    def close(self) -> None:
        self._context.destroy(linger=200)
        self.connection.close()

    def _admit(self, identity: bytes, message: Message) -> tuple[Peer, Message] | None:
        if message.type == "hello":
            self._greet(identity, message)
            return None
        peer = self.peers.get(identity)
        if peer is None or message.session != peer.session:
            raise ProtocolError(f"{message.type!r:.80} belongs to no session. Send hello first.")
        if message.id <= peer.last_id:
            raise ProtocolError(f"Its id {message.id} is not above the session's last, {peer.last_id}.")
        peer.last_id = message.id
        return peer, message

    def _greet(self, identity: bytes, hello: Message) -> None:
        peer = Peer(self, identity)
        content = peer.content(hello)
        versions = content.get("versions", [hello.version])
        if not isinstance(versions, list) or VERSION not in versions:
            text = f"This core speaks version {VERSION}, and the host {versions!r:.80}. Update the older one."
            peer.send("error", failures.to_content(ProtocolError(text)), hello.id)
            return
        peer.last_id, peer.shares_memory = hello.id, content.get("shared_memory") is True
        self.peers[identity] = peer
        peer.send("result", {"version": VERSION}, hello.id)


def _refuse(peer: Peer, message: Message) -> None:
    error = ProtocolError(f"This endpoint only borrows a device, and does not serve {message.type!r:.80}.")
    peer.send("error", failures.to_content(error), message.id)
