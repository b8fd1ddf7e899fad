"""What the core prints or warns of during a request goes to the host, which knows where its user looks."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from kernel_tuner_bridge.endpoint import Peer
from kernel_tuner_bridge.failures import HostLostError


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
        if text := "".join(pending):
            _tell(self._peer, "output", stream=self._name, text=text)


def _tell(peer: Peer, kind: str, **content: str) -> None:
    try:
        peer.send(kind, content)
    except HostLostError:
        # The best so far is most worth having when the host has just crashed.
        print(content["text"], end="\n" if kind == "warning" else "", file=sys.__stderr__)


@contextmanager
def sent_to(peer: Peer, columns: int | None) -> Iterator[None]:
    """`columns` is the width of the host's terminal, if it has one."""
    if columns:
        os.environ["COLUMNS"] = str(columns)
    with (
        _HostStream(peer, "stdout", bool(columns)) as out,
        _HostStream(peer, "stderr", bool(columns)) as err,
        redirect_stdout(out),  # type: ignore[type-var]
        redirect_stderr(err),  # type: ignore[type-var]
        warnings.catch_warnings(),
    ):
        warnings.showwarning = lambda message, *_, **__: _tell(peer, "warning", text=str(message))
        yield
