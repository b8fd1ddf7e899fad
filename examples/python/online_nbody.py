"""Online tuning: a simulation on its own queue and arrays, which finds its best kernel as it runs.

Run it twice. The second run finds the winner in the tuning database and tries nothing.
"""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from kernel_tuner_core import Kernel, autotune

SOURCE = """
__kernel void advance(__global const float4 *bodies, __global float4 *moved, __global float4 *velocities,
                      float dt, int n) {
    int first = get_global_id(0) * BODIES;
    if (first >= n) return;
    float x[BODIES], y[BODIES], z[BODIES], ax[BODIES] = {0}, ay[BODIES] = {0}, az[BODIES] = {0};
    for (int k = 0; k < BODIES; k++) {
        float4 own = bodies[min(first + k, n - 1)];
        x[k] = own.x, y[k] = own.y, z[k] = own.z;
    }
    #pragma unroll UNROLL
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        for (int k = 0; k < BODIES; k++) {
            float dx = other.x - x[k], dy = other.y - y[k], dz = other.z - z[k];
            float squared = dx * dx + dy * dy + dz * dz + 0.01f;
            float pull = other.w / (squared * sqrt(squared));
            ax[k] += pull * dx, ay[k] += pull * dy, az[k] += pull * dz;
        }
    }
    for (int k = 0; k < BODIES && first + k < n; k++) {
        velocities[first + k] += dt * (float4)(ax[k], ay[k], az[k], 0);
        moved[first + k] = bodies[first + k] + dt * velocities[first + k];
    }
}
"""
KERNEL = Kernel("advance", SOURCE, size="(n + BODIES - 1) // BODIES", group_size="GROUP")
SPACE = {"GROUP": [16, 64, 256], "BODIES": [1, 2, 4, 8], "UNROLL": [1, 4]}
DT = 1e-3


def cloud(n):
    """Each row is a position and a mass."""
    bodies = np.random.default_rng(0).uniform(-1, 1, (n, 4)).astype(np.float32)
    bodies[:, 3] = 1 / n
    return bodies


def simulate(advance, queue, start, steps):
    bodies = cl_array.to_device(queue, start)
    moved, velocities = (cl_array.to_device(queue, np.zeros_like(start)) for _ in range(2))
    for _ in range(steps):
        advance(bodies, moved, velocities, DT, len(start))
        bodies, moved = moved, bodies
    return bodies, moved, velocities


def simulate_in_numpy(start, steps):
    positions, masses = start[:, :3].astype(float), start[:, 3]
    velocities = np.zeros_like(positions)
    for _ in range(steps):
        d = positions - positions[:, None]
        velocities += DT * np.einsum("ijk,ij->ik", d, masses * ((d * d).sum(axis=2) + 0.01) ** -1.5)
        positions += DT * velocities
    return positions


if __name__ == "__main__":
    n, steps = map(int, sys.argv[1:] or (512, 50))
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    start = cloud(n)

    advance = autotune(KERNEL, SPACE, mode="online")
    arrays = simulate(advance, queue, start, steps)

    np.testing.assert_allclose(arrays[0].get()[:, :3], simulate_in_numpy(start, steps), atol=1e-4)
    print(f"Best configuration: {advance.configuration(*arrays, DT, n)}, after {advance.trials} trials.")
