"""Backends, found by name through entry points and imported on first use.

An entry point names a module with `backend(target) -> Backend` and `devices() -> list[DeviceInfo]`.
"""

from dataclasses import replace
from importlib.metadata import entry_points

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.backend import Backend, Target

ENTRY_POINT_GROUP = "kernel_tuner_core.backends"


def find_backend(target: Target) -> Backend:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    name = target.language
    if name in ("hip", "hypertuner"):
        raise ProblemError(f"Kernel Tuner's language {name!r} is not supported.")
    if name not in installed.names:
        raise ProblemError(f"There is no backend for {name!r}. {suggestion(name, sorted(installed.names))}")
    backend: Backend = installed[name].load().backend(target)
    return replace(backend, settings=target.settings)
