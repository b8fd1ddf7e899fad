import os
from functools import cache
from importlib.metadata import entry_points

import pytest

from kernel_tuner_core.errors import BackendUnavailableError


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """The tests share one build cache, which is not the user's."""
    os.environ["KTUNE_CACHE_DIR"] = str(tmp_path_factory.mktemp("ktune-cache"))
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl-cache"))


@cache
def _why_no_gpu():
    try:
        entry_points(group="kernel_tuner_core.backends")["cuda"].load().devices()
    except BackendUnavailableError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        pytest.skip(f"There is no CUDA device to launch on: {reason}")


@pytest.fixture(scope="session")
def queue():
    """An application's own OpenCL queue."""
    import pyopencl

    return pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
