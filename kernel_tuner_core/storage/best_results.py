"""The file of `store_results`: the best few configurations for each device and problem size."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernel_tuner_core.search.outcome import Objective
from kernel_tuner_core.storage.documents import plain, read_json, write_json
from kernel_tuner_core.storage.recorded import identity

_VERSION = "1.0"


@dataclass(frozen=True)
class Entry:
    device: str
    size: str
    configuration: dict[str, Any]
    value: float


@dataclass(frozen=True)
class BestResults:
    kernel_name: str
    source: str
    parameters: list[str]
    objective: Objective
    entries: list[Entry]

    @classmethod
    def read(cls, path: Path) -> "BestResults":
        root = read_json(path)
        root["version_number"].choice({_VERSION: None})
        names = [name.of(str) for name in root["tunable_parameters"]]
        objective = Objective(
            root["objective"].of(str), bool(root.get("objective_higher_is_better", 0).value)
        )
        entries = [
            Entry(
                device_key(entry["device_name"].of(str)),
                entry["problem_size"].of(str),
                entry["tunable_parameters"].of(dict),
                entry[objective.name].of(float),
            )
            for entry in root["data"]
        ]
        return cls(
            root["kernel_name"].of(str), root.get("kernel_string", "").of(str), names, objective, entries
        )

    def document(self) -> dict[str, Any]:
        return {
            "version_number": _VERSION,
            "kernel_name": self.kernel_name,
            "kernel_string": self.source,
            "objective": self.objective.name,
            "objective_higher_is_better": self.objective.maximize,
            "tunable_parameters": self.parameters,
            "data": [
                {
                    "device_name": entry.device,
                    "problem_size": entry.size,
                    "tunable_parameters": entry.configuration,
                    self.objective.name: entry.value,
                }
                for entry in self.entries
            ],
        }

    def write(self, path: Path) -> None:
        write_json(path, plain(self.document()))

    def choose(self, device: str, size: str | None) -> dict[str, Any]:
        """Among the entries that match best, the configuration that is most often near the top."""
        on_device = [entry for entry in self.entries if entry.device == device]
        entries = [entry for entry in on_device if entry.size == size] or on_device or self.entries
        alike: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[identity(sorted(entry.configuration.items()))].append(entry)
        sign = -1 if self.objective.maximize else 1
        best = min(
            alike.values(), key=lambda group: (-len(group), sign * sum(entry.value for entry in group))
        )
        return dict(best[0].configuration)


def device_key(name: str) -> str:
    return re.sub("[^0-9a-zA-Z]+", "_", name.strip())


def size_key(size: Any) -> str:
    if callable(size):
        return "callable"
    return "x".join(map(str, size)) if isinstance(size, Iterable) and not isinstance(size, str) else str(size)
