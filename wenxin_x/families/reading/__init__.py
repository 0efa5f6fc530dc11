"""A question, and its answer's place in a passage."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, cast

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.holdout import Holdout, WholePassages
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import Defaults, TaskInfo
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.confidence import Confidence, GivenAnswer
from wenxin_x.families.findings import Baseline, Findings, TextFindings, Wording, overlap_bands
from wenxin_x.families.mistakes import excerpt
from wenxin_x.families.reading.documents import choices_for, chosen_passage, in_documents_layout
from wenxin_x.families.reading.encoding import encode_reading, located_answer
from wenxin_x.families.reading.files import question_examples
from wenxin_x.families.reading.free_answers import FreeAnswerScorer
from wenxin_x.families.reading.network import SpanFinder, read_answer
from wenxin_x.families.reading.scoring import ReadingScorer
from wenxin_x.families.reading.unreachable import (
    answers_in_no_window,
    answers_inside_tokens,
    answers_not_in_passage,
)
from wenxin_x.families.reading.yes_no import JudgedAnswer, with_verdict_rows
from wenxin_x.families.sample_words import CITIES, DAYS, OPINIONS, opinion, person_name
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tallies import RowByRow, Tally
from wenxin_x.networks import Encoder, Network, Scope


class WrongAnswers(TextFindings):
    kind = "span"
    wording = Wording(
        "The worst answers",
        "F1",
        "%.2f",
        width=18,
        note="The expected answer is highlighted.",
        outcomes=overlap_bands("F1"),
    )

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        exact, overlap = self.overlap(example, prediction, "f1")
        if exact:
            return
        answers = cast(Sequence[Answer], example.target)
        mark = 0, 0
        if answers:
            text, start = answers[0][:2]
            start = start if start >= 0 and example.text.startswith(text, start) else example.text.find(text)
            mark = (start, start + len(text)) if start >= 0 else mark
        self._mistakes.add(
            example,
            -overlap,
            shown=overlap,
            texts=[excerpt(example.text_pair or "", "Question"), excerpt(example.text, "Passage", mark)],
            expected=list(dict.fromkeys(answer.text for answer in answers)),
            predicted=[prediction["answer"]] if prediction["answer"] else [],
        )


class Reading(Family):
    description = "a passage, a question and its answers"
    texts = (2,)
    columns = {
        "text": "context passage paragraph text",
        "text_pair": "question query text_pair",
        "label": "answers answer answer_text",
        "answer_start": "answer_starts answer_start",
    }
    options = ("doc_stride",)
    reads = ("answers",)
    needs_header = True
    cut_note = "questions were cut to fit beside the passage"
    steps_per_window = 3
    audited = {
        "unreachable_answers": "answers that fit no window, or are not in their passage",
        "answers_without_offset": "answers with no usable offset, which can be scored but not trained on",
        "answers_inside_tokens": "answers that start or end inside a token",
    }
    metrics = ("f1", "exact_match")
    defaults = Defaults(max_length=384, batch_size=12, learning_rate=3e-5, epochs=2)
    needs, head_name, transformers_class = "pair_tokens", "span", "QuestionAnswering"
    foreign_max_length = 384

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        return question_examples(rows, options, file, notes)

    def read_input(self, item: Mapping[str, Any]) -> Mapping[str, Any]:
        """A question may come with DuReader's documents in place of a passage."""
        if "documents" not in item or item.keys() & {"text", "context"}:
            return item
        with in_documents_layout():
            return {"id": item.get("question_id"), **item, "text": choices_for(item) + chosen_passage(item)}

    def restore_target(self, stored: Any) -> tuple[Answer | JudgedAnswer, ...]:
        return tuple(Answer(*answer) if len(answer) == 2 else JudgedAnswer(*answer) for answer in stored)

    def target_key(self, example: Example) -> Hashable:
        return frozenset(answer.text for answer in cast(Sequence[Answer], example.target or ()))

    def holdout(self) -> Holdout:
        return WholePassages()

    def longest_step(self, tokenizer: Any, max_length: int) -> int:
        available: int = max_length - tokenizer.pair.size
        return available - max(1, min(32, available // 3))  # the rest is the question's

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        limits = preprocessor.max_length, preprocessor.step
        rows = encode_reading(preprocessor.tokenizer, examples, *limits, targets=targets)
        return Encoded(examples, with_verdict_rows(examples, rows) if targets else rows)

    def build_notes(self, encoded: Encoded) -> Mapping[str, int]:
        lost = "start_position" in encoded.rows and len(answers_in_no_window(encoded))
        return {"answers that fit no window": lost} if lost else {}

    def findings_in(self, task: TaskInfo, split: str) -> Mapping[str, str]:
        """Free answers are not meant to be spans, and only training makes spans of them."""
        return {} if task.answer_scoring == "dureader" and split != "train" else self.audited

    def audit(self, encoded: Encoded) -> Iterator[tuple[str, list[Example], int]]:
        unplaced = [example for example in encoded.examples if example.target and not located_answer(example)]
        found = {
            "unanswerable": [example for example in encoded.examples if not example.target],
            "unreachable_answers": answers_in_no_window(encoded) + answers_not_in_passage(unplaced),
            "answers_without_offset": unplaced,
            "answers_inside_tokens": answers_inside_tokens(encoded),
        }
        return ((kind, examples, len(examples)) for kind, examples in found.items())

    def sample(self, random: Random) -> list[Example]:
        """Two questions on one passage, so that the question decides the answer."""
        person, city, day = person_name(random), random.choice(CITIES), random.choice(DAYS)
        sentences = [f"{person} gave a talk.", f"It was held in {city}.", f"The day was {day}."]
        sentences.append(opinion(random, random.choice(tuple(OPINIONS))))
        random.shuffle(sentences)
        passage = " ".join(sentences)
        asked = random.sample(
            (("Who spoke?", person), ("Where was the talk?", city), ("When was it?", day)), 2
        )
        return [Example(passage, (Answer(answer, passage.index(answer)),), text) for text, answer in asked]

    def outputs(self, preprocessor: Preprocessor) -> int:
        return 2

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return SpanFinder(root, encoder, config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        return [
            read_answer(example, rows, outputs, encoded.rows, decoding)
            for example, rows in encoded.rows_by_example()
        ]

    def cells(self, prediction: Prediction, ranks: int) -> dict[str, Any]:
        """A verdict gets no column of its own, because the first rows, which settle those, may have none."""
        cells = super().cells(prediction, ranks)
        if "yes_no" in prediction:
            cells["prediction"] = f"[{prediction['yes_no']}] {prediction['answer']}"
        return cells

    def may_abstain(self, data: TaskData) -> bool:
        return any(example.target == () for example in data.splits["train"].all_examples())

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return FreeAnswerScorer(task) if task.answer_scoring == "dureader" else ReadingScorer(task)

    def has_dev_loss(self, data: TaskData) -> bool:
        return False

    def confidence(self) -> Confidence:
        return GivenAnswer()

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        return RowByRow(partial(ReadingScorer, task), self.metrics)

    def baseline(self, data: TaskData) -> Baseline:
        return Baseline("answers no question", lambda _: {"answer": ""})

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongAnswers(data, baseline)
