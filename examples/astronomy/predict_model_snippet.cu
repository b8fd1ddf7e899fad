// The beam of a phased array: each of its N antennas, at (x, y, z), adds a unit phasor for the
// direction (r1, r2, r3). Three ways for a block to leave the sum's sine part in tar[0] and its cosine
// part in tar[1]. Every block computes the same sum, so a large grid measures throughput.

#include <cub/block/block_reduce.cuh>

#ifndef block_size_x
#define block_size_x 512
#endif

__device__ float2 phasor(int i, float r1, float r2, float r3, const float *x, const float *y, const float *z) {
    float2 result;
    sincosf(r1 * x[i] + r2 * y[i] + r3 * z[i], &result.x, &result.y);
    return result;
}

struct Add {
    __device__ float2 operator()(float2 a, float2 b) const { return make_float2(a.x + b.x, a.y + b.y); }
};

// This thread's share: every block_size_x-th antenna.
__device__ float2 strided_sum(int N, float r1, float r2, float r3, const float *x, const float *y, const float *z) {
    float2 sum = make_float2(0.0f, 0.0f);
    for (int i = threadIdx.x; i < N; i += block_size_x) {
        sum = Add()(sum, phasor(i, r1, r2, r3, x, y, z));
    }
    return sum;
}

// Folds the upper half onto the lower until one value is left. The block need not be a power of two.
__device__ float2 tree_sum(float2 mine) {
    __shared__ float2 partial[block_size_x];
    const int t = threadIdx.x;
    partial[t] = mine;
    __syncthreads();
#pragma unroll
    for (int left = block_size_x; left > 1; left = (left + 1) / 2) {
        const int partner = t + (left + 1) / 2;
        if (partner < left) partial[t] = Add()(partial[t], partial[partner]);
        __syncthreads();
    }
    return partial[0];
}

__device__ void store(float2 total, float *tar) {
    if (threadIdx.x == 0) {
        tar[0] = total.x;
        tar[1] = total.y;
    }
}

// One thread for each antenna, so the block must have at least N threads.
__global__ void kernel_array_beam_slave_sincos_original(int N, float r1, float r2, float r3, const float *x,
                                                        const float *y, const float *z, float *tar) {
    const int i = threadIdx.x;
    store(tree_sum(i < N ? phasor(i, r1, r2, r3, x, y, z) : make_float2(0.0f, 0.0f)), tar);
}

__global__ void sincos_manual(int N, float r1, float r2, float r3, const float *x, const float *y,
                              const float *z, float *tar) {
    store(tree_sum(strided_sum(N, r1, r2, r3, x, y, z)), tar);
}

__global__ void sincos_cub(int N, float r1, float r2, float r3, const float *x, const float *y,
                           const float *z, float *tar) {
    using Reduction = cub::BlockReduce<float2, block_size_x>;
    __shared__ Reduction::TempStorage storage;
    store(Reduction(storage).Reduce(strided_sum(N, r1, r2, r3, x, y, z), Add()), tar);
}
