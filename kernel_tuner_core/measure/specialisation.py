"""Applying a configuration to a kernel, which gives a variant to build and a launch to make."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.backend import Backend
from kernel_tuner_core.measure.device import Launch
from kernel_tuner_core.measure.headers import Headers, scan
from kernel_tuner_core.measure.problem import Kernel
from kernel_tuner_core.measure.variant import Variant

GRID_MACROS = ("grid_size_x", "grid_size_y", "grid_size_z")

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


class Specialiser:
    def __init__(self, kernel: Kernel, backend: Backend, selectors: Iterable[str] = ()) -> None:
        """`selectors` are the parameters that pick arguments or answers."""
        self._kernel, self._backend = kernel, backend
        self._selectors = frozenset(selectors)
        beside = [str(Path(kernel.source.path).parent)] if kernel.source.path else []
        self._folders = tuple(dict.fromkeys([*beside, str(Path.cwd())]))
        self._scan = lru_cache(maxsize=8)(self._scan_text)

    def __call__(self, configuration: Mapping[str, Any]) -> tuple[Variant, Launch]:
        kernel, backend = self._kernel, self._backend
        launch = kernel.geometry.resolve(configuration, backend.default_group_size)
        text = kernel.source.text(configuration)
        headers = self._scan(text)
        in_options = _PLACEHOLDER.findall(" ".join(kernel.options))
        outside = self._selectors.union(kernel.geometry.names(configuration), in_options)
        # A generator may have written any parameter into the text.
        in_text = configuration if callable(kernel.source.main) else re.findall(r"\w+", kernel.name)
        variant = Variant(
            name=_substituted(kernel.name, configuration),
            source=text,
            defines=self._defines(configuration, launch, headers, outside) if backend.macros else (),
            options=_options(kernel.options, configuration),
            files=kernel.source.files,
            include_folders=self._folders,
            headers=headers.digests if headers.complete else None,
            path=kernel.source.path,
            values=() if backend.macros else tuple(configuration.items()),
            slotless=outside | (configuration.keys() & in_text),
        )
        return variant, launch

    def headers(self, configuration: Mapping[str, Any]) -> Headers:
        return self._scan(self._kernel.source.text(configuration))

    def _scan_text(self, text: str) -> Headers:
        further = [text for _, text in self._kernel.source.files]
        return scan([text, *further], self._folders, [_PLACEHOLDER.sub("", o) for o in self._kernel.options])

    def _defines(
        self, configuration: Mapping[str, Any], launch: Launch, headers: Headers, outside: frozenset[str]
    ) -> tuple[tuple[str, str], ...]:
        reserved = dict(zip(self._backend.group_size_macros, launch.group_size, strict=False))
        for name in reserved.keys() & configuration.keys():
            if configuration[name] != reserved[name]:
                raise ProblemError(f"{name} is reserved for the work-group size. Rename the parameter.")
        if self._kernel.defines is None:
            sizes = {
                **dict(zip(GRID_MACROS, launch.groups, strict=True)),
                **dict(zip(self._kernel.group_size_macros, launch.group_size, strict=False)),
            }
            macros = {**sizes, **configuration, "kernel_tuner": 1}
            if headers.complete and not headers.pastes:
                # A launch size that the code never mentions cannot change it, so such variants share a build.
                used = headers.words.union(
                    *(re.findall(r"\w+", v) for v in macros.values() if isinstance(v, str))
                )
                unused = (sizes.keys() | outside) - used
                macros = {name: value for name, value in macros.items() if name not in unused}
        else:
            macros = {name: _custom(value, configuration) for name, value in self._kernel.defines.items()}
        defines = {name: _macro_text(name, value) for name, value in (macros | reserved).items()}
        # `#if flag` would read Python's True as an unknown word, which is 0.
        for word, number in (("True", "1"), ("False", "0")):
            if word in defines.values() and word not in headers.words:
                defines.setdefault(word, number)
        return tuple(defines.items())


def _options(options: Iterable[str], configuration: Mapping[str, Any]) -> tuple[str, ...]:
    """`{name}` stands for a parameter's value, and an option that comes out empty is left out."""

    def value(placeholder: re.Match[str]) -> str:
        if (name := placeholder[1]) not in configuration:
            hint = suggestion(name, configuration)
            raise ProblemError(f"The compiler option {placeholder.string!r} names no parameter. {hint}")
        return str(configuration[name])

    return tuple(filter(None, (_PLACEHOLDER.sub(value, option) for option in options)))


def _custom(value: Any, configuration: Mapping[str, Any]) -> Any:
    if callable(value):
        return value(dict(configuration))
    return _substituted(value, configuration) if isinstance(value, str) else value


def _macro_text(name: str, value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?", name):
        raise ProblemError(f"{name!r} cannot be a macro's name. Use letters, digits and underscores.")
    return str(value).replace("\n", "\\\n")


def _substituted(text: str, configuration: Mapping[str, Any]) -> str:
    return re.sub(r"\w+", lambda word: str(configuration.get(word[0], word[0])), text)
