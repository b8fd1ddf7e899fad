"""A blur with its weights in constant memory. Is the image better read from a texture or a plain array?"""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
__constant__ float weights[5][5];
__constant__ cudaTextureObject_t picture;

__global__ void blur(float *blurred, const float *image, int n) {
    const int x = blockIdx.x * block_size_x + threadIdx.x, y = blockIdx.y * block_size_y + threadIdx.y;
    if (x >= n || y >= n) return;
    float sum = 0;
    for (int j = -2; j <= 2; j++) {
        for (int i = -2; i <= 2; i++) {
#if use_texture
            const float pixel = tex2D<float>(picture, x + i + 0.5f, y + j + 0.5f);
#else
            const float pixel = image[min(max(y + j, 0), n - 1) * n + min(max(x + i, 0), n - 1)];
#endif
            sum += weights[j + 2][i + 2] * pixel;
        }
    }
    blurred[y * n + x] = sum;
}
"""

n = 2048
image = np.random.default_rng(0).random((n, n), np.float32)
weights = (np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256).astype(np.float32)
padded = np.pad(image, 2, mode="edge")
expected = sum(weights[j, i] * padded[j : j + n, i : i + n] for j in range(5) for i in range(5))

tune_kernel(
    "blur",
    SOURCE,
    (n, n),
    [np.zeros_like(image), image, np.int32(n)],
    {"block_size_x": [16, 32, 64], "block_size_y": [4, 8, 16], "use_texture": [0, 1]},
    cmem_args={"weights": weights},
    texmem_args={"picture": {"array": image, "address_mode": "clamp"}},
    answer=[expected, None, None],
)
