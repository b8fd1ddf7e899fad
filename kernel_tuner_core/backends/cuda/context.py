"""A device's context and stream, and what becomes of the driver's errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kernel_tuner_core.backends.cuda.api import Api
from kernel_tuner_core.errors import BackendUnavailableError
from kernel_tuner_core.measure.device import DeviceLostError, VariantError
from kernel_tuner_core.search.outcome import Status


class Context:
    """`handle` is that of the application's context, or 0 for the device's primary one."""

    def __init__(self, api: Api, device: int, handle: int) -> None:
        self._api = api
        self.lost = False
        try:
            api.retain_context(device, handle)
            with self._pushed():
                self.stream = api.stream()
        except api.error as error:
            raise BackendUnavailableError(
                f"CUDA device {device} did not open: {error}. Run nvidia-smi to see whether another process "
                "holds it or its memory. After a kernel crashed with isolate=False, restart Python."
            ) from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """Driver calls go in here. The thread gets its own context back afterwards."""
        try:
            with self._pushed():
                yield
        except self._api.error as error:
            self.lost = self._poisoned()
            raise (DeviceLostError if self.lost else VariantError)(Status.RUNTIME, str(error)) from None

    def _poisoned(self) -> bool:
        """An illegal access or a failed assert makes every later call fail, so one more call tells."""
        try:
            with self._pushed():
                self._api.synchronize(self.stream)
        except self._api.error:
            return True
        return False

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        self._api.push_context()
        try:
            yield
        finally:
            with suppress(self._api.error):  # The first error is the one to report.
                self._api.pop_context()
