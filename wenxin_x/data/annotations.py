"""Entities, and the relations between them: the targets of the `spans` and `relations` families."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

ABSENT = -1
# In `TaskInfo.details`: CMeIE's rule. It ignores the types of a triple's two entities, their case, and
# the marks around a title.
LOOSE_TRIPLES = "triples_ignore_types"


class Entity(NamedTuple):
    start: int  # in code points of the example's text; both are ABSENT where the text lacks the string
    end: int  # exclusive
    label: str  # empty where the file gives no type
    text: str
    # The file gave only the string, and we chose the place. So it is scored by its string.
    by_string: bool = False

    @property
    def is_absent(self) -> bool:
        return self.start == ABSENT


class Relation(NamedTuple):
    subject: Entity
    label: str
    object: Entity


Entities: TypeAlias = tuple[Entity, ...]  # the target of `spans`: sorted, with no repeats


class Annotation(NamedTuple):
    """The target of `relations`. Both are sorted, and each relation's two ends are among `entities`."""

    entities: Entities = ()
    relations: tuple[Relation, ...] = ()

    @classmethod
    def of(cls, entities: Iterable[Entity], relations: Iterable[Relation] = ()) -> "Annotation":
        """Sort, drop repeats, and add the relations' ends to the entities."""
        unique = set(relations)
        ends = (end for relation in unique for end in (relation.subject, relation.object))
        return cls(tuple(sorted({*entities, *ends})), tuple(sorted(unique)))

    @property
    def by_string(self) -> bool:
        return any(entity.by_string for entity in self.entities)


def annotation_of(target: Any) -> Annotation:
    """Either family's target as an `Annotation`; an empty one where there is no target."""
    return target if isinstance(target, Annotation) else Annotation(target or ())


def inner_places(places: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those that lie inside a longer one."""
    inner, reach = set(), ABSENT - 1
    for start, end in sorted({*places}, key=lambda place: (place[0], -place[1])):
        if end <= reach:
            inner.add((start, end))
        reach = max(reach, end)
    return inner


def is_annotated(target: Any) -> bool:
    """Whether a target, of any family, has entities."""
    return isinstance(target, Annotation) or (isinstance(target, tuple) and Entity in map(type, target[:1]))


def types_of(target: Any) -> list[str]:
    """The label of each entity that has one, and of each relation."""
    entities, relations = annotation_of(target)
    return [each.label for each in entities if each.label] + [each.label for each in relations]


def renamed(target: Any, names: Mapping[str, str]) -> Entities | Annotation:
    def entity(old: Entity) -> Entity:
        return old._replace(label=names.get(old.label, old.label))

    entities, relations = annotation_of(target)
    links = (Relation(entity(one), names.get(label, label), entity(other)) for one, label, other in relations)
    annotation = Annotation.of(map(entity, entities), links)
    return annotation if isinstance(target, Annotation) else annotation.entities


def restore_entities(stored: Iterable[Any]) -> Entities:
    """Undo what JSON did, which writes each of these classes as a list."""
    return tuple(Entity(*entity) for entity in stored)


def restore_annotation(stored: Any) -> Annotation:
    entities, relations = stored
    restored = (Relation(Entity(*subject), label, Entity(*other)) for subject, label, other in relations)
    return Annotation(restore_entities(entities), tuple(restored))


def predicted_entity(found: Mapping[str, Any]) -> Entity:
    return Entity(found["start"], found["end"], found["label"] or "", found["text"])


def predicted_relation(found: Mapping[str, Any]) -> Relation:
    return Relation(predicted_entity(found["subject"]), found["label"], predicted_entity(found["object"]))
