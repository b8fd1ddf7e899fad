"""Evaluates an expression for many rows at once, with exactly Python's result or else no result.

Every number is held as a float64. Below 2**53 that loses nothing, and `+ - * / // %` round as Python's
own do. Whatever is larger, is no number, or would raise becomes NaN, which stands for "ask Python". NaN
spreads like an exception: through arithmetic, but not out of a branch that a short circuit skips.
"""

import ast
import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.space import operations
from kernel_tuner_core.space.expression import EVALUATION_ERRORS, Term, function_name, plain
from kernel_tuner_core.space.grid import Grid, Rows

Numbers = NDArray[np.float64]
Vector = Callable[[Rows], Numbers]

_EXACT_BELOW = 2**52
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
_WHOLE_REDUCTIONS: dict[str | None, Callable[..., Any]] = {
    "sum": lambda a, b: np.where((a % 1 == 0) & (b % 1 == 0), a + b, np.nan),
    "prod": np.multiply,
}


def vectorise(node: ast.expr, grid: Grid) -> Vector:
    """The caller silences NumPy's warnings, with `np.errstate`."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in _BINARY:
            return _applied(_BINARY[type(op)], [left, right], grid)
        case ast.UnaryOp(op, operand) if type(op) in _UNARY:
            return _applied(_UNARY[type(op)], [operand], grid)
        case ast.BoolOp(op, operands):
            return _folded(_either if isinstance(op, ast.Or) else _both, operands, grid)
        case ast.IfExp(test, then, otherwise):
            return _applied(_chosen, [test, then, otherwise], grid)
        case ast.Compare() if _compares_numbers(node, grid):
            return _comparison(node, grid)
        case ast.Call(function, [ast.List(items) | ast.Tuple(items)]) if items and (
            fold := (_REDUCTIONS | _WHOLE_REDUCTIONS).get(function_name(function))
        ):
            return _folded(fold, items, grid)
        case ast.Call(function, items) if not any(isinstance(item, ast.GeneratorExp) for item in items):
            if apply := _CALLS.get((function_name(function), len(items))):
                return _applied(apply, items, grid)
            if len(items) > 1 and (fold := _REDUCTIONS.get(function_name(function))):
                return _folded(fold, items, grid)
    return _tabulated(node, grid)


def shortfall(node: ast.expr, grid: Grid) -> Vector:
    """How far rows are from making this true. It only steers a search, so it need not be exact."""
    match node:
        case ast.BoolOp(op, operands):
            parts = [shortfall(operand, grid) for operand in operands]
            join = np.fmin if isinstance(op, ast.Or) else np.add
            return lambda rows: reduce(join, [part(rows) for part in parts])
        case ast.Compare() if _compares_numbers(node, grid):
            sides = [vectorise(side, grid) for side in (node.left, *node.comparators)]

            def gaps(rows: Rows) -> Numbers:
                total = np.zeros(len(rows))
                for op, (a, b) in zip(node.ops, pairwise(side(rows) for side in sides), strict=True):
                    gap = np.nan_to_num(np.abs(a - b), nan=_EXACT_BELOW)
                    total += np.where(operations.COMPARISONS[type(op)](a, b), 0, np.log(2 + gap))
                return total

            return gaps
    value = vectorise(node, grid)
    return lambda rows: (value(rows) == 0).astype(np.float64)


def _exact(numbers: Numbers) -> Numbers:
    return np.where(np.abs(numbers) < _EXACT_BELOW, numbers, np.nan)


def _both(left: Numbers, right: Numbers) -> Numbers:
    return np.where(np.abs(left) > 0, right, left)


def _either(left: Numbers, right: Numbers) -> Numbers:
    return np.where(left == 0, right, left)


def _chosen(test: Numbers, then: Numbers, otherwise: Numbers) -> Numbers:
    return np.where(test == 0, otherwise, _both(test, then))


def _applied(function: Callable[..., Any], operands: list[ast.expr], grid: Grid) -> Vector:
    parts = [vectorise(operand, grid) for operand in operands]
    return lambda rows: _exact(function(*[part(rows) for part in parts]))


def _folded(function: Callable[..., Any], operands: list[ast.expr], grid: Grid) -> Vector:
    parts = [vectorise(operand, grid) for operand in operands]
    return lambda rows: reduce(lambda a, b: _exact(function(a, b)), (part(rows) for part in parts))


def _compares_numbers(node: ast.Compare, grid: Grid) -> bool:
    for side in (node.left, *node.comparators):
        match side:
            case ast.Constant(str() | None) | ast.List() | ast.Tuple() | ast.Set():
                return False
            case ast.Name(name) if math.isnan(_number(grid.parameters[name][0])):
                return False
    return all(isinstance(op, _ORDERINGS) for op in node.ops)


def _comparison(node: ast.Compare, grid: Grid) -> Vector:
    sides = [vectorise(side, grid) for side in (node.left, *node.comparators)]
    tests = [operations.COMPARISONS[type(op)] for op in node.ops]

    def compare(rows: Rows) -> Numbers:
        pairs = zip(tests, pairwise(side(rows) for side in sides), strict=True)
        return reduce(_both, (np.where(np.isnan(a + b), np.nan, holds(a, b)) for holds, (a, b) in pairs))

    return compare


def _number(value: Any) -> float:
    value = plain(value)
    return float(value) if type(value) in (bool, int, float) and abs(value) < _EXACT_BELOW else math.nan


def _tabulated(node: ast.expr, grid: Grid) -> Vector:
    """Python evaluates this part, once for each combination of the few parameters that it reads."""
    term = Term(node)
    columns = [grid.columns[name] for name in term.names]

    def evaluate(rows: Rows) -> Numbers:
        numbers = np.full(len(rows), np.nan)
        for line, row in enumerate(rows[:, columns].tolist()):
            values = {grid.names[c]: grid.values[c][i] for c, i in zip(columns, row, strict=True)}
            try:
                numbers[line] = _number(term(values))
            except OverflowError:
                break  # Each such row can cost a whole allowance, and NaN is a safe answer for the rest.
            except EVALUATION_ERRORS:
                continue
        return numbers

    if isinstance(node, ast.Name):
        values = np.array([_number(value) for value in grid.parameters[node.id]])
        return lambda rows: values.take(rows[:, columns[0]])
    if grid.combinations(columns) <= 256:
        table = evaluate(grid.all_rows(columns))
        return lambda rows: table.take(grid.codes(rows, columns))

    def evaluate_distinct(rows: Rows) -> Numbers:
        distinct, inverse = grid.distinct(rows, columns)
        return evaluate(distinct)[inverse]

    return evaluate_distinct
