"""Rows that list their entities beside their relations, and tables with a triple or an entity a row."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows
from wenxin_x.data.formats.records import Records
from wenxin_x.data.formats.values import FORMULA
from wenxin_x.data.layouts.base import Record, Table, TableLayout, nested, objects_in
from wenxin_x.data.layouts.mentions import holds_both, read_marks
from wenxin_x.data.layouts.offsets import whole_number
from wenxin_x.data.layouts.relation_fields import relation_fields
from wenxin_x.data.layouts.spans import ENDS, LABELS, STARTS
from wenxin_x.data.layouts.words import Places, listed

ENTITY_NAMES = "entities spans entity_mentions entity_list"
RELATION_NAMES = "relations spo_list triples triple_list relation_list relation_mentions"
SCHEME_TAG = re.compile(r"O|[BIESMLU][-_].+")

_TARGET = "the annotations"  # a field that no table has
_TACRED = ("token", "subj_end", "obj_end")
_ENTITY_COLUMNS = {
    "text": ("entity", "mention", "entity_text", "实体"),
    "label": ("entity_type", "entity_label", *LABELS, "实体类型", "类型"),
    "start": ("entity_start", *STARTS),
    "end": ("entity_end", *ENDS),
}


class WordsInText(NamedTuple):
    """A text cell whose row also lists its words, which the offsets count."""

    text: str
    words: Places


def _text_column(table: Table, options: ReadOptions) -> Any:
    """Older releases of doccano call it "data"."""
    return table.find(*options.names_for("text"), *(() if "text" in options.columns else ("data",)))


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


# Lists of entities and relations


def are_scheme_tags(cell: Any) -> bool:
    tags = listed(cell) or ()
    return bool(tags) and all(isinstance(tag, str) and SCHEME_TAG.fullmatch(tag) for tag in tags)


def _list_columns(table: Table, options: ReadOptions) -> tuple[Any, Any]:
    """The entities' column and the relations'."""
    own = table.find(*options.names_for("label"))
    if "relations" not in options.rules.reads:
        return own, None
    entities = table.find(*ENTITY_NAMES.split(), "label", "labels")
    for name in (entities,) if entities is not None else map(table.find, ("ner_tags", "tags")):
        if any(map(are_scheme_tags, table.values(name))):
            return name, own
    cells = [nested(cell) for cell in table.values(entities) if cell != ""]
    is_list = entities != own and all(isinstance(cell, list | tuple | Mapping) for cell in cells)
    return entities if is_list else None, own


def _word_column(table: Table, options: ReadOptions) -> Any:
    """A list of words that stands beside the whole text."""
    if "text" in options.columns or (text := table.find("text", "sentence")) is None:
        return None
    words = table.find("tokens", "words", "token")
    is_text = all(isinstance(cell, str) and listed(cell) is None for cell in table.values(text))
    return words if is_text and any(map(listed, table.values(words))) else None


def _has_lists(table: Table, options: ReadOptions) -> bool:
    if "entities" not in options.rules.reads or _text_column(table, options) is None:
        return False
    if _word_column(table, options) is not None:
        return True
    entities, relations = _list_columns(table, options)
    return relations is not None or any(map(holds_both, map(nested, table.values(entities))))


def _is_doccano(table: Table, options: ReadOptions) -> bool:
    if not _has_lists(table, options):
        return False
    return any("start_offset" in item for item in objects_in(table.values(table.find("entities"))))


def _counts_characters(table: Table, text: Any, words: Any, columns: tuple[Any, Any]) -> bool:
    """In rows that have both a text and its words, whether the first rows' offsets count characters."""
    for _, record in table.head:
        tokens = listed(record.get(words)) or []
        if any(isinstance(token, Mapping) for token in tokens):  # Prodigy's
            return True
        for item in _offsets_in([nested(record.get(column)) for column in columns]):
            start, end, quote = item
            is_quoted = quote == str(record.get(text))[start:end] != " ".join(map(str, tokens[start:end]))
            if end > len(tokens) or is_quoted:
                return True
    return False


def _offsets_in(value: Any) -> list[tuple[int, int, Any]]:
    if isinstance(value, Mapping):
        start, end = (next((value[key] for key in keys if key in value), None) for keys in (STARTS, ENDS))
        if isinstance(start, int) and isinstance(end, int):
            return [(start, end, value.get("text"))]
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return []
    if len(value) > 1 and isinstance(value[0], int) and isinstance(value[1], int) and value[0] < value[1]:
        return [(value[0], value[1], None)] if len(value) < 5 else []
    return [found for item in value for found in _offsets_in(item)]


def _aligned(text: Any, words: Any) -> Any:
    """The words at their places in the text. If they are not all in it, they stand for it."""
    places, end = [], 0
    for word in listed(words) or ():
        if (start := str(text).find(str(word), end)) < 0:
            return words
        places.append((start, end := start + len(str(word))))
    return WordsInText(text, tuple(places)) if places and isinstance(text, str) else words or text


def _list_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    columns = entities, relations = _list_columns(table, options)
    text, words = _text_column(table, options), _word_column(table, options)
    if words is not None:
        text = table.find("text", "sentence")
        words = None if _counts_characters(table, text, words, columns) else words
    own = relations if "relations" in options.rules.reads else entities

    def rewrite(record: Record) -> Record:
        cell = record.get(own)
        if relations is not None and not holds_both(nested(cell)):
            both = {"entities": record.get(entities), "relations": cell}
            cell = None if both == dict.fromkeys(both) else both
        whole = {} if words is None else {text: _aligned(record.get(text), record.get(words))}
        return {**record, **whole, **({} if own is None else {_TARGET: cell})}

    # Words are among the usual names of the text, and would be taken for it.
    return table.rows(rewrite, options, text=text, label=None if own is None else _TARGET)


# A triple or an entity a row


def _triple_columns(table: Table, options: ReadOptions) -> dict[Any, Any]:
    """The columns that describe a row's triple, by the names that `read_marks` reads. Empty if none do."""
    text = _text_column(table, options) if "entities" in options.rules.reads else None
    fields = None if text is None else relation_fields(tuple(name for name in table.names if name != text))
    if fields is None:
        return {}
    label = table.find(*options.names_for("label")) if "label" in options.columns else fields.label
    if label is None or any(isinstance(nested(cell), list | Mapping) for cell in table.values(label)):
        return {}
    ends = {"subject": fields.subject, "object": fields.object}
    named = {f"{end}_{part}".removesuffix("_value"): name for end in ends for part, name in ends[end].items()}
    return {**named, "relation": label}


def _entity_columns(table: Table, options: ReadOptions) -> dict[Any, Any]:
    if "entities" not in options.rules.reads or "relations" in options.rules.reads:
        return {}
    found = {part: table.find(*names) for part, names in _ENTITY_COLUMNS.items()}
    if "label" in options.columns:
        found["label"] = table.find(*options.names_for("label"))
    columns = {part: name for part, name in found.items() if name is not None}
    cells = (nested(cell) for name in columns.values() for cell in table.values(name))
    is_said = "label" in columns and ("text" in columns or {"start", "end"} <= columns.keys())
    if not is_said or any(isinstance(cell, list | Mapping) for cell in cells):
        return {}
    # With a word a row, the column that might be the text is no such thing.
    text = _text_column(table, options)
    return columns if text is not None and text not in columns.values() else {}


def _gathered(table: Table, text: Any, columns: dict[Any, Any], kind: str, *, blanks: bool) -> Records:
    """One record for each text, wherever its rows are. An empty text cell repeats the one above."""
    has_offsets = any(part.endswith(("start", "offset")) for part in columns)
    has_strings = not {"text", "subject"}.isdisjoint(columns)
    # Its ends are the last word, and not the one after it.
    is_tacred = (text, columns.get("subject_end"), columns.get("object_end")) == _TACRED

    def with_item(record: Record) -> Record:
        """A fault is found here, where the row still has its own line."""
        if has_strings:
            record = {name: _unguarded(cell) for name, cell in record.items()}
        item = {part: _plain(record.get(name)) for part, name in columns.items()}
        if is_tacred:
            with suppress(ValueError):
                item |= {part: whole_number(item[part]) + 1 for part in ("subject_end", "object_end")}
        items = [item] if any(map(_is_filled, item.values())) else []
        cell: dict[str, Any] = {"entities": None, "relations": None, kind: items}
        read_marks(cell["entities"], cell["relations"], "")
        return {**record, _TARGET: cell}

    groups: dict[str, tuple[int, Record]] = {}
    last = None
    for row in table.rewritten(with_item):
        if isinstance(row, Rejected):
            yield row
            continue
        record, items = row[1], row[1][_TARGET][kind]
        if not (blanks or items or _is_filled(record.get(text))):
            continue  # the prediction for an empty line
        if _is_filled(record.get(text)) or not items or last is None:
            key = str(record.get(text))
            last = groups.setdefault(key if has_offsets else " ".join(key.split()), row)[1]
        if last is not record:
            last[_TARGET][kind] += items
    yield from groups.values()


def _unguarded(cell: Any) -> Any:
    """A CSV file of predictions has an apostrophe before a formula, which its offsets do not count."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell, 1) else cell


def _plain(cell: Any) -> Any:
    """In a table, a number is a string such as a year, and never an entity's place in a list."""
    return str(cell) if isinstance(cell, int) else cell


def _a_row_each(name: str, kind: str, find: Callable[[Table, ReadOptions], dict[Any, Any]]) -> TableLayout:
    def read(table: Table, options: ReadOptions, notes: Notes) -> Rows:
        text = _text_column(table, options)
        texts = _gathered(table, text, find(table, options), kind, blanks=options.purpose == "predict")
        return replace(table, records=texts).rows(dict, options, text=text, label=_TARGET)

    return TableLayout(
        name=name, recognises=lambda table, options: bool(find(table, options)), read=read, row_for_row=False
    )


TRIPLE_ROWS = _a_row_each("a triple a row", "relations", _triple_columns)
ENTITY_ROWS = _a_row_each("an entity a row", "entities", _entity_columns)
DOCCANO_RELATIONS = TableLayout(name="doccano", recognises=_is_doccano, read=_list_rows)
RELATION_LISTS = TableLayout(name="lists of entities or relations", recognises=_has_lists, read=_list_rows)
