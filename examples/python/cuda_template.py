"""A C++ template kernel with dynamic shared memory. Parameters in its name become template arguments."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
namespace rows {

template <typename T, int Threads>
__global__ void sum(T *totals, const T *matrix, int columns) {
    extern __shared__ unsigned char memory[];
    T *partial = reinterpret_cast<T *>(memory);
    const T *row = matrix + (size_t)blockIdx.x * columns;

    T mine = 0;
    #pragma unroll loop_unroll_factor
    for (int i = threadIdx.x; i < columns; i += Threads) mine += row[i];

    partial[threadIdx.x] = mine;
    for (int half = Threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = partial[0];
}

}
"""

rows, columns = 1024, 8192
matrix = np.random.default_rng(0).random((rows, columns))

tune_kernel(
    "rows::sum<double, block_size_x>",
    SOURCE,
    rows,
    [np.zeros(rows), matrix, np.int32(columns)],
    # A factor of 0 leaves the unrolling to the compiler.
    {"block_size_x": [64, 128, 256, 512, 1024], "loop_unroll_factor": [0, 1, 4, 8]},
    grid_div_x=[],
    smem_args={"size": "block_size_x * 8"},
    answer=[matrix.sum(axis=1), None, None],
)
