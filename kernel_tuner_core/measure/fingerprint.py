"""What must stay the same for stored results to remain true. Each label ends the sentence "... changed".

Users' caches and databases hold digests of these parts, so their spelling is a stored format.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernel_tuner_core.measure.arguments import HostValue, Tunable, is_array
from kernel_tuner_core.measure.geometry import Geometry
from kernel_tuner_core.measure.problem import Problem, ReferenceRun
from kernel_tuner_core.measure.specialisation import Specialiser
from kernel_tuner_core.measure.staging import Configuration


def fingerprint(problem: Problem, example: Configuration, *, flush_cache: bool) -> dict[str, str]:
    """Functions cannot be compared between runs, so each stands in by what it gives for `example`."""
    check = problem.check
    tolerances = [(tolerance.atol, tolerance.rtol, tolerance.count) for tolerance in check.tolerances]
    parts = {
        **code_of(problem, example),
        **{name: _outline(value) for name, value in problem.backend.settings.items()},
        "the launch geometry": [sizes_of(kernel.geometry) for kernel in problem.kernels],
        "the arguments' shapes and types": _outline(problem.arguments),
        "the verification": [_outline(check.answer), tolerances, check.comparator is not None],
        "flush_cache": flush_cache,
    }
    return {label: hashlib.sha256(spelt(part).encode()).hexdigest()[:16] for label, part in parts.items()}


def code_of(problem: Problem, example: Configuration) -> dict[str, Any]:
    """The parts that make up the code that is run."""
    sources: list[str] = []
    headers: dict[str, set[str]] = {}
    options = []
    for kernel in problem.kernels:
        source = kernel.source
        sources += [source.text(example), *(text for _, text in source.files)]
        # A lambda's text is the whole statement around it, most of which has no bearing on the kernel.
        if inspect.isfunction(source.main) and source.main.__name__ != "<lambda>":
            sources.append(source_of(source.main))
        for path, digest in Specialiser(kernel, problem.backend).headers(example).digests:
            # By name alone, so that a project can move to another folder.
            headers.setdefault(f"the header {Path(path).name}", set()).add(digest)
        defines = kernel.defines and {
            name: value(dict(example)) if callable(value) else value for name, value in kernel.defines.items()
        }
        options.append((kernel.options, defines))
    return {
        "the source": [text.replace("\r\n", "\n") for text in sources],
        **{label: sorted(digests) for label, digests in sorted(headers.items())},
        "the compiler options": options,
        **({"the launcher": source_of(problem.launcher)} if problem.launcher else {}),
    }


def sizes_of(geometry: Geometry) -> list[list[str] | None]:
    """The problem size first."""
    parts = (geometry.size, *geometry.group_size, *geometry.divisors, geometry.shared_bytes)
    return [part.text if part else None for part in parts]


def source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # It was typed at a prompt, or is no plain function.
        return getattr(function, "__qualname__", type(function).__qualname__)


def spelt(part: Any) -> str:
    return json.dumps(part, default=str)


def _outline(value: Any) -> Any:
    """Integers are sizes, and count. Floats and the contents of arrays are often random, and do not."""
    if is_array(value):
        return value.shape, str(value.dtype)
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, Tunable):
        return _outline(value.choices)
    if isinstance(value, Mapping):
        return [(str(key), _outline(item)) for key, item in value.items()]
    if isinstance(value, str | Path):
        return str(value)
    if isinstance(value, ReferenceRun):
        return value.kernel.name
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, HostValue):
        return value.dtype
    return "function" if callable(value) else type(value).__name__
