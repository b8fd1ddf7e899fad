"""Tune a KernelAbstractions vector add from Python."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
using KernelAbstractions

@kernel function vector_add!(c, @Const(a), @Const(b), ::Val{ITEMS} = Val(1)) where {ITEMS}
    item = @index(Global)
    for i in (item-1)*ITEMS+1:min(item * ITEMS, length(c))
        @inbounds c[i] = a[i] + b[i]
    end
end
"""

n = 1_000_000
a, b = np.random.default_rng(0).random((2, n), np.float32)

results, env = tune_kernel(
    "vector_add!",
    SOURCE,
    n,
    [np.zeros_like(a), a, b],
    {"block_size_x": [64, 256], "ITEMS": [1, 4, 16]},
    grid_div_x=["block_size_x", "ITEMS"],
    answer=[a + b, None, None],
)

best = env["best_config"]
print(f"Best: block_size_x={best['block_size_x']}, ITEMS={best['ITEMS']}")
