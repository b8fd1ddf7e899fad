"""Where the expected outputs come from: arrays, a host function, a reference kernel or the first variant."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.arguments import Resident, selected
from kernel_tuner_core.measure.device import VariantError
from kernel_tuner_core.measure.problem import FirstVariant, ReferenceRun
from kernel_tuner_core.measure.staged import Staged
from kernel_tuner_core.measure.staging import Configuration, Stager
from kernel_tuner_core.measure.verification import Answer, changed_buffers


class Answers:
    """One that takes work is worked out once for each set of arguments."""

    def __init__(self, stager: Stager) -> None:
        self._stager = stager
        self._answer = stager.problem.check.answer
        self._computed: dict[tuple[int, ...], Any] = {}

    def prepare(self) -> None:
        """Run the reference kernel, if there is one and it has not run."""
        if isinstance(self._answer, ReferenceRun):
            self._answer = self._from_reference(self._answer)

    def before(self, configuration: Configuration, staged: Staged) -> Answer | None:
        """The answer for a variant that has yet to be launched."""
        answer = selected(self._answer, configuration)
        if answer is None or isinstance(answer, FirstVariant):
            return None
        if callable(answer):
            key = (id(answer), *map(id, staged.arguments))
            if key not in self._computed:
                self._computed[key] = self._from_function(answer, staged)
            answer = self._computed[key]
        count = len(staged.arguments)
        if not isinstance(answer, list | tuple) or len(answer) != count:
            found = f"has {len(answer)} items" if isinstance(answer, list | tuple) else "is no list"
            raise ProblemError(
                f"The answer {found}, but there are {count} arguments. "
                "Give a list with an item for each, and None for those that need no check."
            )
        return [selected(item, configuration) for item in answer]

    def learn(self, staged: Staged) -> bool:
        """Take this variant's outputs as the answer, if the first variant is to give it."""
        if not isinstance(self._answer, FirstVariant):
            return False
        self._answer = self._outputs(staged, set(staged.buffers) - set(self._answer.ignored))
        return True

    def _from_function(self, function: Callable[..., Any], staged: Staged) -> Any:
        """A function may return the answer, or write it into its arguments as the kernel does."""
        given = list(staged.arguments)
        for position, buffer in staged.buffers.items():
            if isinstance(given[position], Resident):
                self._stager.bench.device.restore([buffer])
                given[position] = self._stager.bench.device.read(buffer)
        copies = [value.copy() if isinstance(value, np.ndarray) else value for value in given]
        returned = function(*copies)
        if returned is not None:
            return returned
        return [
            after if isinstance(before, np.ndarray) and before.tobytes() != after.tobytes() else None
            for before, after in zip(given, copies, strict=True)
        ]

    def _from_reference(self, reference: ReferenceRun) -> Answer:
        try:
            staged = self._stager.stage_other(reference.kernel, reference.configuration)
            staged.launch_afresh()
            changed = changed_buffers(self._stager.bench, staged)
        except VariantError as error:
            raise ProblemError(f"The reference kernel {reference.kernel.name} failed: {error}") from None
        outputs = set(reference.outputs or [at for at, buffer in staged.buffers.items() if buffer in changed])
        if strays := outputs - set(staged.buffers):
            raise ProblemError(f"The reference kernel's output {min(strays)} is not an array argument.")
        return self._outputs(staged, outputs)

    def _outputs(self, staged: Staged, positions: set[int]) -> Answer:
        read = self._stager.bench.device.read
        return [read(staged.buffers[at]) if at in positions else None for at in range(len(staged.arguments))]
