"""A data file as rows with texts in them, which can be written again in the layout that they came in."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from wenxin_x._support.files import strict_json
from wenxin_x.data.formats.delimited import Dialect, find_dialect
from wenxin_x.data.formats.files import file_reading, find_format
from wenxin_x.data.formats.grid import shape_of
from wenxin_x.data.formats.options import ReadOptions, find_columns, missing_column, name_key, position_of
from wenxin_x.data.formats.records import TypedFraction, document_prefix, json_records
from wenxin_x.data.formats.tables import grid_of, raw_table, whole_rows
from wenxin_x.data.formats.text import read_lines
from wenxin_x.data.layouts.base import nested
from wenxin_x.data.layouts.choice import file_layout
from wenxin_x.data.layouts.relations import ENTITY_NAMES, RELATION_NAMES
from wenxin_x.errors import DataError
from wenxin_x.inference.workbook import write_workbook
from wenxin_x.inference.writers import cell_text

# Offsets, spans as lists or mappings, and tags for words.
_OFFSET_NAMES = ("answerstart", "spolist", "nertags")
# Entities and triples that are given as strings, in lists or in a row's own columns.
_LIST_NAMES = {*map(name_key, f"{ENTITY_NAMES} {RELATION_NAMES}".split())}
_STRING_COLUMNS = ({"subject", "object"}, {"head", "tail"}, {"entity", "entitytype"}, {"entity", "type"})
_IN_TEXT = re.compile(
    r'"(?:start|answer_start|start_offset)":|\[\[\d+, \d+[,\]]'
    r'|\b[BI]-\w+[ ",\x02]+(?:O\b|[IE]-)|\bO[ ",\x02]+B-'
)
_WORD_AND_TAG = re.compile(r"(?:\S+\s){1,3}[BI]-[A-Z]{2,}")
# Fewer than a pair's usual names: a title, for one, also stands beside a single text.
_SECOND_TEXT = re.compile("textb|textpair|hypothesis|(?:sentence|text|question|句子|文本)2")


@dataclass(frozen=True, slots=True)
class TextTable:
    path: Path
    read: Callable[[], Iterable[tuple[int, Any]]]  # lines, each with a list of cells or a JSON record
    texts: Sequence[Any]  # the keys of a row's texts
    write: Callable[[Path, Iterable[Any]], None]
    endings: tuple[str, ...]  # those that can name a file in this layout; "" is any that implies no format
    names: Sequence[str] = ()

    def rows(self) -> Iterator[Any]:
        """Refuse a row whose annotations a change of its text would make wrong."""
        for line, row in self.read():
            cells = row if isinstance(row, Mapping) else dict(enumerate(row))
            if self._quotes_its_text(cells):
                raise _annotated(self.path, line)
            for key, cell in cells.items():
                name = self._name_of(key)
                if key in self.texts:
                    if isinstance(cell, list | dict):
                        raise DataError(
                            f"{self.path}:{line}: {name!r} holds no plain text.\n"
                            "Fix: name a column of texts with --text."
                        )
                elif _points_into_text(name_key(name), cell):
                    raise _annotated(self.path, line)
            yield row

    def _quotes_its_text(self, cells: Mapping[Any, Any]) -> bool:
        """The names alone do not tell: an email has a subject too."""
        named = {name_key(self._name_of(key)): key for key in cells}
        columns = {named[name] for names in _STRING_COLUMNS if names <= named.keys() for name in names}
        quotes = [cell_text(cells[key]).strip() for key in columns if key not in self.texts]
        return any(quote and quote in cell_text(cells.get(key)) for quote in quotes for key in self.texts)

    def _name_of(self, key: Any) -> Any:
        return self.names[key] if self.names and isinstance(key, int) else key

    def texts_of(self, row: Any) -> dict[Any, str]:
        """A number or an empty cell is no text."""
        cells = {key: row.get(key) if isinstance(row, Mapping) else row[key] for key in self.texts}
        return {key: cell for key, cell in cells.items() if type(cell) is str}


def _points_into_text(name: str, cell: Any) -> bool:
    if name in _LIST_NAMES and isinstance(items := nested(cell), list) and items:
        return True
    return name in _OFFSET_NAMES or bool(_IN_TEXT.search(cell_text(cell)))


def _annotated(path: Path, line: int) -> DataError:
    return DataError(
        f"{path}:{line}: this row has tags or offsets, or entities, that would not fit a changed text.\n"
        "Fix: augment only data whose labels are for a whole text."
    )


def open_table(path: Path, options: ReadOptions, columns: Sequence[str | int]) -> TextTable:
    """Without `columns`, the texts are found as `train` finds them."""
    options = replace(options, columns={"text": columns[0]} if columns else {})
    kind = find_format(path, options)
    if kind == "lines" and not file_layout(path, kind, options):

        def lines() -> Iterator[tuple[int, Any]]:
            for line, text in enumerate(read_lines(path, options.encoding), 1):
                if _WORD_AND_TAG.fullmatch(text):
                    raise _annotated(path, line)
                if text.strip():
                    yield line, [text]

        return TextTable(
            path, lines, [0], partial(_write_delimited, Dialect("\n", False), None, False), ("", ".tsv")
        )
    options = options if columns else _for_pairs(path, options)
    reading = file_reading(path, options)
    # JSON records are written back whole, so any layout of theirs with a field of text will do.
    if not (reading.is_plain or kind == "json") or not (table := raw_table(path, options)):
        raise DataError(
            f"{path}: its layout ({reading.layout}) cannot be augmented.\n"
            "Fix: give a table or JSON records with a column of texts, or a text a line."
        )
    header, grid = table.names, grid_of(path, kind, options)
    if grid and (shape := shape_of(grid, options, Counter())):
        names, found = shape.names, shape.positions
    elif header:
        names, found = header, find_columns(header, options, str(path))
    else:
        raise DataError(f"{path}: it holds no rows.\nFix: give a file of texts.")
    texts = [found[role] for role in ("text", "text_pair") if role in found and not columns]
    for column in columns:
        if (position := position_of(column, names, str(path))) is None:
            raise missing_column("text", names, options, str(path), [column])
        texts.append(position)

    def read() -> Iterable[tuple[int, Any]]:
        again = raw_table(path, options)
        return again.rows if again else ()

    if kind == "json":
        write = partial(_write_json, document_prefix(path, options) not in (None, ""))
        keys, endings = [names[at] for at in texts], (".json", ".jsonl", ".ndjson", "")
        return TextTable(path, lambda: whole_rows(json_records(path, options)), keys, write, endings)
    if kind == "parquet":
        return TextTable(path, read, texts, partial(_write_parquet, path, names), (".parquet",), names)
    if kind == "spreadsheet":
        return TextTable(path, read, texts, partial(_write_sheet, header), (".xlsx",), header or names)
    with path.open("rb") as file:  # Excel needs the mark to take a CSV file for UTF-8
        marked = file.read(3) == codecs.BOM_UTF8 or (kind == "csv" and options.encoding != "utf-8")
    write = partial(_write_delimited, find_dialect(path, options), header, marked)
    return TextTable(path, read, texts, write, (".csv",) if kind == "csv" else (".tsv", ""), names)


def _for_pairs(path: Path, options: ReadOptions) -> ReadOptions:
    """Both texts are varied if the file names them as a pair's."""
    names = file_reading(path, paired := replace(options, family="pair")).columns
    return paired if any(_SECOND_TEXT.fullmatch(name_key(name)) for name in names) else options


def _write_lines(path: Path, lines: Iterable[str], encoding: str = "utf-8") -> None:
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        file.writelines(f"{line}\n" for line in lines)


def _write_delimited(
    dialect: Dialect, header: list[str] | None, marked: bool, path: Path, rows: Iterable[Any]
) -> None:
    """The writers of predictions add apostrophes and quotes, which training would read as text."""
    special = re.compile(rf'["\r\n]|^ |{re.escape(dialect.delimiter)}')

    def spelt(cell: str) -> str:
        if dialect.quoted:
            return '"' + cell.replace('"', '""') + '"' if special.search(cell) else cell
        return cell.replace(dialect.delimiter, " ")  # a deletion can join the parts of a long delimiter

    lines = (dialect.delimiter.join(map(spelt, row)) for row in chain([header] if header else [], rows))
    _write_lines(path, lines, "utf-8-sig" if marked else "utf-8")


def _write_json(as_array: bool, path: Path, records: Iterable[Any]) -> None:
    lines: Iterable[str] = map(_as_typed, records)
    if as_array:
        lines = chain(["["], (f"{',' if at else ' '}{line}" for at, line in enumerate(lines)), ["]"])
    _write_lines(path, lines)


def _as_typed(value: Any) -> str:
    """JSON in which a number keeps its spelling: the label 1.50 is not the label 1.5."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_typed(key)}: {_as_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    return (
        str(value) if isinstance(value, TypedFraction | Decimal) else strict_json(value, ensure_ascii=False)
    )


def _write_parquet(source: Path, names: list[str], path: Path, rows: Iterable[Any]) -> None:
    from wenxin_x.inference.parquet import column_types, write_parquet

    write_parquet(path, names, rows, column_types(source, len(names), ()))


def _write_sheet(header: list[str] | None, path: Path, rows: Iterable[Any]) -> None:
    rows = iter(rows)
    write_workbook(path, header or next(rows), rows, sheet_name="data")
