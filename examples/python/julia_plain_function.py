"""Tune a plain Julia function from Python. It needs Julia, and no Julia package."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
function blocked_transpose!(B, A, ::Val{ROWS}, ::Val{COLUMNS}) where {ROWS,COLUMNS}
    m, n = size(A)
    for j0 in 1:COLUMNS:n, i0 in 1:ROWS:m
        for j in j0:min(j0 + COLUMNS - 1, n), i in i0:min(i0 + ROWS - 1, m)
            @inbounds B[j, i] = A[i, j]
        end
    end
end
"""

a = np.random.default_rng(0).random((1024, 1024), np.float32)

results, env = tune_kernel(
    "blocked_transpose!",
    SOURCE,
    a.shape,
    [np.zeros_like(a), a],
    {"ROWS": [4, 16, 64, 1024], "COLUMNS": [1, 8, 64]},
    restrictions=["ROWS * COLUMNS <= 2**13"],
    answer=[a.T, None],
    metrics={"GB/s": lambda p: 2 * a.nbytes / (p["time"] * 1e6)},
    lang="Julia",
    compiler_options=["CPU"],
)

best = env["best_config"]
print(f"Best: ROWS={best['ROWS']}, COLUMNS={best['COLUMNS']}")
