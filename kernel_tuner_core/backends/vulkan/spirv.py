"""What a compute shader expects of its caller, read from its SPIR-V."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from kernel_tuner_core.errors import ProblemError


class _Op(IntEnum):
    NAME = 5
    MEMBER_NAME = 6
    EXECUTION_MODE = 16
    CAPABILITY = 17
    BOOL = 20
    INT = 21
    FLOAT = 22
    VECTOR = 23
    MATRIX = 24
    ARRAY = 28
    RUNTIME_ARRAY = 29
    STRUCT = 30
    POINTER = 32
    CONSTANT = 43
    SPEC_CONSTANT = 50
    VARIABLE = 59
    ARRAY_LENGTH = 68
    DECORATE = 71
    MEMBER_DECORATE = 72
    EXECUTION_MODE_ID = 331


class _Decoration(IntEnum):
    BUFFER_BLOCK = 3
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


_WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER = 4, 9, 12
_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38
_HEADER_WORDS = 5


@dataclass(frozen=True)
class Binding:
    name: str
    dtypes: frozenset[np.dtype[Any]]
    """Of its scalars. There are several in a buffer of structs, or one that is declared in several ways."""
    measured: bool
    """Whether the shader asks for its `length()`."""


@dataclass(frozen=True)
class Constant:
    """A scalar in the push-constant block."""

    name: str
    dtype: np.dtype[Any]
    offset: int


@dataclass(frozen=True)
class Interface:
    bindings: Mapping[int, Binding]
    constants: tuple[Constant, ...]
    local_size: tuple[int, ...]
    shared_bytes: int
    """Without padding, which is the driver's to choose."""
    capabilities: frozenset[int]

    @property
    def constant_bytes(self) -> int:
        end = max((constant.offset + constant.dtype.itemsize for constant in self.constants), default=0)
        return -(-end // 4) * 4


def reflect(code: bytes) -> Interface:
    return _Module(code).interface()


class _Module:
    def __init__(self, code: bytes) -> None:
        self._all: dict[int, list[list[int]]] = defaultdict(list)
        words = np.frombuffer(code, np.uint32).tolist()
        at = _HEADER_WORDS
        while at < len(words):
            length, op = divmod(words[at], 1 << 16)
            self._all[op].append(words[at + 1 : at + length])
            at += max(1, length)
        every = self._all
        self._types = {i[0]: (op, i[1:]) for op in range(_Op.BOOL, _Op.POINTER + 1) for i in every[op]}
        self._values = {i[1]: i[2] for i in every[_Op.CONSTANT] + every[_Op.SPEC_CONSTANT]}
        self._names = {i[0]: _text(i[1:]) for i in every[_Op.NAME]}
        self._member_names = {(i[0], i[1]): _text(i[2:]) for i in every[_Op.MEMBER_NAME]}
        self._decorations = {(i[0], i[1]): i[-1] for i in every[_Op.DECORATE]}
        self._member_decorations = {(i[0], i[1], i[2]): i[-1] for i in every[_Op.MEMBER_DECORATE]}

    def interface(self) -> Interface:
        bindings: dict[int, Binding] = {}
        constants: list[Constant] = []
        shared_bytes = 0
        for pointer, variable, storage, *_ in self._all[_Op.VARIABLE]:
            held = self._types[pointer][1][1]
            if storage == _WORKGROUP:
                shared_bytes += self._size(held)
            elif storage == _PUSH_CONSTANT:
                constants += self._constants(held, "", 0)
            elif (number := self._decorations.get((variable, _Decoration.BINDING))) is not None:
                new = self._binding(variable, held, storage)
                old = bindings.get(number, new)
                bindings[number] = Binding(old.name, old.dtypes | new.dtypes, old.measured or new.measured)
        capabilities = frozenset(i[0] for i in self._all[_Op.CAPABILITY])
        return Interface(bindings, tuple(constants), self._local_size(), shared_bytes, capabilities)

    def _local_size(self) -> tuple[int, ...]:
        for _, mode, *sizes in self._all[_Op.EXECUTION_MODE] + self._all[_Op.EXECUTION_MODE_ID]:
            if mode in (_LOCAL_SIZE, _LOCAL_SIZE_ID):
                return tuple(sizes if mode == _LOCAL_SIZE else (self._values[size] for size in sizes))
        return (1, 1, 1)

    def _binding(self, variable: int, block: int, storage: int) -> Binding:
        name = self._names.get(variable) or self._member_names.get((block, 0), "(unnamed)")
        is_storage = storage == _STORAGE_BUFFER or (block, _Decoration.BUFFER_BLOCK) in self._decorations
        in_other_set = self._decorations.get((variable, _Decoration.DESCRIPTOR_SET))
        if not is_storage or in_other_set or self._types[block][0] != _Op.STRUCT:
            raise ProblemError(
                f"The shader's {name} is not a single storage buffer in set 0. Declare each array as "
                "`layout(std430, binding = i) buffer`, and the scalars in one `layout(push_constant)` block."
            )
        measured = any(instruction[2] == variable for instruction in self._all[_Op.ARRAY_LENGTH])
        return Binding(name, self._dtypes(block), measured)

    def _scalar(self, type_id: int) -> np.dtype[Any]:
        op, operands = self._types[type_id]
        if op in (_Op.BOOL, _Op.POINTER):
            return np.dtype("u4" if op == _Op.BOOL else "u8")
        kind = "f" if op == _Op.FLOAT else "i" if operands[1] else "u"
        return np.dtype(f"{kind}{operands[0] // 8}")

    def _parts(self, type_id: int) -> tuple[list[int], int]:
        """The types that a composite is made of, and how often they repeat. A scalar has none."""
        op, operands = self._types[type_id]
        if op == _Op.STRUCT:
            return operands, 1
        if op in (_Op.VECTOR, _Op.MATRIX):
            return operands[:1], operands[1]
        if op in (_Op.ARRAY, _Op.RUNTIME_ARRAY):
            return operands[:1], self._values.get(operands[1], 1) if op == _Op.ARRAY else 0
        return [], 1

    def _dtypes(self, type_id: int) -> frozenset[np.dtype[Any]]:
        parts, _ = self._parts(type_id)
        return frozenset().union(*map(self._dtypes, parts)) if parts else frozenset([self._scalar(type_id)])

    def _size(self, type_id: int) -> int:
        parts, count = self._parts(type_id)
        return count * sum(map(self._size, parts)) if parts else self._scalar(type_id).itemsize

    def _constants(self, type_id: int, name: str, offset: int, matrix_stride: int = 0) -> Iterator[Constant]:
        op = self._types[type_id][0]
        parts, count = self._parts(type_id)
        if not parts:
            yield Constant(name.lstrip("."), self._scalar(type_id), offset)
        elif op == _Op.STRUCT:
            for i, member in enumerate(parts):
                label = f"{name}.{self._member_names.get((type_id, i), i)}"
                start = offset + self._member_decorations[type_id, i, _Decoration.OFFSET]
                stride = self._member_decorations.get((type_id, i, _Decoration.MATRIX_STRIDE), 0)
                yield from self._constants(member, label, start, stride)
        else:
            stride = self._decorations.get((type_id, _Decoration.ARRAY_STRIDE), self._size(parts[0]))
            for i in range(count):
                start = offset + i * (matrix_stride if op == _Op.MATRIX else stride)
                yield from self._constants(parts[0], f"{name}[{i}]", start, matrix_stride)


def _text(words: list[int]) -> str:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0].decode(errors="replace")
