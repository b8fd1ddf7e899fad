"""From a configuration to a variant on the device: specialising, building ahead, and loading."""

import math
import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kernel_tuner_core.errors import TuningWarning
from kernel_tuner_core.measure.arguments import selected, selectors
from kernel_tuner_core.measure.bench import Bench, Staged
from kernel_tuner_core.measure.builds import Builds
from kernel_tuner_core.measure.device import Launch, VariantError
from kernel_tuner_core.measure.geometry import check_limits
from kernel_tuner_core.measure.problem import Kernel, Problem
from kernel_tuner_core.measure.specialisation import Specialiser
from kernel_tuner_core.measure.variant import Variant

Configuration = Mapping[str, Any]
Plan = tuple[Variant, Launch]

_FAR_LARGER = 8


class Stager:
    def __init__(
        self, problem: Problem, parameters: Collection[str], *, isolate: bool, timeout: float | None
    ) -> None:
        self._problem = problem
        backend = problem.backend
        picking = selectors([problem.arguments, problem.check.answer], parameters)
        self.specialise = Specialiser(problem.kernel, backend, picking)
        self._planned: dict[int, tuple[Configuration, Plan]] = {}
        self._warned_of_size = False
        self.bench = Bench(backend, isolate=isolate, timeout=timeout)
        try:
            self.builds = Builds(backend, self.bench.info, timeout=timeout) if backend.open_compiler else None
        except BaseException:
            self.bench.close()
            raise

    def build_ahead(self, configurations: Sequence[Configuration]) -> float:
        """Start the builds, and give the milliseconds spent waiting for them."""
        if self.builds is None:
            return 0.0
        for configuration in configurations:
            try:
                plan = self._plan(self.specialise, configuration)
            except VariantError:
                continue  # It fails in the same way when its turn comes.
            self._planned[id(configuration)] = configuration, plan
            self.builds.start([plan[0]])
        if not self.bench.info.is_cpu:
            return 0.0
        # A compiler on the kernel's own cores would distort its times.
        started = time.perf_counter()
        self.builds.wait()
        return 1000 * (time.perf_counter() - started)

    def build_errors(self, configurations: Sequence[Configuration]) -> list[VariantError | None]:
        assert self.builds
        self.build_ahead(configurations)
        errors: list[VariantError | None] = []
        for configuration in configurations:
            try:
                self.builds.get(self._take_plan(configuration)[0])
                errors.append(None)
            except VariantError as error:
                errors.append(error)
        return errors

    def stage(self, configuration: Configuration, arguments: Sequence[Any] | None = None) -> Staged:
        staged = self._stage(self._take_plan(configuration), configuration, arguments)
        self._warn_of_size(staged)
        return staged

    def stage_other(self, kernel: Kernel, configuration: Configuration) -> Staged:
        """Another kernel, on the problem's arguments."""
        specialise = Specialiser(
            kernel, self._problem.backend, selectors(self._problem.arguments, configuration)
        )
        return self._stage(self._plan(specialise, configuration), configuration, None)

    def close(self) -> None:
        try:
            self.bench.close()
        finally:
            if self.builds:
                self.builds.close()

    def _take_plan(self, configuration: Configuration) -> Plan:
        planned = self._planned.pop(id(configuration), None)
        return planned[1] if planned else self._plan(self.specialise, configuration)

    def _plan(self, specialise: Specialiser, configuration: Configuration) -> Plan:
        variant, launch = specialise(configuration)
        check_limits(launch, self.bench.info)
        return variant, launch

    def _stage(self, plan: Plan, configuration: Configuration, arguments: Sequence[Any] | None) -> Staged:
        variant, launch = plan
        binary = self.builds.get(variant) if self.builds else None
        given = self._problem.arguments if arguments is None else arguments
        return self.bench.stage(variant, binary, launch, [selected(a, configuration) for a in given])

    def _warn_of_size(self, staged: Staged) -> None:
        # In the macro languages, counting groups in problem_size is the custom.
        if (
            self._warned_of_size
            or self._problem.backend.macros
            or not any(self._problem.kernel.geometry.divisors)
        ):
            return
        items = math.prod(staged.call.launch.extent)
        largest = max((math.prod(staged.arguments[at].shape) for at in staged.buffers), default=items)
        if items >= _FAR_LARGER * largest:
            self._warned_of_size = True
            message = (
                f"The launch has {items} work-items, but the largest array has {largest} elements. With "
                "grid_div_x=1 the problem size counts work-groups. Leave it out for an item per element."
            )
            warnings.warn(message, TuningWarning, stacklevel=2)
