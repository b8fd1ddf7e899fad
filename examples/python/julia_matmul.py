"""Tune a tiled KernelAbstractions matrix product, which lies in a file, from Python."""

from pathlib import Path

import numpy as np

from kernel_tuner_core import tune_kernel

n = 256
a, b = np.random.default_rng(0).random((2, n, n), np.float32)

results, env = tune_kernel(
    "matmul!",
    Path(__file__).parents[1] / "julia" / "matmul_kernel.jl",
    (n, n),
    [np.zeros_like(a), a, b],
    {"TILE": [4, 8, 16, 32]},
    block_size_names=["TILE", "TILE"],
    answer=[a @ b, None, None],
    metrics={"GFLOP/s": lambda p: 2 * n**3 / (p["time"] * 1e6)},
)

print(f"Best: TILE={env['best_config']['TILE']}")
