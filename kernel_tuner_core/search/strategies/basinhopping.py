"""SciPy's basin hopping: a random jump, a local optimiser, and a Metropolis test."""

from kernel_tuner_core.search import options
from kernel_tuner_core.search.adapter.continuous import LOCAL_METHODS, Landscape, Point, continuous
from kernel_tuner_core.search.strategy import Search, Strategy


def basinhopping(search: Search, *, method: str = "L-BFGS-B", T: float = 1.0) -> Strategy:
    options.choice("method", method, LOCAL_METHODS)
    temperature = options.number("T", T)

    def optimise(landscape: Landscape) -> None:
        from scipy import optimize

        reach = 1 + landscape.lengths / 4

        def jump(point: Point) -> Point:
            return (point + search.rng.uniform(-reach, reach)).clip(0, landscape.lengths)

        local = landscape.local_arguments(method)
        optimize.basinhopping(
            landscape, landscape.start, T=temperature, minimizer_kwargs=local, take_step=jump, seed=search.rng
        )

    return continuous(search, optimise)
