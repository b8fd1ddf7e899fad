"""What must stay the same for stored results to remain true. Each label ends the sentence "... changed"."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernel_tuner_core.measure.arguments import HostValue, Tunable, is_array
from kernel_tuner_core.measure.problem import Problem, ReferenceRun
from kernel_tuner_core.measure.specialisation import Specialiser
from kernel_tuner_core.measure.staging import Configuration


def fingerprint(problem: Problem, example: Configuration, *, flush_cache: bool) -> dict[str, str]:
    """Functions cannot be compared between runs, so each stands in by what it gives for `example`."""
    kernel, check = problem.kernel, problem.check
    specialiser = Specialiser(kernel, problem.backend)
    headers: dict[str, list[str]] = {}
    for path, digest in specialiser.headers(example).digests:
        # By name alone, so that a project can move to another folder.
        headers.setdefault(f"the header {Path(path).name}", []).append(digest)
    defines = kernel.defines and {
        k: v(dict(example)) if callable(v) else v for k, v in kernel.defines.items()
    }
    parts = {
        "the source": [kernel.source.text(example), *(text for _, text in kernel.source.files)],
        **{label: sorted(digests) for label, digests in headers.items()},
        "the compiler options": [kernel.options, defines],
        **{name: _outline(value) for name, value in problem.backend.settings.items()},
        "the launch geometry": kernel.geometry,
        "the arguments' shapes and types": _outline(problem.arguments),
        "the verification": [_outline(check.answer), check.tolerances, check.comparator is not None],
        "flush_cache": flush_cache,
    }
    return {label: hashlib.sha256(repr(part).encode()).hexdigest()[:16] for label, part in parts.items()}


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
    if isinstance(value, str):
        return value
    if isinstance(value, ReferenceRun):
        return value.kernel.name
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, HostValue):
        return value.dtype
    return "function" if callable(value) else type(value).__name__
