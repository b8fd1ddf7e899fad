"""How time and memory grow with ten times the configurations, and with ten times the array size.

Each sweep is a process of its own, and tunes a verified `y += x` with a cache. Its variants share one build,
and each is launched four times. Time is that of the `tune_kernel` call, with the build already made.

Memory is the sum of the peaks of the caller and its workers (Linux's VmHWM). The factor is its growth from
the small arrays to the large, and the constant is the rest. It counts the device's buffers, as the device is
the processor. The caller's own arguments and answer are 1.5 times the arguments before any tuning.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from kernel_tuner_core import tune_kernel

SOURCES = {
    "C": 'extern "C" void add(float *y, const float *x, int n) { for (int i = 0; i < n; i++) y[i] += x[i]; }',
    "OpenCL": """
__kernel void add(__global float *y, __global const float *x, int n) {
    if (get_global_id(0) < n) y[get_global_id(0)] += x[get_global_id(0)];
}""",
}


def peak_bytes(process: psutil.Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def sweep(language: str, configurations: int, n: int) -> tuple[float, int]:
    """Seconds and bytes."""
    x, y, answer = (np.full(n, value, np.float32) for value in (1, 2, 3))
    workers = []

    def weigh(record: dict[str, int]) -> int:
        if record["surplus"] == configurations - 1:
            workers.append(sum(map(peak_bytes, psutil.Process().children())))
        return 0

    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        records, _ = tune_kernel(
            "add",
            SOURCES[language],
            f"{n} + surplus % 64",
            [y, x, np.int32(n)],
            {"block_size_x": [64], "surplus": list(range(configurations))},
            answer=[answer, None, None],
            lang=language,
            iterations=3,
            cache=f"{folder}/cache.json",
            metrics={"weighed": weigh},
            quiet=True,
        )
        seconds = time.perf_counter() - started
    assert [record["status"] for record in records] == ["correct"] * configurations
    return seconds, peak_bytes(psutil.Process()) + workers[0]


def apart(*arguments: object) -> tuple[float, int]:
    command = [sys.executable, __file__, "--sweep", json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=SOURCES, help="only this one")
    parser.add_argument("--sweep", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sweep:
        print(json.dumps(sweep(*options.sweep)))
        return
    with TemporaryDirectory() as folder:
        os.environ.update(KTUNE_CACHE_DIR=folder, POCL_CACHE_DIR=folder)
        for language in [options.language] if options.language else SOURCES:
            apart(language, 8, 256)
            (few, _), (many, _) = (apart(language, count, 256) for count in (1000, 10_000))
            print(
                f"{language}: 1,000 configurations {few:.1f} s, 10,000 {many:.1f} s: {many / few:.1f} times"
            )
            (small, low), (large, high) = (apart(language, 8, n) for n in (5 * 10**6, 5 * 10**7))
            print(f"{language}: 40 MB {small:.1f} s, 400 MB {large:.1f} s: {large / small:.1f} times")
            factor = (high - low) / 360e6
            print(
                f"{language}: memory is {factor:.2f} times the arguments (goal: 4), of which tuning adds "
                f"{factor - 1.5:.2f}, plus {(low - factor * 40e6) / 1e6:.0f} MB"
            )


if __name__ == "__main__":
    main()
