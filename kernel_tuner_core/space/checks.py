"""Restrictions made ready to judge many rows at once."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space.expression import EVALUATION_ERRORS, Expression, Term, describe
from kernel_tuner_core.space.grid import Grid, Mask, Rows
from kernel_tuner_core.space.vectorised import Numbers, shortfall, vectorise

Verdicts = NDArray[np.int8]

_TABLE_LIMIT = 1 << 15
_BATCH = 10_000


class Verdict(IntEnum):
    REJECTED = 0
    ALLOWED = 1
    RAISED = 2


class Check(ABC):
    label: str
    columns: tuple[int, ...] | None = None
    """The parameters that it reads, or None if it has to see whole configurations."""
    has_raised = False

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    @abstractmethod
    def judge(self, rows: Rows) -> Verdicts: ...

    def explain(self, configuration: dict[str, Any]) -> None:
        """Raise the error behind the verdict RAISED."""
        raise ProblemError(f"The {self.label} fails for {describe(configuration)}.")

    def shortfall(self, rows: Rows) -> Numbers:
        """Zero for rows that pass, and more the further a row is from passing."""
        return (~self.passes(rows)).astype(np.float64)

    def passes(self, rows: Rows) -> Mask:
        """A row on which this raises passes for now, since another restriction may yet remove it."""
        verdicts = self.judge(rows)
        self.has_raised = self.has_raised or verdicts.max(initial=0) == Verdict.RAISED
        mask: Mask = verdicts != Verdict.REJECTED.value
        return mask


def raise_deferred(checks: Sequence[Check], rows: Rows) -> None:
    """Raise the first error among rows that no restriction has rejected."""
    for check in checks:
        if check.has_raised and len(raising := rows[check.judge(rows) == Verdict.RAISED.value]):
            check.explain(check.grid.configuration(raising[0]))


def allowed(checks: Sequence[Check], rows: Rows) -> Mask:
    """Which whole rows pass. Each check sees only those that the ones before it let through."""
    left = np.arange(len(rows))
    for check in checks:
        if len(left):
            left = left[check.passes(rows.take(left, axis=0))]
    mask = np.zeros(len(rows), np.bool_)
    mask[left] = True
    return mask


class TextCheck(Check):
    """A text restriction, or one operand of its outermost `and`."""

    columns: tuple[int, ...]

    def __init__(self, grid: Grid, expression: Expression, tree: ast.expr) -> None:
        super().__init__(grid)
        self.label = str(expression)
        self._expression = expression
        self._tree = tree
        self._term = Term(tree)
        self.columns = tuple(sorted(grid.columns[name] for name in self._term.names))
        self._vector = vectorise(tree, grid)
        self._shortfall: Callable[[Rows], Numbers] | None = None
        self._table: Verdicts | None = None
        if grid.combinations(self.columns) <= _TABLE_LIMIT:
            self._table = self._evaluate(grid.all_rows(self.columns))

    @property
    def never_raises(self) -> bool:
        return self._table is not None and Verdict.RAISED.value not in self._table

    def judge(self, rows: Rows) -> Verdicts:
        if self._table is None:
            return self._evaluate(rows)
        return self._table.take(self.grid.codes(rows, self.columns))

    def explain(self, configuration: dict[str, Any]) -> None:
        self._expression(configuration)
        super().explain(configuration)

    def shortfall(self, rows: Rows) -> Numbers:
        self._shortfall = self._shortfall or shortfall(self._tree, self.grid)
        with np.errstate(all="ignore"):
            return self._shortfall(rows)

    def _evaluate(self, rows: Rows) -> Verdicts:
        with np.errstate(all="ignore"):
            numbers = self._vector(rows)
        verdicts = (numbers != 0).astype(np.int8)
        if (unsure := np.isnan(numbers)).any():
            distinct, inverse = self.grid.distinct(rows[unsure], self.columns)
            verdicts[unsure] = np.array([self._ask_python(row) for row in distinct.tolist()], np.int8)[
                inverse
            ]
        return verdicts

    def _ask_python(self, row: list[int]) -> int:
        configuration = self.grid.configuration(row)
        try:
            return bool(self._term(configuration))
        except OverflowError:
            # Going past a limit is not deferred, or each further row could cost as much again.
            self.explain(configuration)
            raise
        except EVALUATION_ERRORS:
            return Verdict.RAISED


def text_checks(grid: Grid, expression: Expression) -> list[Check]:
    """Split `a and b` so that each half prunes as early as it can, unless that could hide an error in `a`."""
    expression.require(grid.names)
    match expression.tree:
        case ast.BoolOp(ast.And(), operands):
            checks: list[Check] = []
            for position, operand in enumerate(operands):
                if not (check := TextCheck(grid, expression, operand)).never_raises:
                    return [*checks, TextCheck(grid, expression, ast.BoolOp(ast.And(), operands[position:]))]
                checks.append(check)
            return checks
    return [TextCheck(grid, expression, expression.tree)]


class _Watched(dict[str, Any]):
    """A configuration that notes which parameters are read. Any use but look-up counts as reading all."""

    __slots__ = ("read",)
    read: set[str]

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return dict.__getitem__(self, name)

    def get(self, name: str, default: Any = None, /) -> Any:
        self.read.add(name)
        return dict.get(self, name, default)


def _reading_all(method: str) -> Callable[..., Any]:
    def watched(self: _Watched, *arguments: Any) -> Any:
        self.read.update(dict.keys(self))
        return getattr(dict, method)(self, *arguments)

    return watched


for _method in (
    *("items", "values", "copy", "pop", "popitem", "setdefault"),
    *("__iter__", "__eq__", "__ne__", "__or__", "__ror__", "__repr__", "__reduce_ex__"),
):
    setattr(_Watched, _method, _reading_all(_method))


class FunctionCheck(Check):
    """A Python function of a configuration. It is called once for each combination of the values it reads."""

    def __init__(
        self, grid: Grid, label: str, function: Callable[[dict[str, Any]], Any], names: Sequence[str] | None
    ) -> None:
        super().__init__(grid)
        self.label = label
        self._function = function
        self._read = set(names or ())
        if names is not None:
            self.columns = tuple(sorted({grid.column(name, f"The {label}") for name in names}))

    def judge(self, rows: Rows) -> Verdicts:
        while True:
            known = len(self._read)
            columns = [column for name, column in self.grid.columns.items() if name in self._read]
            distinct, inverse = self.grid.distinct(rows, columns)
            verdicts = np.empty(len(distinct), np.int8)
            for line, row in enumerate(distinct):
                verdicts[line] = self._verdict(row.tolist())
                if len(self._read) > known:
                    break  # Rows that were taken to be alike differ in something that it reads.
            else:
                return verdicts[inverse]

    def explain(self, configuration: dict[str, Any]) -> None:
        try:
            bool(self._function(dict(configuration)))
        except Exception as error:
            if isinstance(error, KeyError) and error.args and error.args[0] in self._read:
                self.grid.column(error.args[0], f"The {self.label}")
            read = describe({name: value for name, value in configuration.items() if name in self._read})
            where = f" for {read}" if read else ""
            raise ProblemError(f"The {self.label} fails{where}: {type(error).__name__}: {error}.") from error
        super().explain(configuration)

    def _verdict(self, row: list[int]) -> int:
        configuration = _Watched(self.grid.configuration(row))
        configuration.read = self._read
        try:
            return bool(self._function(configuration))
        except Exception:
            return Verdict.RAISED


class BatchCheck(Check):
    def __init__(
        self, grid: Grid, label: str, function: Callable[[list[dict[str, Any]]], Sequence[bool]]
    ) -> None:
        super().__init__(grid)
        self.label = label
        self._function = function

    def judge(self, rows: Rows) -> Verdicts:
        verdicts = np.empty(len(rows), np.int8)
        for start in range(0, len(rows), _BATCH):
            batch = [self.grid.configuration(row) for row in rows[start : start + _BATCH].tolist()]
            answers = self._function(batch)
            if len(answers) != len(batch):
                raise ProblemError(f"The {self.label} gave {len(answers)} answers to {len(batch)} questions.")
            verdicts[start : start + _BATCH] = [bool(answer) for answer in answers]
        return verdicts
