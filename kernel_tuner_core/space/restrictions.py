"""The forms in which a restriction may be written."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space.checks import Check, text_checks
from kernel_tuner_core.space.expression import Expression
from kernel_tuner_core.space.function_checks import BatchCheck, FunctionCheck
from kernel_tuner_core.space.grid import Grid
from kernel_tuner_core.space.lambdas import as_text


@dataclass(frozen=True)
class BatchRestriction:
    """A restriction that is dear to call, such as a closure in another process.

    It is asked about many configurations at once, and only about those that every other kind allows.
    """

    label: str
    function: Callable[[list[dict[str, Any]]], Sequence[bool]]


def as_list(restrictions: Any) -> list[Any]:
    if restrictions is None:
        return []
    if isinstance(restrictions, (list, tuple)) and not _is_bound(restrictions):
        return list(restrictions)
    return [restrictions]


def make_checks(grid: Grid, restrictions: Sequence[Any]) -> list[Check]:
    """Those that can prune come first and batches last; otherwise the order is the user's."""
    checks = [check for restriction in restrictions for check in _checks(grid, restriction)]
    return sorted(checks, key=lambda check: (check.columns is None, isinstance(check, BatchCheck)))


def _is_bound(restriction: Any) -> bool:
    """Whether this is `(function, names)`, to which Kernel Tuner may add the source as a third item."""
    return (
        isinstance(restriction, tuple)
        and len(restriction) in (2, 3)
        and callable(restriction[0])
        and isinstance(restriction[1], (list, tuple))
        and all(isinstance(name, str) for name in restriction[1])
    )


def _checks(grid: Grid, restriction: Any) -> list[Check]:
    if isinstance(restriction, str):
        return text_checks(grid, Expression(restriction, "restriction"))
    if isinstance(restriction, Expression):
        return text_checks(grid, restriction)
    if isinstance(restriction, BatchRestriction):
        return [BatchCheck(grid, f"restriction {restriction.label}", restriction.function)]
    function, names = restriction[:2] if _is_bound(restriction) else (restriction, None)
    if not callable(function):
        raise ProblemError(f"A restriction must be text or a function, but got {restriction!r}.")
    label = f"restriction {_name(function)}"
    if hasattr(function, "forwardCheck"):
        return [_constraint_check(grid, label, function, names or grid.names)]
    if names is not None:
        if set(names) <= set(_arguments(function)):
            return [_by_keyword(grid, label, function, names)]
        return [_by_position(grid, label, function, names)]
    if (text := as_text(function, grid.names)) is not None:
        with suppress(ProblemError):  # What text may not do, the function still may.
            return text_checks(grid, Expression(text, label))
    return [_function_check(grid, label, function)]


def _name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if code := getattr(function, "__code__", None):
        return f"{name} ({Path(code.co_filename).name}, line {code.co_firstlineno})"
    return name


def _arguments(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:
        return {}


def _function_check(grid: Grid, label: str, function: Callable[..., Any]) -> Check:
    """Read from its signature whether a function wants the configuration or single values."""
    arguments = _arguments(function).values()
    kinds = {argument.kind for argument in arguments}
    named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    required = [a.name for a in named if a.default is a.empty]
    matching = [a.name for a in named if a.name in grid.columns]
    if len(required) == 1 and required == matching and _looks_up_names(function, grid, required[0]):
        return FunctionCheck(grid, label, function, None)
    if not set(required) <= set(matching):
        if len(required) == 1:
            return FunctionCheck(grid, label, function, None)
        if len(required) == len(grid.names) and not matching:
            return _by_position(grid, label, function, grid.names)
        return _by_keyword(grid, label, function, required)
    if inspect.Parameter.POSITIONAL_ONLY in kinds:
        return _by_position(grid, label, function, required)
    if inspect.Parameter.VAR_KEYWORD in kinds:
        return FunctionCheck(grid, label, lambda configuration: function(**configuration), None)
    if inspect.Parameter.VAR_POSITIONAL in kinds and not required:
        return _by_position(grid, label, function, grid.names)
    if matching:
        return _by_keyword(grid, label, function, matching)
    return FunctionCheck(grid, label, function, None)


def _looks_up_names(function: Any, grid: Grid, argument: str) -> bool:
    """Tells `lambda p: p["x"] > 1` from `lambda p: p > 1` when a numeric parameter is called `p`."""
    constants = getattr(getattr(function, "__code__", None), "co_consts", ())
    is_numeric = all(isinstance(value, Number) for value in grid.parameters[argument])
    return is_numeric and any(constant in grid.names for constant in constants)


def _by_keyword(grid: Grid, label: str, function: Callable[..., Any], names: Sequence[str]) -> Check:
    return FunctionCheck(
        grid, label, lambda values: function(**{name: values[name] for name in names}), names
    )


def _by_position(grid: Grid, label: str, function: Callable[..., Any], names: Sequence[str]) -> Check:
    return FunctionCheck(grid, label, lambda values: function(*[values[name] for name in names]), names)


def _constraint_check(grid: Grid, label: str, constraint: Any, names: Sequence[str]) -> Check:
    """An object of the python-constraint package, which is not imported here."""

    def holds(*values: Any) -> Any:
        assignments = dict(zip(names, values, strict=True))
        variables, domains = list(names), {name: [value] for name, value in assignments.items()}
        try:
            return constraint(variables, domains, assignments)
        except RuntimeError:
            # InSet and NotInSet refuse to be called: they only strike values from the domains beforehand.
            entry = (constraint, variables)
            constraint.preProcess(variables, domains, [entry], {name: [entry] for name in names})
            return all(domains.values())

    return _by_position(grid, label, holds, names)
