import subprocess
import sys

import pytest


@pytest.fixture
def run(tmp_path):
    def run(text, *arguments):
        (tmp_path / "script.py").write_text(text, encoding="utf-8", newline="")
        command = [
            sys.executable,
            "-P",
            "-m",
            "kernel_tuner_core.cli",
            "run",
            tmp_path / "script.py",
            *arguments,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_a_script_runs_as_under_python(run, tmp_path):
    (tmp_path / "sibling.py").write_text("VALUE = 7")
    script = "\ufeffimport sys, sibling\r\nprint(__name__, sibling.VALUE, sys.argv[1:])\r\nsys.exit(3)\r\n"
    result = run(script, "--help", "--", "-x")
    assert (result.returncode, result.stdout) == (3, "__main__ 7 ['--help', '--', '-x']\n")


def test_kernel_tuner_is_this_tuner(run):
    result = run("""
import kernel_tuner, kernel_tuner.util, kernel_tuner_core.observers.nvml
from kernel_tuner import tune_kernel, store_results, file_utils
from kernel_tuner.observers.nvml import NVMLObserver
from kernel_tuner.observers import nvml
assert kernel_tuner is kernel_tuner_core
assert NVMLObserver is kernel_tuner_core.observers.nvml.NVMLObserver is nvml.NVMLObserver
print(kernel_tuner.util.get_config_string({"x": 1}))
""")
    assert (result.stderr, result.stdout) == ("", "x=1\n")


@pytest.mark.parametrize("module", ["observers.pmt", "backends.hip", "utils", "strategies.skopt"])
def test_what_is_unsupported_is_named_in_the_scripts_own_traceback(run, module):
    result = run(f"import kernel_tuner.{module}")
    assert result.returncode == 1
    assert "script.py" in result.stderr.splitlines()[1]
    assert f"kernel_tuner.{module.removesuffix('.hip')} is not supported" in result.stderr


def test_a_syntax_error_is_shown_without_our_frames(run):
    result = run("def (")
    assert "SyntaxError" in result.stderr
    assert "runpy" not in result.stderr


def test_help_has_examples_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kernel_tuner_core.cli", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ktune run vector_add.py" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy"}
