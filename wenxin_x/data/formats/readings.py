"""Joins rows to the layout that recognises them, and that to the family's way of making examples."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from wenxin_x.data.formats.grid import Grid, body_rows, head_of
from wenxin_x.data.formats.header import Shape, header_row
from wenxin_x.data.formats.limits import check_columns
from wenxin_x.data.formats.options import Items, Notes, ReadOptions
from wenxin_x.data.formats.records import Records, record_rows
from wenxin_x.data.layouts.base import Table, TableLayout
from wenxin_x.data.layouts.choice import HEADER_NAMES, table_layout
from wenxin_x.data.layouts.ignored import ignored_columns
from wenxin_x.data.layouts.prompts import named_chats


class Reading(NamedTuple):
    """How a file or a Python object is understood. Making one reads only the first rows."""

    layout: str  # for people: it is no part of a cache key
    examples: Callable[[Notes], Items]  # may be called once
    ignored: Callable[[], list[str]] = list  # notes on annotations that the family does not read
    row_for_row: bool = False  # each example starts at a row of a table
    columns: tuple[str, ...] = ()  # the names in its header
    is_plain: bool = False  # a table in no other layout


def records_reading(records: Records, options: ReadOptions, file: str, plain_name: str) -> Reading:
    table = Table.of(named_chats(records) if "texts" in options.rules.reads else records, file)
    layout = table_layout(table, options)

    def examples(notes: Notes) -> Items:
        rows = layout.read(table, options, notes) if layout else record_rows(table.records, options, file)
        return options.rules.read_rows(rows, options, file, notes)

    return _reading(table, layout, options, plain_name, examples)


def grid_reading(grid: Grid, options: ReadOptions, plain: Callable[[Notes], Items]) -> Reading:
    """`plain` reads a table in no other layout. It makes no mappings of the rows, which would be slow."""
    table = grid_table(grid, options, Counter())
    layout = table_layout(table, options)

    def examples(notes: Notes) -> Items:
        if layout is None:
            return plain(notes)
        rows = layout.read(grid_table(grid, options, notes), options, notes)
        return options.rules.read_rows(rows, options, grid.file, notes)

    return _reading(table, layout, options, "a table", examples)


def with_layout_names(options: ReadOptions) -> ReadOptions:
    """Options under which the layouts' column names also show a row to be a header."""
    return replace(options, preferred={**options.preferred, "id": HEADER_NAMES})


def layout_shape(grid: Grid, options: ReadOptions, notes: Notes) -> Shape | None:
    """The header, with no column picked yet: a layout picks its own."""
    head = head_of(grid.read())
    row = None if options.header is False else header_row(head, with_layout_names(options))
    if row is None:
        return None
    line, names = head[row][0], list(head[row][1])
    check_columns(len(names), f"{grid.file}:{line}")
    while not names[-1].strip():
        names.pop()
    if row:
        notes["title lines above the header skipped"] += row
    return Shape(names, {"text": 0}, line)


def grid_table(grid: Grid, options: ReadOptions, notes: Notes) -> Table:
    """The rows under the header, by name. With no header there are none."""
    shape = layout_shape(grid, options, notes)
    if shape is None:
        return Table.of((), grid.file)
    names = shape.names
    records = body_rows(grid, shape, options, notes, lambda cells: dict(zip(names, cells, strict=False)))
    return Table.of(records, grid.file)


def _reading(
    table: Table,
    layout: TableLayout | None,
    options: ReadOptions,
    plain_name: str,
    examples: Callable[[Notes], Items],
) -> Reading:
    name, row_for_row = (layout.name, layout.row_for_row) if layout else (plain_name, True)
    columns = tuple(map(str, table.names))
    return Reading(
        name, examples, lambda: ignored_columns(table, options), row_for_row, columns, layout is None
    )
