"""What a tuned call costs beyond the bare launch, in Python: python benchmarks/tuned_call.py

Both sides launch the same tiny kernel, in alternating rounds. The figure is the difference of their medians.
"""

import time
from statistics import median

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from kernel_tuner_core import Kernel, autotune

SOURCE = """
__kernel void saxpy(__global float *y, __global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}
"""
N = 64


def microseconds(launch, queue):
    # The gate holds the device back, so that its threads do not compete with the calls being timed.
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, [gate])
    started = time.perf_counter()
    for _ in range(200):
        launch()
    elapsed = time.perf_counter() - started
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    return 1e6 * elapsed / 200


def main():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    y, x = (cl_array.to_device(queue, np.ones(N, np.float32)) for _ in range(2))
    tuned = autotune(Kernel("saxpy", SOURCE, size="n"), {"block_size_x": [16, 64]}, database=False)
    tuned(y, x, 2.0, N)
    group = (tuned.configuration(y, x, 2.0, N)["block_size_x"],)
    bare = cl.Program(queue.context, SOURCE).build().saxpy
    bare.set_scalar_arg_dtypes([None, None, np.float32, np.int32])
    sides = (lambda: bare(queue, (N,), group, y.data, x.data, 2.0, N), lambda: tuned(y, x, 2.0, N))
    rounds = [[microseconds(side, queue) for side in sides] for _ in range(100)]
    floor, ours = map(median, zip(*rounds, strict=True))
    print(f"bare launch {floor:.1f} µs, tuned call {ours:.1f} µs: {ours - floor:.1f} µs more (at most 10)")


if __name__ == "__main__":
    main()
