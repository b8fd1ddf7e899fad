"""Kernel Tuner's `observers.nvml`. What sets clocks or power limits can be imported, but not called."""

from collections.abc import Callable
from typing import NoReturn

from kernel_tuner_core.backends.cuda.nvml import NVMLObserver
from kernel_tuner_core.compat.aliases import missing_names
from kernel_tuner_core.errors import ProblemError

__all__ = ["NVMLObserver", "get_nvml_gr_clocks", "get_nvml_mem_clocks", "get_nvml_pwr_limits", "nvml"]
__getattr__ = missing_names("observers.nvml")


def _refused(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise ProblemError(
            f"{name} is not supported, because this tuner never sets clocks or power limits. "
            "Set them with nvidia-smi, and tune once for each setting."
        )

    return refuse


get_nvml_gr_clocks = _refused("get_nvml_gr_clocks")
get_nvml_mem_clocks = _refused("get_nvml_mem_clocks")
get_nvml_pwr_limits = _refused("get_nvml_pwr_limits")
nvml = _refused("The nvml class")
