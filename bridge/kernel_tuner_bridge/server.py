"""Serves hosts' requests, one at a time, so that no two measurements share the machine."""

import logging
from collections.abc import Callable, Mapping
from contextlib import chdir, suppress
from typing import Any

from kernel_tuner_bridge import failures, output, requests
from kernel_tuner_bridge.endpoint import Endpoint, Peer
from kernel_tuner_bridge.failures import HostLostError
from kernel_tuner_bridge.messages import Message, ProtocolError
from kernel_tuner_core.errors import suggestion

Handler = Callable[[Peer, Mapping[str, Any]], Mapping[str, Any]]

HANDLERS: dict[str, Handler] = {"tune": requests.tune, "run": requests.run}

_log = logging.getLogger(__name__)


class Server:
    def __init__(self, endpoint: Endpoint) -> None:
        self.busy = False
        self._endpoint = endpoint
        # A host's closure may itself tune or run a kernel.
        endpoint.on_nested_request = self._serve

    def serve_forever(self) -> None:
        """Ends with `KeyboardInterrupt`, once the host whose request was cut short has been told."""
        endpoint = self._endpoint
        while True:
            received = endpoint.postponed.popleft() if endpoint.postponed else endpoint.receive()
            if received is not None and received[1].reply_to is None:
                self.busy = True
                self._serve(*received)
                self.busy = False

    def _serve(self, peer: Peer, request: Message) -> None:
        try:
            peer.send("result", self._answer(peer, request), request.id)
        except (Exception, KeyboardInterrupt) as error:
            with suppress(HostLostError):
                peer.send("error", failures.to_content(error), request.id)
                if not isinstance(error, KeyboardInterrupt):
                    return
            if isinstance(error, KeyboardInterrupt):
                raise
            _log.warning("The host went away during its request.")

    def _answer(self, peer: Peer, request: Message) -> Mapping[str, Any]:
        if request.type not in HANDLERS:
            raise ProtocolError(
                f"There is no request {request.type!r:.80}. {suggestion(request.type, HANDLERS)}"
            )
        content = peer.content(request)
        with chdir(content.get("directory", ".")), output.sent_to(peer, content.get("columns")):
            return HANDLERS[request.type](peer, content)
