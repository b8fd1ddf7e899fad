"""Restrictions that are Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space.checks import Check, Verdict, Verdicts
from kernel_tuner_core.space.expression import describe
from kernel_tuner_core.space.grid import Grid, Rows

_BATCH = 10_000


class _Watched(dict[str, Any]):
    """A configuration that notes which parameters are read. Any use but look-up counts as reading all."""

    __slots__ = ("read",)
    read: set[str]

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return dict.__getitem__(self, name)

    def get(self, name: str, default: Any = None, /) -> Any:
        self.read.add(name)
        return dict.get(self, name, default)


def _reading_all(method: str) -> Callable[..., Any]:
    def watched(self: _Watched, *arguments: Any) -> Any:
        self.read.update(dict.keys(self))
        return getattr(dict, method)(self, *arguments)

    return watched


for _method in (
    *("items", "values", "copy", "pop", "popitem", "setdefault"),
    *("__iter__", "__eq__", "__ne__", "__or__", "__ror__", "__repr__", "__reduce_ex__"),
):
    setattr(_Watched, _method, _reading_all(_method))


class FunctionCheck(Check):
    """A Python function of a configuration. It is called once for each combination of the values it reads."""

    def __init__(
        self, grid: Grid, label: str, function: Callable[[dict[str, Any]], Any], names: Sequence[str] | None
    ) -> None:
        super().__init__(grid)
        self.label = label
        self._function = function
        self._read = set(names or ())
        if names is not None:
            self.columns = tuple(sorted({grid.column(name, f"The {label}") for name in names}))

    def judge(self, rows: Rows) -> Verdicts:
        while True:
            known = len(self._read)
            columns = [column for name, column in self.grid.columns.items() if name in self._read]
            distinct, inverse = self.grid.distinct(rows, columns)
            verdicts = np.empty(len(distinct), np.int8)
            for line, row in enumerate(distinct):
                verdicts[line] = self._verdict(row.tolist())
                if len(self._read) > known:
                    break  # Rows that were taken to be alike differ in something that it reads.
            else:
                return verdicts[inverse]

    def explain(self, configuration: dict[str, Any]) -> None:
        try:
            bool(self._function(dict(configuration)))
        except Exception as error:
            if isinstance(error, KeyError) and error.args and error.args[0] in self._read:
                self.grid.column(error.args[0], f"The {self.label}")
            read = describe({name: value for name, value in configuration.items() if name in self._read})
            where = f" for {read}" if read else ""
            raise ProblemError(f"The {self.label} fails{where}: {type(error).__name__}: {error}.") from error
        super().explain(configuration)

    def _verdict(self, row: list[int]) -> int:
        configuration = _Watched(self.grid.configuration(row))
        configuration.read = self._read
        try:
            return bool(self._function(configuration))
        except Exception:
            return Verdict.RAISED


class BatchCheck(Check):
    def __init__(
        self, grid: Grid, label: str, function: Callable[[list[dict[str, Any]]], Sequence[bool]]
    ) -> None:
        super().__init__(grid)
        self.label = label
        self._function = function

    def judge(self, rows: Rows) -> Verdicts:
        verdicts = np.empty(len(rows), np.int8)
        for start in range(0, len(rows), _BATCH):
            batch = [self.grid.configuration(row) for row in rows[start : start + _BATCH].tolist()]
            answers = self._function(batch)
            if len(answers) != len(batch):
                raise ProblemError(f"The {self.label} gave {len(answers)} answers to {len(batch)} questions.")
            verdicts[start : start + _BATCH] = [bool(answer) for answer in answers]
        return verdicts
