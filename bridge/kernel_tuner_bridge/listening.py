"""Where the core's socket listens: on this machine in the clear, and beyond it only through CURVE."""

import socket as sockets
from dataclasses import dataclass
from pathlib import Path

import zmq

from kernel_tuner_bridge.messages import MAX_FRAME_BYTES, Socket
from kernel_tuner_core.errors import ProblemError

# A machine that has dropped off the network closes no connection. This bounds the wait for its answer.
_UNACKNOWLEDGED_MILLISECONDS = 60_000


@dataclass(frozen=True)
class Listening:
    port: int | None = None
    """A loopback port in place of the local socket, or 0 for any."""
    public: tuple[str, int] | None = None
    """A further interface and port."""
    file: Path | None = None
    sessions: int = 256


def bind(socket: Socket, listening: Listening, local_address: str) -> dict[str, str]:
    """Gives the lines of the connection file that say how to get here."""
    socket.router_mandatory = True
    socket.sndhwm = 0
    socket.maxmsgsize = MAX_FRAME_BYTES
    if listening.port is not None:
        local_address = f"tcp://127.0.0.1:{listening.port or '*'}"
    lines = {"address": _bound(socket, local_address)}
    if listening.public is not None:
        host, port = listening.public
        # Each listener keeps the options that it was bound with. CURVE never sends the public key, and
        # a handshake cannot begin without it, so the private file also decides who may connect.
        public, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_server = True
        socket.tcp_maxrt = _UNACKNOWLEDGED_MILLISECONDS
        try:
            interface = sockets.gethostbyname(host)
        except (OSError, UnicodeError) as error:
            raise ProblemError(f"Cannot listen on {host}, which has no IPv4 address: {error}.") from None
        port = int(_bound(socket, f"tcp://{interface}:{port or '*'}").rpartition(":")[2])
        lines |= {"curve_address": public_address(host, port), "curve_key": public.decode()}
    return lines


def public_address(host: str, port: int) -> str:
    return f"tcp://{sockets.gethostname() if host == '0.0.0.0' else host}:{port}"


def _bound(socket: Socket, address: str) -> str:
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise ProblemError(f"Cannot listen on {address}: {zmq.strerror(error.errno or 0)}.") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
