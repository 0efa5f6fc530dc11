"""The halves of `spans` and `relations` that do not depend on the model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wenxin_x.data.annotations import (
    Entity,
    Relation,
    annotation_of,
    predicted_entity,
    predicted_relation,
    restore_annotation,
    restore_entities,
)
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.holdout import Holdout, WholePassages
from wenxin_x.data.layouts.conll import conll_format
from wenxin_x.data.layouts.relations import ENTITY_NAMES, RELATION_NAMES
from wenxin_x.data.layouts.words import joined
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.base import Family, Prediction
from wenxin_x.families.confidence import Confidence, EachFind
from wenxin_x.families.extraction.cells import entity_rows, triple_rows
from wenxin_x.families.extraction.files import annotated_examples, from_tags
from wenxin_x.families.extraction.findings import WrongSpans, WrongTriples, item_line
from wenxin_x.families.extraction.scoring import EntityScorer, RelationScorer, Rule, triple_rule
from wenxin_x.families.findings import Baseline, Findings
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tallies import Item, Matcher

_TEXT_NAMES = "tokens words text sentence text_a token sent_text content 文本 句子"


def _rule_of(example: Example) -> Rule:
    return Rule.of(annotation_of(example.target))


def _items(rule: Rule, found: Iterable[Entity | Relation]) -> list[Item]:
    return [Item(key, kind, item_line(each)) for each in found for key, kind in rule.kinds([each]).items()]


class EntityFamily(Family):
    """Its target is a tuple of `Entity`."""

    columns: Mapping[str, str] = {
        "text": _TEXT_NAMES,
        "label": f"{ENTITY_NAMES} ner_tags tags labels label {RELATION_NAMES}",
    }
    formats: tuple[str, ...] = ("conll", "conllu")
    reads: tuple[str, ...] = ("spans", "entities")
    target_noun = "list of entities"
    targets_repeat = False
    audited: Mapping[str, str] = {"absent_strings": "entities whose string is not in their text"}
    metrics: tuple[str, ...] = ("f1",)

    def find_format(self, path: Path, options: ReadOptions) -> str | None:
        return conll_format(path, options)

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        return annotated_examples(rows, options, file, notes)

    def read_examples(self, items: Items, options: ReadOptions) -> Items:
        return from_tags(items, options)

    def restore_target(self, stored: Any) -> Any:
        return restore_entities(stored)

    def describe_target(self, target: Any) -> str:
        entities, relations = annotation_of(target)
        return "; ".join(dict.fromkeys(map(item_line, relations or entities)))

    def holdout(self) -> Holdout:
        return WholePassages()

    def audit(self, encoded: Encoded) -> Iterator[tuple[str, list[Example], int]]:
        for example in encoded.examples:
            entities, relations = annotation_of(example.target)
            absent = sum(entity.is_absent for entity in entities)
            yield "entities", [], len(entities)
            yield "absent_strings", [example] if absent else [], absent
            if "relations" in self.reads:
                yield "relations", [], len(relations)

    def read_input(self, item: Mapping[str, Any]) -> Mapping[str, Any]:
        if "text" in item:
            return item
        given = next((item[name] for name in _TEXT_NAMES.split() if name in item), None)
        return {**item, "text": joined([*map(str, given)])[0] if isinstance(given, list) else given}

    def table_rows(self, prediction: Prediction, ranks: int) -> list[dict[str, Any]]:
        return entity_rows(prediction)

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return EntityScorer()

    def confidence(self) -> Confidence:
        return EachFind("entities")

    def matcher(self, task: TaskInfo, labels: Sequence[str]) -> Matcher:
        def items(example: Example, prediction: Mapping[str, Any]) -> tuple[list[Item], list[Item]]:
            rule, found = _rule_of(example), map(predicted_entity, prediction["entities"])
            return _items(rule, annotation_of(example.target).entities), _items(rule, found)

        return items

    def baseline(self, data: TaskData) -> Baseline:
        return Baseline("finds nothing", lambda _: {})

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongSpans(data, baseline)


class RelationFamily(EntityFamily):
    """Its target is an `Annotation`."""

    columns: Mapping[str, str] = {"text": _TEXT_NAMES, "label": f"{RELATION_NAMES} label labels"}
    reads = ("spans", "entities", "relations")
    target_noun = "list of relations"

    def restore_target(self, stored: Any) -> Any:
        return restore_annotation(stored)

    def table_rows(self, prediction: Prediction, ranks: int) -> list[dict[str, Any]]:
        return triple_rows(prediction)

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return RelationScorer(task)

    def confidence(self) -> Confidence:
        return EachFind("relations")

    def matcher(self, task: TaskInfo, labels: Sequence[str]) -> Matcher:
        def items(example: Example, prediction: Mapping[str, Any]) -> tuple[list[Item], list[Item]]:
            rule, found = (
                triple_rule(_rule_of(example), task),
                map(predicted_relation, prediction["relations"]),
            )
            return _items(rule, annotation_of(example.target).relations), _items(rule, found)

        return items

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongTriples(data, baseline)
