"""Exact match and F1 for answers, as SQuAD, CMRC2018 and DuReader-robust each define them."""

import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, cast

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.chinese import HAN, chinese_lead
from wenxin_x.families.statistics import ratio

_CHINESE_MARKS = "，。：？！“”；’《》·、「」（）－～『』"
_SQUAD_MARKS = str.maketrans("", "", string.punctuation)
_CMRC_MARKS = str.maketrans("", "", _CHINESE_MARKS + "-:_*^/\\~`+=")
_DUREADER_MARKS = str.maketrans("", "", _CHINESE_MARKS + ":_`(),|")
_PASSAGE_SAMPLE = 1000  # characters: enough to tell the language, however long the passage


def _normalise_squad(text: str) -> str:
    return " ".join(re.sub(r"\b(?:an?|the)\b", " ", text.lower().translate(_SQUAD_MARKS)).split())


def _split_cmrc(text: str) -> list[str]:
    tokens = []
    for character, stretch in re.findall("([\u4e00-\u9fa5])|([^\u4e00-\u9fa5]+)", text):
        if character or stretch.isdecimal():
            tokens.append(character or stretch)
        else:
            from nltk.tokenize import word_tokenize

            # Splitting into sentences first, as the official script does, needs a downloaded model.
            tokens += word_tokenize(stretch, preserve_line=True)
    return tokens


def _shared_words(gold: Sequence[str], predicted: Sequence[str]) -> int:
    return (Counter(gold) & Counter(predicted)).total()


def _longest_shared_run(gold: Sequence[str], predicted: Sequence[str]) -> int:
    return SequenceMatcher(None, gold, predicted, autojunk=False).find_longest_match().size


@dataclass(frozen=True, slots=True)
class _Definition:
    description: str
    normalise: Callable[[str], str]
    split: Callable[[str], list[str]]
    overlap: Callable[[Sequence[str], Sequence[str]], int]
    ignores_empty_references: bool = False

    def score(self, references: Sequence[str], answer: str) -> tuple[float, float]:
        """Return exact match and F1, each against its best reference."""
        predicted = self.normalise(answer)
        golds = {self.normalise(reference) for reference in references}
        if self.ignores_empty_references:
            golds.discard("")
        if not golds:
            return float(not predicted), float(not predicted)
        tokens = self.split(predicted)
        f1 = max(
            ratio(2 * self.overlap(gold, tokens), len(gold) + len(tokens)) for gold in map(self.split, golds)
        )
        return float(predicted in golds), f1


_DEFINITIONS = {
    "squad": _Definition(
        "SQuAD (shared words)", _normalise_squad, str.split, _shared_words, ignores_empty_references=True
    ),
    "cmrc2018": _Definition(
        "CMRC2018 (longest shared run of characters)",
        lambda text: text.lower().strip().translate(_CMRC_MARKS),
        _split_cmrc,
        _longest_shared_run,
    ),
    "dureader_robust": _Definition(
        "DuReader-robust (longest shared run of characters)",
        lambda text: text.lower().translate(_DUREADER_MARKS),
        re.compile(f"[{HAN}=]|[^{HAN}=]+").findall,
        _longest_shared_run,
    ),
}
_DEFINITIONS["dureader"] = _DEFINITIONS["dureader_robust"]  # DuReader 2.0 itself defines neither


@dataclass(slots=True)
class _Totals:
    questions: int = 0
    exact_match: float = 0.0
    f1: float = 0.0

    def add(self, exact_match: float, f1: float) -> None:
        self.questions += 1
        self.exact_match += exact_match
        self.f1 += f1

    def means(self) -> dict[str, float]:
        return {"f1": ratio(self.f1, self.questions), "exact_match": ratio(self.exact_match, self.questions)}


class ReadingScorer:
    def __init__(self, task: TaskInfo) -> None:
        self._scoring = task.answer_scoring
        self._used: Counter[str] = Counter()
        self._all = _Totals()
        self._answerable = _Totals()

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        references = [answer.text for answer in cast(tuple[Answer, ...], example.target)]
        name = self._scoring
        if name == "auto":
            # The passage has a say because an answer such as "1998" shows no language.
            sample = " ".join([*references, example.text[:_PASSAGE_SAMPLE]])
            name = "cmrc2018" if chinese_lead(sample) > 0 else "squad"
        self._used[name] += 1
        scores = _DEFINITIONS[name].score(references, prediction["answer"])
        self._all.add(*scores)
        if references:
            self._answerable.add(*scores)

    def result(self) -> dict[str, float]:
        return self._all.means()

    def notes(self) -> list[str]:
        notes = [
            f"Questions scored as in {_DEFINITIONS[name].description}: {count}."
            for name, count in self._used.most_common()
        ]
        if unanswerable := self._all.questions - self._answerable.questions:
            declined = round(self._all.exact_match - self._answerable.exact_match)
            notes.append(
                f"Questions with no answer: {unanswerable}, of which {declined} were rightly given none."
            )
            if self._answerable.questions:
                rest = self._answerable.means()
                notes.append(
                    f"On the others, exact_match is {rest['exact_match']:.4f} and f1 {rest['f1']:.4f}."
                )
        return notes
