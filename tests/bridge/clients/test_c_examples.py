import re

import pytest


@pytest.fixture(scope="module")
def examples(build):
    """Against an installed shared library. The other tests use a static one, through add_subdirectory."""
    prefix = build("bridge/c", "-DBUILD_SHARED_LIBS=ON", install=True) / "installed"
    return build("examples/cpp", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_REQUIRE_FIND_PACKAGE_ktune=ON")


def test_the_opencl_job_verifies_every_variant(examples, run):
    output = run(examples / "opencl_job")
    assert re.search(r"^Best: block_size_x=(64|256), per_item=[18], ", output, re.MULTILINE)
    assert "failed" not in output


def test_the_online_example_computes_the_right_result(examples, run):
    assert re.fullmatch(r"Best: rows=\d+, columns=\d+. The result is right.\n", run(examples / "online_heat"))


def test_the_c_example_conforms_to_the_protocol(examples, run):
    run("ktune-bridge", "--check", examples / "ask_tell")
