"""Which Julia runs the kernels, in which project, and whether it can be reached through juliacall."""

import json
import os
import shutil
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from kernel_tuner_core.errors import BackendUnavailableError, ProblemError

_CORE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Installation:
    executable: str
    package: Path
    """The folder of KernelTuner.jl."""
    project: str | None = None
    threads: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    embeddable: bool = False
    """Whether juliacall is set up for this very executable and project."""

    def flags(self) -> list[str]:
        given = {"project": self.project, "threads": self.threads}
        return [f"--{name}={value}" for name, value in given.items() if value is not None]

    def loader(self) -> str:
        """Julia code whose value is the package. By UUID, since the project may have another of its name."""
        uuid = tomllib.loads((self.package / "Project.toml").read_text(encoding="utf-8"))["uuid"]
        folder = f'String(hex2bytes("{bytes(self.package).hex()}"))'  # Needs no quoting, whatever it holds.
        package = f'Base.PkgId(Base.UUID("{uuid}"), "KernelTuner")'
        return f"(push!(LOAD_PATH, {folder}); Base.require({package}))"


def find_julia(
    project: str | os.PathLike[str] | None = None, threads: int | str | None = None
) -> Installation:
    if project is not None and not Path(project).exists() and not str(project).startswith("@"):
        raise ProblemError(f"julia_project is {Path(project).absolute()}, which does not exist.")
    if threads is not None and not (threads == "auto" or (str(threads).isdigit() and int(threads) > 0)):
        raise ProblemError(f"julia_threads is {threads!r}. Give a whole number from 1 up, or 'auto'.")
    embedded_executable, embedded_project = _juliacall_setup()
    executable = os.environ.get("KTUNE_JULIA") or embedded_executable or shutil.which("julia")
    if not executable:
        raise BackendUnavailableError(
            "Julia is not on PATH. Install 1.11 or later (`conda install -c conda-forge julia`, or see "
            "julialang.org/install), or set KTUNE_JULIA to its path."
        )
    chosen = (
        os.fspath(project) if project is not None else os.environ.get("JULIA_PROJECT") or embedded_project
    )
    embeddable = (
        os.environ.get("KTUNE_JULIACALL") != "0"
        and executable == embedded_executable
        and bool(chosen and embedded_project and Path(chosen).resolve() == Path(embedded_project).resolve())
        and find_spec("juliacall") is not None
    )
    return Installation(
        executable, _package(), chosen, (threads and str(threads)) or None, embeddable=embeddable
    )


def _package() -> Path:
    carried = _CORE / "KernelTuner.jl"
    return carried if carried.is_dir() else _CORE.parent / "julia" / "KernelTuner.jl"


def _juliacall_setup() -> tuple[str | None, str | None]:
    """Without importing juliacall, which would download Julia if it has not been set up."""
    executable, project = (os.environ.get(f"PYTHON_JULIACALL_{name}") for name in ("EXE", "PROJECT"))
    if executable and project:
        return executable, project
    folder = Path(os.environ.get("PYTHON_JULIAPKG_PROJECT") or Path(sys.prefix, "julia_env"))
    resolved = folder / "pyjuliapkg" / "meta.json"
    if resolved.is_file():
        return json.loads(resolved.read_text(encoding="utf-8"))["executable"], str(folder)
    return None, None
