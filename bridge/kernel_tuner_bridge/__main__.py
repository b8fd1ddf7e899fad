"""Serve the tuner to any language. It prints the path of its connection file, and runs until Ctrl-C."""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kernel_tuner_core.errors import ProblemError

if TYPE_CHECKING:
    from kernel_tuner_bridge.server import Server

# How long a job has to close its cache.
_CLOSING_SECONDS = 3.0


def main() -> None:
    options = _parser().parse_args()
    logging.basicConfig(format="ktune-bridge: %(message)s")
    # A shell's background job starts with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        if options.check is None:
            with suppress(KeyboardInterrupt):
                _serve(options)
        else:
            from kernel_tuner_bridge.conformance import check

            sys.exit(0 if check(options.check) else 1)
    except KeyboardInterrupt:
        sys.exit("ktune-bridge: the check was interrupted.")
    except (ProblemError, OSError) as error:
        sys.exit(f"ktune-bridge: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ktune-bridge", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--file", type=Path, help="where to put the connection file (default: a temporary folder)")
    add(
        "--tcp",
        type=_port,
        nargs="?",
        const=0,
        metavar="PORT",
        help="use a loopback port, not a local socket",
    )
    add("--listen", type=_interface, metavar="HOST[:PORT]", help="also serve other machines there, encrypted")
    add("--sessions", type=_positive, default=256, metavar="N", help="the most hosts at once (default: 256)")
    add("--child", action="store_true", help="end when standard input closes")
    add(
        "--check",
        nargs=argparse.REMAINDER,
        help="run the client that follows, and check it against the protocol",
    )
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is no port. Give a number up to 65535, or 0 for any.")
    return int(text)


def _interface(text: str) -> tuple[str, int]:
    host, _, port = text.removeprefix("tcp://").partition(":")
    if not host or host.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} names no interface. For all of them, give 0.0.0.0:PORT.")
    return "0.0.0.0" if host == "*" else host, _port(port or "0")


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up.")
    return int(text)


def _serve(options: argparse.Namespace) -> None:
    from kernel_tuner_bridge.listening import Listening
    from kernel_tuner_bridge.server import Server

    with closing(Server(Listening(options.tcp, options.listen, options.file, options.sessions))) as server:
        print(server.endpoint.connection.file, flush=True)
        if options.child:
            # The parent reads one line. A full pipe must never block a kernel that prints.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            threading.Thread(target=_follow_parent, args=(server,), daemon=True).start()
        server.serve_forever()


def _follow_parent(server: "Server") -> None:
    from kernel_tuner_bridge.server.jobs import NOTICE_SECONDS

    while os.read(sys.stdin.fileno(), 4096):
        pass
    if server.jobs.busy:
        logging.getLogger(__name__).warning("The process that called the tuner has ended, so the run stops.")
    for peer in list(server.endpoint.peers.values()):
        server.endpoint.end(peer, vanished=True)
    deadline = time.monotonic() + NOTICE_SECONDS + _CLOSING_SECONDS
    while server.jobs.busy and time.monotonic() < deadline:
        time.sleep(0.02)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_CLOSING_SECONDS)
    server.endpoint.connection.close()
    os._exit(1)


if __name__ == "__main__":
    main()
