"""The names that files give to a relation's two ends and its type."""

from functools import lru_cache
from typing import Any, NamedTuple

from wenxin_x.data.formats.options import name_key
from wenxin_x.data.layouts.base import first_of

_ENDS = (
    "subject head subj sub h source from arg1 em1 entity1 e1 s 主体 主语 头实体 实体1",
    "object tail obj t target to child arg2 em2 entity2 e2 o 客体 宾语 尾实体 实体2",
)
_PREDICATES = "predicate relation relationtype rel type label labels r p 关系 关系类型 谓语"
# What follows an end's name in a field that describes it, as in subject_type.
_SUFFIXES = {
    "value": ("span", "", "idx", "text", "entity", "name"),
    "id": ("id",),
    "type": ("type", "label", "类型"),
    "start": ("start", "startidx"),
    "end": ("end", "endidx"),
    "offset": ("charspan", "offset", "pos"),
}


class RelationFields(NamedTuple):
    subject: dict[str, Any]  # which field holds each of _SUFFIXES
    label: Any
    object: dict[str, Any]


@lru_cache(maxsize=256)
def relation_fields(names: tuple[Any, ...]) -> RelationFields | None:
    """What an object's fields, or a table's columns, say of a relation. None unless both ends are there."""
    spelt = {name_key(name): name for name in names}

    def fields(stem: str) -> dict[str, Any]:
        found = {part: first_of(spelt, *(stem + end for end in ends)) for part, ends in _SUFFIXES.items()}
        return {part: name for part, name in found.items() if name is not None}

    subject, other = (
        next((each for each in map(fields, stems.split()) if each.keys() & {"value", "id", "start"}), None)
        for stems in _ENDS
    )
    if subject is None or other is None:
        return None
    return RelationFields(subject, first_of(spelt, *_PREDICATES.split()), other)
