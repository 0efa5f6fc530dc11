"""What a layout is, and what it is shown of a file."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows, name_key
from wenxin_x.data.formats.printed import is_shortened, printed_value
from wenxin_x.data.formats.records import Records, record_rows
from wenxin_x.data.formats.values import RowFault

Record: TypeAlias = Mapping[Any, Any]

HEAD_RECORDS = 20


@dataclass(frozen=True)
class Table:
    """Rows with named fields, from any kind of file or from Python. It is read once."""

    file: str
    head: list[tuple[int, Record]]  # the first records, with their lines
    records: Records  # all of them

    @classmethod
    def of(cls, records: Records, file: str) -> "Table":
        stream = iter(records)
        first = list(islice(stream, HEAD_RECORDS))
        head = [item for item in first if not isinstance(item, Rejected) and isinstance(item[1], Mapping)]
        return cls(file, head, chain(first, stream))

    @cached_property
    def names(self) -> list[Any]:
        return list(dict.fromkeys(name for _, record in self.head for name in record))

    @cached_property
    def _spellings(self) -> dict[str, Any]:
        return {name_key(name): name for name in reversed(self.names)}

    def find(self, *wanted: object) -> Any:
        """The table's spelling of the first of these columns that it has, or None."""
        return next((self._spellings[key] for key in map(name_key, wanted) if key in self._spellings), None)

    def has(self, *wanted: str) -> bool:
        """Whether it has all these columns, however a spreadsheet's user has retyped their names."""
        return all(self.find(name) is not None for name in wanted)

    def values(self, name: object) -> list[Any]:
        return [record[name] for _, record in self.head if record.get(name) is not None]

    def rewritten(self, rewrite: Callable[[Record], Record]) -> Records:
        """Pass each record through `rewrite`, which may raise `RowFault`."""
        for item in self.records:
            if isinstance(item, Rejected):
                yield item
                continue
            line, record = item
            try:
                if not isinstance(record, Mapping):
                    raise RowFault("this record has no named fields", "lay it out as the first ones are.")
                yield line, rewrite(record)
            except RowFault as fault:
                yield fault.at(self.file, line)

    def rows(self, rewrite: Callable[[Record], Record], options: ReadOptions, **columns: Any) -> Rows:
        """Rewrite the records, then pick their columns: those given by role, and the rest as usual."""
        chosen = {role: name for role, name in columns.items() if name is not None}
        picking = replace(options, columns={**options.columns, **chosen})
        return record_rows(self.rewritten(rewrite), picking, self.file)


@dataclass(frozen=True, slots=True, kw_only=True)
class TableLayout:
    name: str
    recognises: Callable[[Table, ReadOptions], bool]
    read: Callable[[Table, ReadOptions, Notes], Rows]
    row_for_row: bool = True  # each example starts at a row, so predictions can be written beside its cells
    header_names: tuple[str, ...] = ()  # columns that show a delimited file's row to be its header


@dataclass(frozen=True, slots=True, kw_only=True)
class FileLayout:
    name: str
    recognises: Callable[[Path, str, ReadOptions], bool]  # also given the file's format
    read: Callable[[Path, ReadOptions, Notes], Items]


def unlabelled(reason: str) -> RowFault:
    """An export holds the whole project, finished or not. Such rows are counted, and are no error."""
    return RowFault(reason, "label it in the tool, and export again.", expected=True)


def nested(cell: Any) -> Any:
    """The list or object that a table's cell spells out; any other value as it is."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        value = printed_value(text)
        return value if isinstance(value, list | dict) and not is_shortened(value) else cell


def objects_in(cells: Iterable[Any]) -> Iterator[Record]:
    """The objects in those of the cells that are lists."""
    for cell in map(nested, cells):
        if isinstance(cell, list | tuple):
            yield from (item for item in cell if isinstance(item, Mapping))


def first_of(record: Record, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)
