import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "c-client.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def manual(build, tmp_path_factory):
    """The page's project, outside the checkout, against an installed static library."""
    project = tmp_path_factory.mktemp("manual")
    for language, name in {"cmake": "CMakeLists.txt", "cpp": "search.cpp", "c": "job.c"}.items():
        (code,) = re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
        (project / name).write_text(code, encoding="utf-8")
    return build(project, f"-DCMAKE_PREFIX_PATH={build('bridge/c', install=True) / 'installed'}")


def test_the_programs_print_what_their_comments_say(manual, run, core_file):
    assert run(manual / "search", KTUNE_BRIDGE=core_file) == "32 2\n"
    output = run(manual / "job", KTUNE_BRIDGE=core_file)
    assert output.endswith("\n2\n")
    assert "step=3" not in output
    assert "step=4 failed (correctness)" in output


def test_every_public_c_name_is_on_the_page():
    header = (ROOT / "bridge/c/include/ktune.h").read_text(encoding="utf-8")
    names = set(re.findall(r"\bktune_\w+|\bKTUNE_\w+(?=\()", header))
    assert "ktune_connect" in names
    assert names - set(re.findall(r"\w+", PAGE)) == set()
