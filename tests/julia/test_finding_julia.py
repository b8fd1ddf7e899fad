import json
import shutil

import pytest

from kernel_tuner_core import ProblemError, run_kernel
from kernel_tuner_core.backends.julia.installation import find_julia
from kernel_tuner_core.errors import BackendUnavailableError


@pytest.fixture(autouse=True)
def _nothing_set_up(monkeypatch, tmp_path):
    for name in ("KTUNE_JULIA", "JULIA_PROJECT", "PYTHON_JULIACALL_EXE", "PYTHON_JULIACALL_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHON_JULIAPKG_PROJECT", str(tmp_path))


def test_without_julia_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BackendUnavailableError, match="conda install"):
        find_julia()


@pytest.mark.parametrize(
    ("program", "cause"), [("/no/julia", "cannot be run"), (shutil.which("false"), "1.11")]
)
def test_a_broken_julia(monkeypatch, program, cause):
    monkeypatch.setenv("KTUNE_JULIA", program)
    with pytest.raises(BackendUnavailableError, match=cause):
        run_kernel("f", "f() = 1", 1, [], {}, lang="Julia")


def test_juliacalls_own_julia_is_used_for_its_own_project_only(tmp_path):
    (tmp_path / "pyjuliapkg").mkdir()
    (tmp_path / "pyjuliapkg" / "meta.json").write_text(json.dumps({"executable": "/its/julia"}))
    assert (find_julia().executable, find_julia().project) == ("/its/julia", str(tmp_path))
    assert not find_julia(tmp_path.parent).embeddable


@pytest.mark.parametrize("settings", [{"project": "/no/such/project"}, {"threads": 0}, {"threads": "many"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ProblemError, match=f"julia_{next(iter(settings))}"):
        find_julia(**settings)
