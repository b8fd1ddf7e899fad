"""Entries as a TOML file, which ships with an application and which people edit."""

import errno
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from kernel_tuner_core.errors import ProblemError
from kernel_tuner_core.storage.database.entry import Entry, refuse_unknown
from kernel_tuner_core.storage.database.key import Key
from kernel_tuner_core.storage.documents import Node, plain, replacing

FORMAT_VERSION = 1
MAX_BYTES = 100_000_000
MAX_LINE = 10_000
"""The parser's time grows with the square of a dotted key's length."""


def is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


class TomlFile:
    """Read once, on first use, and never written."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, key: Key) -> Entry | None:
        return self._entries.get(key)

    def keys(self, kernel: str) -> list[Key]:
        return [key for key in self._entries if key.kernel == kernel]

    def entries(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def put(self, entries: Sequence[Entry]) -> None:
        self._refuse()

    def delete(self, keys: Sequence[Key]) -> int:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise OSError(errno.EROFS, "an exported file is only read", str(self._path))

    @cached_property
    def _entries(self) -> dict[Key, Entry]:
        root = _parse(self._path)
        version = root["format_version"]
        if version.of(int) > FORMAT_VERSION:
            version.fail(
                f"this release reads up to version {FORMAT_VERSION}, not {version.value}. Upgrade it."
            )
        refuse_unknown(root, ("format_version", "entry"))
        entries: dict[Key, Entry] = {}
        for node in root.get("entry", []):
            entry = Entry.from_document(node)
            if entry.key in entries:
                node.fail(f"it has the key of entry[{list(entries).index(entry.key)}]. Remove one of them.")
            entries[entry.key] = entry
        return entries


def write_toml(entries: Iterable[Entry], path: Path) -> None:
    import tomli_w

    document = {"format_version": FORMAT_VERSION, "entry": [entry.to_document() for entry in entries]}
    with replacing(path) as draft, draft.open("wb") as file:
        tomli_w.dump(document, file)


def _parse(path: Path) -> Node:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ProblemError(f"{path} holds {size:,} bytes, and the limit is {MAX_BYTES:,}.")
        text = path.read_text(encoding="utf-8-sig")
        if max(map(len, text.split("\n"))) > MAX_LINE:
            raise ProblemError(f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit.")
        return Node(plain(tomllib.loads(text)), path)
    except OSError as error:
        raise ProblemError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise ProblemError(f"{path} is not UTF-8 text, as TOML must be: {error}. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ProblemError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ProblemError(f"{path} is nested too deeply to be an exported database.") from None
