"""The tuner's own cost for a variant that is already built, on arrays of 256 floats. The goal is 2 ms.

Each variant is verified and timed in a worker. The cost is the mean time from one outcome to the next, less
the kernel's own times, in the best of three sweeps. It includes the strategy, the requests to the worker,
restoring and inspecting the buffers, writing the record to a cache, and what the driver takes to make each
launch. Since the last grows with the samples, there is a figure for one sample and one for the default.

Variants that differ in launch size alone share one loaded kernel. Those that differ in their code are read
from the build cache, which a first sweep has filled, and their figure includes the driver's loading them.
"""

import argparse
import os
import time
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from kernel_tuner_core import tune_kernel

N = 256
SOURCES = {
    "C": """
extern "C" void add(float *y, const float *x) {
    for (int i = 0; i < 256; i++) y[i] = x[i] + 1 + 0 * CODE;
}""",
    "OpenCL": """
__kernel void add(__global float *y, __global const float *x) {
    if (get_global_id(0) < 256) y[get_global_id(0)] = x[get_global_id(0)] + 1 + 0 * CODE;
}""",
    "Vulkan": """#version 450
layout(local_size_x = LOCAL_SIZE_X) in;
layout(std430, binding = 0) buffer Y { float y[]; };
layout(std430, binding = 1) buffer X { float x[]; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < 256) y[i] = x[i] + 1 + 0 * CODE; }""",
}


def sweep(language: str, codes: int, sizes: int, iterations: int | None) -> tuple[float, float]:
    """The milliseconds and the samples for each variant."""
    x, told = np.arange(N, dtype=np.float32), []
    with TemporaryDirectory() as folder:
        records, _ = tune_kernel(
            "add",
            SOURCES[language],
            "256 + surplus // 16",
            [np.zeros_like(x), x],
            {"block_size_x": [64], "CODE": list(range(codes)), "surplus": list(range(sizes))},
            answer=[x + 1, None],
            lang=language,
            iterations=iterations,
            cache=f"{folder}/cache.json",
            metrics={"told": lambda _: told.append(time.perf_counter()) or 0},
            quiet=True,
        )
    assert len(told) == len(records) == codes * sizes
    kernels = sum(sum(record["times"]) + record["time"] for record in records[1:])
    own = (1000 * (told[-1] - told[0]) - kernels) / (len(records) - 1)
    return own, mean(len(record["times"]) for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=SOURCES, help="only this one")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.environ.update(KTUNE_CACHE_DIR=folder, POCL_CACHE_DIR=folder)
        for language in [options.language] if options.language else SOURCES:
            for differing, codes, sizes in (("launch size", 1, 500), ("code", 32, 1)):
                sweep(language, codes, sizes, 1)
                for iterations in (1, None):
                    own, samples = min(sweep(language, codes, sizes, iterations) for _ in range(3))
                    print(
                        f"{language:7} differing in {differing + ':':13} {own:6.2f} ms a variant (goal: 2), "
                        f"with iterations={iterations} and {samples:.1f} samples"
                    )


if __name__ == "__main__":
    main()
