"""A report of 100,000 records. The target: written in 10 s, under 10 MB, and usable in the browser.

The cache is made up: eight parameters in random order, seven samples a trial, three further values with
noise that does not compress, and one trial in ten failed with a compiler's message. The time is that of the
whole `ktune report` process, beside a floor: a process that only parses the same JSON. If `chromium` is on
the PATH, it then opens the page, and the times to draw it, to sort the table and to filter it are taken.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kernel_tuner_core.search.outcome import Outcome, Spent, Status
from kernel_tuner_core.storage.recorded import Recorded
from kernel_tuner_core.storage.writing import write_results

PARAMETERS = {
    "block_size_x": tuple(range(16, 513, 16)),
    "block_size_y": (1, 2, 4, 8, 16),
    "tile_x": (1, 2, 3, 4, 6, 8),
    "tile_y": (1, 2, 3, 4, 6, 8),
    "unroll": (1, 2, 4, 8, 16),
    "vector": (1, 2, 4, 8),
    "layout": ("rows", "columns", "tiles", "morton"),
    "staged": (False, True),
}
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TIMED_IN_PAGE = """() => {
  const timed = (act) => {
    const start = performance.now();
    act();
    document.body.offsetHeight; // Forces the layout.
    return performance.now() - start;
  };
  const input = document.querySelector(".trials input");
  return [
    timed(() => document.querySelectorAll(".trials th button")[7].click()),
    timed(() => { input.value = "morton time<3"; input.dispatchEvent(new Event("input")); }),
  ];
}"""


def write_cache(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    shape = [len(values) for values in PARAMETERS.values()]
    rows = np.transpose(np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape))
    effects = sum(rng.normal(0, 0.5 / (1 + at), size)[rows[:, at]] for at, size in enumerate(shape))
    samples = np.exp(1 + effects[:, None] + rng.normal(0, 0.05, (count, 7))).tolist()
    trials = []
    for number, (row, times) in enumerate(zip(rows.tolist(), samples, strict=True)):
        configuration = {name: values[at] for (name, values), at in zip(PARAMETERS.items(), row, strict=True)}
        spent, middle = Spent(900 * times[0], 3.0, sum(times), 0.2, 0.1), sorted(times)[3]
        if number % 10 == 0:
            message = (
                f"ptxas error   : Entry function 'gemm' uses too much shared data ({number:#x} bytes)\n" * 3
            )
            outcome = Outcome(Status.COMPILE, message=message, spent=spent)
        else:
            values = {
                "time": middle,
                "GFLOP/s": 1e4 / middle,
                "power": 99 * times[1],
                "energy": middle * times[2],
            }
            outcome = Outcome(Status.CORRECT, values, tuple(times), spent=spent)
        trials.append((configuration, outcome))
    write_results(Recorded(PARAMETERS, trials, path, "a made-up device", "gemm"), path)


def timed(*arguments: str | Path) -> tuple[float, float]:
    """Wall and CPU seconds of a Python process."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def browse(page: Path, chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[aria-busy=false]")
        drawn = time.perf_counter() - start
        sorting, filtering = tab.evaluate(TIMED_IN_PAGE)
        print(f"Chromium: drawn in {drawn:.1f} s, sorted in {sorting:.0f} ms, filtered in {filtering:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Leave the cache and the page here.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        cache, page = folder / "cache.json", folder / "report.html"
        write_cache(cache, arguments.records)
        wall, cpu = timed("-m", "kernel_tuner_core.cli", "report", cache, "-o", page)
        _, floor = timed("-c", "import json, sys; json.load(open(sys.argv[1]))", cache)
        print(f"{arguments.records:,} records, {cache.stat().st_size / 1e6:.0f} MB of JSON")
        print(f"Written in {wall:.1f} s ({cpu:.1f} s of CPU, {cpu / floor:.1f} times parsing the JSON)")
        print(f"The page is {page.stat().st_size / 1e6:.1f} MB")
        if chromium := shutil.which("chromium"):
            browse(page, chromium)
        else:
            print("There is no chromium on the PATH, so the page was not opened.")


if __name__ == "__main__":
    main()
