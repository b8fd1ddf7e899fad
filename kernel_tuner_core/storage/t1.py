"""T1, the format that auto-tuners exchange problems in: its space, its search and its budget.

Everything about the launch is read only for a live run, because many files can be replayed but not launched.
"""

import os
import reprlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.space import Expression
from kernel_tuner_core.storage.documents import FilePath, Node, as_path, read_json

MAX_BYTES = 16 << 20
MAX_VALUES = 2_000_000
"""Of all parameters together."""

_TYPES = dict.fromkeys(("int", "uint", "float", "double"), (int, float)) | {"bool": (int,), "string": (str,)}
_BUDGETS = {
    "ConfigurationCount": "max_fevals",
    "ConfigurationFraction": "fraction",
    "TuningDuration": "time_limit",
}


@dataclass(frozen=True)
class T1:
    parameters: Mapping[str, list[Any]]
    restrictions: list[str]
    search: Node
    budget: Mapping[str, float]
    """Under the names of the strategy options."""
    kernel: Node

    @property
    def from_kernel_tuner(self) -> bool:
        """Whether this is Kernel Tuner's dialect, rather than KTT's."""
        return "ProblemSize" in self.kernel

    def find_file(self, name: Node, *suffixes: str) -> Path:
        """KTT looks beside the T1 file. Kernel Tuner also looks one level up and in the working folder."""
        folder, stem = name.path.absolute().parent, str(name.of(str))
        for place in (folder, folder.parent, Path.cwd()):
            for suffix in ("", *suffixes):
                if os.path.isfile(path := place / (stem + suffix)):  # noqa: PTH113 (never raises)
                    return path
        return name.fail(f"there is no file {name.value!r} in {folder}, above it or in the working folder.")

    def count(self, size: Node) -> int:
        """A `Size`. In its text, a parameter's name stands for all its values."""
        value = size.value
        if isinstance(value, str):
            with placed(size):
                value = Expression(value, "size")(self.size_scope())
        if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < 2**63:
            size.fail(f"a size is a number from 1 to 2**63, but this is {reprlib.repr(value)}.")
        return int(value)

    def size_scope(self) -> dict[str, Any]:
        return {**self.parameters, "ProblemSize": self.kernel.get("ProblemSize", []).value}


def read_t1(path: FilePath) -> T1:
    root = read_json(as_path(path), MAX_BYTES)
    if "ConfigurationSpace" not in root and any(key in root for key in ("cache", "results", "Results")):
        root.fail("these are results, not a T1 problem. Read them with `ktune show` or tune_cache.")
    space = root["ConfigurationSpace"]
    parameters = _parameters(space["TuningParameters"])
    # A condition's own list of Parameters is often incomplete, so its names come from its text.
    restrictions = [_condition(item["Expression"], parameters) for item in space.get("Conditions", [])]
    budget: dict[str, float] = {}
    for entry in root.get("Budget", []):
        option = entry["Type"].choice(_BUDGETS)
        amount = entry["BudgetValue"].of(int if option == "max_fevals" else float)
        if not amount > 0 or (option == "fraction" and amount > 1):
            entry["BudgetValue"].fail(f"{amount} is no usable {entry['Type'].value}.")
        budget[option] = min(amount, budget.get(option, amount))
    problem = T1(parameters, restrictions, root.get("Search", {}), budget, root["KernelSpecification"])
    _refuse_code(problem)
    return problem


def expression(text: Node, known: Collection[str] | None = None) -> Expression:
    source = str(text.value) if type(text.value) is int else text.of(str)
    with placed(text):
        parsed = Expression(source)
        if known is not None:
            parsed.require(known)
    return parsed


@contextmanager
def placed(node: Node) -> Iterator[None]:
    """Say where in the file an error arose."""
    try:
        yield
    except ProblemError as error:
        node.fail(str(error))


def _condition(text: Node, parameters: Collection[str]) -> str:
    condition = expression(text, parameters)
    if not condition.names:
        with placed(text):
            condition({})
    return condition.text


def _parameters(entries: Node) -> dict[str, list[Any]]:
    parameters: dict[str, list[Any]] = {}
    total = 0
    for entry in entries:
        name, values = entry["Name"].of(str), _values(entry["Values"], entry["Type"])
        if parameters.setdefault(name, values) != values:
            entry.fail(f"{name!r} is listed twice, with different values.")
        if (total := total + len(values)) > MAX_VALUES:
            entry.fail(f"the parameters have more than {MAX_VALUES:,} values, which is the limit.")
    if not parameters:
        entries.fail("there is no parameter to tune.")
    return parameters


def _values(given: Node, declared: Node) -> list[Any]:
    kinds, values = declared.choice(_TYPES), given.value
    if not isinstance(values, list):
        parsed = expression(given)
        with placed(given):
            values = parsed({"true": True, "false": False})
    if not isinstance(values, list | tuple | range) or not values:
        given.fail(f"expected a list of one or more values, but found {reprlib.repr(values)}.")
    for value in values:
        # The hub has fractions under the type int, so numbers of either kind pass.
        if not isinstance(value, kinds):
            given.fail(f"{reprlib.repr(value)} is not of the type {declared.value}.")
    return list(values)


def _refuse_code(problem: T1) -> None:
    """Check the text that only a live run needs, so that a replay does not make a hostile file look sound."""
    for key in ("GlobalSize", "LocalSize"):
        sizes = problem.kernel.get(key, {})
        for axis in sizes.of(dict):
            expression(sizes[axis])
    for argument in problem.kernel.get("Arguments", []):
        size = argument.get("Size", 1)
        if isinstance(size.value, str) and set(expression(size).names) <= problem.size_scope().keys():
            problem.count(size)
        if argument.get("FillType", "").value == "Generator":
            expression(argument["DataSource"], ["i"])
