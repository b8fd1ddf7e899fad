"""The ZeroMQ bridge between the core and hosts in other languages. `Client` is its whole public surface."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernel_tuner_bridge.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    # On first use, so that `ktune-bridge --help` and Julia's workers start quickly.
    if name == "Client":
        from kernel_tuner_bridge.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
