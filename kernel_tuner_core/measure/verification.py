"""Judging what a launch left in its buffers."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kernel_tuner_core.errors import ProblemError, TuningWarning
from kernel_tuner_core.measure.arguments import HostValue
from kernel_tuner_core.measure.bench import Bench
from kernel_tuner_core.measure.comparison import Mismatch
from kernel_tuner_core.measure.device import Buffer, DeviceLostError, VariantError
from kernel_tuner_core.measure.observers import OutputObserver
from kernel_tuner_core.measure.problem import Check
from kernel_tuner_core.measure.staged import Staged
from kernel_tuner_core.search.outcome import Status

Answer = list[Any]

_ALREADY_RIGHT = (
    "a kernel that writes nothing passes it, since the arguments match the answer from the start. Fill the "
    "outputs with other values, or tighten the tolerance."
)
_NOTHING_CHECKED = (
    "the answer holds no array. Give one for each output. A function must return them, or write into its "
    "arguments."
)


def changed_buffers(bench: Bench, staged: Staged) -> list[Buffer]:
    """Raises if the launch wrote to a guard band."""
    inspections = bench.device.inspect(list(staged.buffers.values()))
    for position, inspection in zip(staged.buffers, inspections, strict=True):
        if inspection.overrun is not None:
            first, size = bench.backend.first_index, math.prod(staged.arguments[position].shape)
            message = (
                f"{_label(bench, staged, position)} was written out of bounds, at index "
                f"{inspection.overrun + first}. It has {size} elements."
            )
            # On a CPU the stray writes may have reached the worker's own memory.
            spoilt = bench.isolated and bench.info.is_cpu and not inspection.contained
            raise (DeviceLostError if spoilt else VariantError)(Status.CORRECTNESS, message)
    return [
        b for b, inspection in zip(staged.buffers.values(), inspections, strict=True) if inspection.changed
    ]


def is_accepted(passed: Any) -> bool:
    """What a user's `verify` gave. Anything but truth values is refused, since `(False, "why")` is true."""
    if isinstance(passed, tuple) or np.asarray(passed).dtype.kind not in "biu":
        found = "nothing" if passed is None else repr(passed)
        raise ProblemError(f"verify returned {found}. It must return True or False.")
    return bool(np.all(passed))


class Verifier:
    def __init__(
        self, check: Check, bench: Bench, observers: Sequence[OutputObserver], *, warns: bool = True
    ) -> None:
        self._check, self._bench, self._observers = check, bench, observers
        self._by_tolerance = check.comparator is None and not observers
        self._probed = self._warned = not warns

    def verify(self, staged: Staged, answer: Answer | None, changed: Sequence[Buffer]) -> None:
        """Raises `VariantError` if the outputs are wrong."""
        if answer is None and self._by_tolerance:
            return
        checked = {at: b for at, b in staged.buffers.items() if answer is None or answer[at] is not None}
        if self._by_tolerance:
            assert answer is not None
            if complaints := self._mismatches(staged, answer, checked):
                raise VariantError(Status.CORRECTNESS, "\n".join(complaints))
        else:
            self._ask_user(staged, answer, checked)
        if not self._observers and not any(buffer in changed for buffer in checked.values()):
            self.warn_of_idle_check()

    def probe(self, staged: Staged, answer: Answer | None) -> None:
        """Warn if the caller's data would already pass. The first variant stands for all."""
        if answer is not None and self._by_tolerance and not self._probed:
            self._probed = True
            self._bench.device.restore(list(staged.buffers.values()))
            checked = {at: buffer for at, buffer in staged.buffers.items() if answer[at] is not None}
            # An answer that does not fit yet may fit once a launcher has resized the array.
            with suppress(ProblemError):
                if not self._mismatches(staged, answer, checked):
                    self.warn_of_idle_check(_ALREADY_RIGHT if checked else _NOTHING_CHECKED)

    def _mismatches(self, staged: Staged, answer: Answer, checked: Mapping[int, Buffer]) -> list[str]:
        complaints = []
        for position, buffer in checked.items():
            label, tolerance = _label(self._bench, staged, position), self._check.tolerances[position]
            check_comparable(label, staged.arguments[position], answer[position], tolerance.count)
            reference = self._bench.reference(answer[position])
            if mismatch := self._bench.device.compare(buffer, reference, tolerance):
                complaints.append(describe_mismatch(label, mismatch, self._bench.backend.first_index))
        return complaints

    def _ask_user(self, staged: Staged, answer: Answer | None, checked: Mapping[int, Buffer]) -> None:
        read = self._bench.device.read
        outputs = [read(checked[at]) if at in checked else None for at in range(len(staged.arguments))]
        try:
            for observer in self._observers:
                observer.process_output(answer, outputs)
            passed = self._check.comparator is None or self._check.comparator(answer, outputs)
        except AssertionError as error:
            raise VariantError(Status.CORRECTNESS, f"The output was rejected. {error}".strip()) from None
        if not is_accepted(passed):
            raise VariantError(Status.CORRECTNESS, "verify rejected the output.")

    def warn_of_idle_check(self, reason: str = _ALREADY_RIGHT) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(f"This check cannot fail: {reason}", TuningWarning, stacklevel=2)


def _label(bench: Bench, staged: Staged, position: int) -> str:
    name = staged.names[position] if position < len(staged.names) else ""
    return f"Argument {position + bench.backend.first_index}" + (f" ({name})" if name else "")


def check_comparable(label: str, argument: Any, expected: Any, count: int | None) -> None:
    if not isinstance(expected, np.ndarray | np.generic | HostValue) or expected.shape is None:
        raise ProblemError(f"{label} is an array, but its answer is a {type(expected).__name__}.")
    sizes = math.prod(argument.shape), math.prod(expected.shape)
    if count is None and sizes[0] != sizes[1]:
        raise ProblemError(
            f"{label} has {sizes[0]} elements, but its answer has {sizes[1]}. "
            "To compare only the leading ones, pass compare_first."
        )
    if count is not None and min(sizes) < min(count, sizes[0]):
        raise ProblemError(f"{label} is to be compared over {count} elements, but its answer has {sizes[1]}.")
    if getattr(argument.dtype, "names", None) != getattr(expected.dtype, "names", None):
        raise ProblemError(f"{label} has the type {argument.dtype}, but its answer has {expected.dtype}.")


def describe_mismatch(label: str, mismatch: Mismatch, first_index: int) -> str:
    place = f"[{', '.join(str(i + first_index) for i in mismatch.index)}]"
    return (
        f"{label} is wrong at index {place}{'.' if mismatch.field else ''}{mismatch.field}: "
        f"expected {mismatch.expected}, got {mismatch.actual}. "
        f"{mismatch.differing} of {mismatch.compared} elements differ."
    )
