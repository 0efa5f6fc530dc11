"""Strict micro F1 of entities and of triples. Gold that was given as strings is matched by its strings."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from wenxin_x.data.annotations import (
    LOOSE_TRIPLES,
    Annotation,
    Entities,
    Entity,
    Relation,
    annotation_of,
    inner_places,
    predicted_entity,
    predicted_relation,
)
from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.statistics import ClassCounts, Overlap, mean

UNTYPED = "entity"  # what tables call an entity that has no type


class Rule(NamedTuple):
    """What two entities must share to be the same."""

    by_string: bool = False
    typed: bool = True
    loose: bool = False  # strings may differ in case, and in the marks around a title

    @classmethod
    def of(cls, gold: Annotation) -> "Rule":
        """All that the file gave, and nothing that we chose."""
        return cls(gold.by_string, all(entity.label for entity in gold.entities))

    def key(self, item: Entity | Relation) -> Hashable:
        if isinstance(item, Relation):
            return self.key(item.subject), item.label, self.key(item.object)
        string = _loosely(item.text) if self.loose else item.text
        place = string if self.by_string or item.is_absent else (item.start, item.end)
        return place, item.label if self.typed else ""

    def kinds(self, items: Iterable[Entity | Relation]) -> dict[Hashable, str]:
        """The type of each that differs from the others."""
        return {
            self.key(item): item.label if self.typed or isinstance(item, Relation) else UNTYPED
            for item in items
        }


def _loosely(string: str) -> str:
    return (string[1:-1] if string.startswith("《") and string.endswith("》") else string).lower()


_DEMANDS = {
    Rule(): "its start, its end and its type match",
    Rule(typed=False): "its start and its end match",
    Rule(by_string=True): "its string and its type match",
    Rule(by_string=True, typed=False): "its string matches",
}


def triple_rule(rule: Rule, task: TaskInfo) -> Rule:
    return rule._replace(typed=False, loose=True) if task.details.get(LOOSE_TRIPLES) else rule


def predicted_annotation(prediction: Mapping[str, Any]) -> Annotation:
    relations = map(predicted_relation, prediction.get("relations", ()))
    return Annotation.of(map(predicted_entity, prediction.get("entities", ())), relations)


def nested_entities(entities: Entities) -> list[Entity]:
    inner = inner_places(entity[:2] for entity in entities)
    return [entity for entity in entities if entity[:2] in inner]


class _Matches:
    """A text with no gold does not show how its file counts, so its false finds are kept for every rule."""

    def __init__(self, ease: Callable[[Rule], Rule] = lambda rule: rule) -> None:
        self._ease = ease
        self._counts = ClassCounts()
        self._rules: Counter[Rule] = Counter()
        self._unruled = {rule: Counter[str]() for rule in _DEMANDS}

    def add(
        self, gold: Iterable[Entity | Relation], found: Iterable[Entity | Relation], rule: Rule | None
    ) -> None:
        if rule is None:
            for each, counts in self._unruled.items():
                counts.update(self._ease(each).kinds(found).values())
            return
        self._rules[rule] += 1
        rule = self._ease(rule)
        expected, predicted = rule.kinds(gold), rule.kinds(found)
        self._counts.add(
            expected.values(), predicted.values(), (expected[k] for k in expected.keys() & predicted)
        )

    @property
    def rule(self) -> Rule:
        return max(self._rules, key=self._rules.__getitem__, default=Rule())

    def by_type(self) -> ClassCounts:
        counts = deepcopy(self._counts)
        counts.add((), self._unruled[self.rule].elements(), ())
        return counts

    def total(self) -> Overlap:
        each = self.by_type().overlaps().values()
        return Overlap(
            *(sum(getattr(one, name) for one in each) for name in ("gold", "predicted", "correct"))
        )

    def figures(self) -> dict[str, float]:
        total = self.total()
        macro = mean([each.f1 for each in self.by_type().overlaps().values()])
        return {"f1": total.f1, "precision": total.precision, "recall": total.recall, "macro_f1": macro}

    def counted(self, noun: str) -> str:
        total = self.total()
        return f"{noun}: {total.gold} gold, {total.predicted} predicted, {total.correct} correct."


class EntityScorer:
    def __init__(self) -> None:
        self._entities, self._nested = _Matches(), Overlap()
        self._absent = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold = annotation_of(example.target)
        self._add(gold, predicted_annotation(prediction), Rule.of(gold) if gold.entities else None)

    def _add(self, gold: Annotation, found: Annotation, rule: Rule | None) -> None:
        self._entities.add(gold.entities, found.entities, rule)
        self._absent += sum(entity.is_absent for entity in gold.entities)
        if rule and (inner := nested_entities(gold.entities)):
            self._nested.add(rule.kinds(inner), rule.kinds(found.entities))

    def result(self) -> dict[str, float]:
        figures = self._entities.figures()
        return {**figures, "entity_f1": figures["f1"], "nested_recall": self._nested.recall}

    def tables(self) -> dict[str, Any]:
        return {"classes": self._entities.by_type().table()}

    def notes(self) -> list[str]:
        notes = [
            f"An entity is right if {_DEMANDS[self._entities.rule]}.",
            self._entities.counted("Entities"),
            f"nested_recall is of the {self._nested.gold} gold entities that lie inside a longer one."
            if self._nested.gold
            else "nested_recall is undefined, and given as 0: no gold entity lies inside a longer one.",
        ]
        if self._absent:
            notes.append(f"Gold entities that are not in their text, and count as missed: {self._absent}.")
        return notes


class RelationScorer(EntityScorer):
    def __init__(self, task: TaskInfo) -> None:
        super().__init__()
        self._strict = _Matches()
        self._untyped = _Matches(lambda rule: triple_rule(rule, task)._replace(typed=False))
        self._triples = self._untyped if task.details.get(LOOSE_TRIPLES) else self._strict

    def _add(self, gold: Annotation, found: Annotation, rule: Rule | None) -> None:
        super()._add(gold, found, rule)
        self._strict.add(gold.relations, found.relations, rule)
        self._untyped.add(gold.relations, found.relations, rule)

    def result(self) -> dict[str, float]:
        entities = self._entities.total()
        return {
            **self._triples.figures(),
            "strict_f1": self._strict.total().f1,
            "untyped_f1": self._untyped.total().f1,
            "entity_f1": entities.f1,
            "entity_precision": entities.precision,
            "entity_recall": entities.recall,
            "nested_recall": self._nested.recall,
        }

    def tables(self) -> dict[str, Any]:
        return {
            "classes": self._triples.by_type().table(),
            "entity_classes": self._entities.by_type().table(),
        }

    def notes(self) -> list[str]:
        return [
            "By the set's published rule, f1 ignores the types of a triple's two entities. strict_f1 does "
            "not."
            if self._triples is self._untyped
            else "A triple is right if its relation, its direction and its two entities are. untyped_f1 "
            "ignores the entities' types.",
            self._triples.counted("Triples"),
            *super().notes(),
        ]
