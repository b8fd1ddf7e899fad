"""A host's device as the core's `Device`: each method is one message of the device role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from kernel_tuner_bridge.failures import HostLostError
from kernel_tuner_core.measure.comparison import Mismatch, Tolerance
from kernel_tuner_core.measure.device import Buffer, Call, DeviceInfo, DeviceLostError, Inspection, Loaded
from kernel_tuner_core.measure.variant import Binary, Variant
from kernel_tuner_core.search.outcome import Status

Ask = Callable[[str, Mapping[str, Any]], dict[str, Any]]


class RemoteDevice:
    def __init__(self, ask: Ask, on_close: Callable[[], None] = lambda: None) -> None:
        self._ask_host = ask
        self._on_close = on_close
        self._dtypes: dict[int, np.dtype[Any]] = {}

    def describe(self) -> DeviceInfo:
        reply = self._ask("describe")
        limit, details = reply.get("max_group_size"), reply.get("details", {})
        return DeviceInfo(reply["name"], reply["is_cpu"], limit, details=details)

    def hold(self, array: Any) -> Buffer:
        buffer = Buffer(self._ask("hold", array=array)["buffer"])
        if isinstance(array, np.ndarray):
            self._dtypes[buffer.id] = array.dtype
        return buffer

    def hold_reference(self, array: Any) -> Buffer:
        return Buffer(self._ask("hold_reference", array=array)["buffer"])

    def read(self, buffer: Buffer) -> Any:
        array = self._ask("read", buffer=buffer.id)["array"]
        # The wire has one byte order and one layout of structs, which need not be the caller's.
        return array.astype(self._dtypes[buffer.id], copy=False) if buffer.id in self._dtypes else array

    def write(self, buffer: Buffer, array: Any) -> None:
        self._ask("write", buffer=buffer.id, array=array)

    def release(self, buffer: Buffer) -> None:
        self._dtypes.pop(buffer.id, None)
        self._ask("release", buffer=buffer.id)

    def restore(self, buffers: Sequence[Buffer]) -> None:
        if buffers:
            self._ask("restore", buffers=_ids(buffers))

    def inspect(self, buffers: Sequence[Buffer]) -> list[Inspection]:
        found = self._ask("inspect", buffers=_ids(buffers))["inspections"]
        return [Inspection(one["changed"], one.get("overrun"), one.get("contained", True)) for one in found]

    def compare(self, buffer: Buffer, reference: Buffer, tolerance: Tolerance) -> Mismatch | None:
        found = self._ask("compare", buffer=buffer.id, reference=reference.id, **asdict(tolerance))[
            "mismatch"
        ]
        if found is None:
            return None
        facts = (found[name] for name in ("expected", "actual", "differing", "compared", "field"))
        return Mismatch(tuple(found["index"]), *facts)

    def load(self, variant: Variant, binary: Binary | None) -> Loaded:
        reply = self._ask(
            "load",
            name=variant.name,
            source=variant.source,
            path=variant.path,
            values=variant.values,
            slotless=sorted(variant.slotless),
        )
        return Loaded(reply["kernel"], resources=reply.get("resources", {}))

    def prepare(self, call: Call) -> None:
        self._ask("prepare", **_call_fields(call))

    def unload(self, kernel: int) -> None:
        self._ask("unload", kernel=kernel)

    def launch(self, call: Call, repeat: int, restore: Sequence[Buffer], flush: bool) -> list[float]:
        reply = self._ask("launch", **_call_fields(call), repeat=repeat, restore=_ids(restore), flush=flush)
        return [float(time) for time in reply["times"]]

    def close(self) -> None:
        self._on_close()

    def _ask(self, kind: str, /, **content: Any) -> dict[str, Any]:
        try:
            return self._ask_host(kind, content)
        except HostLostError as error:
            raise DeviceLostError(Status.RUNTIME, str(error)) from None


def _ids(buffers: Sequence[Buffer]) -> list[int]:
    return [buffer.id for buffer in buffers]


def _call_fields(call: Call) -> dict[str, Any]:
    launch = call.launch
    return {
        "kernel": call.kernel,
        "arguments": call.arguments,
        "extent": [int(size) for size in launch.extent],
        "group_size": [int(size) for size in launch.group_size] if launch.group_size_given else None,
    }
