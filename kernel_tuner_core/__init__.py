"""An auto-tuner for GPU kernels. docs/api.md lists the public names.

Each is imported on first use, so that workers and `ktune --help` start quickly.
"""

from typing import TYPE_CHECKING, Any

from kernel_tuner_core.compat import aliases as _aliases

if TYPE_CHECKING:
    from kernel_tuner_core.api.autotuning.wrapper import autotune as autotune
    from kernel_tuner_core.api.comparison import compare_strategies as compare_strategies
    from kernel_tuner_core.api.comparison import tune_strategy as tune_strategy
    from kernel_tuner_core.api.definition import Kernel as Kernel
    from kernel_tuner_core.api.definition import Problem as Problem
    from kernel_tuner_core.api.flags import tune_flags as tune_flags
    from kernel_tuner_core.api.kernel_options import ReferenceKernel as ReferenceKernel
    from kernel_tuner_core.api.run_kernel import run_kernel as run_kernel
    from kernel_tuner_core.api.t1 import tune_kernel_T1 as tune_kernel_T1
    from kernel_tuner_core.api.tune import tune as tune
    from kernel_tuner_core.api.tune_cache import tune_cache as tune_cache
    from kernel_tuner_core.api.tune_kernel import tune_kernel as tune_kernel
    from kernel_tuner_core.errors import BackendUnavailableError as BackendUnavailableError
    from kernel_tuner_core.errors import ProblemError as ProblemError
    from kernel_tuner_core.errors import TuningError as TuningError
    from kernel_tuner_core.errors import TuningWarning as TuningWarning
    from kernel_tuner_core.measure.arguments import LocalMemory as LocalMemory
    from kernel_tuner_core.measure.arguments import Tunable as Tunable
    from kernel_tuner_core.measure.run import Run as Run
    from kernel_tuner_core.report.page import write_report as write_report
    from kernel_tuner_core.report.result import Result as Result
    from kernel_tuner_core.search import stop as stop
    from kernel_tuner_core.space import SearchSpace as SearchSpace
    from kernel_tuner_core.storage.database import Database as Database
    from kernel_tuner_core.storage.results import read_results as read_results

__version__ = "0.1.0"

_HOMES = {
    "Kernel": "api.definition",
    "Problem": "api.definition",
    "Run": "measure.run",
    "Result": "report.result",
    "tune": "api.tune",
    "autotune": "api.autotuning.wrapper",
    "Database": "storage.database",
    "tune_flags": "api.flags",
    "write_report": "report.page",
    "tune_kernel": "api.tune_kernel",
    "run_kernel": "api.run_kernel",
    "tune_kernel_T1": "api.t1",
    "tune_cache": "api.tune_cache",
    "compare_strategies": "api.comparison",
    "tune_strategy": "api.comparison",
    "read_results": "storage.results",
    "SearchSpace": "space",
    "stop": "search",
    "Tunable": "measure.arguments",
    "LocalMemory": "measure.arguments",
    "ReferenceKernel": "api.kernel_options",
    "ProblemError": "errors",
    "TuningError": "errors",
    "BackendUnavailableError": "errors",
    "TuningWarning": "errors",
}
__all__ = list(_HOMES)

_aliases.install()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
    if name in _aliases.TOP_LEVEL:
        return _aliases.attribute(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
