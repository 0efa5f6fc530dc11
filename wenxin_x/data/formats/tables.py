"""A file's own columns and cells, for output that repeats its input."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.delimited import delimited_grid
from wenxin_x.data.formats.files import file_reading, find_format
from wenxin_x.data.formats.grid import Cells, Grid, body_rows, shape_of
from wenxin_x.data.formats.header import Shape
from wenxin_x.data.formats.limits import check_columns
from wenxin_x.data.formats.objects import parquet_names, parquet_records
from wenxin_x.data.formats.options import ReadOptions
from wenxin_x.data.formats.readings import layout_shape, with_layout_names
from wenxin_x.data.formats.records import Records, TypedFraction, json_records
from wenxin_x.data.formats.spreadsheets import sheet_grid
from wenxin_x.errors import DataError


class RawTable(NamedTuple):
    """`rows` streams each row that holds an example: the line that its `Example` carries, and its cells.

    Every row has one cell for each name. Cells of TSV and CSV are text; the others keep their types, with
    None for an empty one.
    """

    names: list[str] | None  # None for a file with no header
    rows: Iterator[tuple[int, list[Any]]]


class SpacedRow(list[Any]):
    """A row with `gap` rows just above it that hold no example: blank ones, or a repeated header."""

    gap = 0


def raw_table(path: Path, options: ReadOptions) -> RawTable | None:
    """None for a file that is not a table, such as plain lines, CoNLL or SQuAD."""
    kind = find_format(path, options)
    reading = file_reading(path, options)
    if not reading.row_for_row:
        return None
    if grid := grid_of(path, kind, options if reading.is_plain else with_layout_names(options)):
        return _from_grid(
            grid, (shape_of if reading.is_plain else layout_shape)(grid, options, Counter()), options
        )
    if kind == "parquet":
        records = parquet_records(path, label_names=False)
        return RawTable(parquet_names(path), enumerate((list(each.values()) for each in records), 1))
    if kind == "json":
        return _from_json(lambda: json_records(path, options), str(path))
    return None


def grid_of(path: Path, kind: str, options: ReadOptions) -> Grid | None:
    if kind == "spreadsheet":
        return sheet_grid(path, options)
    return delimited_grid(path, options) if kind in ("tsv", "csv") else None


def _from_grid(grid: Grid, shape: Shape | None, options: ReadOptions) -> RawTable:
    if shape is None:
        return RawTable(None, iter(()))
    names, passed = [*shape.names, *_note_columns(grid, shape)], 0

    def counted() -> Cells:
        nonlocal passed
        for row in grid.read():
            passed += row[0] > shape.header_line
            yield row

    def own_cells(cells: list[Any]) -> SpacedRow:
        nonlocal passed
        row = SpacedRow(getattr(cells, "typed", cells)[: len(names)])
        row.gap, passed = passed - 1, 0
        return row

    rows = body_rows(grid._replace(read=counted), shape, options, Counter(), own_cells)
    return RawTable(names if shape.header_line else None, whole_rows(rows))


def _note_columns(grid: Grid, shape: Shape) -> list[str]:
    """Names for the columns of a sheet that are filled beyond its header."""
    width = len(shape.names)
    for line, cells in grid.read() if grid.is_sheet else ():
        if not isinstance(cells, list) or len(cells) == width:  # a sheet's rows are all of one length
            break
        if line > shape.header_line:
            width = max((at + 1 for at in range(width, len(cells)) if cells[at].strip()), default=width)
    return [f"column_{at + 1}" for at in range(len(shape.names), width)]


def _from_json(read: Callable[[], Records], file: str) -> RawTable | None:
    # A field may first appear in the last record, and the names are needed before the first.
    names: dict[str, Any] = {}
    for line, record in whole_rows(read()):
        if not isinstance(record, Mapping):
            return None
        names |= dict.fromkeys(record)
        check_columns(len(names), f"{file}:{line}")
    rows = ((line, [_plain(record.get(name)) for name in names]) for line, record in whole_rows(read()))
    return RawTable(list(names), rows)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, TypedFraction | Decimal) else value


def whole_rows(rows: Iterable[tuple[int, Any] | Rejected]) -> Iterator[tuple[int, Any]]:
    for row in rows:
        if isinstance(row, Rejected):
            raise DataError(f"{row.file}:{row.line}: {row.reason}.\nFix: {row.fix}")
        yield row
