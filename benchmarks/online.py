"""The online example against its own best configuration throughout: python benchmarks/online.py

Both sides make 2,000 steps with 2,048 bodies, and the lowest of three alternating runs counts. The best
configuration is the winner of an offline search. Build time is what a first run, with cold caches, takes
beyond the others, plus the time that the trials spend loading their variants.
"""

import os
import runpy
import tempfile
import time
from pathlib import Path

BODIES, STEPS = 2048, 2000


def main(folder):
    os.environ.update(KTUNE_CACHE_DIR=str(folder), POCL_CACHE_DIR=str(folder / "pocl"))
    import pyopencl as cl

    from kernel_tuner_core import autotune

    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/python/online_nbody.py"))
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    start = example["cloud"](BODIES)

    def run(steps=STEPS, **options):
        started = time.perf_counter()
        with autotune(example["KERNEL"], example["SPACE"], **options) as advance:
            example["simulate"](advance, queue, start, steps)
            queue.finish()
            seconds = time.perf_counter() - started
        loading = sum(tried.outcome.spent.compile for result in advance.results for tried in result.trials)
        return seconds, loading / 1000, advance

    cold, _, first = run(mode="online", database=folder / "tuned.sqlite")
    best = run(1, mode="tune", database=False)[2].results[0].best.configuration
    fixed, online = [], []
    for _ in range(3):
        fixed.append(run(mode="never", default=best, database=False)[0])
        online.append(run(mode="online", database=False)[:2])
    floor, (total, loading) = min(fixed), min(online, key=lambda pair: pair[0] - pair[1])
    print(f"best throughout {floor:.2f} s, {best}")
    print(f"online {total - loading:.2f} s: {100 * ((total - loading) / floor - 1):.1f}% more (at most 15%)")
    print(
        f"build time apart: {loading:.2f} s with warm caches, {cold - total + loading:.2f} s with cold ones"
    )
    second = run(50, mode="online", database=folder / "tuned.sqlite")[2]
    print(f"trials: {first.trials} in the first run, {second.trials} in the second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
