"""Scores for one tag a word."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from wenxin_x.data.examples import Example
from wenxin_x.families.statistics import ClassCounts, Overlap, mean, ratio
from wenxin_x.families.tagging.schemes import TagScheme


class TaggingScorer:
    def __init__(self, labels: Sequence[str]) -> None:
        self._scheme = TagScheme(labels)
        self._lenient = Overlap()
        self._types = ClassCounts()
        # IOB1 and BIO use the same tags. Only the whole of the gold data tells them apart, so count both.
        self._strict = Overlap()
        self._strict_iob1 = Overlap()
        self._gold_starting_inside = 0
        self._words = 0
        self._right_words = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold_tags, tags = cast(tuple[str, ...], example.target), prediction["tags"]
        if len(tags) != len(gold_tags):
            # Scoring only the part that fitted the model would hide the entities after the cut.
            raise ValueError(f"{example.file}:{example.line}: {len(tags)} tags for {len(gold_tags)} words.")
        self._words += len(tags)
        self._right_words += sum(gold == tag for gold, tag in zip(gold_tags, tags, strict=True))

        scheme = self._scheme
        gold, found = scheme.spans(gold_tags), scheme.spans(tags)
        self._lenient.add(gold, found)
        self._types.add(*([kind for _, _, kind in spans] for spans in (gold, found, {*gold} & {*found})))
        self._strict.add(scheme.well_formed(gold_tags, gold), scheme.well_formed(tags, found))
        self._strict_iob1.add(scheme.well_formed_iob1(gold_tags, gold), scheme.well_formed_iob1(tags, found))
        self._gold_starting_inside += sum(scheme.role(gold_tags[start]) == "I" for start, _, _ in gold)

    def result(self) -> dict[str, float]:
        return {
            "f1": self._lenient.f1,
            "strict_f1": self._strict_mode()[1].f1,
            "precision": self._lenient.precision,
            "recall": self._lenient.recall,
            "macro_f1": mean([each.f1 for each in self._types.overlaps().values()]),
            "accuracy": ratio(self._right_words, self._words),
        }

    def tables(self) -> dict[str, Any]:
        return {"classes": self._types.table()}

    def notes(self) -> list[str]:
        if not self._scheme.has_spans:
            return ["The tags mark no spans (no B- or I-), so every word not tagged O is scored by itself."]
        name, strict = self._strict_mode()
        notes = [
            "f1, precision and recall are lenient (conlleval-style): an entity may start with any tag. "
            f"strict_f1 counts only well-formed {name} entities.",
            f"Entities: {self._lenient.gold} gold, {self._lenient.predicted} predicted, "
            f"{self._lenient.correct} correct.",
        ]
        if ill_formed := self._lenient.gold - strict.gold:
            notes.append(
                f"Gold entities that are not well-formed {name}, left out of strict_f1: {ill_formed}."
            )
        return notes

    def _strict_mode(self) -> tuple[str, Overlap]:
        if self._scheme.has_end_tags:
            return "BIOES", self._strict
        if 2 * self._gold_starting_inside > self._lenient.gold:
            return "IOB1", self._strict_iob1
        return "BIO", self._strict
