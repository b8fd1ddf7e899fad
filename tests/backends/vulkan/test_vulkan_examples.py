import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from kernel_tuner_core.errors import BackendUnavailableError

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


@pytest.mark.parametrize(
    ("api", "command"),
    [
        ("vulkan", ["vulkan_row_sums.py"]),
        *((api, ["portable.py", api]) for api in ("vulkan", "opencl")),
        pytest.param("cuda", ["portable.py", "cuda"], marks=pytest.mark.gpu),
    ],
)
def test_example(api, command, tmp_path):
    try:
        import_module(f"kernel_tuner_core.backends.{api}").devices()
    except BackendUnavailableError as error:
        pytest.skip(str(error))
    script, *arguments = command
    printed = subprocess.check_output(
        [sys.executable, EXAMPLES / script, *arguments], cwd=tmp_path, text=True
    )
    assert "6 correct" in printed
