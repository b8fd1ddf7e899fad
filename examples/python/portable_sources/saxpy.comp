#version 450
layout(local_size_x = LOCAL_SIZE_X) in;
layout(push_constant) uniform Scalars { int n; float a; };
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };

void saxpy() {
    uint first = gl_WorkGroupID.x * block_size_x * per_item + gl_LocalInvocationID.x;
    for (int k = 0; k < per_item; k++) {
        uint i = first + k * block_size_x;
        if (i < n) y[i] += a * x[i];
    }
}
