"""Parameters, the expression language, enumeration and sampling."""

from kernel_tuner_core.space.expression import Expression
from kernel_tuner_core.space.grid import Row, Rows
from kernel_tuner_core.space.restrictions import BatchRestriction
from kernel_tuner_core.space.search_space import SearchSpace

__all__ = ["BatchRestriction", "Expression", "Row", "Rows", "SearchSpace"]
