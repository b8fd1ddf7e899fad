"""SciPy's local optimisers."""

from kernel_tuner_core.search import options
from kernel_tuner_core.search.adapter.continuous import LOCAL_METHODS, Landscape, continuous
from kernel_tuner_core.search.strategy import Search, Strategy


def minimize(search: Search, *, method: str = "L-BFGS-B") -> Strategy:
    options.choice("method", method, LOCAL_METHODS)

    def optimise(landscape: Landscape) -> None:
        from scipy import optimize

        optimize.minimize(landscape, landscape.start, **landscape.local_arguments(method))

    return continuous(search, optimise)
