"""A row's entities and relations as files spell them, before any is placed in the text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, NamedTuple

from wenxin_x.data.formats.options import shown
from wenxin_x.data.formats.records import TypedFraction
from wenxin_x.data.formats.values import RowFault, as_text
from wenxin_x.data.layouts.base import Record, first_of, nested
from wenxin_x.data.layouts.offsets import whole_number
from wenxin_x.data.layouts.relation_fields import relation_fields
from wenxin_x.data.layouts.spans import ENDS, LABELS, STARTS, Written, written_spans

NOWHERE = -1  # both offsets of a mention that is only a string
MAIN_SLOT = "@value"

_STRINGS = ("text", "entity", "mention", "name", "word", "value", "span")
_TYPES = (*LABELS, "category", "entity_group")
_PLACES = ("char_span", "offset", "offsets", "pos", "position", "span")
_NO_RELATION = ("no_relation", "NA", "None")
_ENTITY_FIX = 'write them as [{"start": 0, "end": 2, "label": "LOC"}] or [{"text": "Oslo", "label": "LOC"}].'
_RELATION_FIX = 'write them as [["Ann", "lives in", "Oslo"]]; docs/layouts.md has the other ways.'
_REFERENCE_FIX = "name each end by its entity's id, or by its place in the list from 0."
_NO_ENTITIES_FIX = 'list the row\'s "entities" too. If it has only entities, use --task spans.'


class _Id(str):
    """An end that can only be the id of one of the row's entities."""


class Link(NamedTuple):
    subject: int  # among the mentions
    label: str
    object: int


class Marks(NamedTuple):
    mentions: list[Written]  # a label is empty where the file gives no type
    listed: int  # this many are the row's own list of entities; the rest are written inside relations
    links: list[Link]


def holds_both(cell: Any) -> bool:
    """Whether a cell is {"entities": [...], "relations": [...]}, as layouts and older doccano write it."""
    return isinstance(cell, Mapping) and "entities" in cell and cell.keys() <= {"entities", "relations"}


def holds_relations(cell: Any) -> bool:
    first = next(iter(_by_item(cell)), None) if isinstance(cell, list | tuple | Mapping) else None
    if isinstance(first, Mapping):
        return relation_fields(tuple(first)) is not None
    return isinstance(first, list | tuple) and len(first) == 3 and not any(map(_is_number, first[:2]))


def read_marks(entities: Any, relations: Any, text: str) -> Marks:
    """Either cell may be None."""
    with _reading("entities", entities, _ENTITY_FIX):
        groups = list(_listed(nested(entities) or (), text))
    mentions: list[Written] = []
    by_position: dict[str, int] = {}
    by_id: dict[str, int] = {}
    for position, (key, group) in enumerate(groups):
        by_position[str(position)] = len(mentions)
        if key is not None:
            by_id.setdefault(str(key), len(mentions))
        mentions += group
    listed = len(mentions)
    with _reading("relations", relations, _RELATION_FIX):
        triples = [triple for item in _by_item(nested(relations) or ()) for triple in _triples(item)]
    names = by_position.keys() | by_id.keys()
    triples = [_with_strings(_with_numbers(triple, names), by_id, text) for triple in triples]
    numbers = {str(end) for each in triples for end in each[::2] if isinstance(end, int)}
    # Numbers count the entities from 0, unless they are among the entities' ids and no 0 belies it.
    has_ids = not numbers.isdisjoint(by_id) and ("0" in by_id or "0" not in numbers)
    # With no entities to refer to, one number in a triple is a string, such as a year.
    refers = listed or any(isinstance(one, int) and isinstance(other, int) for one, _, other in triples)

    def position_of(end: Any) -> int:
        if isinstance(end, _Id) or (isinstance(end, int) and refers):
            known = by_id if has_ids or (isinstance(end, _Id) and by_id) else by_position
            if str(end) not in known:
                reason = f"a relation names the entity {end}, which is not among the row's {len(groups)}"
                raise RowFault(reason, _REFERENCE_FIX if listed else _NO_ENTITIES_FIX)
            return known[str(end)]
        if isinstance(end, str) and end in by_id:
            return by_id[end]
        with _reading("relations", relations, _RELATION_FIX):
            mentions.append(_mentions(end, text)[0])
        return len(mentions) - 1

    links = [Link(position_of(one), _name(label), position_of(other)) for one, label, other in triples]
    if not all(link.label for link in links):
        raise RowFault("a relation has no type", 'fill in its "relation", "predicate" or "type".')
    return Marks(mentions, listed, [link for link in links if link.label not in _NO_RELATION])


def _with_numbers(triple: tuple[Any, Any, Any], known: set[str]) -> tuple[Any, Any, Any]:
    """Two ends such as "0" and 1.0 are numbers, if there are entities that they could name."""
    with suppress(ValueError):
        one, other = (end if isinstance(end, _Id) else whole_number(end) for end in triple[::2])
        if {str(one), str(other)} <= known:
            return one, triple[1], other
    return triple


def _with_strings(triple: tuple[Any, Any, Any], ids: Mapping[str, int], text: str) -> tuple[Any, Any, Any]:
    """A number beside a string may be a year. Two ends such as [0, 3, "Ann"] give their text, not a type."""
    one, label, other = triple
    if type(one) is str and one not in ids and isinstance(other, int) and str(other) in text:
        return one, label, {"text": other}
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        with suppress(TypeError, ValueError, LookupError):
            ends = _as_fields(one, text), _as_fields(other, text)
            if all(text[end["start"] : end["end"]] == end["label"] and "text" not in end for end in ends):
                return {**ends[0], "label": None}, label, {**ends[1], "label": None}
    return triple


@contextmanager
def _reading(what: str, cell: Any, fix: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError, AttributeError):
        raise RowFault(f"cannot read the {what} {shown(cell)}", fix) from None


def _name(value: Any) -> str:
    return as_text(value, "type").strip()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal | TypedFraction) and not isinstance(value, bool)


def _is_place(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_number, value))


def _by_item(cell: Any) -> Sequence[Any]:
    """The items of a list, also where `datasets` keeps a list for each of their fields."""
    if isinstance(cell, str):
        raise TypeError(cell)
    if not isinstance(cell, Mapping):
        return list(cell)
    if all(isinstance(each, list) for each in cell.values()):
        return [dict(zip(cell, item, strict=True)) for item in zip(*cell.values(), strict=True)]
    return [cell]


def _listed(cell: Any, text: str) -> Iterator[tuple[Any, list[Written]]]:
    """Each entity's id, and a mention for each of its types."""
    by_field = isinstance(cell, Mapping) and (
        cell.keys() & {*STARTS} or (cell.keys() & {*_STRINGS[:3]} and cell.keys() & {*LABELS})
    )
    if by_field or not isinstance(cell, Mapping):
        items = _by_item(cell)
        # A string that is absent must not change places with a type that happens to be in the text.
        pairs = (item for item in items if isinstance(item, list | tuple) and len(item) == 2)
        guide = "" if any(str(first) in text for first, _ in pairs) else text
        for fields in (_as_fields(item, guide) for item in items):
            yield fields.get("id"), _mentions(fields, text)
        return
    for label, found in cell.items():  # {type: [string]}, or CLUENER's {type: {string: places}}
        if isinstance(found, Mapping):
            places = {quote: each for quote, each in found.items() if each is not None}  # Parquet's gaps
            group = written_spans({label: places})
        else:
            items = found if isinstance(found, list | tuple) else [found] if found else []
            group = [_mentions(item, text)[0] for item in items]
        yield from ((None, [mention._replace(label=_name(label))]) for mention in group)


def _mentions(item: Any, text: str) -> list[Written]:
    fields = {name: value for name, value in _as_fields(item, text).items() if value not in (None, "")}
    label = first_of(fields, *_TYPES)
    if place := next(filter(_is_place, map(nested, map(fields.get, _PLACES))), None):
        fields |= {"start": place[0], "end": place[1], "text": _string_in(fields)}
    elif first_of(fields, *ENDS) is None and _string_in(fields):
        fields = _with_end(fields, text)
    start = first_of(fields, *STARTS)
    if start is not None and whole_number(start) != NOWHERE:
        found = written_spans([{**fields, "label": label}])
    elif (string := (_string_in(fields) or "").strip()) or start is not None:
        # A start of -1 is what `find` gave to a converter, for a string that is not in the text.
        found = [Written(NOWHERE, NOWHERE, each, string) for each in _each(label)]
    else:
        raise RowFault(f"{shown(item)} has neither offsets nor a text", "give each entity one or the other.")
    return [mention._replace(label=_name(mention.label)) for mention in found]


def _with_end(fields: dict[str, Any], text: str) -> dict[str, Any]:
    """A start alone places a string that is there. If it is not, the number counts something else."""
    string, rest = _string_in(fields) or "", {name: fields[name] for name in fields.keys() - {*STARTS}}
    with suppress(ValueError):
        if (start := whole_number(first_of(fields, *STARTS, "offset"))) >= 0 and text.startswith(
            string, start
        ):
            return rest | {"start": start, "end": start + len(string), "text": string}
    return rest


def _each(value: Any) -> list[Any]:
    return [*(value or [None])] if isinstance(value, list | tuple) else [value]


def _string_in(fields: Record) -> str | None:
    found = (each for each in map(fields.get, _STRINGS) if each is not None and not _is_place(each))
    return next(map(as_text, found), None)


def _as_fields(item: Any, text: str) -> Record:
    """A list is [start, end], [string, type], or both in either order."""
    if isinstance(item, Mapping):
        return item
    if not isinstance(item, list | tuple):
        return {"text": item}
    numbers = [each for each in item if _is_number(each)]
    names = [each for each in item if isinstance(each, str) and not _is_number(each)]
    if len(item) == 4 and all(isinstance(each, int) for each in item[:3]):
        return dict(zip(("id", "start", "end", "label"), item, strict=True))
    if len(item) == len(numbers) == 3:  # the type is a number
        names = [as_text(numbers.pop())]
    elif len(numbers) < 2 and len(item) > 2:  # as in ["8", "14", "LOC"]
        numbers, names = [whole_number(each) for each in item[:2]], list(item[2:])
    elif len(numbers) < 2:
        numbers, names = [], [as_text(each) for each in item]
    if len(names) > 1 and names[0] not in text and names[1] in text:
        names = names[1::-1]
    roles = ("label",) if numbers and len(names) == 1 else ("text", "label")
    return dict(zip(("start", "end"), numbers, strict=False)) | dict(zip(roles, names, strict=False))


def _triples(item: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the subject, the type and the object. An end is a reference, or what `_mentions` reads."""
    if not isinstance(item, Mapping):
        first, second, third = _by_item(item)
        if not (_is_number(first) and _is_number(second)):
            yield from ((first, second, each) for each in _objects(first, third))
            return
        item = {"head": whole_number(first), "tail": whole_number(second), "type": third}
    if (fields := relation_fields(tuple(item))) is None:
        raise ValueError(item)
    subject, other = (
        {part: item[name] for part, name in side.items()} for side in (fields.subject, fields.object)
    )
    for label in _each(item.get(fields.label)):
        for slot, end in _slots(other):
            name = label if slot == MAIN_SLOT else f"{_name(label)}_{slot}"
            for value in _objects(subject.get("value"), end.get("value")):
                yield _end(subject), name, _end(end if value is None else {**end, "value": value})


def _objects(subject: Any, value: Any) -> Sequence[Any]:
    """Beside a subject that is only a string, a list of strings is several objects."""
    is_list = isinstance(subject, str) and isinstance(value, list | tuple) and value
    return value if is_list and all(type(each) is str for each in value) else [value]


def _slots(end: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """DuIE's object has a main value, and may have more, such as the work in which a part was played."""
    value, kind = nested(end.get("value")), nested(end.get("type"))
    if not (isinstance(value, Mapping) and MAIN_SLOT in value):
        yield MAIN_SLOT, end
        return
    for slot, filler in value.items():
        own = kind.get(slot) if isinstance(kind, Mapping) else kind if slot == MAIN_SLOT else None
        if string := filler if isinstance(filler, list) else as_text(filler).strip():
            yield slot, {"value": string, "type": own}
        elif slot == MAIN_SLOT:
            yield slot, {"start": NOWHERE, "type": own}


def _end(parts: dict[str, Any]) -> Any:
    if "id" in parts and not parts.keys() & {"value", "start"}:
        return _Id(parts["id"])
    value = parts.get("value")
    more = {
        part: each for part, each in parts.items() if part not in ("value", "id") and each not in (None, "")
    }
    if not more:
        return value
    return {**more, **_as_fields(value, "")}
