"""Tune a five-point stencil on OpenCL: the shape of the work-group, and the rows that each work-item does."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
__kernel void smooth(__global float *out, __global const float *in, int n) {
    int x = get_global_id(0);
    for (int row = 0; row < rows; row++) {
        int y = get_global_id(1) * rows + row, i = y * n + x;
        if (x > 0 && x < n - 1 && y > 0 && y < n - 1)
            out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
}
"""

n = 1024
image = np.random.default_rng(0).random((n, n), dtype=np.float32)
smoothed = np.zeros_like(image)
smoothed[1:-1, 1:-1] = 0.2 * (
    image[1:-1, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:] + image[:-2, 1:-1] + image[2:, 1:-1]
)

results, env = tune_kernel(
    "smooth",
    SOURCE,
    (n, n),
    [np.zeros_like(image), image, n],
    {"block_size_x": [16, 64, 256], "block_size_y": [1, 4], "rows": [1, 2, 4]},
    grid_div_y=["block_size_y", "rows"],
    restrictions=["block_size_x * block_size_y <= 256"],
    answer=[smoothed, None, None],
    metrics={"GB/s": lambda record: 2 * image.nbytes / record["time"] / 1e6},
)
best = {name: env["best_config"][name] for name in ("block_size_x", "block_size_y", "rows")}
print(f"Best configuration: {best}")
