"""Shows a space to an optimiser of continuous functions."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.search.adapter.thread import Evaluate, in_thread
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise
from kernel_tuner_core.search.strategy import Search, Strategy

Point = NDArray[np.float64]

# Finite differences and first steps must reach the next value, or the function looks flat.
_STEP_OPTIONS: dict[str, dict[str, float]] = {
    "Nelder-Mead": {"xatol": 0.5},
    "Powell": {"xtol": 0.5},
    "CG": {"eps": 1},
    "BFGS": {"eps": 1},
    "L-BFGS-B": {"eps": 1},
    "TNC": {"eps": 1},
    "COBYLA": {"rhobeg": 1, "tol": 0.25},
    "SLSQP": {"eps": 1},
    "trust-constr": {"finite_diff_rel_step": 0.5, "xtol": 0.25},
}
LOCAL_METHODS = tuple(_STEP_OPTIONS)

_PATIENCE = 150


class Landscape:
    """The cost as a step function. Each parameter that varies is an axis, and each value one unit of it."""

    def __init__(self, moves: Moves, evaluate: Evaluate) -> None:
        self._moves, self._evaluate = moves, evaluate
        self.lengths: Point = moves.counts[moves.free].astype(np.float64)
        self.bounds = [(0.0, length) for length in self.lengths.tolist()]
        self._worst = -math.inf
        first = moves.starts()[0]
        evaluate([first])
        self.start: Point = np.array(first)[moves.free] + 0.5

    def __call__(self, point: Point) -> float:
        position = np.zeros((1, len(self._moves.counts)))
        position[0, self._moves.free] = point / self.lengths
        cost = self._moves.search.cost(self._evaluate(self._moves.rows_at(position))[0])
        if cost < math.inf:
            self._worst = max(self._worst, cost)
            return cost
        # An infinite cost would turn every gradient near it into NaN.
        return self._worst + (abs(self._worst) or 1) if self._worst > -math.inf else 1e30

    def local_arguments(self, method: str) -> dict[str, Any]:
        """Keyword arguments for `scipy.optimize.minimize`."""
        if method == "trust-constr":
            warnings.filterwarnings("ignore", "delta_grad == 0.0")  # True of any step function.
        bounds = {} if method in ("CG", "BFGS") else {"bounds": self.bounds}
        options: dict[str, Any] = dict(_STEP_OPTIONS[method])
        if method == "Nelder-Mead":
            options["adaptive"] = len(self.bounds) > 2
        return {"method": method, "options": options, **bounds}


def continuous(search: Search, optimise: Callable[[Landscape], None]) -> Strategy:
    def run(moves: Moves) -> Steps[None]:
        def optimiser(evaluate: Evaluate) -> None:
            landscape = Landscape(moves, evaluate)
            if moves.free:
                with np.errstate(all="ignore"):
                    optimise(landscape)

        return in_thread(optimiser)

    return Stepwise(search, run, patience=_PATIENCE)
