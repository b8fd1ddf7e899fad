"""What a call through `autotune` costs the host, beyond a bare cuLaunchKernel. Needs a GPU.

The bare launch has its arguments packed beforehand, which no application with changing arrays can do. Both
go through cuda-bindings, in alternating batches that are too short to fill the stream.
"""

import statistics
import sys
import time

import numpy as np

from kernel_tuner_core import BackendUnavailableError, Kernel, autotune
from kernel_tuner_core.backends import cuda
from kernel_tuner_core.backends.cuda.compiler import CudaCompiler
from kernel_tuner_core.measure.variant import Variant

N, BATCH, BATCHES = 256, 200, 100
SOURCE = """
__global__ void axpy(float *y, const float *x, float a, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""


def main():
    try:
        device = cuda.devices()[0]
    except BackendUnavailableError as error:
        sys.exit(str(error))
    from kernel_tuner_core.backends.cuda.bindings_api import call, driver

    class Array:
        shape, dtype = (N,), np.dtype(np.float32)

        def __init__(self):
            self.address = int(call(driver.cuMemAlloc, 4 * N))
            call(driver.cuMemsetD8Async, self.address, 0x3F, 4 * N, 0)
            self.__cuda_array_interface__ = {"shape": (N,), "typestr": "<f4", "data": (self.address, False)}

    call(driver.cuCtxPushCurrent, call(driver.cuDevicePrimaryCtxRetain, 0))
    y, x = Array(), Array()
    binary = CudaCompiler(device).build(Variant("axpy", SOURCE))
    module = call(driver.cuModuleLoadData, binary.data)
    function = call(driver.cuModuleGetFunction, module, binary.notes["entry"].encode())
    values = [np.array(v) for v in (np.uint64(y.address), np.uint64(x.address), np.float32(2), np.int32(N))]
    pointers = np.array([value.ctypes.data for value in values], np.uintp)
    bare = (function, 1, 1, 1, N, 1, 1, 0, 0, pointers.ctypes.data, 0)

    def microseconds(launch, arguments):
        start = time.perf_counter()
        for _ in range(BATCH):
            launch(*arguments)
        spent = time.perf_counter() - start
        call(driver.cuCtxSynchronize)
        return 1e6 * spent / BATCH

    with autotune(Kernel("axpy", SOURCE), {"block_size_x": [N]}, database=False) as axpy:
        launches = [(driver.cuLaunchKernel, bare), (axpy, (y, x, 2.0, N))]
        batches = [[microseconds(*launch) for launch in launches] for _ in range(BATCHES)]
    floor, tuned = map(statistics.median, zip(*batches, strict=True))
    print(f"A bare launch takes {floor:.1f} µs, and a tuned call {tuned - floor:.1f} µs more (goal: 10).")


if __name__ == "__main__":
    main()
