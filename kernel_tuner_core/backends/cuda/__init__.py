"""CUDA C++ on NVIDIA GPUs: built by NVRTC or nvcc, launched through cuda-bindings or PyCUDA."""

from functools import partial

from kernel_tuner_core.backends.cuda.api import open_api
from kernel_tuner_core.backends.cuda.compiler import CudaCompiler
from kernel_tuner_core.backends.cuda.driver import CudaDriver, describe
from kernel_tuner_core.backends.cuda.symbols import Symbols
from kernel_tuner_core.measure.backend import Backend, Target
from kernel_tuner_core.measure.device import Device, DeviceInfo
from kernel_tuner_core.measure.driver_device import DriverDevice


def backend(target: Target) -> Backend:
    target.accept("CUDA", "cmem_args", "texmem_args", "smem_args", "compiler")
    language = target.language or "cuda"
    symbols = Symbols.of(target.settings.get("cmem_args", {}), target.settings.get("texmem_args", {}))
    compiler = str(target.settings.get("compiler") or "")
    return Backend(
        "CUDA",
        open_device=partial(_open_device, language, target.device, symbols, compiler),
        open_compiler=partial(CudaCompiler, choice=compiler, unroll_constants=language == "cuda"),
    )


def devices() -> list[DeviceInfo]:
    api = open_api("cuda")
    return [describe(api, index) for index in range(api.device_count())]


def _open_device(language: str, index: int, symbols: Symbols, compiler: str) -> Device:
    return DriverDevice(CudaDriver(open_api(language), index, symbols, compiler))
