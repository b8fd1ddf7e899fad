import numpy as np
import pytest

from kernel_tuner_core import ProblemError, tune_kernel
from kernel_tuner_core.accuracy import AccuracyObserver, TunablePrecision
from kernel_tuner_core.observers import (
    BenchmarkObserver,
    ContinuousObserver,
    OutputObserver,
    PrologueObserver,
)

THIRDS = "float thirds(T *y, const T *x) { for (int i = 0; i < 8; i++) y[i] = x[i] / 3; return sizeof(T); }"
X = np.arange(1.0, 9.0)


def tune(observers, **options):
    arguments = [TunablePrecision("T", np.zeros(8)), TunablePrecision("T", X)]
    options = {"answer": [X / 3, None], "quiet": True, "observers": observers, **options}
    return tune_kernel("thirds", THIRDS, 8, arguments, {"T": ["float", "double"]}, **options)


def test_a_local_observer_sees_every_hook_although_the_kernel_runs_in_a_worker():
    seen = []

    class Watcher(BenchmarkObserver):
        def register_configuration(self, params):
            seen.append(params["T"])

        def before_start(self):
            seen.append("<")

        def after_finish(self):
            seen.append(">")

        def get_results(self):
            return {"device": self.dev.name}

    results, env = tune([lambda context: Watcher()], iterations=2)
    assert "".join(seen) == "float<><>double<><>"
    assert results[0]["device"] == env["device_name"]


def test_accuracy_can_be_traded_for_time():
    results, env = tune([AccuracyObserver("max relative")], objectives={"time": False, "error": False})
    assert results[1]["error"] == 0 < results[0]["error"] < 1e-7
    assert env["best_config"] == results


def test_an_output_observer_replaces_the_check():
    class Last(OutputObserver):
        def process_output(self, answer, output):
            self.last = float(output[0][-1] - answer[0][-1])

        def get_results(self):
            return {"last": self.last}

    results, _ = tune([Last()], answer=[np.zeros(8), None])
    assert [record["last"] for record in results] == pytest.approx([8 / 3] * 2)


@pytest.mark.parametrize("kind", [PrologueObserver, ContinuousObserver])
def test_some_observers_get_launches_of_their_own(kind):
    class Counter(kind):
        continuous_duration = 0.01
        count = 0

        def after_finish(self):
            self.count += 1

        def get_results(self):
            return {"count": self.count}

    results, _ = tune([Counter()], iterations=3)
    assert [(record["count"], len(record["times"])) for record in results] == [(1, 3), (2, 3)]


def test_what_is_no_observer_is_refused():
    with pytest.raises(ProblemError, match="BenchmarkObserver"):
        tune(["energy"])
