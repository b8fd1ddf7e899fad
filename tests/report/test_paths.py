import pytest

from kernel_tuner_core import ProblemError, Result, read_results, tune_kernel_T1, write_report


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.csv").write_text("x,time\n1,2\n2,1\n")
    return Result.load("~/a.csv")


def test_a_tilde_is_the_home_folder(result, tmp_path):
    result.save("~/b.json")
    assert len(read_results(tmp_path / "b.json").trials) == 2
    assert write_report("~/b.json", "~/b.html") == tmp_path / "b.html"


def test_swapped_arguments_are_named(result):
    with pytest.raises(ProblemError, match="the results first"):
        write_report("a.html", result)


def test_results_given_as_a_problem_are_named(result):
    result.save("~/b.json")
    with pytest.raises(ProblemError, match="these are results, not a T1 problem"):
        tune_kernel_T1("~/b.json")
