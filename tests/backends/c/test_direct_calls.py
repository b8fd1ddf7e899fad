"""`autotune` calls a host function on the caller's own arrays wherever their layout allows."""

import shutil

import numpy as np
import pytest

from kernel_tuner_core import Kernel, ProblemError, autotune

needs_gfortran = pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
AXPY = """
void axpy(float *y, const float *x, unsigned long *seen, float a, int n) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
    seen[0] = (unsigned long)y, seen[1] = (unsigned long)x;
}
"""


def wrapped(name, source, **options):
    return autotune(Kernel(name, source, **options), {"unused": [0]}, mode="never", database=False)


@pytest.fixture(scope="module")
def axpy():
    with wrapped("axpy", AXPY) as function:
        yield function


def ran_in_place(axpy, y, x, a=2.0):
    seen, expected = np.zeros(2, np.uint64), y + np.float32(a) * x
    axpy(y, x, seen, a, y.size)
    np.testing.assert_array_equal(y, expected)
    return seen.tolist() == [y.ctypes.data, x.ctypes.data]


def test_each_call_works_on_its_own_arrays_and_numbers(axpy):
    for a in (2.0, 3, np.float64(0.5), np.int8(-1)):
        assert ran_in_place(axpy, np.ones(6, np.float32), np.arange(7, dtype=np.float32)[1:], a)


def test_a_read_only_array_is_not_copied_for_a_pointer_to_const(axpy):
    assert ran_in_place(axpy, np.ones(6, np.float32), np.frombuffer(b"\0\0\x80?" * 6, np.float32))


@pytest.mark.parametrize(
    "x",
    [
        np.arange(12, dtype=np.float32).reshape(2, 6)[:, ::2],
        np.arange(6, dtype=np.float32).reshape(3, 2).T,
        np.arange(6, dtype=">f4").reshape(2, 3),
    ],
    ids=["strided", "transposed", "byte-swapped"],
)
@pytest.mark.filterwarnings("ignore:Argument 1 lies in memory by columns")
def test_any_other_layout_goes_through_a_copy(axpy, x):
    assert not ran_in_place(axpy, np.ones((2, 3), np.float32), x)


def test_a_number_that_does_not_fit_is_refused_on_any_call(axpy):
    y = np.ones(1, np.float32)
    axpy(y, y, np.zeros(2, np.uint64), 1.0, 1)
    with pytest.raises(ProblemError, match=r"int n\) cannot hold 4294967297"):
        axpy(y, y, np.zeros(2, np.uint64), 1.0, 2**32 + 1)
    assert y == 2


def test_structures_pass_by_value_and_in_arrays():
    pair = np.dtype([("i", "i1"), ("d", "f8")], align=True)
    source = "struct P { char i; double d; }; void put(P *to, P p, bool twice) { to[twice] = to[0] = p; }"
    to = np.zeros(2, pair)
    with wrapped("put", source) as put:
        put(to, np.array((3, 0.5), pair)[()], True)
    assert to.tolist() == [(3, 0.5)] * 2


@needs_gfortran
def test_fortran_takes_columns_and_scalars_by_reference():
    source = """
    subroutine f(a, seen, x, j)
        real(8) :: a(2, 3), x
        integer(8) :: seen(1)
        integer, value :: j
        a(1, j) = x
        seen(1) = loc(a)
    end subroutine"""
    a, seen = np.zeros((2, 3), order="F"), np.zeros(1, np.int64)
    with wrapped("f", source, language="Fortran", arguments=["a", "seen", "x", "j"]) as f:
        f(a, seen, 1.5, 3)
        f(a, seen, 2.5, 2)
    assert a.tolist() == [[0, 2.5, 1.5], [0, 0, 0]]
    assert seen == a.ctypes.data


def test_fast_math_does_not_reach_the_application():
    tiny = np.array([1e-40], np.float32)
    with wrapped("axpy", AXPY, options=["-ffast-math"]) as axpy:
        assert ran_in_place(axpy, np.ones(2, np.float32), np.ones(2, np.float32))
    assert (tiny * 1).view(np.uint32) != 0
