"""Reads the description in a .pdmodel file, without Paddle and without running any of it.

The file is a protobuf `ProgramDesc`. The numbers below are those of its fields in Paddle's framework.proto.
"""

import struct
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from wenxin_x.model_io.weights._storage import damaged, refuse_lfs_pointer

Fields: TypeAlias = Mapping[int, list[Any]]  # by number; each value is an int, or bytes

_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_DENSE_TENSOR = 7


class Operator(NamedTuple):
    type: str
    inputs: Mapping[str, list[str]]
    attributes: Mapping[str, Any]  # those that are a float, a flag or a list of whole numbers


@dataclass(frozen=True)
class Program:
    shapes: Mapping[str, tuple[int, ...]]  # of every tensor; -1 is a size that the inputs decide
    stored: list[str]  # the tensors that have saved values, in the order of the file that joins them
    operators: list[Operator]

    def named(self, *types: str) -> list[Operator]:
        return [operator for operator in self.operators if operator.type in types]


def read_program(path: Path) -> Program:
    refuse_lfs_pointer(path)
    shapes, stored, operators = {}, set(), list[Operator]()
    try:
        for block in map(read_fields, read_fields(path.read_bytes())[1]):
            for variable in map(read_fields, block[3]):
                name, kind = variable[1][0].decode(), read_fields(variable[2][0])
                if kind[1] == [_DENSE_TENSOR]:
                    shapes[name] = read_tensor_description(read_fields(kind[3][0])[1][0])[1]
                    if any(variable[3]):
                        stored.add(name)
            operators += map(_operator, block[4])
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        operators = []
    if not (operators and stored):
        raise damaged(path, "it is not a whole Paddle program")
    return Program(shapes, sorted(stored), operators)


def read_tensor_description(data: bytes) -> tuple[int, tuple[int, ...]]:
    """Return the code of the element type, and the shape."""
    fields = read_fields(data)
    return fields[1][0], tuple(map(int, fields[2]))


def _operator(data: bytes) -> Operator:
    fields, attributes = read_fields(data), dict[str, Any]()
    for attribute in map(read_fields, fields[4]):
        name = attribute[1][0].decode()
        if attribute[4]:
            attributes[name] = struct.unpack("<f", attribute[4][0])[0]
        elif attribute[10]:
            attributes[name] = bool(attribute[10][0])
        elif attribute[6]:
            attributes[name] = attribute[6]
    inputs = {
        slot[1][0].decode(): [name.decode() for name in slot[2]] for slot in map(read_fields, fields[1])
    }
    return Operator(fields[3][0].decode(), inputs, attributes)


def read_fields(data: bytes) -> Fields:
    """Split one protobuf message. A malformed one raises ValueError or LookupError."""
    fields, at = defaultdict[int, list[Any]](list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == 0:
            value, at = _varint(data, at)
            fields[number].append(value)
            continue
        size, at = _varint(data, at) if wire_type == 2 else (_FIXED_SIZES[wire_type], at)
        if not 0 <= size <= len(data) - at:
            raise ValueError("a field runs past the end")
        fields[number].append(data[at : at + size])
        at += size
    return fields


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Return a signed 64-bit number, and where the next item starts."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value - (value >> 63 << 64), start + place + 1
    raise ValueError("a number does not end")
