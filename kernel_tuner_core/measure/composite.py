"""Several kernels under the user's launcher, staged and timed as one variant."""

from collections.abc import Mapping, Sequence
from statistics import median
from time import perf_counter
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.measure.bench import Bench
from kernel_tuner_core.measure.device import Buffer
from kernel_tuner_core.measure.pipeline import RunsPipelines
from kernel_tuner_core.measure.problem import Problem
from kernel_tuner_core.measure.run import Part, Run


class StagedComposite:
    def __init__(
        self,
        bench: Bench,
        problem: Problem,
        parts: Sequence[Part],
        configuration: Mapping[str, Any],
        arguments: Sequence[Any],
    ) -> None:
        if not isinstance(bench.device, RunsPipelines) or not bench.backend.macros:
            language = bench.backend.language
            raise ProblemError(
                f"Write the launcher of {language} kernels in {language}, and tune that function."
            )
        self.names = problem.names
        self.arguments = self._given = arguments
        self.buffers = self._held = bench.hold_all(arguments)
        self._bench, self._problem, self._parts, self._configuration = bench, problem, parts, configuration
        self._kernel_times: list[Mapping[str, float]] = []

    def launch_afresh(self) -> float:
        (time,) = self.launch(1, list(self._held.values()), False)
        self._kernel_times.clear()
        return time

    def spoiled(self, changed: Sequence[Buffer]) -> Sequence[Buffer]:
        """All, since a buffer may have been changed and then swapped out or resized away."""
        return list(self._held.values())

    def launch(self, repeat: int, restore: Sequence[Buffer], flush: bool) -> list[float]:
        times = []
        for _ in range(repeat):
            started = perf_counter()
            self._bench.release_temporaries()
            self._bench.device.restore(restore)
            run = Run(
                self._bench, self._parts, self._configuration, self.names, self._given, self._held, flush
            )
            if self._problem.launcher:
                self._problem.launcher(run, dict(self._configuration))
            else:
                for part in self._parts:
                    run.launch(part.kernel.name)
            ended = run._end()
            self._bench.launching.note(perf_counter() - started)
            self.arguments, self.buffers = ended.arguments, ended.buffers
            self._kernel_times.append(ended.kernel_times)
            times.append(ended.total)
        return times

    def values(self) -> dict[str, Any]:
        if not self._kernel_times:
            return {}
        names = [part.kernel.name for part in self._parts]
        return {"kernel_times": {name: median(times[name] for times in self._kernel_times) for name in names}}
