"""A verified C sweep, against Kernel Tuner: a blocked 512 x 512 matrix product in 24 configurations.

sweeps.py says how it is timed.

The ratio depends on where the time goes, so there are two kernels. The textbook one has a dot product as
its inner loop, and launches take most of the sweep. The vectorised one has its two inner loops exchanged,
runs several times faster, and leaves the sweep to the compiler.
"""

from sweeps import main

PROBLEM = '''
SOURCE = """
#include <time.h>

static double now() {
    timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

extern "C" float matmul(float *__restrict__ c, const float *a, const float *b, int n) {
    double start = now();
    for (int i = 0; i < n * n; i++) c[i] = 0;
    for (int i0 = 0; i0 < n; i0 += tile_i)
        for (int k0 = 0; k0 < n; k0 += tile_k)
            for (int j0 = 0; j0 < n; j0 += tile_j)
                for (int i = i0; i < i0 + tile_i; i++)
                    INNER_LOOPS
                        c[i * n + j] += a[i * n + k] * b[k * n + j];
    return now() - start;
}
"""

n = 512
a, b = np.random.default_rng(0).random((2, n, n), dtype=np.float32)
parameters = {"tile_i": [16, 64], "tile_j": [32, 64, 128, 256], "tile_k": [8, 32, 128]}

def tune(parameters, **options):
    return tune_kernel(
        "matmul", SOURCE, n, [np.zeros_like(a), a, b, np.int32(n)], parameters, lang="C", quiet=True,
        answer=[a @ b, None, None, None], atol=1e-2, compiler_options=["-O3"], **options)
'''

OVER_J = "for (int j = j0; j < j0 + tile_j; j++)"
OVER_K = "for (int k = k0; k < k0 + tile_k; k++)"
KERNELS = {"textbook": f"{OVER_J} {OVER_K}", "vectorised": f"{OVER_K} {OVER_J}"}


if __name__ == "__main__":
    problems = {name: PROBLEM.replace("INNER_LOOPS", code) for name, code in KERNELS.items()}
    main(__doc__, problems, goal=1.5)
