"""Turns a table's rows into examples."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example, Rejected, Target, Turn
from wenxin_x.data.formats.hidden_labels import NoClass
from wenxin_x.data.formats.options import ROLES, ReadOptions, Rows, shown
from wenxin_x.data.formats.printed import is_pythons_list, is_shortened, printed_value
from wenxin_x.data.formats.text import MAX_ROW_CHARACTERS, too_large

LEVEL_SEPARATOR = "/"
# A cell that a spreadsheet would run. Chinese and Japanese ones also take the full-width signs.
FORMULA = re.compile(r"\s*[=\uff1d].|[\t\r\n]*[-+@\uff0d\uff0b\uff20].", re.DOTALL)

_REMEMBERED_LABELS = 10_000
_TELLING_ROWS = 200
_LABEL = ROLES.index("label")


class LabelColumns(dict[str, Any]):
    """A row's cells in several label columns, by the columns' names."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """In place of a row's text. A model that knows no roles reads the turns as lines."""

    turns: tuple[Turn, ...]

    def __str__(self) -> str:
        return "\n".join(turn.text for turn in self.turns)


def is_turn(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(
        value.keys() & {"role", "from"} and value.keys() & {"content", "value"}
    )


def is_message_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and is_turn(value[0])


class RowFault(Exception):
    """Raised with a reason and a fix while one row is read; its reader turns it into a `Rejected`."""

    def __init__(self, reason: str, fix: str, *, expected: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.fix, self.expected = reason, fix, expected

    def at(self, file: str, line: int) -> Rejected:
        return Rejected(file, line, self.reason, self.fix, self.expected)


def as_text(value: Any, what: str = "text") -> str:
    """A cell as typed. Numbers are texts too; null and pandas' NaN are the empty text."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            reason = f"the {what} holds half a surrogate pair, {value[error.start]!r}"
            raise RowFault(reason, "remove it, or restore the character that was cut in two.") from None
        return str(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple | dict | set | bytes):
        raise RowFault(f"the {what} is {shown(value)}, not one value", f"give each row one {what}.")
    return str(value)


def as_list(value: Any) -> list[Any] | None:
    """The items of a list, also of one that was printed into a text cell; None for anything else."""
    if isinstance(value, str):
        text, value = value, printed_value(value)
        if isinstance(value, list | tuple | set) and not is_pythons_list(text):
            mark_corrected()
        if is_shortened(value):
            fix = "save the table as JSON lines or Parquet, which keep long lists whole."
            raise RowFault("NumPy printed this list with '...' in place of most of its items", fix)
    if isinstance(value, set):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else None


def first_labels(rows: Rows) -> tuple[list[Any], Rows]:
    """The filled label cells of the first rows, and all the rows again."""
    head = list(islice(rows, _TELLING_ROWS))
    cells = (row[1][_LABEL] for row in head if not isinstance(row, Rejected))
    return [cell for cell in cells if cell not in (None, "")], chain(head, rows)


def with_labels(rows: Rows, change: Callable[[Any], Any], file: str) -> Rows:
    """The rows, with `change` applied to each filled label cell."""
    for row in rows:
        if isinstance(row, Rejected) or row[1][_LABEL] in (None, ""):
            yield row
            continue
        line, cells = row
        try:
            yield line, (*cells[:_LABEL], change(cells[_LABEL]), *cells[_LABEL + 1 :])
        except RowFault as fault:
            yield fault.at(file, line)


def as_id(value: Any) -> str | int | None:
    return value if value is None or type(value) is int else as_text(value, "id")


def checked_text(value: Any, what: str, options: ReadOptions, file: str, line: int) -> str:
    """A text that a model will read. Only prediction accepts an empty one."""
    text = as_text(value, what)
    if len(text) > MAX_ROW_CHARACTERS:
        raise too_large(file, line)
    if (not text or text.isspace()) and options.purpose != "predict":
        raise RowFault(
            f"the {what} is empty", "fill it in, or remove the row.", expected="empty" in options.known_faults
        )
    return text


def table_examples(
    rows: Rows, options: ReadOptions, file: str, *, decoded: bool
) -> Iterator[Example | Rejected]:
    """`decoded` promises that every cell is text straight from a decoder, and so needs no checking."""
    read_target, read_second_text = options.rules.read_target, options.rules.read_second_text
    known: dict[str, Target] = {}  # a few labels fill millions of rows
    new = tuple.__new__  # skips the keyword handling of Example(), a third of the cost of a row
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (text, pair, negative, label, key, _) = row
        turns = (text.turns or None) if type(text) is Conversation else None
        try:
            if not decoded or not text or text.isspace():
                text, key = checked_text(text, "text", options, file, line), as_id(key)
            if pair is not None:
                pair = read_second_text(pair)
                if not decoded or not pair or pair.isspace():
                    pair = checked_text(pair, "second text", options, file, line)
            if negative is not None:
                negative = checked_text(negative, "third text", options, file, line)
            target = known.get(label) if type(label) is str else None
            if target is None and not (negative is not None and label is None):
                target = _target(read_target, label, options)
                if type(label) is str and len(known) < _REMEMBERED_LABELS and len(label) < 100:
                    known[label] = target
        except RowFault as fault:
            yield fault.at(file, line)
        else:
            yield new(Example, (text, target, pair, file, line, key, None, negative, turns))


def _target(read: Callable[[Any, ReadOptions], Target], value: Any, options: ReadOptions) -> Target:
    try:
        target = None if value is None else read(value, options)
    except RowFault:
        if options.purpose == "predict":  # a prediction does not depend on the label
            return None
        raise
    if options.rules.has_labels and not isinstance(
        target, str | None
    ):  # a label is a name, whatever it holds
        target = tuple(map(str, target)) if isinstance(target, tuple) else str(target)
    if target is None and options.needs_labels:
        what = options.rules.target_noun
        expected = isinstance(value, NoClass) or "empty" in options.known_faults
        raise RowFault(f"the {what} is empty", "fill it in, or remove the row.", expected=expected)
    return target


def _joined_levels(columns: LabelColumns) -> str:
    levels = [as_text(cell, "label").strip() for cell in columns.values()]
    # A slash inside an upper level would pass for the end of it, so it becomes a full-width one.
    levels[:-1] = [level.replace(LEVEL_SEPARATOR, "\uff0f") for level in levels[:-1]]
    while levels and not levels[-1]:
        levels.pop()
    if not all(levels):
        name = list(columns)[levels.index("")]
        raise RowFault(f"{shown(name)} is empty, but a level below it is not", "fill it in on every row.")
    return LEVEL_SEPARATOR.join(levels)


def as_label(value: Any, options: ReadOptions) -> str | None:
    if isinstance(value, list | tuple):
        raise RowFault(
            f"the label is a list, {shown(value)}", "give each row one label, or use --task multilabel."
        )
    label = _joined_levels(value) if isinstance(value, LabelColumns) else as_text(value, "label")
    if label in options.hub_labels:
        mark_corrected()
        return options.hub_labels[label]
    return options.label_aliases.get(label, label) if label.strip() else None
