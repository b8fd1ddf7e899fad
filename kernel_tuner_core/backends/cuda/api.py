"""The calls of NVIDIA's driver API that the backend makes, and the choice of a package to make them."""

from collections.abc import Callable
from typing import Any, Protocol

from kernel_tuner_core.backends.cuda.nvrtc import INSTALL
from kernel_tuner_core.errors import BackendUnavailableError
from kernel_tuner_core.measure.device import Launch
from kernel_tuner_core.measure.driver import Bytes


class Api(Protocol):
    """Device memory is an address. Calls after `retain_context` need that context pushed, on any thread."""

    name: str
    error: type[Exception]
    """What a failed call raises."""

    def driver_version(self) -> int:
        """The newest CUDA that the driver supports, as 1000 * major + 10 * minor."""

    def device_count(self) -> int: ...

    def identify(self, device: int) -> dict[str, Any]:
        """`device_name`, `total_memory`, `pci_bus_id` and, where the package tells it, `uuid`."""

    def device_attribute(self, device: int, name: str) -> int:
        """`name` is what follows CU_DEVICE_ATTRIBUTE_."""

    def retain_context(self, device: int, context: int) -> None:
        """Take the application's context or, given 0, the primary one, as the runtime API would."""

    def release_context(self) -> None:
        """Also frees the streams and events that were made here."""

    def push_context(self) -> None: ...

    def pop_context(self) -> None: ...

    def allocate(self, size: int) -> int: ...

    def free(self, address: int) -> None: ...

    def allocate_pinned(self, size: int) -> tuple[Bytes, int]:
        """Host memory, and the address at which kernels see it."""

    def free_pinned(self, memory: Bytes) -> None: ...

    def write(self, address: int, data: Bytes, stream: Any) -> None:
        """Like all that takes a stream, it has surely finished only after `synchronize`."""

    def read(self, address: int, into: Bytes, stream: Any) -> None: ...

    def copy(self, target: int, source: int, size: int, stream: Any) -> None: ...

    def clear(self, address: int, size: int, stream: Any) -> None: ...

    def load_module(self, cubin: bytes) -> Any: ...

    def unload_module(self, module: Any) -> None: ...

    def symbol(self, module: Any, name: str) -> tuple[int, int]:
        """The address and size of a variable."""

    def function(self, module: Any, name: str) -> Any: ...

    def function_attribute(self, function: Any, name: str) -> int:
        """`name` is what follows CU_FUNC_ATTRIBUTE_."""

    def set_function_attribute(self, function: Any, name: str, value: int) -> None: ...

    def launch(self, function: Any, launch: Launch, packed: Bytes, offsets: list[int], stream: Any) -> None:
        """`packed` holds the arguments as the kernel lays them out, each at its offset."""

    def launcher(
        self, function: Any, launch: Launch, packed: Bytes, offsets: list[int], queue: Any
    ) -> Callable[[int], object]:
        """A quick `launch` of what `packed` then holds, on the handle of one of the application's streams.

        `queue` is the application's own object for its stream, if it gave one.
        """

    def stream(self) -> Any: ...

    def synchronize(self, stream: Any) -> None: ...

    def synchronize_context(self) -> None: ...

    def event(self) -> Any: ...

    def record(self, event: Any, stream: Any) -> None: ...

    def wait(self, stream: Any, event: Any) -> None:
        """Hold the stream's later work until the event, as last recorded, has passed."""

    def elapsed(self, start: Any, end: Any) -> float:
        """Milliseconds between two events that have passed."""


def open_api(language: str) -> Api:
    """`pycuda` and `nvcuda` insist on their package. Otherwise the first that works is taken."""
    openers = {"pycuda": [_pycuda], "nvcuda": [_bindings]}.get(language, [_bindings, _pycuda])
    causes = []
    for opener in openers:
        try:
            return opener()
        except ModuleNotFoundError as error:
            absent = error
        except BackendUnavailableError as error:
            causes.append(error)
    if causes:
        raise causes[0]
    package, cure = ("PyCUDA", "pip install pycuda") if language == "pycuda" else ("cuda-bindings", INSTALL)
    raise BackendUnavailableError(
        f"CUDA kernels need {package}, which is not installed. Run: {cure}"
    ) from absent


def driver_unavailable(package: str, error: Exception) -> BackendUnavailableError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return BackendUnavailableError(
        f"{package} could not start NVIDIA's driver: {cause}. CUDA kernels need an NVIDIA GPU. "
        "If there is one, run nvidia-smi, install the driver if that fails, check CUDA_VISIBLE_DEVICES, "
        "and start a container with --gpus all."
    )


def _bindings() -> Api:
    from kernel_tuner_core.backends.cuda.bindings_api import BindingsApi

    return BindingsApi()


def _pycuda() -> Api:
    from kernel_tuner_core.backends.cuda.pycuda_api import PyCudaApi

    return PyCudaApi()
