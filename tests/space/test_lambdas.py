import itertools
import math
import runpy

import pytest

from kernel_tuner_core.space import SearchSpace
from kernel_tuner_core.space.lambdas import as_text

PARAMETERS = {"x": [1, 2, 3, 8], "y": [1, 4, 9], "if": [0, 1]}
LIMIT, NEGATIVE, SIZES = 8, -3, [1, 8]


def shadowing(y, max):
    return [lambda p: p["x"] < y, lambda p: max(p["x"], p["y"]) > 1]


SAME_LINE = [lambda p: p["x"] > 1, lambda p: p["x"] > 2]


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda p: p["x"] * p["y"] <= LIMIT, "x * y <= 8"),
        (lambda p: p["y"] == NEGATIVE**2, "y == (-3) ** 2"),
        (lambda p, y=3: p["x"] in SIZES or p["y"] > y, "x in [1, 8] or y > 3"),
        (lambda p: math.sqrt(p["y"]) > min(p["x"], 2), "sqrt(y) > min(x, 2)"),
        (SAME_LINE[0], "x > 1"),
        (SAME_LINE[1], "x > 2"),
        (shadowing(3, min)[0], "x < 3"),
        (shadowing(3, min)[1], "min(x, y) > 1"),
        (shadowing(3, lambda a, b: a)[1], None),
        (lambda p: p["if"], None),
        (lambda p: p["x"].bit_length() > 1, None),
        (lambda p: p["x"] > 0 or p["missing"], None),
        (lambda p: len(p) == 3, None),
        (lambda p: any(p[name] > 3 for name in "xy"), None),
        (eval("lambda p: p['x'] > 1"), None),
    ],
)
def test_text_only_where_it_means_the_same(function, text):
    assert as_text(function, PARAMETERS) == text
    every = [dict(zip(PARAMETERS, row, strict=True)) for row in itertools.product(*PARAMETERS.values())]
    assert list(SearchSpace(PARAMETERS, function)) == list(filter(function, every))


def test_named_arguments():
    assert as_text(lambda y, x=1, scale=2: x * scale < y, PARAMETERS) == "x * 2 < y"


def test_a_file_edited_since_it_ran_is_not_trusted(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("restriction = lambda p: p['x'] > 2\n")
    function = runpy.run_path(str(script))["restriction"]
    script.write_text("restriction = lambda p: p['x'] > 1\n")
    assert {p["x"] for p in SearchSpace(PARAMETERS, function)} == {3, 8}


def test_a_lambda_prunes_a_huge_space():
    space = SearchSpace({f"p{i}": range(10) for i in range(30)}, lambda p: p["p0"] == p["p9"] and p["p1"] < 5)
    assert (space.size, space.size_is_exact) == (5 * 10**28, True)
