"""Tune for energy instead of time. Each variant runs for a second while NVML reads the GPU's power."""

import numpy as np

from kernel_tuner_core import tune_kernel
from kernel_tuner_core.observers.nvml import NVMLObserver

SOURCE = """
__global__ void potential(float *result, const float2 *charges, int n) {
    const int first = blockIdx.x * block_size_x * points + threadIdx.x;
    float2 here[points];
    float sum[points] = {};
    for (int p = 0; p < points; p++) here[p] = charges[first + p * block_size_x];
    for (int i = 0; i < n; i++) {
        const float2 other = charges[i];
        for (int p = 0; p < points; p++) {
            const float dx = here[p].x - other.x, dy = here[p].y - other.y;
            sum[p] += rsqrtf(dx * dx + dy * dy + 0.01f);
        }
    }
    for (int p = 0; p < points; p++) result[first + p * block_size_x] = sum[p];
}
"""

n = 1 << 16
charges = np.random.default_rng(0).random((n, 2), np.float32)
# Summing all pairs on the host would take a while, so only the first few points are checked.
checked = 256
expected = np.zeros(n, np.float32)
expected[:checked] = [(1 / np.sqrt(((charges - p) ** 2).sum(axis=1) + 0.01)).sum() for p in charges[:checked]]

results, env = tune_kernel(
    "potential",
    SOURCE,
    n,
    [np.zeros(n, np.float32), charges, np.int32(n)],
    {"block_size_x": [64, 128, 256], "points": [1, 2, 4]},
    grid_div_x=["block_size_x", "points"],
    answer=[expected, None, None],
    compare_first=checked,
    rtol=1e-3,
    observers=[NVMLObserver(["nvml_energy", "nvml_power", "core_freq", "temperature"])],
    objective="nvml_energy",
    objective_higher_is_better=False,
)
best = env["best_config"]
print(f"{best['nvml_energy']:.3f} J a launch: {best['time']:.2f} ms at {best['nvml_power']:.0f} W")
