"""`@autotune` across processes: its key against Python's, shipped results, and the examples."""

import re

import numpy as np

from kernel_tuner_core import Database
from kernel_tuner_core.storage.database import digest, problem_text, space_digest

VALUES = {
    "zeros(Float32, 1024, 768)": np.zeros((1024, 768), np.float32),
    "view(zeros(ComplexF64, 9), 1:3)": np.zeros(3, np.complex128),
    "fill(true)": np.array(True),
    "Int32(-5)": np.int32(-5),
    "typemax(UInt64)": 2**64 - 1,
    "true": True,
    "2.0": 2.0,
    "-0.0": -0.0,
    "1 / 3": 1 / 3,
    "0.1f0": np.float32(0.1),
    "1e-5": 1e-5,
    "1e15": 1e15,
    "-Inf": -np.inf,
    "NaN": np.nan,
    ':name, "A.b é"': "name A.b é",
    "(1, (2.5, :a))": (1, (2.5, "a")),
}


def test_julia_and_python_compute_the_same_key(julia):
    space = {
        "b": [32, 128, 64],
        "é": [(1, 2), (2, 2)],
        "F": [True, False],
        "s": [0.5, 1.0],
        "w": ["z", "ü", "Z"],
    }
    script = f"""
    using KernelTuner: digest, key_part, parameters_from, problem_text, space_digest
    println(digest(["a\\r\\nb", "é"]))
    println(problem_text(key_part(({", ".join(VALUES)}))))
    space = (w=[:ü, :z, :Z], s=[1.0, 0.5], F=[false, true], é=[(2, 2), (1, 2)], b=2 .^ (5:7))
    println(space_digest(parameters_from(space), ["s < 2", "b > 32"]))
    """
    assert julia.run("--compile=min", "-e", script).splitlines() == [
        digest(["a\nb", "é"]),
        problem_text(VALUES.values()),
        space_digest(space, ["b > 32", "s < 2"]),
    ]


APPLICATION = """
module Application
using KernelTuner
export Cell, Wide

struct Wide end
struct Cell
    value::Float32
end

double!(cells::Vector{Cell}, ::Val{LAYOUT}) where {LAYOUT} = map!(cell -> Cell(2cell.value), cells, cells)

function double(database)
    cells = [Cell(1)]
    @autotune (LAYOUT=[Wide],) database quiet=true double!(cells)
    println(only(KernelTuner.choices()).origin, " ", cells[1].value)
end
end
"""


def test_a_package_that_ships_its_results_needs_no_python(julia, tmp_path):
    (tmp_path / "Application.jl").write_text(APPLICATION)
    stored, shipped = tmp_path / "tuning.sqlite", tmp_path / "tuned.toml"

    def run(keyword, database, **variables):
        script = f"push!(LOAD_PATH, ARGS[1]); {keyword} Application; Application.double(ARGS[2])"
        return julia.run("-O0", "-e", script, tmp_path, database, **variables).splitlines()[-1]

    assert run("using", stored) == "tuned 2.0"
    Database(stored).export(shipped)
    # Without `using`, Julia prints the package's types in another way.
    assert run("import", shipped, KTUNE_PYTHON=str(tmp_path / "absent")) == "database 2.0"


def test_the_stencil_example_is_tuned_once(julia, tmp_path):
    julia.needs("KernelAbstractions")
    example = julia.root / "examples" / "julia" / "stencil_autotune.jl"
    first, second = (julia.run("-O0", example, KTUNE_CACHE_DIR=str(tmp_path)) for _ in range(2))
    (entry,) = Database(tmp_path / "tuning.sqlite").entries()
    best = "Best: (BX = {BX}, BY = {BY})".format(**entry.configuration)
    assert re.search(r"4 trials in .*: 4 correct", first)
    assert f"{best} (tuned)" in first
    assert f"{best} (database)" in second
    assert "trials" not in second


def test_the_reduction_example_times_both_kernels(julia):
    julia.needs("KernelAbstractions")
    output = julia.run("-O0", julia.root / "examples" / "julia" / "reduction.jl")
    assert re.search(r"4 trials in .*: 4 correct", output)
    assert all(f'"{name}" => ' in output for name in ("gather!", "fold!"))
