"""Reading the fields of a message, whose sender may have put anything in them."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from kernel_tuner_bridge.messages import ProtocolError

T = TypeVar("T")
D = TypeVar("D")

Content = Mapping[str, Any]

_WORDS = {
    bool: "a boolean",
    bytes: "bin",
    dict: "a map",
    float: "a number",
    int: "a whole number",
    list: "a list",
    str: "text",
}


def required(content: Content, name: str, kind: type[T]) -> T:
    if content.get(name) is None and kind is not object:
        raise ProtocolError(f"The field {name} is missing. It must be {_words(kind)}.")
    return checked(content.get(name), name, kind)


def optional(content: Content, name: str, kind: type[T], default: D) -> T | D:
    value = content.get(name)
    return default if value is None else checked(value, name, kind)


def items(content: Content, name: str, kind: type[T]) -> list[T]:
    return [checked(item, f"An item of {name}", kind) for item in required(content, name, list)]


def pairs(value: object, name: str, kind: type[T]) -> dict[str, T]:
    """msgpack libraries need not keep a map's order, so what has one travels as a list of pairs."""
    named: dict[str, T] = {}
    for pair in value.items() if isinstance(value, dict) else checked(value, name, list):
        match pair:
            case [str(key), _] if key in named:
                raise ProtocolError(f"{name} has {key!r:.80} twice.")
            case [str(key), item]:
                named[key] = checked(item, f"{key!r:.80} in {name}", kind)
            case _:
                raise ProtocolError(f"An item of {name} must be [name, value], not {pair!r:.80}.")
    return named


def checked(value: object, name: str, kind: type[T]) -> T:
    if type(value) is kind or kind is object:
        return cast(T, value)
    if kind is float and type(value) is int:
        return cast(T, float(value))
    raise ProtocolError(f"{name} must be {_words(kind)}, not {value!r:.80}.")


def _words(kind: type) -> str:
    return _WORDS.get(kind, f"of the kind {kind.__name__}")
