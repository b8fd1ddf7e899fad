"""An iterative kernel: sum an array by launching one reduction again and again on its own partial sums."""

import numpy as np

from kernel_tuner_core import Kernel, Problem, tune

SOURCE = """
__kernel void reduce(__global const int *values, __global int *sums, int count) {
    __local int partial[GROUP];
    int lane = get_local_id(0), first = get_group_id(0) * GROUP * ITEMS + lane, sum = 0;
    for (int item = 0; item < ITEMS; item++)
        if (first + item * GROUP < count) sum += values[first + item * GROUP];
    partial[lane] = sum;
    for (int step = GROUP / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < step) partial[lane] += partial[lane + step];
    }
    if (lane == 0) sums[get_group_id(0)] = partial[0];
}
"""

values = np.random.default_rng(0).integers(-100, 100, 1 << 20, dtype=np.int32)


def reduce_to_one(run, configuration):
    count = values.size
    while count > 1:
        groups = -(-count // (configuration["GROUP"] * configuration["ITEMS"]))
        run.set("count", count)
        run.launch("reduce", size=groups * configuration["GROUP"])
        run.swap("values", "sums")
        count = groups


problem = Problem(
    Kernel("reduce", SOURCE, group_size="GROUP"),
    {"values": values, "sums": np.zeros_like(values), "count": np.int32(values.size)},
    launcher=reduce_to_one,
    answer={"values": np.array([values.sum()], np.int32)},
    compare_first=1,
)
best = tune(problem, {"GROUP": [32, 128], "ITEMS": [1, 4, 16]}).best.configuration

total = problem.run(best)["values"][0]
assert total == values.sum()
print(f"Best configuration: {best}. The sum is {total}.")
