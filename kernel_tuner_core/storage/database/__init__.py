"""The tuning database."""

from kernel_tuner_core.storage.database.database import Database
from kernel_tuner_core.storage.database.entry import Entry
from kernel_tuner_core.storage.database.key import Key, digest, objective_text, problem_text, space_digest

__all__ = ["Database", "Entry", "Key", "digest", "objective_text", "problem_text", "space_digest"]
