"""Backends, found by name through entry points and imported on first use.

An entry point names a module with `backend(target) -> Backend` and `devices() -> list[DeviceInfo]`.
"""

from importlib.metadata import entry_points

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.backend import Backend, Target

ENTRY_POINT_GROUP = "kernel_tuner_core.backends"


def find_backend(language: str, target: Target) -> Backend:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    name = language.lower()
    if name not in installed.names:
        raise ProblemError(
            f"There is no backend for {language!r}. {suggestion(name, sorted(installed.names))}"
        )
    backend: Backend = installed[name].load().backend(target)
    return backend
