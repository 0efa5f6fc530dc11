"""Rows of cells under a header, whether they come from delimited text or from a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.header import Head, Shape, find_shape
from wenxin_x.data.formats.limits import check_columns
from wenxin_x.data.formats.options import ROLES, Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.text import BLANK

HEAD_ROWS = 200
_HEAD_CELLS = 1_000_000

Cells: TypeAlias = Iterator[tuple[int, list[str] | csv.Error]]
T = TypeVar("T")


class Grid(NamedTuple):
    file: str
    read: Callable[[], Cells]  # may be called again
    advice: str  # for a row of the wrong width


def head_of(rows: Cells) -> Head:
    head, cells_held = [], 0
    for line, cells in islice(_filled(rows), HEAD_ROWS):
        head.append((line, cells))
        if (cells_held := cells_held + len(cells)) > _HEAD_CELLS:
            break
    return head


def shape_of(grid: Grid, options: ReadOptions, notes: Notes) -> Shape | None:
    """None for a file with no rows."""
    head = head_of(grid.read())
    if not head:
        return None
    check_columns(len(head[0][1]), f"{grid.file}:{head[0][0]}")
    shape = find_shape(head, options, grid.file)
    if title_rows := sum(line < shape.header_line for line, _ in head):
        notes["title lines above the header skipped"] += title_rows
    return shape


def grid_rows(grid: Grid, options: ReadOptions, notes: Notes) -> Rows:
    if shape := shape_of(grid, options, notes):
        # Roles without a column read the None that is put after the last cell.
        pick = itemgetter(*(shape.positions.get(role, -1) for role in ROLES))
        yield from body_rows(grid, shape, options, notes, pick)


def body_rows(
    grid: Grid, shape: Shape, options: ReadOptions, notes: Notes, pick: Callable[[list[Any]], T]
) -> Iterator[tuple[int, T] | Rejected]:
    """Yield what `pick` takes from each row that holds an example. It gets the cells, then a None."""
    file, names, header_line = grid.file, shape.names, shape.header_line
    width, text_column = len(names), shape.positions["text"]
    header = names[text_column] if header_line else None
    blank_is_input = width == 1 and options.purpose == "predict"
    for line, cells in grid.read():
        if line <= header_line:
            continue
        if not isinstance(cells, list):
            yield Rejected(file, line, f"the quotes are not balanced ({cells})", grid.advice)
            continue
        if len(cells) != width or not cells[text_column].strip(BLANK):
            if not "".join(cells).strip(BLANK):
                if not blank_is_input:
                    continue
                cells = cells or [""]
            elif len(cells) < width or "".join(cells[width:]).strip(BLANK):
                expected = f"{width} column{'s' * (width > 1)} ({', '.join(names)})"
                reason = f"expected {expected}, found {len(cells)}, starting {shown(cells[0])}"
                yield Rejected(file, line, reason, grid.advice, "columns" in options.known_faults)
                continue
        elif cells[text_column] == header and width > 1 and cells == names:
            notes["repeated headers skipped"] += 1
            continue
        row: list[Any] = cells
        row.append(None)
        yield line, pick(row)


def _filled(rows: Cells) -> Iterable[tuple[int, list[str]]]:
    return ((line, cells) for line, cells in rows if isinstance(cells, list) and "".join(cells).strip(BLANK))
