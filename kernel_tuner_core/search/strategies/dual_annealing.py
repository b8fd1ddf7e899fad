"""SciPy's dual annealing: generalised simulated annealing with a local optimiser."""

from kernel_tuner_core.search import options
from kernel_tuner_core.search.adapter.continuous import LOCAL_METHODS, Landscape, continuous
from kernel_tuner_core.search.strategy import Search, Strategy


def dual_annealing(search: Search, *, method: str = "COBYLA") -> Strategy:
    options.choice("method", method, LOCAL_METHODS)

    def optimise(landscape: Landscape) -> None:
        from scipy import optimize

        local = landscape.local_arguments(method)
        optimize.dual_annealing(
            landscape, landscape.bounds, x0=landscape.start, minimizer_kwargs=local, seed=search.rng
        )

    return continuous(search, optimise)
