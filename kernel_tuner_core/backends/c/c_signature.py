"""The signature of a plain C function, read from preprocessed source."""

import re
from dataclasses import replace

from kernel_tuner_core.backends.c.signature import Signature, unusable_result
from kernel_tuner_core.backends.declarations import declared_slots, scalar_type
from kernel_tuner_core.measure.variant import Variant

_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|^\s*#.*", re.MULTILINE)
_SPECIFIERS = {"static", "extern", "inline", "__inline", "__inline__", "const", "volatile"}
_STATEMENTS = {"if", "for", "while", "switch", "catch", "constexpr"}


def c_signature(variant: Variant, preprocessed: str) -> Signature:
    text = _ATTRIBUTE.sub(" ", preprocessed)
    typedefs: dict[str, str] = {}
    for meaning, name in re.findall(r"\btypedef\s+([\w\s]+?)\s+(\w+)\s*;", text):
        if scalar_type(name) is None:
            typedefs[name] = _resolved(meaning, typedefs)
    slots = declared_slots(replace(variant, source=text, defines=tuple(typedefs.items())))
    declaration = re.search(rf"(?:^|[;}}])([\w\s*]*?)\b{re.escape(variant.name)}\s*\(", text)
    result = _resolved(declaration[1], typedefs) if declaration else "a type that could not be read"
    if result in ("float", "double"):
        return Signature(slots, 4 if result == "float" else 8)
    if result in ("void", "_Bool") or "*" in result or scalar_type(result) is not None:
        return Signature(slots)
    raise unusable_result(variant.name, result)


def c_functions(source: str) -> list[str]:
    """The functions that C or C++ text seems to define."""
    names = re.findall(r"\b(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)[\w\s>-]*\{", source)
    return [name for name in names if name not in _STATEMENTS]


def _resolved(spelling: str, typedefs: dict[str, str]) -> str:
    return " ".join(typedefs.get(word, word) for word in spelling.split() if word not in _SPECIFIERS)
