"""A `julia` process that lends itself as a device."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernel_tuner_bridge.endpoint import Endpoint, Peer
from kernel_tuner_bridge.failures import HostLostError
from kernel_tuner_bridge.remote_device import RemoteDevice
from kernel_tuner_core.backends.julia.installation import Installation
from kernel_tuner_core.errors import BackendUnavailableError


class JuliaProcess:
    def __init__(self, julia: Installation) -> None:
        self._endpoint = Endpoint()
        self._endpoint.on_silence = self._check_alive
        script = f"Base.invokelatest(m -> m.serve_device(ARGS[1]), {julia.loader()})"
        command = [julia.executable, "--startup-file=no", *julia.flags(), "-e", script]
        try:
            self._process = subprocess.Popen(
                [*command, self._endpoint.connection.file],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **julia.environment},
            )
        except OSError as error:
            self._endpoint.close()
            raise BackendUnavailableError(f"{julia.executable} cannot be run: {error.strerror}.") from None
        self._peer: Peer | None = None

    def ask(self, kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
        peer = self._peer or self._await_hello()
        try:
            return peer.call(kind, content)
        except HostLostError:
            # The socket closes a moment before the exit status, which says why, can be had.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self._check_alive()
            raise

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._endpoint.close()

    def _await_hello(self) -> Peer:
        while not self._endpoint.peers:
            self._endpoint.receive()
            if self._process.poll() is not None:
                raise BackendUnavailableError(
                    f"Julia {self._cause_of_death()} while loading KernelTuner.jl, which needs Julia 1.11 or later."
                )
        (self._peer,) = self._endpoint.peers.values()
        return self._peer

    def _check_alive(self) -> None:
        if self._process.poll() is not None:
            raise HostLostError(f"Julia {self._cause_of_death()}.")

    def _cause_of_death(self) -> str:
        code = self._process.returncode
        if code < 0:
            return f"was ended by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return f"ended with exit status {code}"


def open_device(julia: Installation, settings: Mapping[str, Any]) -> RemoteDevice:
    """`settings` is the content of the `open` message."""
    process = JuliaProcess(julia)
    try:
        process.ask("open", settings)
    except BaseException as error:
        process.close()
        if isinstance(error, HostLostError):
            raise BackendUnavailableError(
                f"{error} It was opening the device or loading the source."
            ) from None
        raise
    return RemoteDevice(process.ask, process.close)


def open_for_caller(worker: Mapping[str, Any]) -> RemoteDevice:
    """The worker of a Julia caller: the same Julia, packages and threads, so that it can read its values."""
    paths = {"JULIA_LOAD_PATH": worker["load_path"], "JULIA_DEPOT_PATH": worker["depot_path"]}
    julia = Installation(
        worker["executable"], Path(worker["package"]), worker["project"], worker["threads"], paths
    )
    return open_device(julia, {name: worker[name] for name in ("options", "device", "setup")})
