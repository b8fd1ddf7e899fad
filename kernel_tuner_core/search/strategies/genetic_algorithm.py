"""A generational genetic algorithm that chooses parents by rank."""

from kernel_tuner_core.search import crossover, options
from kernel_tuner_core.search.moves import Moves
from kernel_tuner_core.search.stepwise import Steps, Stepwise, costs_of
from kernel_tuner_core.search.strategy import Search, Strategy
from kernel_tuner_core.space import Row

_METHODS = {
    "single_point": crossover.single_point,
    "two_point": crossover.two_point,
    "uniform": crossover.uniform,
    "disruptive_uniform": crossover.disruptive_uniform,
}
_GENERATIONS = 90


def genetic_algorithm(
    search: Search,
    *,
    popsize: int = 26,
    maxiter: int | None = None,
    method: str = "single_point",
    mutation_chance: float = 55,
    constraint_aware: bool = True,
) -> Strategy:
    """One child in `mutation_chance` mutates, and so does any that would be a twin of another."""
    size = options.population_size(popsize)
    generations = _GENERATIONS if maxiter is None else options.count("maxiter", maxiter)
    mix = _METHODS[options.choice("method", method, _METHODS)]
    mutation_probability = 1 / options.number("mutation_chance", mutation_chance, 1)

    def breed(moves: Moves, ranked: list[Row]) -> list[Row]:
        brood: list[Row] = []
        while len(brood) < size:
            mother, father = (ranked[int(share * size) % size] for share in moves.rng.beta(1, 4, 2))
            brood += crossover.children(mix, moves, mother, father)
        population: list[Row] = []
        seen: set[Row] = set()
        for child in moves.repaired(brood[:size]) if constraint_aware else brood[:size]:
            mutates = child in seen or moves.rng.random() < mutation_probability
            population.append(moves.random_neighbour(child, constraint_aware) if mutates else child)
            seen.add(population[-1])
        return population

    def run(moves: Moves) -> Steps[None]:
        population = moves.starts(size)
        for _ in range(generations):
            costs = yield from costs_of(moves, population)
            population = breed(moves, [population[i] for i in sorted(range(size), key=costs.__getitem__)])

    return Stepwise(search, run, restartable=maxiter is None, patience=5)
