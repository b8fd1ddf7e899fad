"""Bayesian optimisation under Kernel Tuner's options, on the model that `auto` uses."""

import math
from collections.abc import Callable
from itertools import cycle, islice

from kernel_tuner_core.search import options
from kernel_tuner_core.search.strategies.brute_force import BruteForce
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.search.surrogate import opening
from kernel_tuner_core.search.surrogate.acquisition import (
    Acquisition,
    confidence_bound,
    expected_improvement,
    probable_improvement,
)
from kernel_tuner_core.search.surrogate.guided import Guided
from kernel_tuner_core.search.surrogate.model import Model
from kernel_tuner_core.search.surrogate.settings import Settings

_KERNELS = {"constantrbf": "rbf", "rbf": "rbf", "matern32": "matern32", "matern52": "matern52"}
_LENGTH_SCALE = 1.5


def _srinivas(search: Search, model: Model) -> Acquisition:
    """The bound of Srinivas et al. (2010), which widens with the trials, scaled down by 5 as they do."""
    constant = math.log(search.space.size) + math.log(math.pi**2 / (6 * 0.1))
    return lambda forecast: confidence_bound(
        forecast, math.sqrt(2 * (constant + 2 * math.log(len(model))) / 5)
    )


def _in_rotation(search: Search, model: Model) -> Acquisition:
    members: list[Acquisition] = [expected_improvement, probable_improvement, confidence_bound]
    turns = cycle(members)
    return lambda forecast: next(turns)(forecast)


_METHODS: dict[str, Callable[[Search, Model], Acquisition]] = {
    "ei": lambda *_: expected_improvement,
    "poi": lambda *_: probable_improvement,
    "lcb": lambda *_: confidence_bound,
    "lcb-srinivas": _srinivas,
    # Kernel Tuner's four differ mainly in how many predictions they skip, and here predictions are cheap.
    **dict.fromkeys(("multi", "multi-advanced", "multi-fast", "multi-ultrafast"), _in_rotation),
}


def BayesOpt(
    search: Search,
    *,
    covariancekernel: str = "matern32",
    covariancelengthscale: float = _LENGTH_SCALE,
    method: str = "multi-ultrafast",
    samplingmethod: str = "lhs",
    popsize: int = 20,
) -> Strategy:
    kernel = _KERNELS[options.choice("covariancekernel", covariancekernel, _KERNELS)]
    length = options.number("covariancelengthscale", covariancelengthscale, 0.01, 1000) / _LENGTH_SCALE
    acquisition = _METHODS[options.choice("method", method, _METHODS)]
    stratified = options.choice("samplingmethod", samplingmethod, ("lhs", "random")) == "lhs"
    count = options.count("popsize", popsize, 0, 100_000)
    if search.space.size_is_exact and search.space.size == 1:
        return BruteForce(search)
    model = Model(search, Settings(covariance=kernel, length_scale=length, lean=0, margin=0))
    first = opening.latin_hypercube(search, model, count) if stratified else opening.leaning(search, model, 0)
    return Guided(search, model, islice(first, count), acquisition(search, model))
