"""A function appended to C and C++ sources, which hands out the address of the one being tuned.

So names need no `extern "C"`, and may be static, qualified or templates. In C++ it also hands out the
types as the compiler sees them, through any typedef. It includes no header and prefixes every name,
since a parameter may have made a macro of any other word.
"""

import ctypes
from dataclasses import replace

import numpy as np

from kernel_tuner_core.backends.c.signature import Signature, unusable_result
from kernel_tuner_core.measure.variant import Slot

SYMBOL = "ktune_entry"
FILE = "<kernel_name>"
"""Stands in the compiler's messages about the appended lines."""

# A type's code is its size, NumPy's letter for its kind shifted by a byte, and this bit for a pointer.
_POINTER = 1 << 16
_KINDS = {
    "b": ["bool"],
    "f": ["float", "double", "long double"],
    "i": ["signed char", "short", "int", "long", "long long"],
    "u": ["unsigned char", "unsigned short", "unsigned", "unsigned long", "unsigned long long"],
}
_INNER = "ktune_type<ktune_t>::ktune_code"
_SPECIAL = [
    ("", "void", "1"),
    *(("", name, f"'{kind}' << 8 | sizeof({name})") for kind, names in _KINDS.items() for name in names),
    *(("class ktune_t", f"{q} ktune_t", _INNER) for q in ("const", "volatile", "const volatile")),
    # A pointer to a pointer has no element type that an array could have.
    *(("class ktune_t", f"ktune_t{p}", f"{_POINTER} | ({_INNER} >> 16 ? 0 : {_INNER})") for p in "*&"),
]
_TYPE_CODES = "template <class> struct ktune_type { static const int ktune_code = 0; };\n" + "".join(
    f"template <{free}> struct ktune_type<{name}> {{ static const int ktune_code = {code}; }};\n"
    for free, name, code in _SPECIAL
)
_EXPORTED = '__attribute__((visibility("default")))'


def cxx_entry(name: str) -> str:
    return f"""

#line 1 "{FILE}"
{_TYPE_CODES}
template <class ktune_r, class... ktune_a>
static void* ktune_describe(ktune_r (*ktune_f)(ktune_a...), const int** ktune_out) {{
    static const int ktune_codes[] = {{
        sizeof...(ktune_a), ktune_type<ktune_r>::ktune_code, ktune_type<ktune_a>::ktune_code...}};
    *ktune_out = ktune_codes;
    return reinterpret_cast<void*>(ktune_f);
}}
extern "C" {_EXPORTED} void* {SYMBOL}(const int** ktune_out);
void* {SYMBOL}(const int** ktune_out) {{ return ktune_describe(&::{name.removeprefix("::")}, ktune_out); }}
"""


def c_entry(name: str) -> str:
    return f"""

#line 1 "{FILE}"
{_EXPORTED} void* {SYMBOL}(const int** ktune_out);
void* {SYMBOL}(const int** ktune_out) {{ *ktune_out = 0; return __extension__(void*) {name}; }}
"""


def ask_entry(library: ctypes.CDLL, name: str, read: Signature) -> tuple[int, Signature]:
    """The function's address, and its signature: the one `read` from the source, made exact if possible."""
    codes = ctypes.POINTER(ctypes.c_int)()
    entry = library[SYMBOL]
    entry.restype = ctypes.c_void_p
    address = entry(ctypes.byref(codes))
    if not codes:
        return address, read
    count, result = codes[0], codes[1]
    dtype = None if result & _POINTER else _dtype(result)
    time_bytes = dtype.itemsize if dtype is not None and dtype.kind == "f" else 0
    if not result or time_bytes > 8:
        raise unusable_result(name, "a type other than void, float, double or an integer")
    named = read.slots if read.slots and len(read.slots) == count else [None] * count
    slots = tuple(_slot(i, codes[2 + i], slot) for i, slot in enumerate(named))
    return address, Signature(slots, time_bytes)


def _dtype(code: int) -> np.dtype[np.generic] | None:
    kind = code >> 8 & 0xFF
    return np.dtype(f"{chr(kind)}{code & 0xFF}") if kind else None


def _slot(position: int, code: int, read: Slot | None) -> Slot:
    pointer, dtype = bool(code & _POINTER), _dtype(code)
    if read:
        return replace(read, pointer=pointer, dtype=dtype)
    return Slot(
        f"#{position}", ("an object" if dtype is None else dtype.name) + "*" * pointer, pointer, dtype
    )
