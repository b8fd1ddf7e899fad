"""What every native backend must do. Each file in kernels/ holds `advance` in one language.

A line `cannot: 4, 11` in such a file names the faults that its language or driver cannot produce.
"""

import re
import warnings
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest

from kernel_tuner_core import ProblemError, TuningError, TuningWarning, run_kernel, tune_kernel

N = 200


class Fault(IntEnum):
    NONE = 0
    DOES_NOT_BUILD = 1
    WRONG = 2
    NAN = 3
    CRASHES = 4
    HANGS = 5
    WRITES_NOTHING = 6
    OVERWRITES_INPUT = 7
    LEAVES_SCRATCH = 8
    NEEDS_SCRATCH = 9
    WRITES_PAST_END = 10
    WRITES_BEFORE_START = 11
    HANGS_ON_DRIFTED_DATA = 12


@pytest.fixture(
    params=[
        pytest.param(path, id=path.stem, marks=[pytest.mark.gpu] if path.suffix == ".cu" else [])
        for path in sorted(Path(__file__).with_name("kernels").iterdir())
    ]
)
def source(request):
    return request.param


def arguments():
    return [np.ones(N, np.float32), np.arange(N, dtype=np.float32), np.zeros(N, np.float32), np.int32(N)]


def answer():
    return [1 + 2 * np.arange(N, dtype=np.float32), None, None, None]


def tune(source, *faults, given=None, sizes=(32,), **options):
    line = re.search(r"cannot:(.*)", source.read_text())
    for fault in set(faults) & {int(number) for number in re.findall(r"\d+", line[1] if line else "")}:
        pytest.skip(f"{source.name} cannot produce {Fault(fault).name}")
    space = {"block_size_x": list(sizes), "FAULT": [int(fault) for fault in faults]}
    options = {"answer": answer(), "quiet": True, **options}
    return tune_kernel("advance", source, N, given or arguments(), space, **options)


def statuses(results):
    return [record["status"] for record in results]


def test_a_sweep_verifies_times_and_leaves_the_callers_arrays_alone(source):
    given = arguments()
    results, env = tune(source, Fault.NONE, given=given, sizes=(8, 32, 64), iterations=4, flush_cache=False)
    assert [record["block_size_x"] for record in results] == [8, 32, 64]
    for record in results:
        assert len(record["times"]) == 4
        assert record["time"] == np.median(record["times"]) >= 0
    assert env["best_config"] in results
    assert env["device_name"]
    for before, after in zip(arguments(), given, strict=True):
        np.testing.assert_array_equal(before, after)


def test_run_kernel_gives_every_argument_back(source):
    given = arguments()
    out, x, _, n = run_kernel("advance", source, N, given, {"block_size_x": 32, "FAULT": 0})
    np.testing.assert_array_equal(out, answer()[0])
    np.testing.assert_array_equal(x, given[1])
    assert n == N
    assert (given[0] == 1).all()


def test_wrong_variants_are_recorded_with_their_cause(source):
    results, env = tune(
        source, Fault.DOES_NOT_BUILD, Fault.WRONG, Fault.NAN, Fault.WRITES_NOTHING, Fault.NONE
    )
    assert statuses(results) == ["compile", "correctness", "correctness", "correctness", "correct"]
    assert "broken on purpose" in results[0]["message"]
    assert re.search(r"Argument 0.* \[7\]: expected 15.0, got -5.0. 2 of 200 elements", results[1]["message"])
    assert "got nan" in results[2]["message"]
    assert all("__error__" in record and "time" not in record for record in results[:4])
    assert env["best_config"] is results[4]


def test_a_crash_costs_one_variant(source):
    results, _ = tune(source, Fault.CRASHES, Fault.NONE, sizes=(8, 32))
    assert statuses(results) == ["runtime", "correct"] * 2
    assert re.search("SIG|ILLEGAL|illegal", results[0]["message"])


def test_a_hang_costs_one_variant(source):
    results, _ = tune(source, Fault.HANGS, Fault.NONE, timeout=4)
    assert statuses(results) == ["timeout", "correct"]


def test_every_variant_starts_from_the_callers_data(source):
    results, _ = tune(source, Fault.OVERWRITES_INPUT, Fault.NONE, Fault.LEAVES_SCRATCH, Fault.NEEDS_SCRATCH)
    assert statuses(results) == ["correct", "correct", "correct", "correctness"]


def test_every_timed_launch_sees_the_same_data(source):
    results, _ = tune(source, Fault.HANGS_ON_DRIFTED_DATA, iterations=5, timeout=20)
    assert statuses(results) == ["correct"]


@pytest.mark.parametrize(("fault", "index"), [(Fault.WRITES_PAST_END, N), (Fault.WRITES_BEFORE_START, -1)])
def test_guard_bands_catch_a_stray_write_even_with_no_answer(source, fault, index):
    results, _ = tune(source, fault, Fault.NONE, answer=None)
    assert statuses(results) == ["correctness", "correct"]
    assert f"out of bounds, at index {index}." in results[0]["message"]


def test_a_check_that_cannot_fail_is_pointed_out(source):
    with pytest.warns(TuningWarning, match="cannot fail"):
        tune(source, Fault.WRITES_NOTHING, answer=[np.full(N, 1 + 1e-7), None, None, None])


def test_when_all_fail_one_error_gives_counts_and_the_commonest_cause(source):
    with pytest.raises(TuningError, match=r"(?s)None of the 2 variants passed: 2 correctness.*expected 15.0"):
        tune(source, Fault.WRONG, sizes=(8, 32))


def test_a_strided_array_gives_the_result_of_a_contiguous_copy(source):
    given = arguments()
    given[1] = np.repeat(given[1], 3)[::3]
    assert statuses(tune(source, Fault.NONE, given=given)[0]) == ["correct"]


def test_an_array_of_the_wrong_type_is_refused_by_name(source):
    given = arguments()
    given[1] = given[1].astype(np.float64)
    with pytest.raises(ProblemError, match=r"(?i)argument 1.*float64"):
        tune(source, Fault.NONE, given=given)


def test_a_python_number_gets_the_declared_type(source):
    out, *_ = run_kernel("advance", source, N, [*arguments()[:3], N], {"block_size_x": 32, "FAULT": 0})
    np.testing.assert_array_equal(out, answer()[0])


def test_too_few_arguments_are_refused(source):
    with pytest.raises(ProblemError, match=r"advance|push constant"):
        tune(source, Fault.NONE, given=arguments()[:3], answer=None)


def test_a_surplus_argument_only_warns(source):
    with pytest.warns(TuningWarning):
        results, _ = tune(source, Fault.NONE, given=[*arguments(), np.int32(1)], answer=[*answer(), None])
    assert statuses(results) == ["correct"]


def test_flushing_the_cache_leaves_the_data_alone(source):
    with warnings.catch_warnings():
        warnings.simplefilter("error", TuningWarning)
        results, _ = tune(source, Fault.HANGS_ON_DRIFTED_DATA, flush_cache=True, iterations=2)
    assert statuses(results) == ["correct"]
