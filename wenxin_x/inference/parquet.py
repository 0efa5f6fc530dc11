"""Writes a Parquet file, a group of rows at a time. Its columns' types must be known before the first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wenxin_x.inference.writers import Row, cell_text

_GROUP_ROWS, _GROUP_CHARACTERS = 16_384, 2**23


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    characters = 0
    for row in rows:
        group.append(row)
        characters += sum(len(cell) for cell in row if isinstance(cell, str | bytes | list | np.ndarray))
        if len(group) == _GROUP_ROWS or characters > _GROUP_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


def _widened(known: pa.DataType, values: Sequence[Any]) -> pa.DataType:
    """Return a type for these values and the earlier ones. Text serves where they have none in common."""
    kinds = set(map(type, values)) - {type(None)}
    if known == pa.string() or str in kinds or (len(kinds) > 1 and kinds != {int, float}):
        return pa.string()
    try:
        both = [pa.schema([("cell", each)]) for each in (known, pa.array(values).type)]
        common = pa.unify_schemas(both, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()
    return pa.string() if "struct<>" in str(common) else common  # Parquet cannot store an empty mapping


def column_types(file: Path, width: int, rows: Iterable[Row]) -> list[pa.DataType]:
    """Return the types of the input's columns. Only a Parquet file states them; others are read through."""
    if file.suffix.lower() == ".parquet" and len(stated := pq.read_schema(file).types) == width:
        return list(stated)
    types = [pa.null()] * width
    for group in _groups(rows):
        types = list(map(_widened, types, zip(*group, strict=True)))
    return [pa.string() if each == pa.null() else each for each in types]


def write_parquet(path: Path, names: Row, rows: Iterable[Row], own_types: Sequence[pa.DataType]) -> None:
    """The columns after `own_types` take theirs from the first rows. There, None is a missing score."""
    groups = _groups(rows)
    first = next(groups, [])
    added = (_widened(pa.null(), [row[at] for row in first]) for at in range(len(own_types), len(names)))
    types = [*own_types, *(pa.float64() if each == pa.null() else each for each in added)]
    schema = pa.schema(zip(_distinct(names), types, strict=True))
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for group in chain([first] if first else [], groups):
            writer.write_table(pa.table(list(map(_array, zip(*group, strict=True), types)), schema=schema))


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [None if value is None else cell_text(value) for value in values]
    return pa.array(values, kind)


def _distinct(names: Row) -> list[str]:
    """Readers of Parquet find a column by its name."""
    found: list[str] = []
    for number, name in enumerate(map(cell_text, names), 1):
        found.append(f"{name}_{number}" if name in found else name)
    return found
