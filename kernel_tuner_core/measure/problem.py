"""What is to be tuned, apart from the space to search and the way to search it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernel_tuner_core.measure.backend import Backend
from kernel_tuner_core.measure.comparison import Tolerance
from kernel_tuner_core.measure.geometry import Geometry
from kernel_tuner_core.measure.source import Source


@dataclass(frozen=True)
class Kernel:
    name: str
    source: Source
    geometry: Geometry
    options: tuple[str, ...] = ()
    group_size_macros: tuple[str, ...] = ()
    """The names under which the source sees the work-group size, per axis."""
    defines: Mapping[str, Any] | None = None
    """Replaces the automatic macros. A value may be a function of the configuration."""


@dataclass(frozen=True)
class ReferenceRun:
    """A trusted kernel whose output, on the problem's arguments, is the answer."""

    kernel: Kernel
    configuration: Mapping[str, Any]
    outputs: Sequence[int] | None = None
    """The positions of the arguments to compare. By default, those that it changes."""


@dataclass(frozen=True)
class Check:
    answer: Any = None
    """A list beside the arguments, a `Tunable` of such lists, a function of them or a `ReferenceRun`."""
    tolerances: Sequence[Tolerance] = ()
    """One for each argument."""
    comparator: Callable[[Any, list[Any]], Any] | None = None
    """Judges the outputs against the answer, in place of the tolerances."""


@dataclass(frozen=True)
class Problem:
    backend: Backend
    kernel: Kernel
    arguments: tuple[Any, ...]
    check: Check = field(default_factory=Check)
