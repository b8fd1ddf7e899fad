import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[3]
FLAGS = "-Wall -Wextra -Wpedantic -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("KTUNE_BRIDGE", raising=False)
    monkeypatch.chdir(tmp_path)


def cmake(*words):
    finished = subprocess.run(["cmake", *map(str, words)], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a CMake project of this repository under the sanitizers, once for all of pytest's workers."""
    if not (shutil.which("cmake") and shutil.which("pkg-config")):
        pytest.skip("The C client is built with cmake and pkg-config.")
    if subprocess.run(["pkg-config", "--exists", "libzmq", "libsodium"]).returncode:
        pytest.skip("The C client needs libzmq3-dev, libmsgpack-dev and libsodium-dev.")
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def built(project, *options, install=False):
        folder = base / f"built-{Path(project).name}"
        with FileLock(f"{folder}.lock"):
            if not (folder / "done").exists():
                flags = f"-DCMAKE_C_FLAGS={FLAGS}", f"-DCMAKE_CXX_FLAGS={FLAGS}"
                cmake("-S", ROOT / project, "-B", folder, *flags, *options)
                cmake("--build", folder, "--parallel", 2)
                if install:
                    cmake("--install", folder, "--prefix", folder / "installed")
                (folder / "done").touch()
        return folder

    return built


@pytest.fixture(scope="session")
def programs(build):
    return build("tests/bridge/clients/programs")


@pytest.fixture
def run():
    """Runs a command that must end with this status, and gives all that it printed."""

    def ran(*command, status=0, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        finished = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)
        assert finished.returncode == status, finished.stdout + finished.stderr
        return finished.stdout + finished.stderr

    return ran
