"""Evaluates an expression for many rows at once, with exactly Python's result or else no result.

Every number is held as a float64. Below 2**52 that loses nothing, and `+ - * / // %` round as Python's
own do. Whatever is larger, is no number, or would raise becomes NaN, which stands for "ask Python". NaN
spreads like an exception: through arithmetic, but not out of a branch that a short circuit skips.
"""

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.space import operations
from kernel_tuner_core.space.expression import EVALUATION_ERRORS, Term, function_name, plain
from kernel_tuner_core.space.grid import Grid, Mask, Rows

Numbers = NDArray[np.float64]
Indices = Rows | dict[int, Rows]
"""For each column, value indices that broadcast together: `rows.T`, or the axes of a whole table."""
Vector = Callable[[Indices], Numbers]

_EXACT_BELOW = 2**52
_EAGER_LIMIT = 256
_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)

_BINARY: dict[type[ast.operator], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
}
_UNARY: dict[type[ast.unaryop], Callable[..., Any]] = {
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda x: np.where(np.isnan(x), np.nan, x == 0),
}
_CALLS: dict[tuple[str | None, int], Callable[..., Any]] = {
    ("abs", 1): np.abs,
    ("ceil", 1): np.ceil,
    ("floor", 1): np.floor,
    ("int", 1): np.trunc,
    ("float", 1): np.positive,
    ("cld", 2): lambda a, b: -(-a // b),
    ("trunc_rem", 2): np.fmod,
    ("trunc_div", 2): lambda a, b: np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b)),
}
_REDUCTIONS: dict[str | None, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
# Python adds floats with compensation since 3.12, so only whole numbers are summed here.
_LIST_REDUCTIONS: dict[str | None, Callable[..., Any]] = {
    "sum": lambda a, b: np.where((a % 1 == 0) & (b % 1 == 0), a + b, np.nan),
    "prod": np.multiply,
}


class Vectoriser:
    """Whoever calls the functions that this makes silences NumPy's warnings, with `np.errstate`."""

    def __init__(self, grid: Grid, exact: bool = True) -> None:
        self._grid = grid
        self._limit = _EXACT_BELOW if exact else math.inf

    def value(self, node: ast.expr) -> Vector:
        match node:
            case ast.BinOp(left, op, right) if type(op) in _BINARY:
                return self._applied(_BINARY[type(op)], [left, right])
            case ast.UnaryOp(op, operand) if type(op) in _UNARY:
                return self._applied(_UNARY[type(op)], [operand])
            case ast.BoolOp(op, operands):
                return self._folded(_either if isinstance(op, ast.Or) else _both, operands)
            case ast.IfExp(test, then, otherwise):
                return self._applied(_chosen, [test, then, otherwise])
            case ast.Compare() if self._compares_numbers(node):
                return self._comparison(node, _truth, _both)
            case ast.Call(function, [ast.List(items) | ast.Tuple(items)]):
                if items and (fold := (_REDUCTIONS | _LIST_REDUCTIONS).get(function_name(function))):
                    return self._folded(fold, items)
            case ast.Call(function, items) if not any(isinstance(item, ast.GeneratorExp) for item in items):
                if apply := _CALLS.get((function_name(function), len(items))):
                    return self._applied(apply, items)
                if len(items) > 1 and (fold := _REDUCTIONS.get(function_name(function))):
                    return self._folded(fold, items)
        return _tabulated(node, self._grid)

    def shortfall(self, node: ast.expr) -> Vector:
        """How far rows are from making this true. It only steers a search, so it need not be exact."""
        match node:
            case ast.BoolOp(op, operands):
                parts = [self.shortfall(operand) for operand in operands]
                join = np.fmin if isinstance(op, ast.Or) else np.add
                return lambda indices: reduce(join, [part(indices) for part in parts])
            case ast.Compare() if self._compares_numbers(node):
                return self._comparison(node, _gap, np.add)
        value = self.value(node)
        return lambda indices: (value(indices) == 0).astype(np.float64)

    def _bounded(self, numbers: Numbers) -> Numbers:
        if numbers.max(initial=0) < self._limit and numbers.min(initial=0) > -self._limit:
            return numbers
        return np.where(np.abs(numbers) < self._limit, numbers, np.nan)

    def _applied(self, function: Callable[..., Any], operands: list[ast.expr]) -> Vector:
        parts = [self.value(operand) for operand in operands]
        return lambda indices: self._bounded(function(*[part(indices) for part in parts]))

    def _folded(self, function: Callable[..., Any], operands: list[ast.expr]) -> Vector:
        parts = [self.value(operand) for operand in operands]
        return lambda indices: reduce(lambda a, b: self._bounded(function(a, b)), (p(indices) for p in parts))

    def _compares_numbers(self, node: ast.Compare) -> bool:
        for side in (node.left, *node.comparators):
            match side:
                case ast.Constant(str() | None) | ast.List() | ast.Tuple() | ast.Set():
                    return False
                case ast.Name(name) if math.isnan(_number(self._grid.parameters[name][0])):
                    return False
        return all(isinstance(op, _ORDERINGS) for op in node.ops)

    def _comparison(
        self, node: ast.Compare, link: Callable[..., Numbers], join: Callable[..., Any]
    ) -> Vector:
        sides = [self.value(side) for side in (node.left, *node.comparators)]
        tests = [operations.COMPARISONS[type(op)] for op in node.ops]

        def compare(indices: Indices) -> Numbers:
            pairs = zip(tests, pairwise(side(indices) for side in sides), strict=True)
            return reduce(join, (link(holds(a, b), a, b) for holds, (a, b) in pairs))

        return compare


def _truth(holds: Mask, left: Numbers, right: Numbers) -> Numbers:
    if np.isnan(left.sum() + right.sum()):
        return np.where(np.isnan(left + right), np.nan, holds)
    return holds.astype(np.float64)


def _gap(holds: Mask, left: Numbers, right: Numbers) -> Numbers:
    return np.where(holds, 0, np.log(2 + np.fmin(np.abs(left - right), 1e300)))


def _both(left: Numbers, right: Numbers) -> Numbers:
    return np.where(np.abs(left) > 0, right, left)


def _either(left: Numbers, right: Numbers) -> Numbers:
    return np.where(left == 0, right, left)


def _chosen(test: Numbers, then: Numbers, otherwise: Numbers) -> Numbers:
    return np.where(test == 0, otherwise, _both(test, then))


def _number(value: Any) -> float:
    value = plain(value)
    return float(value) if type(value) in (bool, int, float) and abs(value) < _EXACT_BELOW else math.nan


def _tabulated(node: ast.expr, grid: Grid) -> Vector:
    """Python evaluates this part, once for each combination of the few parameters that it reads."""
    term = Term(node)
    columns = [grid.columns[name] for name in term.names]

    @lru_cache(1 << 16)
    def number(*row: int) -> float:
        try:
            return _number(
                term({grid.names[c]: grid.values[c][i] for c, i in zip(columns, row, strict=True)})
            )
        except OverflowError:
            raise
        except EVALUATION_ERRORS:
            return math.nan

    def evaluate(rows: Rows) -> Numbers:
        numbers = np.full(len(rows), np.nan)
        # A row that goes past a limit can cost a whole allowance, and NaN is a safe answer for the rest.
        with suppress(OverflowError):
            for line, row in enumerate(rows[:, columns].tolist()):
                numbers[line] = number(*row)
        return numbers

    if isinstance(node, ast.Name):
        values = np.array([_number(value) for value in grid.parameters[node.id]])
        return lambda indices: values.take(indices[columns[0]])
    if grid.combinations(columns) <= _EAGER_LIMIT:
        table = evaluate(grid.all_rows(columns))
        strides = grid.strides(columns)
        return lambda indices: table.take(
            sum(
                (indices[c] * np.intp(stride) for c, stride in zip(columns, strides, strict=True)), np.intp(0)
            )
        )

    def evaluate_distinct(indices: Indices) -> Numbers:
        spread = np.broadcast_arrays(*[indices[column] for column in columns])
        rows = np.zeros((spread[0].size, len(grid.names)), grid.dtype)
        rows[:, columns] = np.stack([column.ravel() for column in spread], axis=1)
        distinct, inverse = grid.distinct(rows, columns)
        return evaluate(distinct)[inverse].reshape(spread[0].shape)

    return evaluate_distinct
