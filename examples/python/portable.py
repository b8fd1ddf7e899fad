"""One problem on CUDA, OpenCL or Vulkan. Only the source differs, and the language is told from it.

python portable.py [cuda | opencl | vulkan]
"""

import argparse
from pathlib import Path

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCES = {"cuda": "saxpy.cu", "opencl": "saxpy.cl", "vulkan": "saxpy.comp"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("api", nargs="?", choices=SOURCES, default="vulkan")
source = Path(__file__).parent / "portable_sources" / SOURCES[parser.parse_args().api]

n = 1_000_000
a = np.float32(2.5)
x, y = np.random.default_rng(0).random((2, n), dtype=np.float32)

tune_kernel(
    "saxpy",
    source,
    n,
    [np.int32(n), a, x, y],
    {"block_size_x": [64, 128, 256], "per_item": [1, 4]},
    grid_div_x=["block_size_x", "per_item"],
    answer=[None, None, None, y + a * x],
)
