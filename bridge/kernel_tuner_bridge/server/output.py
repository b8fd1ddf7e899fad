"""What the core prints or warns of during a request goes to the host, which knows where its user looks."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from kernel_tuner_bridge.peer import Peer
from kernel_tuner_core.errors import TuningWarning

_listeners: dict[threading.Thread, tuple[Peer, set[str]]] = {}
"""For each thread that serves a request, its host and the warnings that it has had."""


class _HostStream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, peer: Peer, name: str, terminal: bool) -> None:
        self._peer, self._name, self._terminal = peer, name, terminal
        self._pending: list[str] = []

    def isatty(self) -> bool:
        return self._terminal

    def write(self, text: str) -> int:
        self._pending.append(text)
        if "\n" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if not (text := "".join(pending)):
            return
        if self._peer.ended:
            # The best so far is most worth having when the host has just crashed.
            print(text, end="", file=sys.__stderr__)
        else:
            self._peer.send("output", {"stream": self._name, "text": text}, notice=True)


@contextmanager
def printing_to(peer: Peer, columns: int) -> Iterator[None]:
    """For jobs alone, since a process has one standard output. `columns` is 0 without a terminal."""
    if terminal := columns > 0:
        os.environ["COLUMNS"] = str(min(columns, 1000))
    with (
        _HostStream(peer, "stdout", terminal) as out,
        _HostStream(peer, "stderr", terminal) as err,
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        yield


@contextmanager
def warnings_to(peer: Peer) -> Iterator[None]:
    thread = threading.current_thread()
    outer = _listeners.get(thread)
    _listeners[thread] = peer, set()
    try:
        yield
    finally:
        if outer is None:
            del _listeners[thread]
        else:
            _listeners[thread] = outer


def route_warnings() -> None:
    # Python would show a warning to the first host that earns it, and to no other.
    warnings.simplefilter("always", TuningWarning)
    warnings.showwarning = lambda message, *_, **__: _warn(str(message))


def _warn(text: str) -> None:
    # A thread that serves no request was started by the job on the main thread.
    listener = _listeners.get(threading.current_thread()) or _listeners.get(threading.main_thread())
    if listener is None or listener[0].ended:
        print(text, file=sys.__stderr__)
    elif text not in listener[1]:
        listener[1].add(text)
        listener[0].send("warning", {"text": text}, notice=True)
