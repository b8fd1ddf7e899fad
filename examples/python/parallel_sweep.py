"""Share a sweep among all like devices: this machine's or, with RAY_ADDRESS set, those of a Ray cluster."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
__kernel void saxpy(__global float *y, __global const float *x, float a, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] += a * x[i];
}
"""

n, a = 1 << 18, np.float32(2)
x, y = np.random.default_rng(0).random((2, n), dtype=np.float32)

results, env = tune_kernel(
    "saxpy",
    SOURCE,
    n,
    [y, x, a, np.int32(n)],
    {"block_size_x": [64, 256], "items": [1, 4, 16]},
    grid_div_x=["block_size_x", "items"],
    answer=[y + a * x, None, None, None],
    metrics={"GB/s": lambda record: 12 * n / record["time"] / 1e6},
    parallel=True,
    cache="saxpy.json",
)
for worker in env["workers"]:
    print(f"{worker['host_name']}: {worker['device_name']}")
