"""Launch sizes, as an OpenCL kernel sees them."""

import numpy as np
import pytest

from kernel_tuner_core import Kernel, Problem, TuningError, run_kernel

SOURCE = """
__kernel void sizes(__global int *out, int n) {
    for (int axis = 0; axis < 2; axis++)
        out[axis] = get_num_groups(axis), out[2 + axis] = get_local_size(axis);
}
"""


@pytest.mark.parametrize(
    ("size", "params", "options", "expected"),
    [
        (100, {"block_size_x": 32}, {}, [4, 1, 32, 1]),
        (3, {}, {}, [3, 1, 256, 1]),
        ((100, 9), {"block_size_x": 32, "block_size_y": 2}, {}, [4, 5, 32, 2]),
        (100, {"block_size_x": 32, "tile": 2}, {"grid_div_x": ["block_size_x", "tile"]}, [2, 1, 32, 1]),
        (5, {"block_size_x": 32}, {"grid_div_x": []}, [5, 1, 32, 1]),
        ("tile * 50", {"W": 32, "tile": 2}, {"block_size_names": ["W"]}, [4, 1, 32, 1]),
        (lambda p: (p["W"], 7), {"W": 2}, {"block_size_names": ["W", "W"]}, [1, 4, 2, 2]),
    ],
)
def test_kernel_tuners_rules(size, params, options, expected):
    out, _ = run_kernel("sizes", SOURCE, size, [np.zeros(4, np.int32), 0], params, isolate=False, **options)
    assert out.tolist() == expected


def test_a_kernels_sizes_see_its_scalars_and_cover_every_item():
    kernel = Kernel("sizes", SOURCE, size=("n", "n // W"), group_size=(32, "W"))
    out = Problem(kernel, {"out": np.zeros(4, np.int32), "n": 100}).run({"W": 2})["out"]
    assert out.tolist() == [4, 25, 32, 2]


def test_a_group_that_is_too_large_is_never_launched():
    with pytest.raises(TuningError, match=r"(?s)constraints.*exceeds the device's limit"):
        run_kernel("sizes", SOURCE, 8, [np.zeros(4, np.int32), 0], {"block_size_x": 1 << 20}, isolate=False)
