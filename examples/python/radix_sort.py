"""A composite kernel: a radix sort of three kernels that share their parameters and buffers."""

import numpy as np

from kernel_tuner_core import Kernel, Problem, tune

SOURCE = """
#define DIGITS (1 << BITS)
#define DIGIT(key) ((key) >> shift & (DIGITS - 1))

// Each work-item counts the digits in its own stretch of the keys.
__kernel void count_digits(__global const uint *keys, __global uint *counts, int n, int shift) {
    int item = get_global_id(0), stretch = (n + ITEMS - 1) / ITEMS;
    uint seen[DIGITS] = {0};
    for (int i = item * stretch; i < min(n, (item + 1) * stretch); i++) seen[DIGIT(keys[i])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit * ITEMS + item] = seen[digit];
}

__kernel void scan(__global uint *counts) {
    uint before = 0;
    for (int i = 0; i < DIGITS * ITEMS; i++) {
        uint count = counts[i];
        counts[i] = before;
        before += count;
    }
}

__kernel void scatter(__global const uint *keys, __global uint *spare, __global uint *counts,
                      int n, int shift) {
    int item = get_global_id(0), stretch = (n + ITEMS - 1) / ITEMS;
    for (int i = item * stretch; i < min(n, (item + 1) * stretch); i++)
        spare[counts[DIGIT(keys[i]) * ITEMS + item]++] = keys[i];
}
"""

keys = np.random.default_rng(0).integers(0, 1 << 32, 100_000, dtype=np.uint32)


def sort(run, configuration):
    run.resize("counts", configuration["ITEMS"] << configuration["BITS"])
    for shift in range(0, 32, configuration["BITS"]):
        run.set("shift", shift)
        run.launch("count_digits")
        run.launch("scan")
        run.launch("scatter")
        run.swap("keys", "spare")


problem = Problem(
    [
        Kernel(
            "count_digits", SOURCE, size="ITEMS", group_size=16, arguments=["keys", "counts", "n", "shift"]
        ),
        Kernel("scan", SOURCE, size=1, group_size=1, arguments=["counts"]),
        Kernel("scatter", SOURCE, size="ITEMS", group_size=16),
    ],
    {
        "keys": keys,
        "spare": np.zeros_like(keys),
        "counts": np.zeros(1, np.uint32),
        "n": keys.size,
        "shift": 0,
    },
    launcher=sort,
    answer={"keys": np.sort(keys)},
)
best = tune(problem, {"BITS": [4, 8], "ITEMS": [64, 512]}).best

np.testing.assert_array_equal(problem.run(best.configuration)["keys"], np.sort(keys))
print(f"Best configuration: {best.configuration}")
for name, milliseconds in best.record["kernel_times"].items():
    print(f"  {name}: {milliseconds:.3f} of {best.record['time']:.3f} ms")
