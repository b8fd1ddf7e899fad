"""`ktune-bridge`: serve the core to hosts on this machine. It prints the path of its connection file."""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress

import kernel_tuner_core
from kernel_tuner_bridge.endpoint import Endpoint
from kernel_tuner_bridge.failures import HostLostError
from kernel_tuner_bridge.server import Server

# How long a request has to notice that its host is gone, and then how long it has to close its cache.
_NOTICE_SECONDS = 1.0
_CLOSING_SECONDS = 3.0


def main() -> None:
    parser = argparse.ArgumentParser(prog="ktune-bridge", description=__doc__)
    parser.add_argument("--tcp", action="store_true", help="listen on a loopback port, not on a local socket")
    parser.add_argument("--child", action="store_true", help="end when standard input closes")
    options = parser.parse_args()
    logging.basicConfig(format="ktune-bridge: %(message)s")
    # A shell's background job starts with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(Endpoint(tcp=options.tcp)) as endpoint:
        server = Server(endpoint)
        print(endpoint.connection.file, flush=True)
        if options.child:
            # The parent reads one line. A full pipe must never block a kernel that prints.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            threading.Thread(target=_follow_parent, args=(server, endpoint), daemon=True).start()
        # Import the rest now, while the host is still compiling.
        _ = kernel_tuner_core.tune_kernel
        server.serve_forever()


def _follow_parent(server: Server, endpoint: Endpoint) -> None:
    def report_loss() -> None:
        raise HostLostError("The process that called the tuner has ended.")

    while os.read(sys.stdin.fileno(), 4096):
        pass
    endpoint.on_silence = report_loss
    if server.busy:
        logging.getLogger(__name__).warning("The process that called the tuner has ended, so the run stops.")
    # A device call that fails now blames the variant in flight, which an interrupt would not.
    deadline = time.monotonic() + _NOTICE_SECONDS
    while server.busy and time.monotonic() < deadline:
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_CLOSING_SECONDS)
    endpoint.connection.close()
    os._exit(1)


if __name__ == "__main__":
    main()
