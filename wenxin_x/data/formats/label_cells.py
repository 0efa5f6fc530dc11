"""Labels that are spread over several columns, or written as vectors of 0 and 1."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.options import (
    ReadOptions,
    Rows,
    column_number,
    missing_column,
    name_key,
    position_of,
    shown,
)
from wenxin_x.data.formats.printed import printed_value
from wenxin_x.data.formats.values import (
    LabelColumns,
    RowFault,
    as_label,
    as_list,
    as_text,
    first_labels,
    with_labels,
)
from wenxin_x.errors import DataError, WenxinXWarning

_BITS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_FLAGS = {
    **_BITS,
    **dict.fromkeys(("yes", "y", "x", "\u2713", "\u2714", "\u221a", "是", "有"), True),
    **dict.fromkeys(("no", "n", "", "-", "\u00d7", "否", "无"), False),
}
_BARE_LIST = re.compile(r"\[[^\[\]]*\]")  # [joy, love], as Spark and Java print one
_SPACED_NUMBERS = re.compile(r"[0-9]+( +[0-9]+)+")
_OTHER_SEPARATORS = re.compile("[|;\uff0c\uff1b\u3001]")
_REFERENCE_COLUMNS = ("references", "refs", "targets")


def label_gatherer(
    names: Sequence[str], positions: Mapping[str, int], options: ReadOptions, place: str
) -> Callable[[Callable[[int], Any]], Any] | None:
    """Where the label is not just one cell, return what makes it from a row's cells, taken by position."""
    if "label" not in positions:
        return None
    if options.label_columns:
        found = {}
        for wanted in options.label_columns:
            if (position := position_of(wanted, names, place)) is None:
                raise missing_column("label", names, options, place, tried=[wanted])
            # As it was asked for, so that splits whose headers differ in case have the same labels.
            found[names[position].strip() if column_number(wanted) else str(wanted)] = position
        if len(found) < len(options.label_columns):
            raise DataError(f"{place}: two label columns have one name.\nFix: name each column once.")
        return lambda cell: LabelColumns({name: cell(position) for name, position in found.items()})
    # Elsewhere, a target that looks like a list may be just what the model is to write.
    if options.rules.writes_text and name_key(names[positions["label"]]) in _REFERENCE_COLUMNS:
        return lambda cell: _references(cell(positions["label"]))
    return None


def _references(cell: Any) -> Any:
    if isinstance(cell, str) and (texts := as_list(cell)) is not None:
        mark_corrected()
        return texts
    return cell


def as_labels(cell: Any, options: ReadOptions) -> tuple[str, ...]:
    """A list, labels with a separator between them, or a flag for each label."""
    if isinstance(cell, Mapping):
        items: list[Any] | None = [name for name, flag in cell.items() if _is_set(flag, name)]
    else:
        items = as_list(cell)
    if items is None:
        text = as_text(cell, "label")
        # Spaces beside the separator belong to it: "joy, love".
        items = [item.strip(" ") for item in text.split(options.label_separator)]
        if options.label_separator == ",":
            items = [label for item in items for label in _split_numbers(item, options)]
    labels = (as_label(as_text(item, "label"), options) for item in items)
    return tuple(dict.fromkeys(label for label in labels if label is not None))


def _split_numbers(item: str, options: ReadOptions) -> list[str]:
    if not _SPACED_NUMBERS.fullmatch(item) or item in options.label_names:
        return [item]
    mark_corrected()
    return item.split()


def _spelling(cell: Any) -> str:
    if cell is None or cell != cell:  # NaN is an empty cell
        return ""
    return unicodedata.normalize("NFKC", str(cell)).strip().lower()


def _is_set(flag: Any, name: str) -> bool:
    if _spelling(flag) not in _FLAGS:
        fix = "write 1 where the label applies, and 0 or nothing where it does not."
        raise RowFault(f"{shown(name)} holds {shown(flag)}, which is neither 0 nor 1", fix)
    return _FLAGS[_spelling(flag)]


def label_sets(rows: Rows, options: ReadOptions, file: str) -> Rows:
    """Rewrite the label cells whose meaning only the whole column shows."""
    cells, rows = first_labels(rows)
    if options.label_columns:
        filled = [text for cell in cells for text in map(_spelling, cell.values()) if text]
        if 2 * sum(text in _FLAGS for text in filled) < len(filled):  # such as "topic 1" and "topic 2"
            return with_labels(rows, lambda cell: list(cell.values()), file)
    elif length := _vector_length(cells, options):
        mark_corrected()
        names = options.label_names or tuple(map(str, range(length)))
        if len(names) != length:
            raise DataError(
                f"{file}: the labels are vectors of {length} zeros and ones, but {len(names)} labels are "
                "named.\nFix: give --labels one name for each position, in order."
            )
        return with_labels(rows, lambda cell: _named(cell, names), file)
    elif cells and all(isinstance(cell, str) and _BARE_LIST.fullmatch(cell) for cell in cells):
        return with_labels(rows, _unbracketed, file)
    elif options.purpose == "train":
        _warn_of_separators(cells, options.label_separator, file)
    return rows


def _unbracketed(cell: Any) -> Any:
    if isinstance(cell, str) and _BARE_LIST.fullmatch(cell) and printed_value(cell) is None:
        mark_corrected()
        return cell[1:-1]
    return cell


def _vector(cell: Any) -> tuple[bool, ...] | None:
    items = as_list(cell)
    if items is None:
        items = re.split(r"[\s,;|]+", cell.strip()) if isinstance(cell, str) else [cell]
    spellings = list(map(_spelling, items))
    return tuple(map(_BITS.__getitem__, spellings)) if _BITS.keys() >= set(spellings) else None


def _vector_length(cells: list[Any], options: ReadOptions) -> int:
    """0 unless the cells are vectors. [0, 1] alone could also be the labels 0 and 1."""
    try:
        vectors = [_vector(cell) for cell in cells if cell != []]
    except RowFault:
        return 0
    lengths = Counter(len(vector) for vector in vectors if vector)
    length, count = lengths.most_common(1)[0] if lengths else (0, 0)
    if length == 2:
        named = len(options.label_names) == 2 and "0" not in options.label_names
        return 2 if count == len(vectors) and (named or set(vectors) != {(False, True)}) else 0
    return length if length > 2 and 2 * count > len(vectors) else 0


def _named(cell: Any, names: Sequence[str]) -> list[str]:
    vector = _vector(cell)
    if vector is None or len(vector) != len(names):
        reason = f"the labels are {shown(cell)}, not {len(names)} zeros and ones as in the other rows"
        raise RowFault(reason, "give every row a 0 or a 1 for each label.")
    return list(compress(names, vector))


def _warn_of_separators(cells: list[Any], separator: str, file: str) -> None:
    texts = [cell for cell in cells if isinstance(cell, str)]
    found: dict[str, str] = {}
    for text in texts:
        for mark in _OTHER_SEPARATORS.findall(text.replace(separator, "")):
            found.setdefault(mark, text)
    for mark, text in found.items():
        fix = f"add --label-separator {mark!r}"
        if len(found) > 1 or any(separator in each for each in texts):
            fix = f"replace it with {separator!r}, since a file has one separator"
        message = f"{file}: {mark!r} does not separate labels, as in {shown(text)}. If it should, {fix}."
        warnings.warn(message, WenxinXWarning, stacklevel=2)


def label_levels(rows: Rows, file: str) -> Rows:
    """The rows of a family that joins its label columns into one class, which is seldom meant for flags."""
    cells, rows = first_labels(rows)
    spellings = {_spelling(flag) for cell in cells if isinstance(cell, Mapping) for flag in cell.values()}
    if spellings - {""} and spellings <= _FLAGS.keys():
        warnings.warn(
            f"{file}: the label columns hold only flags, such as 0 and 1, and are joined into classes such "
            "as '1/0'. If each column is a label, use --task multilabel.",
            WenxinXWarning,
            stacklevel=2,
        )
    return rows
