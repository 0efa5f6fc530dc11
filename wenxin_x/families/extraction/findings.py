"""The report's account of missed and false entities and triples, with what it needs to draw them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from typing import Any, TypeAlias

from wenxin_x.data.annotations import Annotation, Entity, Relation, annotation_of
from wenxin_x.data.examples import Example
from wenxin_x.data.splits import TaskData
from wenxin_x.families.extraction.scoring import Rule, predicted_annotation, triple_rule
from wenxin_x.families.findings import Baseline, Findings
from wenxin_x.families.mistakes import excerpt, shorten
from wenxin_x.families.statistics import ClassCounts
from wenxin_x.families.tagging import WrongEntities

Item: TypeAlias = Entity | Relation
Judged: TypeAlias = list[tuple[Any, str]]  # each item, with "right", "missed" or "false"

_CHARACTERS, _BEFORE = 500, 80  # that are drawn of a text, and before its first mistake
_MOST_ENTITIES, _MOST_RELATIONS = 20, 4  # of each outcome: more arrows could not be told apart
_RIGHT_ONES = 3
_LABEL_LENGTH = 40


def item_line(item: Item) -> str:
    if isinstance(item, Relation):
        return f"{item_line(item.subject)} [{item.label}] {item_line(item.object)}"
    return f"{item.text} ({item.label})" if item.label else item.text


def _ends(item: Item) -> tuple[Entity, ...]:
    return (item.subject, item.object) if isinstance(item, Relation) else (item,)


def _judged(gold: Sequence[Item], found: Sequence[Item], rule: Rule) -> Judged:
    """The misses come first, then the false finds."""
    expected, predicted = rule.kinds(gold), rule.kinds(found)
    judged = [(item, "missed") for item in gold if rule.key(item) not in predicted]
    judged += [(item, "right" if rule.key(item) in expected else "false") for item in found]
    return sorted(judged, key=lambda each: each[1] == "right")


def _drawing(text: str, entities: Judged, relations: Judged) -> dict[str, Any]:
    """Of a long text, the part around the first item. What lies outside that is not drawn."""
    starts = ([end.start for end in _ends(item) if not end.is_absent] for item, _ in (*relations, *entities))
    first = max(0, min(next(filter(None, starts), [0])) - _BEFORE) if len(text) > _CHARACTERS else 0
    past = min(len(text), first + _CHARACTERS)
    shown = "…" * bool(first) + text[first:past] + "…" * (past < len(text))
    shift = first - bool(first)

    def drawn(judged: Judged, most: int) -> list[dict[str, Any]]:
        items = [
            {
                "places": [(end.start - shift, end.end - shift) for end in _ends(item)],
                "label": shorten(item.label, _LABEL_LENGTH),
                "outcome": outcome,
            }
            for item, outcome in judged
            if all(first <= end.start < end.end <= past for end in _ends(item))
        ]
        by_outcome = groupby(items, itemgetter("outcome"))
        return [item for _, alike in by_outcome for item in islice(alike, most)]

    return {
        "text": shown,
        "entities": drawn(entities, _MOST_ENTITIES),
        "relations": drawn(relations, _MOST_RELATIONS),
    }


def _count(counts: ClassCounts, gold: Iterable[Item], found: Iterable[Item], rule: Rule) -> None:
    expected, predicted = rule.kinds(gold), rule.kinds(found)
    counts.add(expected.values(), predicted.values(), (expected[key] for key in expected if key in predicted))


class WrongSpans(Findings):
    kind = "entities"
    wording = replace(
        WrongEntities.wording,
        title="The texts with the most mistakes",
        width=18,
        note="The two lists hold only the misses and the false finds. Where there are many, only some are "
        "drawn.",
    )

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        super().__init__(data, baseline)
        self._rule = Rule()  # a text with no gold follows the one before
        self._right: list[dict[str, Any]] = []

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold, found = annotation_of(example.target), predicted_annotation(prediction)
        self._rule = Rule.of(gold) if gold.entities else self._rule
        expected, predicted, rule = self._scored(gold, found)
        _count(self._counts, expected, predicted, rule)
        self._confuse(self._taken_for(expected, predicted, rule))

        def drawing() -> dict[str, Any]:
            entities = _judged(gold.entities, found.entities, self._rule)
            return _drawing(example.text, entities, _judged(gold.relations, found.relations, rule))

        judged = _judged(expected, predicted, rule)
        missed, false = (
            list({rule.key(item): item_line(item) for item, outcome in judged if outcome == wanted}.values())
            for wanted in ("missed", "false")
        )
        if missed or false:
            first = _ends(judged[0][0])[0]
            texts = [excerpt(example.text, mark=(0, 0) if first.is_absent else first[:2])]
            wrong = len(missed) + len(false)
            self._mistakes.add(example, wrong, texts=texts, expected=missed, predicted=false, drawing=drawing)
        elif judged and len(self._right) < _RIGHT_ONES:
            self._right.append(drawing())

    def _scored(self, gold: Annotation, found: Annotation) -> tuple[Sequence[Item], Sequence[Item], Rule]:
        return gold.entities, found.entities, self._rule

    @staticmethod
    def _taken_for(gold: Sequence[Item], found: Sequence[Item], rule: Rule) -> list[tuple[Any, Any]]:
        """A miss pairs up with a false find that differs from it only in its own type."""
        expected, predicted = rule.kinds(gold), rule.kinds(found)
        pairs: list[tuple[Any, Any]] = [(kind, kind) for key, kind in expected.items() if key in predicted]
        alike: defaultdict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (items, own, other) in enumerate(
            ((gold, expected, predicted), (found, predicted, expected))
        ):
            for key, item in {rule.key(item): item for item in items}.items():
                if key not in other:
                    alike[rule.key(item._replace(label=""))][side].append(own[key])
        return pairs + [pair for missed, false in alike.values() for pair in zip_longest(missed, false)]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"right_drawings": self._right}


class WrongTriples(WrongSpans):
    kind = "triples"
    wording = replace(
        WrongSpans.wording,
        noun="relation",
        matrix_note="Triples pair up only if both their entities match, so one with a wrong entity counts "
        "once in each line for “nothing”.",
    )

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        super().__init__(data, baseline)
        self._entities = ClassCounts()

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        super()._add(example, prediction)
        gold, found = annotation_of(example.target), predicted_annotation(prediction)
        _count(self._entities, gold.entities, found.entities, self._rule)

    def _scored(self, gold: Annotation, found: Annotation) -> tuple[Sequence[Item], Sequence[Item], Rule]:
        return gold.relations, found.relations, triple_rule(self._rule, self._task)

    def to_json(self) -> dict[str, Any]:
        types = {label: asdict(each) for label, each in self._entities.overlaps().items()}
        return super().to_json() | {"entity_labels": types}
