"""Two queues: one uploads the next chunk while the other computes on the last."""

import numpy as np

from kernel_tuner_core import Kernel, Problem, tune

SOURCE = """
__kernel void polynomial(__global const float *x, __global float *y, int first, int end) {
    int i = first + get_global_id(0);
    if (i < end) y[i] = (2 * x[i] + 3) * x[i] + 4;
}
"""
COPY, COMPUTE = 0, 1

data = np.random.default_rng(0).random(1 << 20, dtype=np.float32)
expected = (2 * data + 3) * data + 4


def stream(run, configuration):
    chunk = data.size // configuration["CHUNKS"]
    for first in range(0, data.size, chunk):
        arrived = run.upload("x", data[first : first + chunk], offset=first, queue=COPY)
        run.set("first", first)
        run.set("end", first + chunk)
        run.launch("polynomial", size=chunk, queue=COMPUTE, after=[arrived])


problem = Problem(
    Kernel("polynomial", SOURCE, group_size="GROUP"),
    {"x": np.zeros_like(data), "y": np.zeros_like(data), "first": 0, "end": 0},
    launcher=stream,
    answer={"y": expected},
)
best = tune(problem, {"CHUNKS": [1, 4, 16], "GROUP": [64, 256]}).best.configuration

np.testing.assert_allclose(problem.run(best)["y"], expected, rtol=1e-5)
print(f"Best configuration: {best}")
