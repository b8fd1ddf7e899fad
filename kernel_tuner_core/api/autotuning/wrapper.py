"""`autotune`: a kernel as a function that finds its own best configuration."""

import os
import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from kernel_tuner_core.api.autotuning.choice import Choice, Policy
from kernel_tuner_core.api.autotuning.launching import Bound, Launcher
from kernel_tuner_core.api.autotuning.signature import Reader, reader_for
from kernel_tuner_core.api.definition import Kernel, PerArgument, Problem
from kernel_tuner_core.api.kernel_options import ReferenceKernel
from kernel_tuner_core.api.measuring_options import check_limits
from kernel_tuner_core.api.plan import Plan
from kernel_tuner_core.api.remembering import database_from, key_of
from kernel_tuner_core.api.resolution import Resolved, on_cpu, position_of, resolve
from kernel_tuner_core.api.tune import Space, space_from
from kernel_tuner_core.backends.declarations import declared_slots
from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.arguments import is_array
from kernel_tuner_core.measure.problem import FirstVariant
from kernel_tuner_core.measure.source import Source
from kernel_tuner_core.measure.variant import Variant
from kernel_tuner_core.report.result import Result
from kernel_tuner_core.search.outcome import Objective
from kernel_tuner_core.storage.database import Database, Key

MODES = ("tune", "online", "never")
_MOST_SIGNATURES = 1024


@dataclass
class _Site:
    """The calls that share a signature."""

    launcher: Launcher
    choice: Choice
    is_empty: bool
    configuration: Mapping[str, Any] | None = None
    bound: Bound | None = None


class Autotuned:
    """Call it with the kernel's arguments. It is not safe to call from several threads at once."""

    def __init__(
        self,
        problem: Problem,
        names: Sequence[str],
        key: Sequence[str] | None,
        scratch: Sequence[str],
        policy: Policy,
    ) -> None:
        self._problem, self._names, self._policy = problem, names, policy
        self._key = None if key is None else [position_of(name, names) for name in key]
        self._ignored = [position_of(name, names) for name in scratch]
        self._readers: dict[tuple[type, ...], list[tuple[int, Reader]]] = {}
        self._settled: dict[Hashable, Bound] = {}
        self._recent: tuple[Hashable, Bound] | None = None
        self._sites: dict[Hashable, _Site] = {}
        self._choices: dict[Key, Choice] = {}
        self._launchers: dict[Hashable, Launcher] = {}
        weakref.finalize(self, _release, self._choices, self._launchers)

    def __call__(self, *arguments: Any) -> Any:
        signature = self._signature(arguments)
        # Comparing with the last call's is quicker than hashing types, contexts and queues.
        if self._recent is None or self._recent[0] != signature:
            if (bound := self._settled.get(signature)) is None:
                return self._unsettled(signature, arguments)(*arguments)
            self._recent = signature, bound
        return self._recent[1](*arguments)

    def configuration(self, *arguments: Any) -> dict[str, Any]:
        """The configuration that would now do the work for these arguments. Nothing is launched."""
        return dict(self._site(self._signature(arguments), arguments).choice.configuration)

    @property
    def trials(self) -> int:
        """How many variants this object has tried."""
        return sum(choice.trials for choice in self._choices.values())

    @property
    def results(self) -> list[Result]:
        """One for each search that it has finished."""
        return [choice.result for choice in self._choices.values() if choice.result]

    def close(self) -> None:
        """Free its kernels, and put aside any search. A later call takes it all up again."""
        self._recent = None
        self._settled.clear()
        self._sites.clear()
        _release(self._choices, self._launchers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _signature(self, arguments: Sequence[Any]) -> Hashable:
        types = tuple(map(type, arguments))
        if (readers := self._readers.get(types)) is None:
            readers = self._readers[types] = self._readers_for(arguments)
        return types, *[read(arguments[at]) for at, read in readers]

    def _readers_for(self, arguments: Sequence[Any]) -> list[tuple[int, Reader]]:
        sizing = self._resolved(arguments).problem.kernels[0].geometry.names(self._names)
        readers = (
            reader_for(value, by_value=name in sizing or at in (self._key or ()))
            for at, (name, value) in enumerate(zip(self._names, arguments, strict=True))
        )
        return [(at, reader) for at, reader in enumerate(readers) if reader]

    def _unsettled(self, signature: Hashable, arguments: Sequence[Any]) -> Bound:
        site = self._site(signature, arguments)
        if site.is_empty:
            return lambda *_: None
        site.choice.explore(site.launcher, lambda: self._resolved(arguments))
        if site.bound is None or site.configuration != site.choice.configuration:
            site.bound = site.launcher.bind(
                self._resolved(arguments).problem, site.choice.configuration, arguments
            )
            site.configuration = site.choice.configuration
        if site.choice.is_final:
            self._settled[signature] = site.bound
        return site.bound

    def _site(self, signature: Hashable, arguments: Sequence[Any]) -> _Site:
        if signature in self._sites:
            return self._sites[signature]
        if len(self._sites) >= _MOST_SIGNATURES:
            self._sites.clear()
            self._settled.clear()
        resolved = self._resolved(arguments)
        problem, place = resolved.problem, resolved.context and (resolved.context.identity,)
        if place not in self._launchers:
            self._launchers[place] = Launcher(problem.backend)
        launcher, values = self._launchers[place], problem.arguments
        parts = filter(is_array, values) if self._key is None else (values[at] for at in self._key)
        key = key_of(problem, self._policy.space, launcher.bench.info, parts, Objective())
        if key not in self._choices:
            self._choices[key] = Choice(key, self._policy)
        is_empty = problem.kernels[0].geometry.is_empty(self._policy.default)
        return self._sites.setdefault(signature, _Site(launcher, self._choices[key], is_empty))

    def _resolved(self, arguments: Sequence[Any]) -> Resolved:
        if len(arguments) != len(self._names):
            raise ProblemError(
                f"It takes ({', '.join(self._names)}), but {len(arguments)} arguments were given."
            )
        named = dict(zip(self._names, arguments, strict=True))
        resolved = resolve(replace(self._problem, arguments=named), self._policy.default)
        for (name, given), value in zip(named.items(), resolved.problem.arguments, strict=True):
            if isinstance(value, np.ndarray) and resolved.context:
                raise ProblemError(f"{name} is in host memory, but the work is on the device. Put it there.")
            if isinstance(value, np.ndarray) and not isinstance(on_cpu(given), np.ndarray):
                raise ProblemError(
                    f"{name} is on a device that {resolved.problem.backend.language} cannot use."
                )
        if self._problem.answer is not None:
            return resolved
        check = replace(resolved.problem.check, answer=FirstVariant(self._ignored))
        return replace(resolved, problem=replace(resolved.problem, check=check))


def autotune(
    kernel: Kernel,
    space: Space,
    *,
    key: Sequence[str] | None = None,
    mode: Literal["tune", "online", "never"] | None = None,
    default: Mapping[str, Any] | None = None,
    answer: Any = None,
    scratch: Sequence[str] = (),
    atol: PerArgument = None,
    rtol: PerArgument = None,
    share: float | None = None,
    isolate: bool | None = None,
    timeout: float | None = None,
    database: bool | str | os.PathLike[str] | Database = True,
    strategy: Any = None,
    stop: Any = None,
    seed: int | None = None,
    device: int = 0,
    platform: int = 0,
    queue: Any = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = True,
) -> Autotuned:
    """Wrap a kernel: each call looks its key up, tunes on a miss, remembers the winner, and launches.

    docs/applications.md has each argument.
    """
    if not isinstance(kernel, Kernel):
        raise ProblemError(f"autotune takes one Kernel, not a {type(kernel).__name__}. tune takes several.")
    chosen = mode or os.environ.get("KTUNE_AUTOTUNE") or "tune"
    if chosen not in MODES:
        origin = "mode" if mode else "KTUNE_AUTOTUNE"
        raise ProblemError(f"{origin} is {chosen!r}. {suggestion(str(chosen), MODES)}")
    if share is not None and not (isinstance(share, int | float) and 0 < share <= 1):
        raise ProblemError(f"share is {share!r}. Give a number above 0 and up to 1, such as 0.1.")
    if not (answer is None or callable(answer) or isinstance(answer, ReferenceKernel)):
        raise ProblemError("Each call brings other data, so answer must be a function or a ReferenceKernel.")
    check_limits(None, timeout)
    space = space_from(space)
    first = next(iter(space)) if default is None else space.configuration(space.row(default))
    if first not in space:
        raise ProblemError(f"default breaks a restriction: {first}.")
    source = Source.of(kernel.source)
    names = _names(kernel, source, first)
    problem = Problem(
        replace(kernel, source=source),
        {},
        answer=answer,
        atol=atol,
        rtol=rtol,
        device=device,
        platform=platform,
        queue=queue,
        settings=settings or {},
    )
    plan = Plan(strategy, {"x0": first}, stop, seed=seed)
    policy = Policy(space, first, chosen, plan, database_from(database), share, isolate, timeout, quiet)
    return Autotuned(problem, names, _listed(key), _listed(scratch) or (), policy)


def _release(choices: Mapping[Key, Choice], launchers: dict[Hashable, Launcher]) -> None:
    for choice in choices.values():
        choice.put_aside()
    while launchers:
        launchers.popitem()[1].close()


def _names(kernel: Kernel, source: Source, example: Mapping[str, Any]) -> list[str]:
    if kernel.arguments is not None:
        return list(kernel.arguments)
    slots = declared_slots(Variant(kernel.name, source.text(example)))
    if not slots:
        raise ProblemError(
            f"The arguments of {kernel.name} cannot be read from its source. Check its name, or name them "
            'in order, as in Kernel(..., arguments=["y", "x", "n"]).'
        )
    return [slot.name for slot in slots]


def _listed(names: Sequence[str] | None) -> Sequence[str] | None:
    return [names] if isinstance(names, str) else names
