"""Asks each backend for its devices in a process of its own, because a broken driver can crash or hang."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from kernel_tuner_core.backends import ENTRY_POINT_GROUP
from kernel_tuner_core.errors import BackendUnavailableError
from kernel_tuner_core.storage.documents import plain, write_json


def probe_backends(timeout: float) -> list[dict[str, Any]]:
    languages: dict[str, list[str]] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        languages.setdefault(entry.value, []).append(entry.name)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        probes = {
            module: stack.enter_context(_started(names[0], folder / module))
            for module, names in languages.items()
        }
        deadline = time.monotonic() + timeout
        backends = []
        for module, names in languages.items():
            name = next((name for name in names if module.endswith(f".{name}")), names[0])
            answer = _answer(probes[module], folder / module, deadline)
            backends.append({"name": name, "languages": names, "devices": [], "error": None} | answer)
    return backends


@contextmanager
def _started(language: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    folder.mkdir()
    with (folder / "output").open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, language, folder / "answer"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answer(process: subprocess.Popen[bytes], folder: Path, deadline: float) -> dict[str, Any]:
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(0.0, deadline - time.monotonic()))
    if (folder / "answer").exists():
        return dict(json.loads((folder / "answer").read_bytes()))
    if (code := process.returncode) is None:
        return {"error": "It did not answer in time. Its driver may hang; to wait longer, pass --timeout."}
    cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    last_words = (folder / "output").read_text(errors="replace").strip().splitlines()[-3:]
    return {"error": "\n".join([f"It crashed ({cause}). Reinstall its driver or package.", *last_words])}


def _ask(language: str) -> dict[str, Any]:
    try:
        found = entry_points(group=ENTRY_POINT_GROUP)[language].load().devices()
    except BackendUnavailableError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"devices": [plain(asdict(device)) for device in found]}


if __name__ == "__main__":
    write_json(Path(sys.argv[2]), _ask(sys.argv[1]))
