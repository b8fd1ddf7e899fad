"""How long `ktune --help` takes, as a ratio to `python -c 'import numpy'`. The target is at most 2.

The two commands run in turns, after one run each to fill the caches. The medians are compared, of the wall
time and of the CPU time, which a busy machine disturbs less.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median


def timed(command: list[str]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=21)
    repeats = parser.parse_args().repeats
    commands = [
        [str(Path(sys.executable).with_name("ktune")), "--help"],
        [sys.executable, "-c", "import numpy"],
    ]
    rounds = [[timed(command) for command in commands] for _ in range(1 + repeats)][1:]
    for clock, name in enumerate(("wall", "CPU")):
        ours, floor = (median(turn[at][clock] for turn in rounds) for at in range(2))
        print(f"{name}: ktune --help {ours:.3f} s, import numpy {floor:.3f} s, ratio {ours / floor:.2f}")


if __name__ == "__main__":
    main()
