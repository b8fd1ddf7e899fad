"""Julia inside this process, through juliacall. It takes the socket's messages, and shares arrays."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernel_tuner_bridge import failures, values
from kernel_tuner_bridge.arrays import Addresses
from kernel_tuner_bridge.remote_device import RemoteDevice
from kernel_tuner_core.backends.julia.installation import Installation
from kernel_tuner_core.errors import BackendUnavailableError


class EmbeddedJulia:
    def __init__(self, julia: Installation) -> None:
        import juliacall

        try:
            self._worker = juliacall.Main.seval(f"Base.invokelatest(m -> m.Worker(), {julia.loader()})")
        except juliacall.JuliaError as error:
            raise BackendUnavailableError(
                f"KernelTuner.jl does not load in juliacall's Julia: {error}"
            ) from None
        self._held = Addresses()

    def ask(self, kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
        # Julia keeps pointing at the arrays that it is given, so they live as long as the device.
        request = np.frombuffer(values.pack({"type": kind, "content": content}, self._held), np.uint8)
        # Without the interpreter's lock, so that other threads run while a kernel does.
        address = self._worker._jl_call_nogil(request.ctypes.data, request.size)
        packed = ctypes.string_at(address + 8, ctypes.c_int64.from_address(address).value)
        reply = values.unpack(packed, Addresses())
        if reply["type"] == "error":
            raise failures.from_content(reply["content"])
        return dict(reply["content"])

    def close(self) -> None:
        self.ask("close", {})
        self._held = Addresses()


def open_device(julia: Installation, settings: Mapping[str, Any]) -> RemoteDevice:
    """`settings` is the content of the `open` message."""
    embedded = EmbeddedJulia(julia)
    embedded.ask("open", settings)
    return RemoteDevice(embedded.ask, embedded.close)
