"""Lend this process as a device: the server verifies and times a Python function, as it does a kernel.

It starts a server of its own, or joins the one whose connection file is in KTUNE_BRIDGE.
"""

import numpy as np

from kernel_tuner_bridge import Client


def nearest(distance, points, centres, chunk):
    """A chunk of points at a time, so that the temporary arrays stay in the cache."""
    for start in range(0, len(points), chunk):
        offsets = points[start : start + chunk, None] - centres
        distance[start : start + chunk] = np.sqrt((offsets**2).sum(axis=2).min(axis=1))


rng = np.random.default_rng(0)
points, centres = rng.random((4096, 3)), rng.random((32, 3))
expected = np.linalg.norm(points[:, None] - centres, axis=2).min(axis=1)

with Client() as client:
    results, env = client.tune_function(
        nearest,
        [np.zeros(len(points)), points, centres],
        {"chunk": [16, 128, 1024, 4096]},
        answer=[expected, None, None],
    )

best = env["best_config"]
print(f"Best of {len(results)}: chunk={best['chunk']}, {best['time']:.2f} ms")
