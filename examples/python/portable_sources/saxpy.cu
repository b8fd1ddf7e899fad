__global__ void saxpy(int n, float a, const float *x, float *y) {
    int first = blockIdx.x * block_size_x * per_item + threadIdx.x;
    for (int k = 0; k < per_item; k++) {
        int i = first + k * block_size_x;
        if (i < n) y[i] += a * x[i];
    }
}
