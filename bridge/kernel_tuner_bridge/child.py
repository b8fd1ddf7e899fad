"""A server that this process starts, and that cannot outlive it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kernel_tuner_core.errors import TuningError


class Child(NamedTuple):
    file: Path
    pid: int


@contextmanager
def child_server(*options: str) -> Iterator[Child]:
    command = [sys.executable, "-P", "-m", "kernel_tuner_bridge", "--child", *options]
    # In a session of its own, so that Ctrl-C reaches the client alone.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert process.stdout
        if not (line := process.stdout.readline().rstrip("\n")):
            raise TuningError(f"ktune-bridge ended with status {process.wait()} as it started.")
        yield Child(Path(line), process.pid)
