import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kernel_tuner_core import ProblemError
from kernel_tuner_core.cli import app
from kernel_tuner_core.storage.database import Database, Key


@pytest.fixture(autouse=True)
def _database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KTUNE_CACHE_DIR", str(tmp_path / "cache"))
    for name, device in [("stencil", "NVIDIA A100"), ("stencil", "AMD MI250"), ("sum\x1b[2J", "NVIDIA A100")]:
        Database().remember(Key(name, device, "1", "float32[8]", "s"), name, {"block": 64}, 0.25)


def db(*words):
    return CliRunner().invoke(app, ["db", *words], catch_exceptions=False)


def listed(*words):
    return json.loads(db("list", "--json", *words).stdout)["entries"]


def test_list_prints_one_harmless_line_for_each_entry():
    heading, *lines = db("list").stdout.splitlines()
    assert heading.split()[:3] == ["id", "kernel", "device"]
    assert [line.split()[0] for line in lines] == [entry["id"] for entry in listed()]
    assert lines[0].endswith("0.25 ms  block=64")
    assert "sum?[2J" in lines[2]
    assert [entry["device"] for entry in listed("--name", "stencil", "--device", "a100")] == ["NVIDIA A100"]


def test_remove_takes_ids_filters_or_all():
    first, _, last = listed()
    assert json.loads(db("remove", first["id"], "--json").stdout)["removed"] == [first["id"]]
    db("remove", "--name", "stencil")
    assert listed() == [last]
    db("remove", "--all")
    assert listed() == []


def test_a_mistake_removes_nothing():
    assert db("remove").exit_code == db("remove", "--name", "").exit_code == 2
    assert db("remove", "--all", "--name", "stencil").exit_code == 2
    for words, cause in [
        ([listed()[0]["id"], "nonsense"], "no entry 'nonsense'"),
        (["--name", "stencl"], "Did you mean 'stencil'"),
        (["--device", "H100"], "the device 'H100'"),
        (["--all", "--database", "missing.sqlite"], "no such file"),
    ]:
        with pytest.raises(ProblemError, match=cause):
            db("remove", *words)
    assert len(listed()) == 3


def test_export_and_import_carry_entries_to_another_database():
    assert json.loads(db("export", "a100.toml", "--device", "A100", "--json").stdout)["entries"] == 2
    db("import", "a100.toml", "--database", "other.sqlite")
    assert listed("-d", "other.sqlite") == listed("-d", "a100.toml") == listed("--device", "A100")
    db("import", "cache/tuning.sqlite", "--database", "other.sqlite")
    assert listed("-d", "other.sqlite") == listed()


def test_export_replaces_a_file_only_when_told_to():
    Path("tuned.toml").write_text("mine")
    with pytest.raises(ProblemError, match="--force"):
        db("export", "tuned.toml")
    with pytest.raises(ProblemError, match=r"ends in \.toml"):
        db("export", "tuned.json")
    assert Path("tuned.toml").read_text() == "mine"
    db("export", "tuned.toml", "--force")
    assert len(listed("-d", "tuned.toml")) == 3
