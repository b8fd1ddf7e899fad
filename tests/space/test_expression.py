import math
import pickle

import numpy as np
import pytest

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space import Expression

VALUES = {"x": 6, "y": 4, "layout": "row", "ProblemSize": [4096, 100], "tiles": [1, 2, 8]}


@pytest.mark.parametrize(
    "text",
    [
        "32<=x*y<=64",
        "x / y + x // y - x % y",
        "-x ** 2 + (x << 70) + (x & 3 | y ^ 1) + ~y",
        "x > y and layout or 1 / 0",
        "x < y < 1 / 0",
        "x if layout == 'col' else y",
        "layout in ('row', 'col') and x not in {1, 2}",
        "[1, 2, 4] + list(range(32, 128 + 1, 32))",
        "[2**i * j for i in range(4) if i != 2 for j in (1, x)]",
        "[x for x in range(x)] + [x]",
        "(ProblemSize[0] + max(tiles) - 1) * ProblemSize[-1] + len(tiles[1:])",
        "sum(t * x for t in tiles) + min(x, y) + abs(-x) + int(2.9) + float(x) + round(2.5)",
        "all(x % t == 0 for t in (4, 0))",
        "math.ceil(x / y) + math.log2(y) + math.pi + math.prod(tiles)",
        "x is not None",
    ],
)
def test_means_what_python_means(text):
    expected = eval(text, {"math": math, **VALUES})
    actual = Expression(text)(VALUES)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[trunc_div(-7, 2), trunc_div(7, -2), trunc_div(-7, -2), trunc_div(7.5, 2)]", [-3, -3, 3, 3.0]),
        ("[trunc_rem(-7, 2), trunc_rem(7, -2), trunc_rem(-7.5, 2)]", [-1, 1, -1.5]),
        ("[cld(7, 2), cld(-7, 2), cld(10**30 + 1, 10)]", [4, -3, 10**29 + 1]),
        ("[ispow2(v) for v in (0, 1, 6, 64, -4, 0.25)]", [False, True, False, True, False, True]),
        ("[ceil(1.5), np.ceil(1.5), numpy.floor(1.5), sqrt(9)]", [2, 2, 1, 3]),
    ],
)
def test_functions(text, expected):
    assert Expression(text)({}) == expected


@pytest.mark.parametrize("text", ["\ufeffx + y", "  x + y\r\n", "\tx +\r\n    y", "x  # first\n + y"])
def test_text_as_typed_or_saved(text):
    assert Expression(text)(VALUES) == 10


def test_names_leave_out_functions_and_loop_variables():
    assert Expression("max(b, a) + sum([i * b for i in range(n)]) + math.pi").names == ("b", "a", "n")


def test_a_parameter_may_be_named_like_a_function():
    assert Expression("max(max, 2)")({"max": 5}) == 5


def test_numpy_values_do_not_wrap():
    assert Expression("x * x + s[0] * s[0]")({"x": np.int8(100), "s": np.array([2**40])}) == 10**4 + 2**80


def test_pickles():
    assert pickle.loads(pickle.dumps(Expression("x + 1")))(VALUES) == 7


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "x.real",
        "().__class__",
        "math.__dict__",
        "np.load('a')",
        "open('a')",
        "(lambda: 1)()",
        "(z := 1)",
        "f'{x}'",
        "[*tiles]",
        "max(tiles, key=abs)",
        "[0 for tiles[0] in tiles]",
        "import os",
        "",
        "x\0",
        "1+" * 60_000 + "1",
        "1+" * 20_000 + "1",
        "-" * 5000 + "1",
        "(" * 500 + "1" + ")" * 500,
    ],
    ids=lambda text: repr(text[:20]),
)
def test_refused_before_it_runs(text):
    with pytest.raises(ProblemError, match="is refused"):
        Expression(text)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "pow(9, 9**9)",
        "1 << 10**12",
        "range(10**12)",
        "range(10**30)",
        "[0] * 10**12",
        "'a' * 10**12",
        "[[0] * 10**5] * 10**5",
        "[big for big in [[0] * 10**5] for i in range(10**5)]",
        "[0 for i in range(10**5) for j in range(10**5) if False]",
        "[sum(range(10**5)) for i in range(10**5)]",
        "prod([2**4000] * 1000)",
        "round(5, -10**9)",
        "'%099999999999d' % 1",
        "sum([[0]] * 10**5, [])",
    ],
)
def test_runaway_work_is_refused(text):
    with pytest.raises(ProblemError, match="fails"):
        Expression(text)({})


def test_errors_name_the_expression_and_the_values():
    with pytest.raises(ProblemError, match=r"metric 'x / \(y - 4\)' fails for x=6, y=4: division by zero"):
        Expression("x / (y - 4)", label="metric")(VALUES)


@pytest.mark.parametrize(("text", "meant"), [("layuot", "layout"), ("ceill(x)", "ceil")])
def test_a_misspelt_name_suggests_the_nearest(text, meant):
    with pytest.raises(ProblemError, match=f"Did you mean '{meant}'"):
        Expression(text)(VALUES)
