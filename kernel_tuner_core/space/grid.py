"""Parameters and their values, and the translation between configurations and rows of value indices."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.space.expression import plain

MAX_VALUES = 1_000_000
MAX_PARAMETERS = 500

Row = tuple[int, ...]
"""One configuration: for each parameter, the index of its value."""
Rows = NDArray[np.signedinteger[Any]]
"""Many configurations, one to a line."""
Mask = NDArray[np.bool_]


class Grid:
    """Every combination of the parameters' values, before any restriction."""

    def __init__(self, parameters: Mapping[str, Iterable[Any]]) -> None:
        if not isinstance(parameters, Mapping):
            raise ProblemError(f"The parameters must map each name to its values, but got {parameters!r}.")
        if len(parameters) > MAX_PARAMETERS:
            raise ProblemError(f"There are {len(parameters):,} parameters; the limit is {MAX_PARAMETERS}.")
        self.parameters = {name: _distinct_values(name, values) for name, values in parameters.items()}
        self.names = tuple(self.parameters)
        self.values = tuple(self.parameters.values())
        self.counts = tuple(len(values) for values in self.values)
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.dtype = np.min_scalar_type(-1 - max(self.counts, default=1))

    def configuration(self, row: Iterable[int]) -> dict[str, Any]:
        return {name: values[i] for name, values, i in zip(self.names, self.values, row, strict=True)}

    def row(self, configuration: Mapping[str, Any]) -> Row:
        for name in self.names:
            if name not in configuration:
                raise ProblemError(f"The configuration {dict(configuration)} has no value for {name!r}.")
        return tuple(self.index(column, configuration[name]) for column, name in enumerate(self.names))

    def index(self, column: int, value: Any) -> int:
        """Where a value stands. Failing its own type, 2.0 finds 2 and a list finds a tuple."""
        exact, loose = self._indices[column]
        index = exact.get(_key(value, exact=True))
        if index is None and (index := loose.get(_key(value, exact=False))) is None:
            values = self.values[column]
            raise ProblemError(
                f"{value!r} is not a value of {self.names[column]!r}, which has "
                f"{', '.join(map(repr, values[:20]))}{'...' * (len(values) > 20)}."
            )
        return index

    def column(self, name: str, user: str) -> int:
        if name not in self.columns:
            raise ProblemError(
                f"{user} names the unknown parameter {name!r}. {suggestion(str(name), self.names)}"
            )
        return self.columns[name]

    def combinations(self, columns: Iterable[int]) -> int:
        return math.prod(self.counts[column] for column in columns)

    def codes(self, rows: Rows, columns: Sequence[int] | None = None) -> NDArray[Any]:
        """One integer for each row, which sorts as the rows do."""
        columns = range(len(self.names)) if columns is None else columns
        combinations = self.combinations(columns)
        kind = np.int32 if combinations < 2**31 else np.int64 if combinations < 2**63 else object
        if len(rows) <= 256:  # For few rows, the number of NumPy calls is what costs.
            return np.asarray(rows[:, columns].astype(kind) @ np.array(self.strides(columns), kind))
        codes = np.zeros(len(rows), kind)
        for column in columns:
            if self.counts[column] > 1:
                codes *= self.counts[column]
                codes += rows[:, column].astype(kind)
        return codes

    def strides(self, columns: Sequence[int]) -> list[int]:
        return [*accumulate((self.counts[column] for column in reversed(columns)), mul, initial=1)][-2::-1]

    def distinct(self, rows: Rows, columns: Sequence[int]) -> tuple[Rows, NDArray[np.intp]]:
        """One row for each combination in these columns, and which of them stands for each row."""
        codes, combinations = self.codes(rows, columns), self.combinations(columns)
        if combinations > 4 * len(rows):
            _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
            return rows[first], inverse
        holder = np.full(combinations, -1)
        holder[codes] = np.arange(len(rows))
        present = holder >= 0
        return rows[holder[present]], (np.cumsum(present) - 1)[codes]

    def all_rows(self, columns: Sequence[int]) -> Rows:
        """Every combination in these columns, in order, with zero elsewhere."""
        rows = np.zeros((self.combinations(columns), len(self.names)), self.dtype)
        remaining = np.arange(len(rows))
        for column in reversed(columns):
            remaining, rows[:, column] = np.divmod(remaining, self.counts[column])
        return rows

    def random_rows(self, count: int, columns: Iterable[int], rng: np.random.Generator) -> Rows:
        rows = np.zeros((count, len(self.names)), self.dtype)
        for column in columns:
            rows[:, column] = rng.integers(self.counts[column], size=count)
        return rows

    def array(self, rows: Sequence[Sequence[int]]) -> Rows:
        return np.array(rows, self.dtype).reshape(len(rows), len(self.names))

    @cached_property
    def _indices(self) -> list[tuple[dict[Hashable, int], ...]]:
        return [
            tuple(
                {_key(value, exact): index for index, value in reversed(list(enumerate(values)))}
                for exact in (True, False)
            )
            for values in self.values
        ]


def _distinct_values(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    if not isinstance(name, str):
        raise ProblemError(f"A parameter's name must be text, but got {name!r}.")
    if isinstance(values, (str, bytes, Mapping)) or not np.iterable(values):
        raise ProblemError(f"The values of {name!r} must be a list, as in [{values!r}], but got {values!r}.")
    if isinstance(values, (set, frozenset)):
        values = sorted(values, key=lambda v: (0, v) if isinstance(v, (int, float)) else (1, repr(v)))
    listed = list(islice(values, MAX_VALUES + 1))
    if not listed:
        raise ProblemError(f"The space is empty: the parameter {name!r} has no values.")
    if len(listed) > MAX_VALUES:
        raise ProblemError(f"The parameter {name!r} has more than {MAX_VALUES:,} values. Use a coarser step.")
    return tuple({_key(value, exact=True): value for value in listed}.values())


def _key(value: Any, exact: bool) -> Hashable:
    """Python holds True equal to 1 and cannot hash a list, and both are fair values of a parameter."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return type(value) if exact else list, tuple(_key(item, exact) for item in value)
    if isinstance(value, Mapping):
        return dict, frozenset((name, _key(item, exact)) for name, item in value.items())
    kind: object = type(value) if exact else isinstance(value, (bool, np.bool_))
    if not isinstance(value, Hashable) or (isinstance(value, (float, np.floating)) and math.isnan(value)):
        return kind, "repr", repr(value)
    return kind, plain(value)
