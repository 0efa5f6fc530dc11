"""Rows of cells under a header, whether they come from delimited text or from a spreadsheet."""

import csv
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.header import Head, Shape, find_shape
from wenxin_x.data.formats.label_cells import label_gatherer
from wenxin_x.data.formats.options import ROLES, Notes, ReadOptions, Rows, name_key, shown
from wenxin_x.data.formats.text import BLANK
from wenxin_x.errors import DataError

logger = logging.getLogger("wenxin_x")

HEAD_ROWS = 200
_HEAD_CELLS = 1_000_000
TOTALS = ("total", "totals", "grand total", "sum", "average", "mean", "合计", "总计", "平均", "平均值")

Cells: TypeAlias = Iterator[tuple[int, list[str] | csv.Error]]
T = TypeVar("T")


class Grid(NamedTuple):
    file: str
    read: Callable[[], Cells]  # may be called again
    advice: str  # for a row of the wrong width
    hint: str = ""  # what else may be wrong, when the columns cannot be found
    is_sheet: bool = False  # a cell beyond the header is then a note, and never part of a text that was cut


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
    try:
        shape = find_shape(head, lambda: _filled(grid.read()), options, grid.file)
    except DataError as error:
        raise DataError(f"{error}{grid.hint}") from None
    if title_rows := sum(line < shape.header_line for line, _ in head):
        notes["title lines above the header skipped"] += title_rows
    return shape


def grid_rows(grid: Grid, options: ReadOptions, notes: Notes) -> Rows:
    shape = shape_of(grid, options, notes)
    if shape is None:
        return iter(())
    if shape.remark and shape.remark not in options.logged:
        options.logged.add(shape.remark)
        logger.info("%s", shape.remark)
    # Roles without a column read the None that is put after the last cell.
    pick = itemgetter(*(shape.positions.get(role, -1) for role in ROLES))
    gather = label_gatherer(shape.names, shape.positions, options, grid.file)

    def with_label(cells: list[Any]) -> tuple[Any, ...]:
        text, pair, negative, _, *rest = pick(cells)
        return text, pair, negative, gather and gather(cells.__getitem__), *rest

    rows = body_rows(grid, shape, options, notes, with_label if gather else pick)
    if options.rules.numeric_target and options.needs_labels:
        return _without_totals(rows, notes)
    return rows


def _without_totals(rows: Rows, notes: Notes) -> Rows:
    """A row called "Total" is not an example if its score is the sum or the mean of those above it."""
    total, count = 0.0, 0
    for row in rows:
        if not isinstance(row, Rejected):
            text, _, _, cell, *_ = row[1]
            try:
                score = float(cell.replace(",", "."))
            except (ValueError, AttributeError):
                score = math.nan
            named = count > 1 and len(text) < 20 and text.strip(" :\uff1a").lower() in TOTALS
            if named and any(math.isclose(score, each, abs_tol=0.01) for each in (total, total / count)):
                mark_corrected()
                notes["rows of totals skipped"] += 1
                continue
            if math.isfinite(score):
                total, count = total + score, count + 1
        yield row


def body_rows(
    grid: Grid, shape: Shape, options: ReadOptions, notes: Notes, pick: Callable[[list[Any]], T]
) -> Iterator[tuple[int, T] | Rejected]:
    """Yield what `pick` takes from each row that holds an example. It gets the cells, then a None."""
    file, names, header_line = grid.file, shape.names, shape.header_line
    width, text_column = len(names), shape.positions["text"]
    # Joined files repeat their header. One cell tells most rows from it, and a label is quick to look up.
    probe = shape.positions.get("label", text_column)
    spellings = (str, str.lower, str.upper, str.title, str.capitalize)
    header_cells = {
        spell(spelt) for name in names for spelt in (name, name.strip()) for spell in spellings if spelt
    }
    if not header_line or width == 1:
        header_cells.clear()
    blank_is_input = width == 1 and options.purpose == "predict"
    allows_notes = grid.is_sheet and options.purpose == "predict"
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
            elif len(cells) < width or (not allows_notes and "".join(cells[width:]).strip(BLANK)):
                expected = f"{width} column{'s' * (width > 1)} ({', '.join(names)})"
                reason = f"expected {expected}, found {len(cells)}, starting {shown(cells[0])}"
                fix = grid.advice + grid.hint * (len(cells) == 1)
                yield Rejected(file, line, reason, fix, "columns" in options.known_faults)
                continue
        if cells[probe] in header_cells and _repeats_header(cells, names, f"{file}:{line}"):
            notes["repeated headers skipped"] += 1
            continue
        row: list[Any] = cells
        row.append(None)
        yield line, pick(row)


def _repeats_header(cells: list[str], names: list[str], place: str) -> bool:
    ours, theirs = list(map(name_key, names)), list(map(name_key, cells[: len(names)]))
    if sorted(ours) != sorted(theirs):
        return False
    if cells != names:
        mark_corrected()
    if ours != theirs:
        raise DataError(
            f"{place}: the header comes again here, with its columns in another order.\n"
            "Fix: put the columns of the joined files in one order, or keep the files apart in a folder."
        )
    return True


def _filled(rows: Cells) -> Iterable[tuple[int, list[str]]]:
    return ((line, cells) for line, cells in rows if isinstance(cells, list) and "".join(cells).strip(BLANK))
