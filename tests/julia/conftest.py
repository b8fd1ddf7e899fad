import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "julia" / "KernelTuner.jl"


class Julia:
    """Runs Julia with this checkout's package on its load path, and this Python as the core."""

    root, package = ROOT, PACKAGE

    def options(self, **variables):
        load_path = os.pathsep.join([os.environ.get("JULIA_LOAD_PATH", "@:@v#.#:@stdlib"), str(PACKAGE)])
        environment = {
            **os.environ,
            "JULIA_LOAD_PATH": load_path,
            "KTUNE_PYTHON": sys.executable,
            **variables,
        }
        return {"env": environment, "stdin": subprocess.DEVNULL, "text": True, "errors": "replace"}

    def command(self, *arguments):
        return ["julia", "--startup-file=no", *map(str, arguments)]

    def run(self, *arguments, status=0, **variables):
        """Everything that it printed."""
        done = subprocess.run(
            self.command(*arguments),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **self.options(**variables),
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def lacks(self, what):
        (pytest.fail if os.environ.get("KTUNE_REQUIRE_JULIA") == "1" else pytest.skip)(what)

    def needs(self, package):
        if not _finds(self, package):
            self.lacks(f"{package} cannot be found on Julia's load path")


@cache
def _finds(julia, package):
    return julia.run("-e", f'print(Base.identify_package("{package}"))') != "nothing"


@pytest.fixture(scope="session")
def julia():
    julia = Julia()
    if not shutil.which("julia"):
        julia.lacks("julia is not on PATH")
    julia.run("-e", "using KernelTuner")
    return julia
