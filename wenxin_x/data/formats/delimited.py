"""TSV and CSV. A quote is an ordinary character in TSV, and follows RFC 4180 in CSV."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.grid import HEAD_ROWS, Cells, Grid, grid_rows, head_of
from wenxin_x.data.formats.header import Head, header_row, usual_width
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows
from wenxin_x.data.formats.text import MAX_ROW_CHARACTERS, first_lines, format_suffix, read_lines, too_large
from wenxin_x.data.formats.values import RowFault, first_labels, with_labels
from wenxin_x.errors import WenxinXWarning

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_MARKS = re.compile(r"(?:[^\w\s\"'.?]|[_\x1c-\x1f]){2,}|[|;^~\x01-\x08\x1c-\x1f]")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")  # or a fraction: 1,234 and 1.234 can be either
_STAND_IN = "\ud800"  # for a long delimiter, which the csv module refuses. No decoder gives this character.


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool
    spaced: bool = False  # "a, b": the header, or every row, shows that the space belongs to the separator

    def advice(self) -> str:
        if self.quoted:
            return f'put double quotes around a text that holds {self.delimiter!r}, and write " in it as "".'
        separator = "tab" if self.delimiter == "\t" else repr(self.delimiter)
        return f"put one {separator} between fields, and no {separator} or line break inside the text."


def delimited_rows(path: Path, options: ReadOptions, notes: Notes) -> Rows:
    rows = grid_rows(delimited_grid(path, options), options, notes)
    if options.rules.numeric_target and options.purpose != "predict":
        return _with_points(rows, str(path)) if find_dialect(path, options).delimiter == ";" else rows
    return rows


def _with_points(rows: Rows, file: str) -> Rows:
    """Spreadsheets put semicolons between columns where the decimal mark is a comma."""
    cells, rows = first_labels(rows)
    proven = any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells)

    def with_point(cell: str) -> str:
        nonlocal proven
        if _THOUSANDS.fullmatch(cell) and proven == ("." in cell):
            reason = f"the score {cell!r} could be a fraction, or count thousands"
            raise RowFault(reason, "write the scores with one decimal mark, and no thousands separator.")
        if not _DECIMAL_COMMA.fullmatch(cell):
            return cell
        mark_corrected()
        proven = True
        return cell.replace(".", "").replace(",", ".")

    return with_labels(rows, with_point, file)


def delimited_grid(path: Path, options: ReadOptions) -> Grid:
    file, dialect = str(path), find_dialect(path, options)
    hint = "" if options.delimiter else _delimiter_hint(first_lines(path, options.encoding, 20), dialect)
    grid = Grid(
        file, lambda: _split(read_lines(path, options.encoding), dialect, file), dialect.advice(), hint
    )
    if dialect == Dialect("\t", quoted=False):
        _warn_of_quoting(head_of(grid.read()), file)
    return grid


def find_dialect(path: Path, options: ReadOptions) -> Dialect:
    is_csv = options.format == "csv" or (options.format is None and format_suffix(path) == ".csv")
    lines = first_lines(path, options.encoding, HEAD_ROWS)
    quoted_tabs = Dialect("\t", quoted=True)
    tabs = (
        quoted_tabs
        if is_csv or options.quoted_tsv or _quotes_everything(lines, options)
        else Dialect("\t", quoted=False)
    )
    if delimiter := options.delimiter or _recalled_delimiter(lines, options):
        quoted = is_csv or (options.format is None and len(delimiter) == 1)
        return tabs if delimiter == "\t" else Dialect(delimiter, quoted)

    others = [Dialect(delimiter, quoted=True) for delimiter in ",;|"]
    choices = [*others, tabs] if is_csv else [tabs, *others]
    heads = {dialect: head_of(_split(lines, dialect, str(path))) for dialect in choices}
    headers = {dialect: header_row(head, options) for dialect, head in heads.items()}
    for dialect, head in heads.items():
        row = headers[dialect]
        # A sentence such as "No, comment" is not a header unless the rows below agree with it.
        if row is not None and len(head[row][1]) > 1 and _is_table(head[row:]):
            spaced = dialect.quoted and all(name.startswith(" ") for name in head[row][1][1:])
            return dialect._replace(spaced=spaced)
        if dialect == tabs and not is_csv and usual_width(head) > 1:
            return tabs
    one_column = headers[tabs] is not None and not options.needs_labels  # its commas are then text
    if not is_csv or one_column:
        return tabs
    # With no header to go by, take the separator that cuts the most rows into the same number of cells.
    commas, semicolons = others[:2]
    best = max(choices, key=lambda dialect: _agreeing_rows(heads[dialect]))
    if (
        best == commas
        and _agreeing_rows(heads[semicolons]) == len(lines)
        and all(
            _DECIMAL_COMMA.fullmatch(line.rpartition(";")[2])
            or _DECIMAL_COMMA.fullmatch(line.partition(";")[0])
            for line in lines
        )
    ):
        mark_corrected()  # "good;3,5" is not the text "good;3"
        return semicolons
    others_cells = [cell for _, cells in heads[best] for cell in cells[1:]]
    # A file to predict on may be one column of sentences, whose commas have spaces after them too.
    is_table = options.needs_labels and best in others and len(heads[best]) > 1
    if is_table and others_cells and all(cell.startswith(" ") for cell in others_cells):
        mark_corrected()
        return best._replace(spaced=True)
    return best


def _recalled_delimiter(lines: list[str], options: ReadOptions) -> str | None:
    """The one that training was given, if this file has it too. Plain sentences hold commas and spaces."""
    known = options.known_delimiter
    if known in (None, ",", " ") or not lines:
        return None
    return known if all(str(known) in line for line in lines) else None


def _delimiter_hint(lines: list[str], dialect: Dialect) -> str:
    """Suggest a run of marks that most lines hold."""
    counts = Counter(mark for line in lines for mark in dict.fromkeys(_MARKS.findall(line[:1000])))
    for mark, count in counts.most_common(1):
        if 2 * count > len(lines) and dialect.delimiter not in mark:
            spelt = repr(mark) if mark.isprintable() else f"${mark!r}"
            return f" If {mark!r} separates the columns, add --delimiter {spelt}."
    return ""


def looks_like_table(path: Path, options: ReadOptions) -> bool:
    """Whether a file of no telling name has columns, rather than one text a line."""
    dialect = find_dialect(path, options)
    head = head_of(_split(first_lines(path, options.encoding, HEAD_ROWS), dialect, str(path)))
    if options.header and options.purpose == "predict":
        return True
    if format_suffix(path) == ".tsv" and header_row(head, options) is not None:
        return True
    return _is_table(head)


def _agreeing_rows(head: Head) -> int:
    width = usual_width(head)
    return sum(len(cells) == width for _, cells in head) if width > 1 else 0


def _is_table(head: Head) -> bool:
    return 2 * sum(len(cells) > 1 for _, cells in head) > len(head)


def _quotes_everything(lines: list[str], options: ReadOptions) -> bool:
    """A TSV that quotes its header, or every cell of every row, cannot mean its quotes as text."""
    rows = [line.split("\t") for line in lines]
    quoted = [all(map(_QUOTED.fullmatch, cells)) for cells in rows]
    if not rows or not quoted[0]:
        return False
    named = header_row([(1, [cell[1:-1] for cell in rows[0]])], options) == 0
    return named or (all(quoted) and len(rows[0]) > 1)


def _warn_of_quoting(head: Head, file: str) -> None:
    for line, cells in head:
        if any('""' in cell[1:-1] and _QUOTED.fullmatch(cell) for cell in cells):
            warnings.warn(
                f"{file}:{line}: this row looks quoted by a spreadsheet or pandas, but quotes in a TSV file "
                "are kept as text. Name the file .csv to have them undone; tabs still separate its columns.",
                WenxinXWarning,
                stacklevel=2,
            )
            return


def _split(lines: Iterable[str], dialect: Dialect, file: str) -> Cells:
    if dialect.quoted and len(long := dialect.delimiter) > 1:
        lines = (line.replace(long, _STAND_IN) for line in lines)
        return (
            (line, [cell.replace(_STAND_IN, long) for cell in cells] if isinstance(cells, list) else cells)
            for line, cells in _split_quoted(lines, dialect._replace(delimiter=_STAND_IN), file)
        )
    if dialect.quoted:
        return _split_quoted(lines, dialect, file)
    return enumerate(map(str.split, lines, repeat(dialect.delimiter)), 1)


def _split_quoted(lines: Iterable[str], dialect: Dialect, file: str) -> Cells:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    start = 1
    while True:
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_large(file, start) from error
            # An open quote swallows the lines after it. Each is reported, so that none goes uncounted.
            yield start, error
            for line in range(start + 1, reader.line_num + 1):
                yield line, csv.Error(f"this line is inside the quote that opens on line {start}")
            start = reader.line_num + 1
