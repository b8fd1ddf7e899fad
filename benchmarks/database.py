"""The tuning database under eight writers, some killed midway, and a look-up among 100,000 entries.

No result that a writer saw committed may be lost, and the median look-up may take 1 ms. The floor is the same
query on an open connection, with nothing decoded.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

from kernel_tuner_core.search.outcome import Outcome, Status
from kernel_tuner_core.storage.database import Database, Entry, Key
from kernel_tuner_core.storage.database.sqlite_file import SqliteFile

TRIALS = [
    ({"block_size_x": 32 * n, "block_size_y": 4, "tile": n % 4}, Outcome(Status.CORRECT, {"time": 1 + n / 7}))
    for n in range(128)
]


def key_of(kernel: int, size: int) -> Key:
    return Key(f"{kernel:016x}", "NVIDIA A100", "12.4", f"float32[{size}]", "cd753abba63f25d6")


def write_forever(path: Path, writer: int, receipts: int) -> None:
    warnings.simplefilter("error")
    database = Database(path)
    for size in itertools.count():
        database.remember(key_of(writer, size), "kernel", {"size": size}, 1.0, TRIALS)
        os.write(receipts, f"{writer} {size}\n".encode())


def killed_writers(folder: Path, seconds: float) -> None:
    path, log = folder / "shared.sqlite", folder / "receipts"
    receipts, numbers = os.open(log, os.O_CREAT | os.O_WRONLY | os.O_APPEND), itertools.count()

    def started() -> multiprocessing.Process:
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=write_forever, args=(path, next(numbers), receipts), daemon=True)
        process.start()
        return process

    writers, ended, end = [started() for _ in range(8)], [], time.monotonic() + seconds
    while writers:
        time.sleep(0.05)
        ended.append(victim := writers.pop(random.randrange(len(writers))))
        victim.kill()
        victim.join()
        if time.monotonic() < end:
            writers.append(started())
    committed = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
    stored = {entry.key: entry.configuration for entry in Database(path).entries()}
    lost = sum(stored.get(key_of(writer, size)) != {"size": size} for writer, size in committed)
    failed = sum(process.exitcode != -9 for process in ended)
    with closing(sqlite3.connect(path)) as connection:
        (integrity,) = connection.execute("PRAGMA integrity_check").fetchone()
    print(
        f"8 writers, {len(ended)} kills: {len(committed)} results committed, {lost} lost, "
        f"{failed} writers failed, integrity {integrity}"
    )


def look_ups(folder: Path, count: int) -> None:
    path, keys = folder / "large.sqlite", [key_of(n % 100, n) for n in range(count)]
    wanted = random.sample(keys, 1000)
    # The entries that are looked up are as large as an entry gets. The rest are small, to spare the disk.
    small, full = (Entry.of_run(keys[0], "kernel", TRIALS[0][0], 1.0, TRIALS[:n]) for n in (4, len(TRIALS)))
    SqliteFile(path).put(
        [replace(small, key=key) for key in keys] + [replace(full, key=key) for key in wanted]
    )
    database, query = (
        Database(path),
        f"SELECT * FROM entry WHERE {' AND '.join(f'{p} = ?' for p in Key._fields)}",
    )
    ours, floor = [], []
    with closing(sqlite3.connect(path)) as connection:
        for key in wanted:
            start = time.perf_counter()
            entry = database.lookup(key)
            middle = time.perf_counter()
            connection.execute(query, key).fetchall()
            floor.append((time.perf_counter() - middle) * 1e3)
            ours.append((middle - start) * 1e3)
            assert entry.key == key
    print(
        f"look-up among {count:,} entries: median {median(ours):.3f} ms, 99th percentile "
        f"{quantiles(ours, n=100)[-1]:.3f} ms, {median(ours) / median(floor):.1f} times the bare query"
    )
    start = time.perf_counter()
    database.near(key_of(0, count))
    print(f"nearest of one kernel's {count // 100:,} entries: {(time.perf_counter() - start) * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="how long the writers go on")
    parser.add_argument("--entries", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        killed_writers(Path(folder), options.seconds)
        look_ups(Path(folder), options.entries)


if __name__ == "__main__":
    main()
