"""`tune` and `run`: a host's request as a call of the core's own `tune_kernel` and `run_kernel`."""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial, reduce
from typing import Any

import numpy as np

import kernel_tuner_core
from kernel_tuner_bridge import julia_process
from kernel_tuner_bridge.endpoint import Peer
from kernel_tuner_bridge.messages import ProtocolError
from kernel_tuner_bridge.remote_device import RemoteDevice
from kernel_tuner_bridge.values import Choice, HostFunction
from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.arguments import Tunable
from kernel_tuner_core.measure.backend import Backend
from kernel_tuner_core.search import stop
from kernel_tuner_core.space import BatchRestriction

_LIMITS: dict[str, Callable[[Any], stop.Stop]] = {
    "trials": stop.Trials,
    "fraction": stop.Fraction,
    "time": stop.Time,
    "target": stop.Target,
    "no_improvement": stop.NoImprovement,
}
_PROBLEM = ("name", "source", "problem_size", "arguments", "parameters")


def tune(peer: Peer, content: Mapping[str, Any]) -> dict[str, Any]:
    results, env = _call(kernel_tuner_core.tune_kernel, peer, content, lambda values: values)
    return {"results": _plain(results), "env": _plain(env)}


def run(peer: Peer, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"arguments": _call(kernel_tuner_core.run_kernel, peer, content, lambda values: values[0])}


def _call(
    function: Callable[..., Any], peer: Peer, content: Mapping[str, Any], pick: Callable[[list[Any]], Any]
) -> Any:
    if missing := [name for name in _PROBLEM if name not in content]:
        raise ProtocolError(f"The request lacks {', '.join(missing)}.")
    host = _Host(peer)
    known = [
        name for name in list(inspect.signature(function).parameters)[5:] if name not in ("lang", "isolate")
    ]
    options = {}
    for name, value in content.get("options", {}).items():
        if name not in known:
            raise ProblemError(f"{function.__name__} has no option {name!r}. {suggestion(name, known)}")
        options[name] = host.option(name, value)
    worker = content.get("julia_worker")
    opener = partial(julia_process.open_for_caller, worker) if worker else partial(RemoteDevice, peer.call)
    backend = Backend(
        content.get("language", "Julia"),
        opener,
        macros=False,
        default_group_size=(1, 1, 1),
        first_index=content.get("first_index", 0),
    )
    problem = [host.bound(content[name]) for name in _PROBLEM[:4]]
    parameters = {name: pick(values) for name, values in content["parameters"]}
    return function(*problem, parameters, lang=backend, isolate=bool(worker), **options)


class _Host:
    """Ties the functions in a request to the host that holds them."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def option(self, name: str, value: Any) -> Any:
        match name, value:
            case "restrictions", list():
                return [self._restriction(item) for item in value]
            case "metrics" | "objectives", list():
                return {key: self.bound(item) for key, item in value}
            case "verify", HostFunction():
                return lambda answer, outputs, atol=None: self.bound(value)(answer, outputs, atol)
            case "stop", _:
                return self._stop(value)
        return self.bound(value)

    def bound(self, value: Any) -> Any:
        match value:
            case HostFunction():
                return lambda *arguments: self.bound(self._batch(value, [list(arguments)])[0])
            case Choice(key, choices):
                return Tunable(self.bound(key), {key: self.bound(item) for key, item in choices})
            case list():
                return [self.bound(item) for item in value]
        return value

    def _batch(self, function: HostFunction, calls: list[list[Any]]) -> list[Any]:
        results = self._peer.call("call", {"function": function.index, "calls": calls}).get("results")
        if not isinstance(results, list) or len(results) != len(calls):
            raise ProtocolError(f"{function.label} was called {len(calls)} times, and gave {results!r:.80}.")
        return results

    def _restriction(self, item: Any) -> Any:
        if not isinstance(item, HostFunction):
            return item
        return BatchRestriction(repr(item.label), lambda many: self._batch(item, [[one] for one in many]))

    def _stop(self, condition: Any) -> stop.Stop:
        match condition:
            case {"any": [_, *_] as parts}:
                return reduce(operator.or_, map(self._stop, parts))
            case {"all": [_, *_] as parts}:
                return reduce(operator.and_, map(self._stop, parts))
            case {"when": HostFunction() as function}:
                return stop.When(lambda progress: self.bound(function)(_plain(asdict(progress))))
            case dict() if kinds := condition.keys() & _LIMITS.keys():
                return reduce(operator.or_, (_LIMITS[kind](condition[kind]) for kind in sorted(kinds)))
        raise ProblemError(f"{condition!r:.80} is not a stop condition.")


def _plain(value: Any) -> Any:
    """Results in msgpack's own types, so that a host can read them without knowing any others."""
    match value:
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case int() if value.bit_length() > 63:
            return float(value)
        case None | bool() | int() | float():
            return value
    return str(value)
