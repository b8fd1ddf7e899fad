"""A verified C sweep, against Kernel Tuner: a blocked 512 x 512 matrix product in 24 configurations.

Both tuners run the same script, with their default settings, and differ only in the import. Each run is a
new process in a new folder, with an empty build cache, and is timed from start to exit. The runs alternate,
and the medians are compared. The two winners are then timed against each other in one process.

The ratio depends on where the time goes, so there are two kernels. The textbook one has a dot product as
its inner loop, and launches take most of the sweep. The vectorised one has its two inner loops exchanged,
runs several times faster, and leaves the sweep to the compiler.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import kernel_tuner_core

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
                    INNER_LOOPS
                        c[i * n + j] += a[i * n + k] * b[k * n + j];
    return now() - start;
}
""".replace("INNER_LOOPS", sys.argv[1])

n = 512
a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)

def tune(parameters, **options):
    return tune_kernel(
        "matmul", SOURCE, n, [np.zeros_like(a), a, b, np.int32(n)], parameters, lang="C", quiet=True,
        answer=[a @ b, None, None, None], atol=1e-2, compiler_options=["-O3"], **options)
'''

OVER_J = "for (int j = j0; j < j0 + tile_j; j++)"
OVER_K = "for (int k = k0; k < k0 + tile_k; k++)"
KERNELS = {"textbook": f"{OVER_J} {OVER_K}", "vectorised": f"{OVER_K} {OVER_J}"}

SWEEP = """
parameters = {"tile_i": [16, 64], "tile_j": [32, 64, 128, 256], "tile_k": [8, 32, 128]}
results, env = tune(parameters)
assert sum("time" in record for record in results) == 24
print(json.dumps({name: int(env["best_config"][name]) for name in parameters}))
"""

REMATCH = """
winners = json.loads(sys.argv[2])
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


def compare(pythons: dict[str, str], loops: str, count: int) -> None:
    rounds = [
        [run(python, package, SWEEP, loops) for package, python in pythons.items()] for _ in range(count)
    ]
    winners = [winner for _, winner in rounds[-1]]
    times = json.loads(run(sys.executable, "kernel_tuner_core", REMATCH, loops, f"[{','.join(winners)}]")[1])
    medians = []
    for at, package in enumerate(pythons):
        seconds = [runs[at][0] for runs in rounds]
        medians.append(median(seconds))
        print(
            f"  {package:18} {medians[-1]:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}); "
            f"its last winner, {winners[at]}, takes {times[at]:.2f} ms"
        )
    print(f"  {medians[0] / medians[1]:.2f} times as fast as Kernel Tuner (goal: 1.5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that has kernel_tuner")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernel", choices=KERNELS, help="only this one")
    options = parser.parse_args()
    # pip did this for the peer. A checkout may have no bytecode, and would compile itself in every process.
    compileall.compile_dir(kernel_tuner_core.__path__[0], quiet=1)
    pythons = {"kernel_tuner": str(Path(options.peer_python).absolute()), "kernel_tuner_core": sys.executable}
    for name in [options.kernel] if options.kernel else KERNELS:
        print(f"The {name} kernel:")
        compare(pythons, KERNELS[name], options.rounds)


if __name__ == "__main__":
    main()
