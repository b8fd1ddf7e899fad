"""Twenty verified configurations of a KernelAbstractions vector add, against a loop written by hand.

Each run is a new Julia process with one thread, timed from start to exit. The sides alternate, and the
lowest of each is compared, as is the lowest kernel time that each reports. Julia must find
KernelAbstractions, for instance through JULIA_PROJECT.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

JOB = Path(__file__).with_suffix(".jl")
PACKAGE = JOB.parents[1] / "julia" / "KernelTuner.jl"


def julia(*arguments: str | Path) -> str:
    load_path = os.pathsep.join([str(PACKAGE), os.environ.get("JULIA_LOAD_PATH", "")])
    command = ["julia", "--startup-file=no", "--threads=1", *arguments]
    environment = {**os.environ, "JULIA_LOAD_PATH": load_path}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**5, 10**7])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--form", choices=["source", "function"], default="source", help="of the kernel")
    options = parser.parse_args()
    julia("-e", "using KernelAbstractions, KernelTuner")
    for size in options.sizes:
        seconds: dict[str, list[float]] = {"hand": [], options.form: []}
        reported: dict[str, list[float]] = {"hand": [], options.form: []}
        for side in [*seconds] * options.runs:
            started = time.perf_counter()
            reported[side].append(float(julia(JOB, side, str(size))))
            seconds[side].append(time.perf_counter() - started)
        for what, unit, values in (("whole process", "s", seconds), ("best kernel time", "ms", reported)):
            hand, tuner = map(min, values.values())
            print(
                f"n={size}, {what}: hand loop {hand:.3g} {unit}, tuner {tuner:.3g} {unit}, "
                f"ratio {tuner / hand:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
