"""A verified C sweep, against Kernel Tuner: a blocked 512 x 512 matrix product in 24 configurations.

Both tuners run the same script, with their default settings, and differ only in the import. Each run is a
new process in a new folder, with an empty build cache, and is timed from start to exit. The runs alternate,
and the medians are compared. The two winners are then timed against each other in one process.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

PROBLEM = '''
import json, sys
import numpy as np

SOURCE = """
#include <time.h>

static double now() {
    timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

extern "C" float matmul(float *__restrict__ c, const float *a, const float *b, int n) {
    double start = now();
    for (int i = 0; i < n * n; i++) c[i] = 0;
    for (int i0 = 0; i0 < n; i0 += tile_i)
        for (int k0 = 0; k0 < n; k0 += tile_k)
            for (int j0 = 0; j0 < n; j0 += tile_j)
                for (int i = i0; i < i0 + tile_i; i++)
                    for (int k = k0; k < k0 + tile_k; k++)
                        for (int j = j0; j < j0 + tile_j; j++)
                            c[i * n + j] += a[i * n + k] * b[k * n + j];
    return now() - start;
}
"""

n = 512
a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)

def tune(parameters, **options):
    return tune_kernel(
        "matmul", SOURCE, n, [np.zeros_like(a), a, b, np.int32(n)], parameters, lang="C", quiet=True,
        answer=[a @ b, None, None, None], atol=1e-2, compiler_options=["-O3"], **options)
'''

SWEEP = """
parameters = {"tile_i": [16, 64], "tile_j": [32, 64, 128, 256], "tile_k": [8, 32, 128]}
results, env = tune(parameters)
assert sum("time" in record for record in results) == 24
print(json.dumps({name: int(env["best_config"][name]) for name in parameters}))
"""

REMATCH = """
winners = json.loads(sys.argv[1])
def time_of(winner):
    return tune({name: [value] for name, value in winner.items()}, iterations=15)[0][0]["time"]
print(json.dumps(np.median([[time_of(winner) for winner in winners] for _ in range(3)], axis=0).tolist()))
"""


def run(python: str, package: str, task: str, *arguments: str) -> tuple[float, str]:
    """The seconds that a cold process took, and its last line."""
    with TemporaryDirectory() as folder:
        script = Path(folder, "tune.py")
        script.write_text(f"from {package} import tune_kernel\n{PROBLEM}{task}")
        environment = os.environ | {"KTUNE_CACHE_DIR": str(Path(folder, "cache"))}
        start = time.perf_counter()
        done = subprocess.run(
            [python, script, *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"The sweep with {package} failed:\n{done.stderr}")
    return seconds, done.stdout.splitlines()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that has kernel_tuner")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    pythons = {"kernel_tuner": str(Path(options.peer_python).absolute()), "kernel_tuner_core": sys.executable}
    rounds = [
        [run(python, package, SWEEP) for package, python in pythons.items()] for _ in range(options.rounds)
    ]
    winners = [winner for _, winner in rounds[-1]]
    times = json.loads(run(sys.executable, "kernel_tuner_core", REMATCH, f"[{','.join(winners)}]")[1])
    medians = []
    for package, runs, winner, winner_time in zip(
        pythons, zip(*rounds, strict=True), winners, times, strict=True
    ):
        seconds = [taken for taken, _ in runs]
        medians.append(median(seconds))
        print(
            f"{package:18} {medians[-1]:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}); "
            f"its last winner, {winner}, takes {winner_time:.2f} ms"
        )
    print(f"{medians[0] / medians[1]:.2f} times as fast as Kernel Tuner (goal: 1.5)")


if __name__ == "__main__":
    main()
