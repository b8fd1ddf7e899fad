import json
import math
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_tuner_core.errors import ProblemError, TuningError, TuningWarning
from kernel_tuner_core.measure.arguments import HostValue
from kernel_tuner_core.search.outcome import Objective, Outcome, Spent, Status
from kernel_tuner_core.storage.cache import CacheJournal
from kernel_tuner_core.storage.results import read_results

PROBLEM = {
    "device_name": "gpu",
    "kernel_name": "add",
    "problem_size": 100,
    "parameters": {"x": [1, 2, 3]},
    "objectives": [Objective()],
    "fingerprint": {"the source": "a", "the header h.h": "b"},
}
SCRIPT = f"""
import os, resource, signal, sys
from kernel_tuner_core.errors import TuningError
from kernel_tuner_core.search.outcome import *
from kernel_tuner_core.storage.cache import CacheJournal
journal = CacheJournal(sys.argv[1], **{PROBLEM!r})
"""
FROM_KERNEL_TUNER = (
    '{\n"device_name": "gpu",\n"kernel_name": "add",\n"problem_size": [\n100\n],\n'
    '"tune_params_keys": ["x"],\n'
    '"tune_params": {"x": [1, 2, 3]},\n"objective": "time",\n"note": "mine",\n"cache": {\n'
    '"1": {"x": 1, "time": 0.5, "times": [0.5], "compile_time": 3},\n'
    '"2": {"x": 2, "time": "CompilationFailedConfig"},'
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.json"


def journal(path, **changes):
    return CacheJournal(path, **PROBLEM | changes)


def timed(milliseconds):
    return Outcome(Status.CORRECT, {"time": milliseconds}, (milliseconds,), timestamp="now")


def fill(path, values, **changes):
    with journal(path, **changes) as cache:
        for i, x in enumerate(values):
            cache.record({"x": x}, timed(i + 1.0))


def stored(path):
    return [configuration["x"] for configuration, _ in read_results(path).trials]


def start(path, body):
    return subprocess.Popen([sys.executable, "-c", SCRIPT + body, path], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("status", Status)
def test_an_outcome_comes_back_as_it_went_in(path, status):
    message = "" if status is Status.CORRECT else 'error: "é"\n'
    outcome = Outcome(status, {"time": 1.5, "regs": 3}, (1.0, 2.0), (1.5,), message, Spent(1, 2, 3, 4, 5))
    with journal(path) as cache:
        cache.record({"x": 2}, outcome)
    with journal(path) as cache:
        assert cache.recall({"x": 2}) == outcome
        assert cache.recall({"x": 1}) is None


def test_the_file_is_valid_and_in_kernel_tuners_layout_after_every_record(path):
    with journal(path) as cache:
        for x in (1, 2):
            cache.record({"x": x}, timed(0.5))
            assert list(json.loads(path.read_text())["cache"])[-1] == str(x)
            assert path.read_text().endswith("}}\n}")
    assert json.loads(path.read_text())["format_version"] == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_second_record_replaces_the_first(path):
    fill(path, [1, 2, 1])
    assert [(c["x"], o.values["time"]) for c, o in read_results(path).trials] == [(1, 3.0), (2, 2.0)]


def test_values_that_are_spelt_alike_stay_apart(path):
    values = [1, "1", 1.0, True, "True", "1'", (1, 2), "(1, 2)", None, math.nan]
    fill(path, values, parameters={"x": values})
    with journal(path, parameters={"x": values}) as cache:
        assert [cache.recall({"x": x}).values["time"] for x in values] == list(range(1, 11))
    assert repr(stored(path)) == repr(values)


def test_commas_in_text_do_not_mix_configurations_up(path):
    parameters = {"a": ["p,q", "p"], "b": ["r", "q,r"]}
    for configuration, milliseconds in [({"a": "p,q", "b": "r"}, 1.0), ({"a": "p", "b": "q,r"}, 2.0)]:
        with journal(path, parameters=parameters) as cache:
            assert cache.recall(configuration) is None
            cache.record(configuration, timed(milliseconds))
    assert [outcome.values["time"] for _, outcome in read_results(path).trials] == [1.0, 2.0]


def test_numpy_and_host_values(path):
    values = [np.int64(4), np.float32(0.1), np.bool_(True), HostValue(0, "Float32")]
    measured = {"time": np.float32(2), "power": np.arange(2), "error": math.nan}
    with journal(path, parameters={"x": values}, problem_size=np.int32(100)) as cache:
        for x in values:
            cache.record({"x": x}, Outcome(Status.CORRECT, measured))
    with journal(path, parameters={"x": values}) as cache:
        for x in [4, np.float32(0.1), True, HostValue(7, "Float32")]:
            assert repr(cache.recall({"x": x}).values) == "{'time': 2.0, 'power': [0, 1], 'error': nan}"
    assert list(json.loads(path.read_text())["cache"]) == ["4", "0.1", "True", "Float32"]


def test_two_values_with_one_label_are_refused(path):
    with pytest.raises(ProblemError, match="both written as 'T'"):
        journal(path, parameters={"x": [HostValue(0, "T"), HostValue(1, "T")]})


def test_a_parameter_named_like_a_member_of_the_record(path):
    parameters = {"status": ["compile"], "times": [3]}
    with journal(path, parameters=parameters) as cache:
        cache.record({"status": "compile", "times": 3}, timed(1.0))
    [(configuration, outcome)] = read_results(path).trials
    assert configuration == {"status": "compile", "times": 3}
    assert outcome.correct


def test_value_lists_may_grow_and_shrink(path):
    fill(path, [1, 2, 3])
    fill(path, [0, 4], parameters={"x": [0, 1, 2, 4]})
    assert json.loads(path.read_text())["tune_params"] == {"x": [0, 1, 2, 4, 3]}
    assert stored(path) == [1, 2, 3, 0, 4]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"fingerprint": {"the source": "c", "the header h.h": "b"}}, ": the source changed. "),
        ({"fingerprint": {"the source": "a", "the header h.h": "c"}}, ": the header h.h changed. "),
        ({"fingerprint": {"the source": "a"}}, "the header h.h no longer applies"),
        ({"device_name": "other"}, "the device was 'gpu' and is now 'other'"),
        ({"kernel_name": "mul"}, "the kernel was 'add'"),
        ({"problem_size": (100, 2)}, "the problem size was 100"),
        ({"parameters": {"y": [1]}}, "the list of parameters was"),
    ],
)
def test_another_problem_is_refused_and_the_file_untouched(path, changes, said):
    fill(path, [1, 2])
    path.write_bytes(before := path.read_bytes()[:-20])
    with pytest.raises(ProblemError, match=said), journal(path, **changes):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize("text", ['{"results": []}', "notes", "[1]", '{"mine": 1, "cut', '{"cache": 3}'])
def test_a_file_that_is_no_cache_is_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(ProblemError, match=r"cache\.json"), journal(path):
        pass
    assert path.read_text() == text


def test_a_later_format_is_refused(path):
    fill(path, [1])
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(ProblemError, match="version 1, not 2"), journal(path):
        pass


@pytest.mark.parametrize(
    "data",
    [
        FROM_KERNEL_TUNER.encode(),
        (FROM_KERNEL_TUNER[:-1] + "}\n}").encode(),
        (FROM_KERNEL_TUNER[:-1] + "}\n}\n").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(json.loads(FROM_KERNEL_TUNER[:-1] + "}}"), sort_keys=True, indent=2).encode("utf-16"),
    ],
    ids=["open", "closed", "bom-crlf", "reformatted"],
)
def test_kernel_tuners_file_resumes_with_one_warning(path, data):
    path.write_bytes(data)
    with pytest.warns(TuningWarning, match="no fingerprint") as caught, journal(path) as cache:
        assert cache.recall({"x": 1}).values == {"time": 0.5}
        assert cache.recall({"x": 2}).status is Status.COMPILE
        cache.record({"x": 3}, timed(1.0))
    assert len(caught) == 1
    assert json.loads(path.read_text())["note"] == "mine"
    with warnings.catch_warnings(action="error"), journal(path):
        assert stored(path) == [1, 2, 3]


def test_a_cut_at_every_byte_keeps_every_whole_record(path):
    awkward = {"time": 1e-07, "a": -math.inf, "b": [True, False, None, math.nan], "c": 'é😀"\\}}\n}'}
    with journal(path) as cache:
        ends = []
        for x in (1, 2):
            cache.record({"x": x}, Outcome(Status.CORRECT, awkward))
            ends.append(path.stat().st_size - 3)
    data = path.read_bytes()
    for cut in range(len(data) + 1):
        whole = [x for x, end in zip((1, 2), ends, strict=True) if end <= cut]
        for padding in (b"", b"\0" * 9) if cut > 3 else (b"",):
            path.write_bytes(data[:cut] + padding)
            assert stored(path) == whole, data[:cut]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text() | st.integers(), min_size=1, max_size=5, unique=True), st.floats(0, 1))
def test_a_cut_file_resumes(tmp_path_factory, values, share):
    path = tmp_path_factory.mktemp("cut") / "cache.json"
    parameters, ends = {"x": [*values, 0.5]}, []
    with journal(path, parameters=parameters) as cache:
        for x in values:
            cache.record({"x": x}, timed(1.0))
            ends.append(path.stat().st_size - 3)
    os.truncate(path, cut := round(share * path.stat().st_size))
    fill(path, [0.5], parameters=parameters)
    kept = [record["x"] for record in json.loads(path.read_text())["cache"].values()]
    assert kept == [x for x, end in zip(values, ends, strict=True) if end <= cut] + [0.5]


@pytest.mark.parametrize("delay", np.random.default_rng(3).uniform(0, 0.05, 4))
def test_a_kill_at_any_moment_loses_no_record(path, delay):
    body = """
with journal:
    for x in range(10**9):
        journal.begin({"x": x})
        journal.record({"x": x}, Outcome(Status.CORRECT, {"time": 1.0}, (0.5,) * (x % 7 * 500)))
        print(x, flush=True)
"""
    with start(path, body) as child:
        first = child.stdout.readline()
        time.sleep(delay)
        child.kill()
        confirmed = [int(x) for x in (first + child.stdout.read()).split()]
    with journal(path) as cache:
        assert all(cache.recall({"x": x}).correct for x in confirmed)
    assert len(json.loads(path.read_text())["cache"]) >= len(confirmed) > 0
    assert list(path.parent.iterdir()) == [path]


def test_the_variant_that_killed_the_process_is_a_runtime_failure(path):
    body = """
with journal:
    journal.begin({"x": 2})
    journal.record({"x": 1}, Outcome(Status.CORRECT, {"time": 1.0}))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    with start(path, body) as child:
        assert child.wait() == -signal.SIGKILL
    with journal(path) as cache:
        assert cache.recall({"x": 1}).correct
        assert cache.recall({"x": 2}).status is Status.RUNTIME
        assert "ended while this variant was running" in cache.recall({"x": 2}).message


def test_an_interrupt_blames_no_variant_and_leaves_valid_json(path):
    with pytest.raises(KeyboardInterrupt), journal(path) as cache:
        cache.record({"x": 1}, timed(1.0))
        cache.begin({"x": 2})
        raise KeyboardInterrupt
    assert list(json.loads(path.read_text())["cache"]) == ["1"]


def test_a_finalist_in_flight_keeps_its_record(path):
    with journal(path) as cache:
        cache.record({"x": 1}, timed(1.0))
        cache.begin({"x": 1})
        assert read_results(path).trials[0][1].correct


def test_a_run_without_records_leaves_no_file(path):
    with journal(path) as cache:
        cache.begin({"x": 1})
        cache.cancel()
    assert not list(path.parent.iterdir())


def test_a_second_writer_is_refused_even_after_a_rewrite(path):
    fill(path, [1])
    with journal(path, parameters={"x": [1, 2, 3, 4]}) as cache:
        for x in (2, 3):
            with pytest.raises(TuningError, match="Another run is writing"), journal(path):
                pass
            cache.record({"x": x}, timed(1.0))
    assert stored(path) == [1, 2, 3]


def test_a_full_disk_is_a_clear_error_and_keeps_earlier_records(path):
    body = """
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    with journal:
        for x in range(100):
            journal.record({"x": x}, Outcome(Status.CORRECT, {"time": 1.0}))
except TuningError as error:
    print(x, error)
"""
    with start(path, body) as child:
        count, message = child.stdout.read().split(" ", 1)
    assert message.startswith(f"Cannot write the cache {path}: File too large")
    assert len(json.loads(path.read_text())["cache"]) == int(count) > 2


def test_a_place_that_cannot_be_written_is_a_clear_error(path):
    path.write_text("")
    with pytest.raises(TuningError, match="Cannot write the cache"), journal(path / "inside.json"):
        pass
