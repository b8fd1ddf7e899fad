"""Tune what you time yourself, here the blocks of a NumPy transpose. The server suggests and verifies.

It starts a server of its own, or joins the one whose connection file is in KTUNE_BRIDGE.
"""

import time

import numpy as np

from kernel_tuner_bridge import Client
from kernel_tuner_core import stop


def transpose(out, matrix, rows, columns):
    for i in range(0, matrix.shape[0], rows):
        for j in range(0, matrix.shape[1], columns):
            out[j : j + columns, i : i + rows] = matrix[i : i + rows, j : j + columns].T


matrix = np.random.default_rng(0).random((1024, 1024))
sizes = [16, 32, 64, 128, 256, 512, 1024]

with Client() as client:
    search = client.search(
        {"rows": sizes, "columns": sizes},
        restrictions=["rows * columns >= 1024"],
        stop=stop.Trials(15),
        answer=[matrix.T],
        exclusive=True,  # Nothing else on the server's machine is measured during a trial.
    )
    for trial in search:
        out, times = np.zeros_like(matrix), []
        for _ in range(5):
            started = time.perf_counter()
            transpose(out, matrix, **trial.configuration)
            times.append(1000 * (time.perf_counter() - started))
        search.tell(trial, times, outputs=[out])
    results, env = search.close()

best = env["best_config"]
print(f"Best of {len(results)}: rows={best['rows']}, columns={best['columns']}, {best['time']:.2f} ms")
