"""A five-point stencil in Fortran, on column-major arrays. The function reports its own time."""

import numpy as np

from kernel_tuner_core import tune_kernel

SOURCE = """
module stencils
  use iso_fortran_env, only: int64, real32, real64
  implicit none
contains
  function smooth(new, old, rows, columns) result(milliseconds)
    integer, intent(in) :: rows, columns
    real(real64), intent(inout) :: new(rows, columns)
    real(real64), intent(in) :: old(rows, columns)
    real(real32) :: milliseconds
    integer(int64) :: start, finish, rate
    integer :: i, j, first

    call system_clock(start, rate)
    do first = 2, rows - 1, strip
      do j = 2, columns - 1
        do i = first, min(first + strip - 1, rows - 1)
          new(i, j) = (old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1)) / 4
        end do
      end do
    end do
    call system_clock(finish)
    milliseconds = 1000.0 * (finish - start) / rate
  end function
end module
"""

rows, columns = 2048, 256
old = np.asfortranarray(np.random.default_rng(0).random((rows, columns)))
expected = np.zeros_like(old)
expected[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) / 4

tune_kernel(
    "smooth",
    SOURCE,
    (rows, columns),
    [np.zeros_like(old), old, np.int32(rows), np.int32(columns)],
    {"strip": [16, 128, 512, 2048]},
    answer=[expected, None, None, None],
    lang="Fortran",
    compiler_options=["-O3"],
)
