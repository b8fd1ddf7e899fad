"""Turns an optimiser that owns its loop inside out, by running it in a thread.

The two threads take strict turns, so nothing is shared at the same moment and a seed still repeats a run.
"""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.stepwise import Steps
from kernel_tuner_core.space import Row

Evaluate = Callable[[Sequence[Row]], list[Outcome]]

_POLITE_STOPS = 100
_SECONDS_TO_END = 1.0


class StopCriterionReached(Exception):
    """Raised inside an optimiser, from its cost function, when the search is over."""


def in_thread(optimiser: Callable[[Evaluate], object]) -> Steps[None]:
    """Each call of `evaluate` becomes a step. An error in the optimiser is raised here."""
    requests: SimpleQueue[Sequence[Row] | BaseException | None] = SimpleQueue()
    replies: SimpleQueue[list[Outcome] | None] = SimpleQueue()
    stops = 0

    def evaluate(rows: Sequence[Row]) -> list[Outcome]:
        nonlocal stops
        if not stops:
            requests.put(rows)
            if (outcomes := replies.get()) is not None:
                return outcomes
        stops += 1
        # An optimiser that catches every Exception and carries on would otherwise spin for good.
        raise StopCriterionReached("The search is over.") if stops <= _POLITE_STOPS else SystemExit

    def work() -> None:
        try:
            optimiser(evaluate)
        except StopCriterionReached:
            pass
        except BaseException as error:
            requests.put(error)
        requests.put(None)

    thread = threading.Thread(target=work, name="optimiser", daemon=True)
    thread.start()
    try:
        while (request := requests.get()) is not None:
            if isinstance(request, BaseException):
                raise request
            replies.put((yield request))
    finally:
        replies.put(None)
        thread.join(_SECONDS_TO_END)
