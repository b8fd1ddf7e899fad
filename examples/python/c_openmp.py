"""A blocked transpose in C with OpenMP. The function returns nothing, so the tuner times it."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
void transpose(float *out, const float *in, int n) {
    #pragma omp parallel for num_threads(threads)
    for (int top = 0; top < n; top += tile)
        for (int left = 0; left < n; left += tile)
            for (int i = top; i < top + tile && i < n; i++)
                for (int j = left; j < left + tile && j < n; j++)
                    out[j * n + i] = in[i * n + j];
}
"""

n = 1000
matrix = np.random.default_rng(0).random((n, n), dtype=np.float32)

tune_kernel(
    "transpose",
    SOURCE,
    n,
    [np.zeros_like(matrix), matrix, np.int32(n)],
    {"tile": [8, 32, 128], "threads": [1, 2]},
    answer=[matrix.T, None, None],
    compiler_options=["-O3", "-march=native"],
)
