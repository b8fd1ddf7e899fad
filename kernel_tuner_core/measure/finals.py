"""Measuring the leaders again, interleaved, so that drift and luck in the sweep do not pick the winner."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from kernel_tuner_core.measure.confidence import beats, median_interval
from kernel_tuner_core.measure.device import VariantError
from kernel_tuner_core.measure.evaluator import Evaluator
from kernel_tuner_core.measure.metrics import Metrics
from kernel_tuner_core.measure.sampling import MARGIN, MOST
from kernel_tuner_core.measure.staging import Configuration
from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.session import Session, Trial

MOST_FINALISTS = 8
_FEWEST_ROUNDS = 6
_SHARE_OF_RUN = 0.1
_FREE_SECONDS = 0.1
_FEWEST_FINALISTS = 3


@dataclass(frozen=True)
class Verdict:
    winner: Trial
    ties: tuple[Trial, ...] = ()
    estimate: float | None = None
    """The objective's median in the finals."""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class _Finalist:
    trial: Trial
    outcome: Outcome
    cost: Callable[[float], float]


@dataclass(frozen=True)
class Dropout:
    """A finalist that failed, by its place among them."""

    place: int
    outcome: Outcome


Raced = list[list[float]] | Dropout | None
"""The samples of each finalist, or the one that failed, or None if there is no device to race on."""


def decide(session: Session, evaluator: Evaluator, *, stored: bool) -> Verdict | None:
    """None if there is nothing to time again. With `stored`, an earlier run's finals count."""
    method = evaluator.method
    return decide_by(
        partial(race, evaluator), session, method.metrics, stored=stored, brief=method.brief_finals
    )


def decide_by(
    racing: Callable[[Sequence[Configuration], float], Raced],
    session: Session,
    metrics: Metrics,
    *,
    stored: bool,
    devices: int = 1,
    brief: bool = False,
) -> Verdict | None:
    """`racing` is `race` on some device. `devices` is how many shared the sweep, and so shortened it."""
    spent = sum(outcome.spent.total for _, outcome in session.history) / 1000
    seconds = 0.0 if brief else max(_FREE_SECONDS, _SHARE_OF_RUN * spent / devices)
    while finalists := _finalists(session, metrics, seconds):
        rounds = {len(finalist.outcome.final_samples) for finalist in finalists}
        if stored and len(rounds) == 1 and 0 not in rounds:
            return _verdict(finalists, [f.outcome.final_samples for f in finalists], session)
        raced = racing([finalist.trial.configuration for finalist in finalists], seconds)
        if raced is None:
            break
        if isinstance(raced, Dropout):
            finalist = finalists[raced.place]
            message = f"It passed once, then failed in the finals. {raced.outcome.message}"
            session.amend(
                finalist.trial, replace(raced.outcome, message=message, spent=finalist.outcome.spent)
            )
            continue
        for finalist, times in zip(finalists, raced, strict=True):
            session.amend(finalist.trial, replace(finalist.outcome, final_samples=tuple(times)))
        return _verdict(finalists, raced, session)
    return None


def race(evaluator: Evaluator, configurations: Sequence[Configuration], seconds: float) -> Raced:
    if evaluator.broken:
        return None
    samples: list[list[float]] = [[] for _ in configurations]
    variants = []
    try:
        for place in range(len(configurations)):
            variants.append(evaluator.verified(configurations[place]))
        changed = list(dict.fromkeys(buffer for variant in variants for buffer in variant.changed))
        started = time.perf_counter()
        for round_number in range(MOST):
            if round_number >= _FEWEST_ROUNDS and time.perf_counter() - started > seconds:
                break
            # Each round starts one further on, so that no finalist always comes first.
            for turn in range(len(variants)):
                place = (round_number + turn) % len(variants)
                samples[place] += evaluator.launch(variants[place], 1, changed)
    except VariantError as error:
        return Dropout(place, evaluator.failure(error))
    return samples


def _finalists(session: Session, metrics: Metrics, seconds: float) -> list[_Finalist]:
    """The leader first, then those whose fastest sample came near it."""
    objective, *others = session.objectives
    if others or session.best is None:
        return []
    best = objective.cost(session.best[1])
    ranked = sorted(session.history, key=lambda result: objective.cost(result[1]))
    finalists = []
    for trial, outcome in ranked[: 4 * MOST_FINALISTS]:
        if outcome.correct and "time" in outcome.values:
            cost = metrics.cost_of_time(objective, trial.configuration, outcome)
            fastest = min(outcome.samples, default=outcome.values["time"])
            if cost(fastest) == cost(2 * fastest + 1):
                return []  # The objective does not follow the time, so more samples would say nothing.
            if trial is session.best[0] or cost(fastest / MARGIN) <= best:
                finalists.append(_Finalist(trial, outcome, cost))
    del finalists[MOST_FINALISTS:]
    while (
        len(finalists) > _FEWEST_FINALISTS
        and _FEWEST_ROUNDS * sum(f.outcome.values["time"] for f in finalists) > 1000 * seconds
    ):
        finalists.pop()
    return finalists


def _verdict(finalists: Sequence[_Finalist], samples: Sequence[Sequence[float]], session: Session) -> Verdict:
    costs = [
        [finalist.cost(time) for time in times] for finalist, times in zip(finalists, samples, strict=True)
    ]
    winner, ties = winner_and_ties(costs)
    values = [-cost if session.objectives[0].maximize else cost for cost in costs[winner]]
    tied = tuple(finalists[at].trial for at in ties)
    return Verdict(finalists[winner].trial, tied, median(values), median_interval(values))


def winner_and_ties(costs: Sequence[Sequence[float]]) -> tuple[int, list[int]]:
    """Their places among the finalists, of which the first led the sweep."""
    # The sweep's leader keeps its place unless it is steadily or far behind, so noise reorders no equals.
    challengers = [
        at
        for at, own in enumerate(costs)
        if beats(own, costs[0], by=0) or median(costs[0]) - median(own) > (MARGIN - 1) * abs(median(own))
    ]
    winner = min(challengers, key=lambda at: median(costs[at]), default=0)
    return winner, [at for at, own in enumerate(costs) if at != winner and not beats(costs[winner], own)]
