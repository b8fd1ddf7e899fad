import os
import re
import signal
import time

import numpy as np
import pytest

from kernel_tuner_core import TuningError, read_results

HANG = {
    "C": "while (V == 2 && *(volatile float *)x == 0) {}",
    "OpenCL": "while (V == 2 && *(volatile __global float *)x == 0) {}",
}
SLOWLY = 'metrics={"pause": lambda record: time.sleep(0.02) or 0}'


def read_until(run, text):
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(run.stdout.readline())
        assert lines[-1], run.stderr.read()
    return "".join(lines)


@pytest.mark.parametrize(
    ("job", "seed"), [("C", 0), ("OpenCL", 1), ("Vulkan", 2)], indirect=["job"], ids=lambda value: value
)
def test_runs_killed_at_any_moment_add_up_to_one_whole_run(job, seed):
    rng = np.random.default_rng(seed)
    values, sizes = range(2), [1, 2, 4, 8, 16, 32]
    kept = {}
    # While workers start, while they build, and in the middle of the sweep.
    for sign in [None, "Tuning", "[2/", "[7/"] if job.language == "C" else ["Tuning", "[7/"]:
        with job.start(values, sizes=sizes, options=SLOWLY) as run:
            printed = read_until(run, sign) if sign else ""
            if not sign:
                job.wait_for(lambda: list(job.folder.glob("temporary/*")))
            time.sleep(rng.uniform(0, 0.05))
            run.kill()
            printed += run.stdout.read()
        job.wait_for(lambda: not job.leftovers())
        trials = read_results(job.cache).trials if job.cache.exists() else []
        stored = {tuple(configuration.values()): outcome.samples for configuration, outcome in trials}
        shown = {(int(v), int(size)) for v, size in re.findall(r"\] V=(\d+), block_size_x=(\d+)", printed)}
        assert shown <= stored.keys() and kept.items() <= stored.items()
        kept = stored
    assert len(kept) >= 7
    whole = job.tune(values, sizes=sizes, cache=job.cache)
    assert [record["status"] for record in whole] == ["correct"] * 12
    assert kept.items() <= {(r["V"], r["block_size_x"]): tuple(r["times"]) for r in job.records()}.items()


@pytest.mark.parametrize("options", ["", "parallel=2"])
def test_a_kill_ends_a_worker_whose_kernel_never_would(job, options):
    job.prelude += "\n#include <stdio.h>"
    job.body = 'fclose(fopen("launched", "w"));' + HANG["C"]
    with job.start([2], options=options) as run:
        job.wait_for((job.folder / "launched").exists)
        assert len(job.processes()) > 1
        run.kill()
    job.wait_for(lambda: not job.leftovers())


@pytest.mark.parametrize(
    ("job", "options"), [("C", ""), ("OpenCL", ""), ("C", "parallel=1")], indirect=["job"]
)
def test_ctrl_c_in_an_endless_launch(job, options):
    job.body = HANG[job.language]
    interrupt(job, job.start([1, 2], options=f"timeout=1e5, {options}"))


@pytest.mark.parametrize("job", ["C", "Vulkan"], indirect=True)
def test_ctrl_c_in_an_endless_build(job):
    os.mkfifo(job.folder / "silent.h")
    job.prelude += '\n#if V == 2\n#include "silent.h"\n#endif'
    job.tune([1], cache=job.cache)
    # Opening a pipe waits for its reader, which is the compiler.
    with job.start([1, 2], options="timeout=1e5") as run, (job.folder / "silent.h").open("w"):
        os.killpg(run.pid, signal.SIGINT)
        check_interrupted(job, run)


def interrupt(job, run):
    with run:
        read_until(run, "[1/2]")
        time.sleep(0.3)
        os.killpg(run.pid, signal.SIGINT)
        check_interrupted(job, run)


def check_interrupted(job, run):
    out, err = run.communicate()
    assert run.returncode == -signal.SIGINT and err.endswith("KeyboardInterrupt\n")
    assert re.search(r"(?s)Interrupted. So far:.*V=1", out)
    assert [(record["V"], record["status"]) for record in job.records()] == [(1, "correct")]
    job.wait_for(lambda: not job.leftovers())


def test_a_second_run_on_a_cache_in_use_is_refused_and_harms_nothing(job):
    job.prelude += "\n#include <unistd.h>"
    job.body = 'while (V == 2 && access("go", F_OK)) usleep(1000);'
    with job.start([1, 2], options="timeout=1e5") as first:
        read_until(first, "[1/2]")
        with pytest.raises(TuningError, match=r"Another run is writing to .*cache\.json"):
            job.tune([3], cache=job.cache)
        (job.folder / "go").touch()
        assert first.wait() == 0
    job.tune([3], cache=job.cache)
    assert [record["V"] for record in job.records()] == [1, 2, 3]
