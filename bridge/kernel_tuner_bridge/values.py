"""A message's content: msgpack, in which a map with the key `$` stands for a value that msgpack lacks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgpack
import numpy as np

from kernel_tuner_bridge import arrays
from kernel_tuner_bridge.arrays import Carrier
from kernel_tuner_bridge.messages import Frame, ProtocolError
from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.arguments import HostValue
from kernel_tuner_core.measure.device import Buffer


@dataclass(frozen=True)
class HostFunction:
    """A closure that stays in the host, and is reached with `call` messages."""

    index: int
    label: str


@dataclass(frozen=True)
class Choice:
    """A `Tunable` as it arrives, before a function among its keys has been tied to its host."""

    key: str | HostFunction
    choices: tuple[tuple[Any, Any], ...]


def pack(content: Mapping[str, Any], carrier: Carrier) -> bytes:
    # Without strict_types, NumPy's float64 would pass as the float that it inherits from.
    packed: bytes = msgpack.packb(content, default=partial(_tagged, carrier), strict_types=True)
    return packed


def unpack(packed: Frame, carrier: Carrier) -> dict[str, Any]:
    try:
        content = msgpack.unpackb(packed, object_hook=partial(_untagged, carrier))
    except ProtocolError:
        raise
    except (ValueError, TypeError, LookupError, OSError, RecursionError, msgpack.UnpackException) as error:
        raise ProtocolError(f"The content cannot be read: {error!r:.200}") from error
    if not isinstance(content, dict):
        raise ProtocolError(f"The content must be a map, not {type(content).__name__}.")
    return content


def _tagged(carrier: Carrier, value: Any) -> Any:
    match value:
        case np.ndarray():
            return {"$": "array", **arrays.encode(value, carrier)}
        case np.bool_() | np.int64() | np.float64() | np.str_():
            return value.item()
        case np.generic() | complex():
            scalar = np.asarray(value)
            dtype = arrays.spell(scalar.dtype)
            return {"$": "scalar", "dtype": dtype, "data": scalar.astype(arrays.parse(dtype)).tobytes()}
        case HostValue(index, label, shape, dtype, payload):
            data = np.frombuffer(payload, np.uint8) if payload else None
            return {
                "$": "host",
                "index": index,
                "label": label,
                "shape": shape,
                "dtype": dtype,
                "payload": data,
            }
        case Buffer(number):
            return {"$": "buffer", "id": number}
        case Mapping():
            return {str(key): item for key, item in value.items()}
        case tuple() | list() | range():
            return list(value)
        case str():
            return str.__str__(value) + ""
    raise ProblemError(
        f"{value!r:.80} cannot be sent to a host. Use numbers, text, tuples, or NumPy arrays and scalars."
    )


def _untagged(carrier: Carrier, fields: dict[str, Any]) -> Any:
    match fields.get("$"):
        case None:
            return fields
        case "array":
            return arrays.decode(fields, carrier)
        case "scalar":
            return np.frombuffer(fields["data"], arrays.parse(fields["dtype"]))[0]
        case "host":
            shape, payload = fields.get("shape"), fields.get("payload")
            return HostValue(
                fields["index"],
                fields["label"],
                None if shape is None else tuple(shape),
                fields.get("dtype", ""),
                b"" if payload is None else np.asarray(payload).tobytes(),
            )
        case "function":
            return HostFunction(fields["index"], fields["label"])
        case "tunable":
            return Choice(fields["key"], tuple((key, value) for key, value in fields["choices"]))
    raise ProtocolError(f"There is no kind of value called {fields['$']!r:.80}.")
