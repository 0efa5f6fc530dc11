"""BLEU-4 and ROUGE-L over characters, as DuReader 2.0's script has them for its main task."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.generation.scoring import CorpusBleu, longest_common_subsequence
from wenxin_x.families.reading.scoring import ReadingScorer
from wenxin_x.families.reading.yes_no import verdicts_of
from wenxin_x.families.statistics import ratio

_RECALL_WEIGHT = 1.2**2


def _characters(text: str) -> str:
    return "".join(text.split())


def _rouge_l(references: Sequence[str], answer: str) -> float:
    """Precision and recall may each come from another reference."""
    shared = [longest_common_subsequence(reference, answer) for reference in references]
    precision = ratio(max(shared), len(answer))
    recall = max(map(ratio, shared, map(len, references)))
    return ratio((1 + _RECALL_WEIGHT) * precision * recall, recall + _RECALL_WEIGHT * precision)


class FreeAnswerScorer(ReadingScorer):
    def __init__(self, task: TaskInfo) -> None:
        super().__init__(task)
        self._bleu, self._rouge = CorpusBleu("none", smoothing="none"), 0.0
        self._answered = self._judged = self._agreed = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        super().add(example, prediction)
        answer = _characters(prediction["answer"])
        if references := [_characters(each.text) for each in cast(Sequence[Answer], example.target)]:
            self._bleu.add(" ".join(answer), list(map(" ".join, references)))
            self._rouge += _rouge_l(references, answer)
            self._answered += 1
        if verdicts := verdicts_of(example):
            self._judged += 1
            self._agreed += prediction.get("yes_no") in verdicts

    def result(self) -> dict[str, float]:
        return super().result() | {
            "rouge_l": ratio(self._rouge, self._answered),
            "bleu_4": self._bleu.score() / 100,
            "yes_no_accuracy": ratio(self._agreed, self._judged),
        }

    def notes(self) -> list[str]:
        return [
            *super().notes(),
            "rouge_l and bleu_4 are DuReader 2.0's, over characters and from 0 to 1.",
            f"Yes-or-no questions, on which yes_no_accuracy is measured: {self._judged}.",
        ]
