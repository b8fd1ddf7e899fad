"""Throughput of 16 Ray workers against one, with the strategy `auto`, on trials that wait for a second.

The cluster has two nodes, both on this machine. A trial is a C function that sleeps for half a second, and
is launched twice: once to be verified and once to be timed. The objective is a smooth function of the
parameters, so that `auto` has a model to fit between trials. The parameters only pick arguments, and all
variants share one build, since 16 compilers on this machine's cores would measure the machine.

Throughput is trials per second of search, from the first ask to the last outcome. Starting the workers comes
before that, and is shown apart.
"""

import argparse
import os
import time
from tempfile import TemporaryDirectory

import numpy as np
from ray_cluster import local_cluster

from kernel_tuner_core import Kernel, Problem, Tunable, stop, tune

SOURCE = """
#include <unistd.h>
extern "C" void doze(int, int, int, int) { usleep(500000); }
"""
PARAMETERS = {name: list(range(10)) for name in "abcd"}


def loss(p: dict[str, int]) -> float:
    return 1 + (p["a"] - 3) ** 2 + (p["b"] - 7) ** 2 + (p["c"] - p["d"]) ** 2 + abs(p["d"] - 5)


def throughput(workers: int, trials: int) -> float:
    arguments = {
        f"{name}_": Tunable(name, {v: np.int32(v) for v in values}) for name, values in PARAMETERS.items()
    }
    started = time.perf_counter()
    result = tune(
        Problem(Kernel("doze", SOURCE, size=1), arguments),
        PARAMETERS,
        strategy="auto",
        stop=stop.Trials(trials),
        metrics={"loss": loss},
        objective="loss",
        iterations=1,
        parallel=workers,
        seed=1,
        quiet=True,
    )
    around = time.perf_counter() - started - result.seconds
    assert len(result.device["workers"]) == workers
    assert sum(tried.outcome.correct for tried in result.trials) == trials
    print(
        f"{workers:2} at once: {trials} trials in {result.seconds:.1f} s, and {around:.1f} s to start and "
        f"end the workers; the best loss is {result.best.outcome.values['loss']}, of a possible 1"
    )
    return trials / result.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="for the 16 workers")
    options = parser.parse_args()
    with TemporaryDirectory() as cache:
        os.environ["KTUNE_CACHE_DIR"] = cache
        with local_cluster({"num_cpus": 8}, {"num_cpus": 8}) as cluster:
            cluster.connect()
            one = throughput(1, options.trials // 16)
            print(f"{throughput(16, options.trials) / one:.1f} times one worker's throughput (goal: 14)")


if __name__ == "__main__":
    main()
