"""doccano's exports, as JSON, JSON lines or CSV, from today's releases and from older ones."""

import re
from collections.abc import Mapping
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, name_key
from wenxin_x.data.layouts.base import Record, Table, TableLayout, first_of, objects_in, unlabelled

_JOIN = re.compile(r"#(?=[^#])")  # CSV joins labels as "a#b"; in "C##Go", the first mark is a label's


def _columns(table: Table, options: ReadOptions) -> tuple[Any, Any]:
    """Releases 1.3 to 1.5 call the text "data", and earlier ones call the labels "annotations"."""
    text = table.find(*options.names_for("text"), *(() if "text" in options.columns else ("data",)))
    more = ("cats", "annotations") if "labels" in options.rules.reads else ("annotations",)
    return text, table.find(*options.names_for("label"), *(() if "label" in options.columns else more))


def _recognises(table: Table, options: ReadOptions) -> bool:
    text, label = _columns(table, options)
    if text is None or options.needs_pair or not all(isinstance(cell, str) for cell in table.values(text)):
        return False
    if label is None:
        return name_key(text) == "data" and table.has("id")
    if not {"labels", "spans", "texts"} & {*options.rules.reads}:
        return False
    cells = table.values(label)
    if label == "annotations":
        return any("user" in item for item in objects_in(cells))
    return (
        (table.has("id") and (table.has("Comments") or name_key(text) == "data"))
        or any("start_offset" in item for item in objects_in(cells))
        or (
            label in ("label", "labels", "cats")
            and (options.rules.one_label or (table.has("id") and label != "labels"))
            and bool(cells)
            and all(isinstance(cell, list) for cell in cells)
            and ("spans" not in options.rules.reads or all(isinstance(i, list) for c in cells for i in c))
        )
    )


def _read(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    text, label = _columns(table, options)
    rules = options.rules
    drops = options.needs_labels or (options.purpose == "test" and any(table.values(label)))
    splits = (rules.many_labels or rules.one_label) and options.label_separator == ","

    def rewrite(record: Record) -> Record:
        if label is None or "spans" in rules.reads:
            return record
        cell = found = record.get(label)
        if label == "annotations" and isinstance(cell, list):
            cell = [first_of(item, "label", "text") if isinstance(item, Mapping) else item for item in cell]
        if splits and isinstance(cell, str) and _JOIN.search(cell, 1) and cell not in options.label_names:
            cell = _JOIN.split(cell)
        if cell in ([], "", None) and drops and not rules.many_labels:
            mark_corrected()
            raise unlabelled("nobody has labelled this text in doccano")
        if rules.one_label and isinstance(cell, list) and all(item == cell[0] for item in cell):
            cell = cell[0] if cell else None  # a shared project lists each person's choice
        if cell != found:
            mark_corrected()
        return {**record, label: cell}

    # Columns that the user chose are left to them: there may be several.
    own = {role: name for role, name in (("text", text), ("label", label)) if role not in options.columns}
    return table.rows(rewrite, options, **own)


DOCCANO = TableLayout(name="doccano", recognises=_recognises, read=_read)
