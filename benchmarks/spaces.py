"""How fast search spaces are built and sampled.

Building: the hub's gemm and hotspot spaces, from parameters and restriction texts to the full list of valid
configurations. Each side runs in a fresh process, so nothing is cached, and imports are not timed. The sides
alternate, and the lowest CPU time of each is kept. Both work in one thread, and only that thread is timed,
because OpenBLAS's threads spin for a while after NumPy is imported. Both must find the same size.

Sampling: 30 parameters of 10 values, 10^30 points, under several kinds of restriction. Time runs from the
constructor to the 100th valid sample, and memory is the peak of the whole process.

    python benchmarks/spaces.py HUB --peer-python PYTHON_WITH_KERNEL_TUNER
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from kernel_tuner_core.space import Expression

_MEASURE = """
import json, resource, sys, time
{imports}
parameters, restrictions = json.load(sys.stdin)
started = time.thread_time()
count = {work}
seconds = time.thread_time() - started
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, count, peak / 1e6]))
"""
_IMPORT = "from kernel_tuner_core.space import SearchSpace"
BUILD = _MEASURE.format(imports=_IMPORT, work="len(SearchSpace(parameters, restrictions).rows)")
SAMPLE = _MEASURE.format(imports=_IMPORT, work="len(SearchSpace(parameters, restrictions).sample(100, 0))")
PEER_BUILD = _MEASURE.format(
    imports="from kernel_tuner.searchspace import Searchspace",
    work="Searchspace(parameters, restrictions, max_threads=1024).size",
)

HUGE = {f"p{i}": list(range(1, 11)) for i in range(30)}
HUGE_RESTRICTIONS = {
    "a few, as in a kernel": ["32 <= p0 * p1 * p2 <= 256", "p3 % p4 == 0", "p5 * p0 + p6 * p1 <= 64"],
    "15 tight pairs": [f"p{i} * p{i + 1} == 36" for i in range(0, 30, 2)],
    "a loose sum of all": [" + ".join(HUGE) + " <= 160"],
    "an exact sum of all": [" + ".join(HUGE) + " == 50"],
    "a tight product of all": ["256 <= " + " * ".join(HUGE) + " <= 1024"],
    "all in order": [f"p{i} <= p{i + 1}" for i in range(29)],
}


def measure(python: str, code: str, space: Any) -> list[float]:
    output = subprocess.check_output([python, "-c", code], input=json.dumps(space), text=True)
    return list(json.loads(output.splitlines()[-1]))


def hub_space(hub: Path, kernel: str) -> tuple[dict[str, Any], list[str]]:
    described = json.loads(next((hub / "t1").glob(f"{kernel}*.json")).read_bytes())["ConfigurationSpace"]
    parameters = {entry["Name"]: Expression(entry["Values"])({}) for entry in described["TuningParameters"]}
    return parameters, [condition["Expression"] for condition in described["Conditions"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("hub", type=Path, help="the benchmark hub's folder, which holds t1/")
    parser.add_argument("--peer-python", required=True, help="a Python that has Kernel Tuner")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    print("| Space | Configurations | Ours | Kernel Tuner | Times faster |\n| --- | --- | --- | --- | --- |")
    for kernel in ("gemm", "hotspot"):
        space = hub_space(arguments.hub, kernel)
        runs = [
            (measure(sys.executable, BUILD, space), measure(arguments.peer_python, PEER_BUILD, space))
            for _ in range(arguments.repeats)
        ]
        (ours, size, _), (peer, peer_size, _) = map(min, zip(*runs, strict=True))
        if size != peer_size:
            sys.exit(f"{kernel}: we list {size} configurations and Kernel Tuner lists {peer_size}.")
        print(f"| {kernel} | {size:,} | {1000 * ours:.1f} ms | {1000 * peer:.0f} ms | {peer / ours:.0f} |")

    print("\n| Restrictions on 10^30 points | Samples | Time | Peak memory |\n| --- | --- | --- | --- |")
    for label, restrictions in HUGE_RESTRICTIONS.items():
        seconds, count, megabytes = min(
            measure(sys.executable, SAMPLE, (HUGE, restrictions)) for _ in range(arguments.repeats)
        )
        print(f"| {label} | {count} | {seconds:.3f} s | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
