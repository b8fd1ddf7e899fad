"""Which of three reductions sums a radio telescope's beam fastest, and at what block size?"""

from pathlib import Path

import numpy as np

from kernel_tuner_core import tune_kernel

ANTENNAS = 500
BLOCKS = 100_000
BLOCK_SIZES = {
    "kernel_array_beam_slave_sincos_original": [ANTENNAS],
    "sincos_manual": [32, 64, 128, 256, 512, 1024],
    "sincos_cub": list(range(32, 1025, 32)),
}

direction = np.array([0.2, 0.5, 0.8], np.float32)
positions = np.random.default_rng(0).random((3, ANTENNAS), np.float32)
phase = direction.astype(np.float64) @ positions
beam = np.array([np.sin(phase).sum(), np.cos(phase).sum()], np.float32)

for kernel, sizes in BLOCK_SIZES.items():
    _, env = tune_kernel(
        kernel,
        Path(__file__).with_name("predict_model_snippet.cu"),
        BLOCKS,
        [np.int32(ANTENNAS), *direction, *positions, np.zeros(2, np.float32)],
        {"block_size_x": sizes},
        grid_div_x=[],  # The problem size counts blocks, not threads.
        answer=[None] * 7 + [beam],
        quiet=True,
    )
    best = env["best_config"]
    print(f"{kernel}: {best['time']:.3f} ms with {best['block_size_x']} threads")
