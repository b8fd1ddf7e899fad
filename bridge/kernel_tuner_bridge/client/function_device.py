"""This process as a device, on which the kernel is a Python function of NumPy arrays."""

import inspect
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import count
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_bridge.client.offer import Offer
from kernel_tuner_bridge.fields import Content
from kernel_tuner_core.backends.c.processor import processor_name
from kernel_tuner_core.backends.host_cache import evict_host_cache
from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.comparison import Tolerance, compare
from kernel_tuner_core.measure.device import Buffer, VariantError
from kernel_tuner_core.measure.driver import Bytes, Driver, Region
from kernel_tuner_core.measure.guarded import GuardedArray
from kernel_tuner_core.search.outcome import Status


class _Memory:
    """As much of a `Driver` as a `GuardedArray` uses."""

    def allocate(self, size: int) -> Bytes:
        return np.empty(size, np.uint8)

    def write(self, region: Region, data: Bytes) -> None:
        _bytes(region)[:] = data

    def read(self, region: Region, into: Bytes) -> None:
        into[:] = _bytes(region)


class FunctionDevice:
    """Serves section 8 of PROTOCOL.md."""

    def __init__(self, function: Callable[..., Any], offer: Offer) -> None:
        self._function, self._offer = function, offer
        self._numbers: Iterator[int] = count()
        self._arrays: dict[int, GuardedArray] = {}
        self._references: dict[int, NDArray[Any]] = {}
        self._configurations: dict[int, dict[str, Any]] = {}

    def serve(self, kind: str, content: Content) -> Content:
        match kind:
            case "describe":
                return {"name": processor_name(), "is_cpu": True}
            case "hold":
                array, number = content["array"], next(self._numbers)
                memory = cast(Driver, _Memory())
                self._arrays[number] = GuardedArray(
                    memory, array, "F" if np.isfortran(array) else "C", number
                )
                return {"buffer": number}
            case "hold_reference":
                self._references[number := next(self._numbers)] = np.asarray(content["array"])
                return {"buffer": number}
            case "read":
                return {"array": self._arrays[content["buffer"]].read()}
            case "inspect":
                return {"inspections": [asdict(self._arrays[n].inspect()) for n in content["buffers"]]}
            case "compare":
                tolerance = Tolerance(*map(content.get, ("atol", "rtol", "count")))
                actual = _view(self._arrays[content["buffer"]])
                mismatch = compare(actual, self._references[content["reference"]], tolerance)
                return {"mismatch": mismatch and asdict(mismatch)}
            case "load":
                self._configurations[number := next(self._numbers)] = self._offer.native(
                    dict(content["values"])
                )
                return {"kernel": number}
            case "launch":
                return {
                    "times": [self._launch(content, content["restore"]) for _ in range(content["repeat"])]
                }
            case "prepare":
                # A just-in-time compiler works during the first call.
                self._launch(content, [])
                self._restore([a.id for a in content["arguments"] if isinstance(a, Buffer)])
            case "restore":
                self._restore(content["buffers"])
            case "release":
                self._arrays.pop(content["buffer"], None)
                self._references.pop(content["buffer"], None)
            case "unload":
                del self._configurations[content["kernel"]]
            case _:
                return self._offer.serve(kind, content)
        return {}

    def _restore(self, numbers: list[int]) -> None:
        for number in numbers:
            self._arrays[number].restore()

    def _launch(self, content: Content, restore: list[int]) -> float:
        arguments = [_view(self._arrays[a.id]) if isinstance(a, Buffer) else a for a in content["arguments"]]
        configuration = self._configurations[content["kernel"]]
        self._restore(restore)
        if content.get("flush"):
            evict_host_cache()
        try:
            started = time.perf_counter()
            self._function(*arguments, **configuration)
            return 1000 * (time.perf_counter() - started)
        except Exception as error:
            raise VariantError(Status.RUNTIME, f"{type(error).__name__}: {error}") from None


def check_signature(function: Callable[..., Any], count: int, parameters: list[str]) -> None:
    if not callable(function):
        raise ProblemError(
            f"The kernel is {function!r:.80}. Give a function, or call tune_kernel with source."
        )
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(parameters))
    except TypeError as error:
        raise ProblemError(
            f"The function must take {count} arguments, and {', '.join(parameters)} by keyword: {error}."
        ) from None
    except ValueError:
        pass  # A compiled function need not tell its signature.


def source_of(function: Callable[..., Any]) -> str:
    """By which a cache notices that the function was edited."""
    try:
        return inspect.getsource(function) + "\n"
    except (OSError, TypeError):
        return "\n"


def _bytes(region: Region) -> Bytes:
    return cast(Bytes, region.memory[region.offset : region.offset + region.size])


def _view(array: GuardedArray) -> NDArray[Any]:
    elements: NDArray[Any] = _bytes(array.region).view(array.dtype)
    return elements.reshape(array.shape, order=array.order)
