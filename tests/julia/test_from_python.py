"""Julia kernels from Python. Every test runs through a julia process and through juliacall."""

import re
import runpy

import numpy as np
import pytest

from kernel_tuner_core import ProblemError, Tunable, run_kernel, tune_kernel
from kernel_tuner_core.backends.julia.installation import find_julia

CPU = {"lang": "Julia", "compiler_options": ["CPU"], "quiet": True}


@pytest.fixture(params=["process", "juliacall"])
def route(request, julia, monkeypatch):
    monkeypatch.setenv("KTUNE_JULIACALL", "1" if request.param == "juliacall" else "0")
    if request.param == "juliacall" and not find_julia().embeddable:
        julia.lacks("juliacall is not set up: PYTHON_JULIACALL_EXE and PYTHON_JULIACALL_PROJECT select it")
    return request.param


def test_values_keep_their_types_and_shapes(route):
    source = """
    function probe!(rows, columns, strided, records, facts, small, single, flag, text, ::Val{T}) where {T}
        rows[1, 3] = columns[1, 3] = strided[2, 1] = -1
        records[2] = (id=records[2].id + Int8(1), place=reverse(records[2].place))
        facts .= (size(rows) == size(columns) == (2, 3), rows[2, 1] == columns[2, 1] == 3, small === Int32(7),
                  single === 0.5f0, flag === true, text == "é", T === (2, 4), isdefined(Main, :PythonCall))
    end
    """
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    records = np.array([(1, (1, 2)), (2, (3, 4))], [("id", "i1"), ("place", "f8", 2)])
    scalars = [np.int32(7), np.float32(0.5), True, "é"]
    arguments = [grid, np.asfortranarray(grid), grid[:, ::2], records, np.zeros(8, bool), *scalars]
    rows, columns, strided, after, facts, *_ = run_kernel(
        "probe!", source, 1, arguments, {"T": (2, 4)}, **CPU
    )
    assert rows.tolist() == columns.tolist() == [[0, 1, -1], [3, 4, 5]]
    assert strided.tolist() == [[0, 2], [-1, 5]]
    assert (after.dtype, after["id"].tolist(), after["place"][1].tolist()) == (records.dtype, [1, 3], [4, 3])
    assert facts.tolist() == [True] * 7 + [route == "juliacall"]
    assert grid.min() == 0


def test_a_bad_variant_costs_only_itself(route):
    source = """
    function add!(y, x, ::Val{fault}) where {fault}
        fault === :throws && error("no such luck")
        fault === :unknown && undefined_function()
        fault === :segfault && unsafe_store!(Ptr{Int}(8), 1)
        while fault === :hang
            Base.donotdelete(y)
        end
        y .+= x
        fault === :wrong && (y[2, 1] = NaN)
        fault === :overwrites && fill!(x, 0)
        fault === :overruns && unsafe_store!(pointer(y), 1, length(y) + 1)
    end
    """
    expected = {
        "segfault": "runtime",
        "throws": "runtime",
        "unknown": "compile",
        "wrong": "correctness",
        "overwrites": "correct",
        "overruns": "correctness",
        "hang": "timeout",
        "none": "correct",
    }
    y, x = np.ones((100, 200)), np.full((100, 200), 2.0)
    space = {"fault": list(expected)}
    results, env = tune_kernel("add!", source, 1, [y, x], space, answer=[y + x, None], julia_threads=2, **CPU)
    assert {result["fault"]: result["status"] for result in results} == expected
    assert "SIGSEGV" in results[0]["message"]
    assert "no such luck\nat kernel source:3" in results[1]["message"]
    assert "index [1, 0]: expected 3.0, got NaN. 1 of 20000" in results[3]["message"]
    assert env["julia_threads"] == 2
    assert (y == 1).all() and (x == 2).all()


def test_tunables_and_the_callers_functions(route):
    data = Tunable("precision", {"single": np.ones(4, np.float32), "double": np.ones(4)})
    results, _ = tune_kernel(
        "scale!",
        "scale!(y, factor::Float32) = (y .*= factor)",
        1,
        [data],
        {"precision": ["single", "double"], "factor": [2, 3]},
        answer=lambda y: [2 * y],
        verify=lambda answer, outputs: outputs[0].dtype == np.float32 and (answer[0] == outputs[0]).all(),
        **CPU,
    )
    assert [result["status"] for result in results] == ["correct"] + ["correctness"] * 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("other!(y) = y", 'no kernel called "f!". It defines: other!'),
        ("function f!(y, ::Val{N}\n", "ParseError"),
        ("f!(y, x, ::Val{N}) where {N} = y", "Too few arguments"),
    ],
)
def test_bad_input_names_its_cause(route, source, cause):
    with pytest.raises(ProblemError, match=re.escape(cause)):
        tune_kernel("f!", source, 1, [np.ones(4)], {"N": [1, 2]}, **CPU)


@pytest.mark.parametrize("name", ["plain_function", "vector_add", "matmul"])
def test_example(route, julia, name, capsys):
    if name != "plain_function":
        julia.needs("KernelAbstractions")
    runpy.run_path(julia.root / "examples" / "python" / f"julia_{name}.py")
    assert re.search(r"(\d+) trials in .*: \1 correct", capsys.readouterr().out)
