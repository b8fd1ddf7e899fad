"""A GLSL compute shader with shared memory: one work-group sums each row of a matrix."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """#version 450
layout(local_size_x = LOCAL_SIZE_X) in;
layout(std430, binding = 0) writeonly buffer Totals { float totals[]; };
layout(std430, binding = 1) readonly buffer Matrix { float matrix[]; };
layout(push_constant) uniform Scalars { uint columns; };

shared float partial[LOCAL_SIZE_X];

void main() {
    uint row = gl_WorkGroupID.x, me = gl_LocalInvocationID.x;
    float mine = 0;
    for (uint first = me * run; first < columns; first += LOCAL_SIZE_X * run)
        for (uint i = first; i < min(first + run, columns); i++) mine += matrix[row * columns + i];

    partial[me] = mine;
    for (uint step = LOCAL_SIZE_X / 2; step > 0; step /= 2) {
        barrier();
        if (me < step) partial[me] += partial[me + step];
    }
    if (me == 0) totals[row] = partial[0];
}
"""

rows, columns = 128, 2048
matrix = np.random.default_rng(0).random((rows, columns), dtype=np.float32)

tune_kernel(
    "main",
    SOURCE,
    rows,
    [np.zeros(rows, np.float32), matrix, np.uint32(columns)],
    {"block_size_x": [32, 64, 128], "run": [1, 4]},
    grid_div_x=[],
    answer=[matrix.sum(axis=1), None, None],
)
