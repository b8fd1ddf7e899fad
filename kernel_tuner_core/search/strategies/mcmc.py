"""A Markov chain like KTT's: it moves to any better neighbour, and now and then to a worse one."""

import math

from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise, cost_of, costs_of
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.space import Row

_BOOT_TRIALS = 10
_ESCAPE_PROBABILITY = 0.02
_ATTEMPTS = 50


def mcmc(search: Search) -> Strategy:
    return Stepwise(search, _run)


def _run(moves: Moves) -> Steps[None]:
    boot = moves.starts(_BOOT_TRIALS)
    cost, origin = min(zip((yield from costs_of(moves, boot)), boot, strict=True))
    while (row := _untried_neighbour(moves, origin)) is not None:
        new_cost = yield from cost_of(moves, row)
        if new_cost <= cost or (new_cost < math.inf and moves.rng.random() < _ESCAPE_PROBABILITY):
            cost, origin = new_cost, row


def _untried_neighbour(moves: Moves, origin: Row) -> Row | None:
    """It differs in one or two parameters."""
    for _ in range(_ATTEMPTS):
        row = moves.random_neighbour(origin)
        if row in moves.outcomes or moves.rng.random() < 0.5:
            row = moves.random_neighbour(row)
        if row not in moves.outcomes:
            return row
    return None
