"""The package's own tests, its examples, and its msgpack against Python's."""

import re
from pathlib import Path

import msgpack
import pytest

TESTS = Path(__file__).parents[2] / "julia" / "KernelTuner.jl" / "test"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("folder", sorted(path.name for path in TESTS.iterdir() if path.is_dir()))
def test_julia_suite(julia, folder):
    # Compiling the tests' own code is most of their time.
    output = julia.run("-O0", TESTS / "runtests.jl", folder)
    if reasons := sorted(set(re.findall(r"^SKIPPED: (.*)", output, re.MULTILINE))):
        pytest.skip(f"The rest passed, but {'; '.join(reasons)}")


@pytest.mark.parametrize("name", ["plain_function", "vector_add", "matmul"])
def test_example(julia, name):
    if name != "plain_function":
        julia.needs("KernelAbstractions")
    output = julia.run(julia.root / "examples" / "julia" / f"{name}.jl")
    assert re.search(r"(\d+) trials in .*: \1 correct", output)
    assert "Best: " in output


def test_msgpack_agrees_with_pythons(julia, tmp_path):
    sizes = [0, 1, 15, 16, 31, 32, 255, 256, 65535, 65536]
    values = [
        [None, True, False, 0.1, -1e300, float("inf"), 2**64 - 1, "é漢🙂"],
        [sign * 2**bits + step for sign in (1, -1) for bits in range(63) for step in (-1, 0, 1)],
        [["x" * n, b"x" * n, [0] * n, dict.fromkeys(map(str, range(n)))] for n in sizes],
    ]
    file = tmp_path / "values"
    file.write_bytes(msgpack.packb([values, 1.5]).replace(msgpack.packb(1.5), b"\xca\x3f\xc0\0\0"))
    script = "using KernelTuner: Wire; write(ARGS[1], Wire.pack(Wire.unpack(read(ARGS[1]))))"
    julia.run("-e", script, file)
    assert msgpack.unpackb(file.read_bytes()) == [values, 1.5]
