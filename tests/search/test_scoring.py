import numpy as np
import pytest

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.search.scoring import Methodology, Trace, regret

COSTS = np.arange(1.0, 1002.0)
SECONDS = np.full(len(COSTS), 2.0)


def test_regret_counts_the_worst_until_a_success_and_keeps_the_best_after_the_end():
    everything = np.array([2, 3, 4, 10, np.inf])
    assert regret(np.array([np.inf, 4, 10, 3]), everything, 5).tolist() == [4, 1, 1, 0.5, 0.5]


def test_regret_of_a_maximised_value_is_the_share_that_is_missing():
    assert regret(np.array([-60.0, -80]), np.array([-60.0, -80]), 2).tolist() == [0.25, 0]


def test_the_cutoff_and_the_baseline_worked_by_hand():
    # The median is 501, so the targets are 496 and 26, with 505 and 975 worse costs before them.
    scale = Methodology(COSTS, SECONDS, 0.95, 0.01)
    assert (scale.draws_to_reach(0.01), scale.draws_to_reach(0.95)) == (2, 37)
    assert (scale.grid[0], scale.grid[-1], scale.time_limit) == pytest.approx((4, 74, 81.4))
    assert (scale.baseline[0], scale.baseline[-1]) == pytest.approx((1001 - 668, 1001 - 976))


def test_failures_slow_the_baseline_down():
    costs, seconds = np.append(COSTS, np.full(1001, np.inf)), np.append(SECONDS, 2 * SECONDS)
    # A draw now takes 2 + 4 / 2 seconds, so only one fits before the first point of the grid.
    assert Methodology(costs, seconds, 0.95, 0.01).baseline[0] == 1001 - 501


def test_random_search_scores_0_the_optimum_1_and_the_worst_first_far_less():
    scale, rng, seconds = (
        Methodology(COSTS, SECONDS, 0.95, 0.01),
        np.random.default_rng(0),
        np.arange(2.0, 84, 2),
    )
    at_random = [Trace(rng.permutation(COSTS)[:41], seconds) for _ in range(1000)]
    assert scale.performance(at_random).mean() == pytest.approx(0, abs=0.06)
    assert scale.performance([Trace(COSTS[:41], seconds)]).tolist() == [1] * 1000
    assert scale.performance([Trace(COSTS[::-1][:41], seconds)]).mean() < -10
    assert scale.performance([Trace(np.full(41, np.inf), seconds)]).mean() < -10


def test_a_cutoff_at_the_optimum_leaves_something_to_gain():
    scale = Methodology(np.array([1.0, 1, 50, 51, 52, 53, 54, 55]), np.ones(8), 1.0, 0.01)
    assert scale.performance([Trace(np.ones(5), np.arange(1.0, 6))]).mean() == 1


def test_a_flat_space_cannot_be_scored():
    with pytest.raises(ProblemError, match="equal"):
        Methodology(np.ones(9), np.ones(9), 0.95, 0.01)
