"""The operators and functions that an expression may use, each with a bound on what it can cost."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

MAX_INTEGER_BITS = 8192
MAX_STEPS = 2_000_000

_SEQUENCES = (list, tuple, str)


class Allowance:
    """The work that one evaluation may still do."""

    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OverflowError(f"it takes more than {MAX_STEPS:,} steps or items")

    def handle(self, value: Any, times: int = 1) -> Any:
        """Pay for everything inside a value, since a short list can hold one long list many times."""
        if isinstance(value, (str, range)):
            self.spend(times * len(value[: MAX_STEPS + 1]))
        elif isinstance(value, (list, tuple, set)):
            self.spend(times * len(value))
            for item in value:
                if not isinstance(item, (int, float)):
                    self.handle(item, times)
        return value


def _check_bits(bits: float) -> None:
    if bits > MAX_INTEGER_BITS:
        raise OverflowError(f"it makes an integer of more than {MAX_INTEGER_BITS} bits")


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        _check_bits(exponent * (base.bit_length() - 1))
    return base**exponent


def _multiply(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        _check_bits(left.bit_length() + right.bit_length())
    return left * right


def _shift_left(value: Any, places: Any) -> Any:
    if isinstance(value, int) and isinstance(places, int) and value:
        _check_bits(value.bit_length() + places)
    return value << places


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, (str, bytes)):
        raise TypeError("% does not format text here")
    return left % right


def _round(number: Any, digits: int | None = None) -> Any:
    _check_bits(abs(digits or 0))
    return round(number, digits)


def _sum(items: Any, start: Any = 0) -> Any:
    if isinstance(start, _SEQUENCES):
        raise TypeError("sum adds numbers; join lists with +")
    return sum(items, start)


def _product(items: Any) -> Any:
    result = 1
    for item in items:
        if isinstance(item, _SEQUENCES):
            raise TypeError("prod multiplies numbers")
        result = _multiply(result, item)
    return result


def _trunc_rem(left: Any, right: Any) -> Any:
    remainder = abs(left) % abs(right)
    return -remainder if left < 0 else remainder


def _trunc_div(left: Any, right: Any) -> Any:
    quotient = abs(left) // abs(right)
    return -quotient if (left < 0) != (right < 0) else quotient


def _ispow2(number: Any) -> bool:
    if isinstance(number, int):
        return number > 0 and number.bit_count() == 1
    return math.frexp(number)[0] == 0.5


def binary(kind: type[ast.operator], left: Any, right: Any, allowance: Allowance) -> Any:
    if isinstance(left, _SEQUENCES) or isinstance(right, _SEQUENCES):
        for operand, other in ((left, right), (right, left)):
            repeats = kind is ast.Mult and isinstance(other, int)
            allowance.handle(operand, max(other, 1) if repeats else 1)
    return BINARY[kind](left, right)


BINARY: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _remainder,
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}

UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}

COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}

_FROM_MATH = ("ceil", "floor", "trunc", "sqrt", "exp", "log", "log2", "log10", "gcd", "isqrt", "fabs")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH},
    **{f.__name__: f for f in (abs, all, any, bool, divmod, float, int, len, list, max, min, range, tuple)},
    "sorted": sorted,
    "pow": _power,
    "prod": _product,
    "round": _round,
    "sum": _sum,
    # Julia's meanings, for text translated from there.
    "trunc_div": _trunc_div,
    "trunc_rem": _trunc_rem,
    "cld": lambda left, right: -(-left // right),
    "ispow2": _ispow2,
}

MODULES = ("math", "np", "numpy")
CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
