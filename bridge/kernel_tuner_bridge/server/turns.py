"""Who may measure on this machine.

One backend's device is often another's too, and a compiler disturbs a kernel on the CPU. So there is one
queue for the whole machine, and not one for each device.
"""

import threading
from collections import Counter

from kernel_tuner_bridge.peer import TICK_SECONDS, Peer


class Turns:
    """First come, first served. A host that has the turn may take it again."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: Counter[Peer] = Counter()

    def take(self, peer: Peer, *, announce: bool = False) -> None:
        with self._changed:
            self._queue[peer] += 1
            try:
                if announce and (ahead := list(self._queue).index(peer)):
                    text = f"Waiting for the server's devices, with {ahead} ahead in the queue.\n"
                    peer.send("output", {"stream": "stderr", "text": text}, notice=True)
                while next(iter(self._queue)) is not peer:
                    peer.check()
                    self._changed.wait(TICK_SECONDS)
            except BaseException:
                self.give_back(peer)
                raise

    def give_back(self, peer: Peer) -> None:
        with self._changed:
            self._queue[peer] -= 1
            if not self._queue[peer]:
                del self._queue[peer]
                self._changed.notify_all()
