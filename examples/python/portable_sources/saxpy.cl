__kernel void saxpy(int n, float a, __global const float *x, __global float *y) {
    int first = get_group_id(0) * block_size_x * per_item + get_local_id(0);
    for (int k = 0; k < per_item; k++) {
        int i = first + k * block_size_x;
        if (i < n) y[i] += a * x[i];
    }
}
