"""A tiled matrix product, with each variant's registers and spills in its record."""

import numpy as np

SOURCE = """
#define ROWS (block_size_y * tile_y)
#define COLUMNS (block_size_x * tile_x)

__global__ void matmul(float *c, const float *a, const float *b, int n) {
    __shared__ float a_tile[ROWS][depth], b_tile[depth][COLUMNS];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    const int thread = ty * block_size_x + tx, threads = block_size_x * block_size_y;
    float sum[tile_y][tile_x] = {};

    for (int start = 0; start < n; start += depth) {
        for (int i = thread; i < ROWS * depth; i += threads)
            a_tile[i / depth][i % depth] = a[(top + i / depth) * n + start + i % depth];
        for (int i = thread; i < depth * COLUMNS; i += threads)
            b_tile[i / COLUMNS][i % COLUMNS] = b[(start + i / COLUMNS) * n + left + i % COLUMNS];
        __syncthreads();
        for (int k = 0; k < depth; k++)
            for (int y = 0; y < tile_y; y++)
                for (int x = 0; x < tile_x; x++)
                    sum[y][x] += a_tile[ty + y * block_size_y][k] * b_tile[k][tx + x * block_size_x];
        __syncthreads();
    }
    for (int y = 0; y < tile_y; y++)
        for (int x = 0; x < tile_x; x++)
            c[(top + ty + y * block_size_y) * n + left + tx + x * block_size_x] = sum[y][x];
}
"""


def problem(n=2048):
    """The arguments of tune_kernel. `n` is a multiple of 256, the widest tile."""
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    return {
        "kernel_name": "matmul",
        "kernel_source": SOURCE,
        "problem_size": (n, n),
        "arguments": [np.zeros_like(a), a, b, np.int32(n)],
        "tune_params": {
            "block_size_x": [16, 32],
            "block_size_y": [4, 8, 16],
            "tile_x": [1, 2, 4, 8],
            "tile_y": [1, 2, 4, 8],
            "depth": [8, 16, 32],
        },
        "grid_div_x": ["block_size_x", "tile_x"],
        "grid_div_y": ["block_size_y", "tile_y"],
        "restrictions": ["tile_x * tile_y <= 32"],
        "answer": [a @ b, None, None, None],
        "atol": 1e-5 * n,
        "metrics": {"GFLOP/s": lambda record: 2 * n**3 / record["time"] / 1e6},
    }


if __name__ == "__main__":
    from kernel_tuner_core import tune_kernel

    _, env = tune_kernel(**problem())
    best = env["best_config"]
    print(
        f"{best['GFLOP/s']:.0f} GFLOP/s, {best['num_regs']} registers, {best['spill_store_bytes']} B spilled"
    )
