"""Finds the header of a delimited file, or works out the columns of one that has none."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.first_row import NUMBERS, is_dated, names_the_columns, title_rows
from wenxin_x.data.formats.limits import check_columns
from wenxin_x.data.formats.options import (
    ROLES,
    ReadOptions,
    column_number,
    find_columns,
    name_key,
    shown,
    usual_names,
)
from wenxin_x.errors import DataError

Head = Sequence[tuple[int, list[str]]]  # the first rows that are not blank, with their line numbers
Filled = Callable[[], Iterable[tuple[int, list[str]]]]  # reads all such rows

_MAX_TITLE_ROWS = 10
_MAX_PLAIN_TITLE_ROWS = 3  # where they are as wide as the header, and so look like examples


class Shape(NamedTuple):
    names: list[str]
    positions: dict[str, int]  # by role
    header_line: int = 0  # 0 where there is no header
    remark: str = ""  # what was inferred, for the log


def find_shape(head: Head, filled: Filled, options: ReadOptions, file: str) -> Shape:
    check_columns(usual_width(head), f"{file}:{head[0][0]}")
    row = None if options.header is False else header_row(head, options)
    if row is None and options.header is not False and (titles := _titles(head, filled, options, file)):
        head, options = head[titles:], replace(options, header=True)
    if row is None and not options.header:
        return _headerless_shape(head, filled, options, file)
    known = header_row(head, replace(options, known_header=())) is not None
    if row is None:
        row = title_rows([cells for _, cells in head], _MAX_TITLE_ROWS)
    line, names = head[row][0], _trimmed(head[row][1])
    check_columns(len(names), f"{file}:{line}")
    below = [cells[: len(names)] for _, cells in head[row + 1 :] if len(cells) >= len(names)]
    if not known:
        options = _with_remaining_column(options, len(names))
    try:
        return Shape(names, find_columns(names, options, f"{file}:{line}"), line)
    except DataError:
        if known or options.columns or not below:
            raise
    positions = _usual_order(below, len(names), options, f"{file}:{line}")
    return Shape(names, positions, line, f"{file}: reading {_described(positions)}.")


def header_row(head: Head, options: ReadOptions) -> int | None:
    """The first row that names the columns; narrower rows above it are a title."""
    known = {
        name_key(name)
        for role in ROLES
        for name in (*options.names_for(role), *usual_names(options.family, role))
        if column_number(name) is None
    }
    known.update(
        name_key(name) for name in (*options.label_columns, *options.known_header) if not column_number(name)
    )
    # The text's own name, given or remembered, is unlikely to be an example.
    own = {name_key(name) for name in options.names_for("text") if column_number(name) is None}
    if "text" not in options.columns:
        own -= set(map(name_key, usual_names(options.family, "text")))
    width, widest_above, lone_name = usual_width(head), 0, None
    for row, (_, cells) in enumerate(head[: _MAX_TITLE_ROWS + 1]):
        filled = [cell for cell in cells if cell.strip()]
        named = sum(name_key(cell) in known for cell in filled)
        # "comment<tab>1" is an example whose text happens to be a usual column name.
        alone = named == 1 and len(filled) > widest_above and not any(map(NUMBERS.fullmatch, filled))
        if named >= 2 or (alone and len(filled) > 1):
            return row
        if alone and len(cells) >= min(width, 2):
            lone_name = row  # perhaps only a title, such as "Review", with the header below it
        elif lone_name is None and row <= _MAX_PLAIN_TITLE_ROWS and len(cells) >= width:
            lone_name = row if named == 1 and _holds_name(filled, own) else None
        widest_above = max(widest_above, len(filled))
    return lone_name


def _holds_name(cells: list[str], names: set[str]) -> bool:
    return not names.isdisjoint(map(name_key, cells)) and not any(map(NUMBERS.fullmatch, cells))


def _titles(head: Head, filled: Filled, options: ReadOptions, file: str) -> int:
    """How many rows stand above a header of unknown names, where the labels below show it to be one."""
    if not options.needs_labels or options.rules.writes_text or options.column_names:
        return 0
    try:
        shape = _headerless_shape(head, filled, replace(options, header=False), file)
    except DataError:  # the caller meets it again
        return 0
    width, column = len(shape.names), shape.positions.get("label")
    rows = [(line, cells) for line, cells in head if len(cells) >= width]
    if column is None or len(rows) < 8:
        return 0
    labels = [cells[column] for _, cells in rows]

    def could_be_header(at: int) -> bool:
        def below() -> Iterable[list[str]]:
            return (cells for line, cells in filled() if line > rows[at][0] and len(cells) >= width)

        stands_out = _first_stands_out(labels[at:], by_rarity=options.rules.targets_repeat)
        return stands_out and names_the_columns(rows[at][1][:width], below, shape.positions, options)

    at = title_rows([cells for _, cells in rows], _MAX_TITLE_ROWS)
    upper_line, upper = rows[at]
    is_odd = labels[at] not in labels[at + 1 :] and not NUMBERS.fullmatch(labels[at])
    if is_odd and could_be_header(at + 1):
        at += 1
        is_sure = is_dated(upper) and not is_dated(rows[at][1])
    elif at and could_be_header(at):
        is_sure = True
    else:
        return 0
    line, names = rows[at]
    if is_sure and (options.header or options.columns):
        mark_corrected()
        return sum(above < line for above, _ in head)
    if options.header:
        return 0
    flags = [f"--{role.replace('_', '-')} {shlex.quote(names[at])}" for role, at in shape.positions.items()]
    raise DataError(
        f"{file}:{line}: this row looks like a header below a title, as {shown(names[column])} is unlike "
        f"the labels below it.\nFix: if so, add {' '.join(flags)}. "
        + ("" if is_sure else f"If line {upper_line} is the header, add --header. ")
        + "If every row is an example, add --no-header."
    )


def usual_width(head: Head) -> int:
    counts = Counter(len(cells) for _, cells in head)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _trimmed(cells: list[str]) -> list[str]:
    """Spreadsheets pad every row out to the widest one."""
    end = len(cells)
    while end > 1 and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _headerless_shape(head: Head, filled: Filled, options: ReadOptions, file: str) -> Shape:
    width = usual_width(head)
    rows = [cells for _, cells in head if len(cells) == width]
    width = max(len(_trimmed(cells)) for cells in rows)
    place = f"{file}:{head[0][0]}"
    # An error shows the row below any title, since that is where the names of the columns would be.
    first = rows[title_rows(rows, _MAX_TITLE_ROWS)]
    first_line = next(line for line, cells in head if cells is first)

    declared = [names for names in options.column_names if len(names) == width]
    numbered = any(column_number(column) for column in options.columns.values())
    if not declared and options.needs_labels and not numbered:
        declared = list(options.column_names)  # the rows that do not fit are then reported one by one
    if declared:
        return Shape(list(declared[0]), find_columns(declared[0], options, place))

    names = [f"column {number}" for number in range(1, width + 1)]
    if "text" in options.columns and column_number(options.columns["text"]) is None:
        # A column was asked for by name, and no row has it: show what the first full row has.
        return Shape(names, find_columns(first, options, f"{file}:{first_line}"))
    texts = (role for role in ("text", "text_pair") if role not in options.columns)
    remembered = (column_number(name) for role in texts for name in options.names_for(role))
    chosen = numbered or 0 < max((number or 0 for number in remembered), default=0) <= width
    if chosen:
        positions = find_columns(names, _with_remaining_column(options, width), place)
    else:
        positions = _usual_order(rows, width, options, f"{file}:{first_line}")
    shape = Shape(names, positions, 0, f"{file} has no header; reading {_described(positions)}.")
    if options.header is False:
        return shape

    def with_header(first: list[str]) -> Shape:
        line = next(line for line, cells in head if cells is first)
        remark = f"{file}:{line}: taking {', '.join(map(shown, first[: min(width, 5)]))} as the header."
        return Shape(first[:width], positions, line, f"{remark} If it is an example, add --no-header.")

    if "label" in positions and not options.rules.writes_text:
        labels = [cells[positions["label"]] for cells in rows]
        if _first_stands_out(labels, by_rarity=not chosen and options.rules.targets_repeat):
            if chosen:
                return with_header(rows[0])
            hint = f" It may be a header or a title, as {shown(labels[0])} is unlike the labels below it."
            raise _unknown_columns(rows[0], place, hint + " Say which with --header or --no-header.")
    if not chosen:
        return shape
    found = with_header(first)

    def below() -> Iterable[list[str]]:
        return (cells for line, cells in filled() if line > found.header_line and len(cells) >= width)

    if names_the_columns(first[:width], below, positions, options):
        mark_corrected()
        return found
    return shape._replace(remark=f"{shape.remark} If the first row names the columns, add --header.")


def _described(positions: dict[str, int]) -> str:
    return ", ".join(f"{role} in column {position + 1}" for role, position in positions.items())


def _with_remaining_column(options: ReadOptions, width: int) -> ReadOptions:
    """Of two columns, naming one is enough."""
    given = {role: column_number(options.columns.get(role)) for role in ("text", "label")}
    if width != 2 or options.needs_pair or not (number := given["text"] or given["label"]):
        return options
    return replace(options, preferred={**options.preferred, "text": 3 - number, "label": 3 - number})


def _usual_order(rows: list[list[str]], width: int, options: ReadOptions, place: str) -> dict[str, int]:
    """Texts in order, with the label before or after them."""
    pair = options.needs_pair or (2 in options.rules.texts and width == 3)
    if options.purpose == "predict" and not pair and 2 in options.rules.texts and width == 2:
        pair = not any(_numeric([cells[column] for cells in rows]) for column in (0, 1))
    if bare_pair := options.rules.pairs_need_no_label and width == 2:
        pair = bare_pair = not any(_are_names([cells[column] for cells in rows]) for column in (0, 1))
    texts = ["text", "text_pair"] if pair else ["text"]
    if width == len(texts) and (bare_pair or not options.needs_labels):
        return {role: position for position, role in enumerate(texts)}
    if width != len(texts) + 1 or (options.rules.needs_header and options.needs_labels):
        raise _unknown_columns(rows[title_rows(rows, _MAX_TITLE_ROWS)], place)

    first, last = ([cells[column] for cells in rows] for column in (0, width - 1))
    order = [*texts, "label"]
    # A query may repeat as a label does, so only numbers make such a family's first column one.
    may_lead = not (options.rules.pairs_need_no_label and pair) or _numeric(first)
    if options.rules.targets_repeat and may_lead and _label_likeness(first) > _label_likeness(last):
        order = ["label", *texts]
    elif "text_negative" in options.rules.options and len(last) >= 3 and not _label_likeness(last):
        order = [*texts, "text_negative"]
    return {role: position for position, role in enumerate(order)}


def _numeric(values: list[str]) -> bool:
    """True of a column of numbers, whatever its first row (a header, perhaps) and a few faults hold."""
    filled = [value for value in values[len(values) > 1 :] if value.strip()]
    return sum(bool(NUMBERS.fullmatch(value)) for value in filled) > 0.8 * len(filled)


def _label_likeness(values: list[str]) -> int:
    repeats = len(set(values)) <= 0.75 * len(values)
    return 2 * _numeric(values) + (repeats and max(map(len, values)) <= 40)


def _are_names(values: list[str]) -> bool:
    """Whether they are labels, where they might also be short questions or answers that repeat."""
    sentences = any(
        len(value.split()) > 3 or value.endswith(tuple(".?!\u3002\uff1f\uff01")) for value in values
    )
    return bool(_label_likeness(values)) and not sentences


def _first_stands_out(labels: list[str], *, by_rarity: bool) -> bool:
    """Whether the first row's "label" is rather the name of the column."""
    first, others = labels[0], labels[1:]
    if not others or not first.strip() or first in others or NUMBERS.fullmatch(first):
        return False
    counts = Counter(others)
    return _numeric(labels) or (by_rarity and len(others) >= 6 and min(counts.values()) >= 2)


def _unknown_columns(cells: list[str], place: str, hint: str = "") -> DataError:
    if len(cells) == 1:
        hint = " Only tabs separate columns here; a .csv ending or --delimiter lets other marks do so."
    return DataError(
        f"{place}: cannot tell which columns hold the text and the label. "
        f"The first row has {len(cells)}: {', '.join(shown(cell) for cell in cells[:30])}.{hint}\n"
        "Fix: name them with --text, --text-pair and --label; in a file with no header, give their "
        "numbers, counting from 1."
    )
