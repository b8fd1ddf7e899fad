"""A user's own strategy, which deals in configurations instead of rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.search.outcome import Outcome
from kernel_tuner_core.search.strategy import Closeable, Search
from kernel_tuner_core.space import Row


@runtime_checkable
class AskTell(Protocol):
    def ask(self, n: int) -> Iterable[Mapping[str, Any]]:
        """About `n` configurations. None means "wait" while trials are in flight, and otherwise "done"."""

    def tell(self, configuration: dict[str, Any], outcome: Outcome) -> None: ...


class AskTellAdapter:
    def __init__(self, search: Search, strategy: AskTell) -> None:
        self._space, self._strategy = search.space, strategy
        self.adaptive: bool = getattr(strategy, "adaptive", True)

    def propose(self, n: int) -> Sequence[Row]:
        asked = self._strategy.ask(n) or []
        configurations = [asked] if isinstance(asked, Mapping) else list(asked)
        for configuration in configurations:
            if not isinstance(configuration, Mapping):
                raise ProblemError(
                    f"A strategy's ask(n) must give a list of dicts, but gave {configuration!r}."
                )
        return [self._space.row(configuration) for configuration in configurations]

    def hear(self, row: Row, outcome: Outcome) -> None:
        self._strategy.tell(self._space.configuration(row), outcome)

    def close(self) -> None:
        if isinstance(self._strategy, Closeable):
            self._strategy.close()
