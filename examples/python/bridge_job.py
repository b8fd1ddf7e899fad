"""Tune an OpenCL kernel on a server's device, such as a GPU node's from a laptop.

    python bridge_job.py [connection file]

Without a file, and without KTUNE_BRIDGE, it starts a server of its own.
"""

import sys

import numpy as np

from kernel_tuner_bridge import Client

SOURCE = """
__kernel void saxpy(__global float *y, __global const float *x, float a, int n) {
    for (int k = 0; k < per_item; k++) {
        int i = get_global_id(0) * per_item + k;
        if (i < n) y[i] += a * x[i];
    }
}
"""

n = 1_000_000
x, y = np.random.default_rng(0).random((2, n), dtype=np.float32)

with Client(*sys.argv[1:]) as client:
    results, env = client.tune_kernel(
        "saxpy",
        SOURCE,
        n,
        [y, x, 2.0, n],
        {"block_size_x": [64, 256], "per_item": [1, 4]},
        grid_div_x=["block_size_x", "per_item"],
        answer=[y + 2 * x, None, None, None],
        # A function stays in this process, and the server calls it.
        metrics={"GB/s": lambda record: 3 * x.nbytes / record["time"] / 1e6},
    )

best = env["best_config"]
print(f"Best of {len(results)} on {env['device_name']}: {best['GB/s']:.1f} GB/s")
