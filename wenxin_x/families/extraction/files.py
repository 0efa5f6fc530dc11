"""Turns a row's text and annotations, in any spelling, into entities and relations."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.data.annotations import Annotation, Entities, Entity, annotation_of
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.values import RowFault, as_id, as_text, checked_text
from wenxin_x.data.layouts.base import nested
from wenxin_x.data.layouts.counting import counted_alike
from wenxin_x.data.layouts.mentions import Marks, holds_both, holds_relations, read_marks
from wenxin_x.data.layouts.placing import place_marks, recounted, with_offsets
from wenxin_x.data.layouts.relations import SCHEME_TAG, WordsInText, are_scheme_tags
from wenxin_x.data.layouts.spans import Written
from wenxin_x.data.layouts.words import Places, joined, listed
from wenxin_x.errors import DataError
from wenxin_x.families.tagging.files import read_tagged
from wenxin_x.families.tagging.schemes import entity_spans

_ABSENT = "not in the text, so never learnt and always missed"
_ABSENT_NAMED = 20


def annotated_examples(rows: Rows, options: ReadOptions, file: str, notes: Notes) -> Items:
    """The target is an `Annotation` if the family reads relations, and otherwise the entities."""
    for row in counted_alike(_parsed(rows, options, file, notes), _character_spans, notes, recounted):
        if isinstance(row, Rejected):
            yield row
            continue
        line, (text, words, _, marks, key, _) = row
        try:
            checked_text(text, "text", options, file, line)
            target: Any = place_marks(marks, text, words, notes) if isinstance(marks, Marks) else marks
            example = Example(text, target, file=file, line=line, id=as_id(key), words=words)
        except RowFault as fault:
            yield fault.at(file, line)
            continue
        if target is not None:
            _note_absent(annotation_of(target), line, notes)
        if isinstance(target, Annotation) and "relations" not in options.rules.reads:
            example = example._replace(target=target.entities)
        yield example


def from_tags(items: Items, options: ReadOptions) -> Items:
    """For layouts, such as CoNLL, whose examples have a tag for each word."""
    for item in items:
        if isinstance(item, Rejected) or item.target is None:
            yield item
        elif options.purpose == "predict":
            yield item._replace(target=None)
        elif "relations" in options.rules.reads:
            raise DataError(f"{item.file}: it holds tags, and no relations.\nFix: use --task spans.")
        else:
            yield item._replace(target=_tagged_entities(item.text, item.words or (), item.target))


def _tagged_entities(text: str, words: Places, tags: Any) -> Entities:
    places = ((words[first][0], words[past - 1][1], kind) for first, past, kind in entity_spans(tags))
    return tuple(Entity(start, end, kind, text[start:end]) for start, end, kind in places)


def _parsed(rows: Rows, options: ReadOptions, file: str, notes: Notes) -> Rows:
    """Each row's text, its words in place of a second text, and its `Marks` or finished target."""
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (cell, _, _, label, key, _) = row
        try:
            text, words = _text_and_words(cell, options)
            marks: Any = None
            if options.purpose == "predict":
                pass
            elif label is None and options.needs_labels:
                noun = options.rules.target_noun
                raise RowFault(
                    f"the {noun} is missing", "write [] where the text has none, or remove the row."
                )
            elif "relations" not in options.rules.reads and _holds_tags(label, text, words):
                text, words, tags = _tagged(cell, label, options, notes)
                marks = _tagged_entities(text, words or (), tags)
            elif holds_both(label) and are_scheme_tags(label["entities"]):
                text, words, tags = _tagged(cell, label["entities"], options, notes)
                marks = read_marks(list(entity_spans(tags)), label.get("relations"), text)
            elif label is not None:
                marks = _marks(nested(label), text, options)
            yield line, (text, words, None, marks, key, None)
        except RowFault as fault:
            yield fault.at(file, line)


def _tagged(cell: Any, tags: Any, options: ReadOptions, notes: Notes) -> tuple[str, Places | None, Any]:
    """The text, its words, and a tag for each."""
    if not isinstance(cell, WordsInText):
        return read_tagged(cell, tags, options, notes)
    words = [cell.text[start:end] for start, end in cell.words]
    return cell.text, cell.words, read_tagged(words, tags, options, notes)[2]


def _text_and_words(cell: Any, options: ReadOptions) -> tuple[str, Places | None]:
    if isinstance(cell, WordsInText):
        return cell
    if (words := listed(cell)) is None:
        return as_text(cell), None
    return joined([as_text(word, "word") for word in words], chinese=options.chinese)


def _holds_tags(label: Any, text: str, words: Places | None) -> bool:
    """A flat list holds a tag for each word, or else the strings of entities that have no type."""
    if label is None or isinstance(nested(label), Mapping):
        return False
    items = listed(label)
    if items is None:
        return bool(as_text(label, "tag list").strip()) and not str(label).lstrip().startswith(("[{", "[["))
    if not items or any(isinstance(item, Mapping | list | tuple) for item in items):
        return False
    if any(SCHEME_TAG.fullmatch(str(item)) for item in items):
        return True
    counts = (len(text), len(text.split())) if words is None else (len(words),)
    return len(items) in counts and not all(str(item) in text for item in items)


def _marks(cell: Any, text: str, options: ReadOptions) -> Marks:
    reads_relations = "relations" in options.rules.reads
    if holds_both(cell):
        entities, relations = cell["entities"], cell.get("relations")
        return read_marks(entities, relations if reads_relations or entities is None else None, text)
    if reads_relations or holds_relations(cell):
        return read_marks(None, cell, text)
    return read_marks(cell, None, text)


def _character_spans(cells: tuple[Any, ...]) -> list[Written]:
    _, words, _, marks, _, _ = cells
    return with_offsets(marks) if words is None and isinstance(marks, Marks) else []


def _note_absent(annotation: Annotation, line: int, notes: Notes) -> None:
    total = f"strings that are {_ABSENT}"
    for string in dict.fromkeys(entity.text for entity in annotation.entities if entity.is_absent):
        notes[total] += 1
        if notes[total] <= _ABSENT_NAMED:
            notes[f"line {line}: {shown(string) if string else 'an entity with no string'} is {_ABSENT}"] += 1
