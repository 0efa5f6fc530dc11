"""DuReader 2.0, whose free answers about several documents become spans of one passage."""

import copy
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from datasets_cache import Store
from wenxin_x.data.corrections import resumed_key
from wenxin_x.data.examples import Answer, Source
from wenxin_x.data.formats.options import Notes, ReadOptions
from wenxin_x.data.formats.records import json_lines
from wenxin_x.data.formats.sources import CustomPart, Part
from wenxin_x.data.formats.text import read_blocks
from wenxin_x.data.formats.values import RowFault, as_id, as_text, checked_text
from wenxin_x.data.language import CHINESE_MODEL
from wenxin_x.data.prepared import PreparedData
from wenxin_x.dataset.base import ReadingBaseDataset
from wenxin_x.dataset.declaration import Defaults, Download, Example, Rejected
from wenxin_x.errors import WenxinXWarning

_CHOICE_VERSION = 1  # raise it when the same question would get another passage


class DuReaderDataset(ReadingBaseDataset):
    """A passage is chosen from a question's documents. Training takes the span closest to an answer."""

    name = "dureader"
    lang = "zh"
    credit = "He et al., MRQA 2018 (Baidu)"
    files = {
        "train": ("*.train.json", "trainset/*.train.json"),
        "dev": ("*.dev.json", "devset/*.dev.json"),
        "test": ("*.test.json", "testset/*.test.json"),
    }
    sizes = {"train": 271_574, "dev": 10_000}
    downloads = (
        Download(
            "https://dataset-bj.cdn.bcebos.com/dureader/dureader_raw.zip", "dc7658b8cdf4f94b8714d130b7d15196"
        ),
    )
    known_faults = ("empty",)
    metrics = ("f1", "exact_match", "rouge_l", "bleu_4")
    answer_scoring = "dureader"
    defaults = Defaults(model=CHINESE_MODEL, max_length=512, batch_size=12, learning_rate=3e-5, epochs=2)
    default_tokenizer = "cn-char"
    _gives_dev = False

    def _file_part(self, path: Path) -> Part:
        if '"documents"' not in next(read_blocks(path, self._options.encoding), ""):
            return super()._file_part(path)
        if self.answer_scoring != "dureader":
            return CustomPart([path], partial(_questions, path), _HASHED)
        return _Questions(path)

    def _sources(self, lone_split: str = "train") -> dict[str, Source]:
        sources = super()._sources(lone_split)
        if self._settings.dev_fraction and not any(name.startswith("dev") for name in sources):
            for part in getattr(sources.get("train"), "_parts", ()):
                if isinstance(part, _Questions):
                    part.gives_dev = self._gives_dev = True
        return sources

    def _prepare(self) -> PreparedData:
        """A run that began before passages were chosen goes on with its own rows and scores."""
        earlier = copy.copy(self)
        vars(earlier).update(metrics=("f1", "exact_match"), answer_scoring="dureader_robust")
        if resumed_key() and earlier._key() == resumed_key() != self._key():
            _warn(
                "This run began with an earlier release, and is still scored on the documents that the "
                "annotators selected. Start a new run for scores on whole search results."
            )
            return ReadingBaseDataset._prepare(earlier)
        prepared = super()._prepare()
        if self._gives_dev and prepared.dev:
            _warn(
                "The dev questions come from train, where those with no close span were dropped and that "
                "span counts as a reference. Their scores are too high; name a dev file with --dev."
            )
        return prepared

    def _key(self) -> str:
        fingerprints = {name: source.fingerprint() for name, source in self._sources().items()}
        return Store().key(self.name, self._spec(self._task_info()).recipe(fingerprints))


def _warn(message: str) -> None:
    warnings.warn(message, WenxinXWarning, stacklevel=3)


class _Questions(CustomPart):
    """Only questions that are never scored may be read with the documents that annotators selected."""

    gives_dev = False

    def __init__(self, path: Path) -> None:
        super().__init__([path], self._read, _HASHED)
        self._path = path

    def fingerprint(self, options: ReadOptions) -> Any:
        """A file that gives the first release's examples keeps that release's key."""
        released = super().fingerprint(options)
        rows = zip(_questions(self._path, options, Counter()), self._read(options, Counter()), strict=True)
        return (
            released if all(old == new for old, new in rows) else [*released, _CHOICE_VERSION, self.gives_dev]
        )

    def _read(self, options: ReadOptions, notes: Notes) -> Iterator[Example | Rejected]:
        # Imported here, because the family loads the networks.
        from wenxin_x.families.reading.documents import choices_for, chosen_passage, in_documents_layout
        from wenxin_x.families.reading.yes_no import given_verdicts, with_choices

        file = str(self._path)
        for item in json_lines(self._path, options.encoding):
            if isinstance(item, Rejected):
                yield item
                continue
            line, record = item
            try:
                with in_documents_layout():
                    if options.purpose == "predict" or not record.get("answers"):
                        record["answers"] = []
                    if options.purpose != "train" or self.gives_dev:
                        record["documents"] = [{"paragraphs": [chosen_passage(record)]}]
                    verdicts = given_verdicts(record) if choices_for(record) else {}
                    try:
                        example = _example(record, options, notes, file, line)
                    except RowFault:
                        if not verdicts:
                            raise
                        # With no span to learn, there is still the verdict.
                        example = _example(record, replace(options, purpose="evaluate"), notes, file, line)
            except RowFault as fault:
                yield fault.at(file, line)
            else:
                yield with_choices(example, verdicts) if choices_for(record) else example


# Cache keys hash the bytecode of the three functions below, so they must stay as they are.


def _questions(path: Path, options: ReadOptions, notes: Notes) -> Iterator[Example | Rejected]:
    for item in json_lines(path, options.encoding):
        if isinstance(item, Rejected):
            yield item
            continue
        line, record = item
        try:
            yield _example(record, options, notes, str(path), line)
        except RowFault as fault:
            yield fault.at(str(path), line)
        except (LookupError, TypeError, AttributeError):
            fix = 'give it a "question" and "documents", each with a list of "paragraphs".'
            yield Rejected(str(path), line, "not in DuReader's layout", fix)


def _example(record: Any, options: ReadOptions, notes: Notes, file: str, line: int) -> Example:
    documents = [document for document in record["documents"] if document.get("is_selected")]
    paragraphs = (text for document in documents or record["documents"] for text in document["paragraphs"])
    passage = checked_text("\n".join(paragraphs), "passage", options, file, line)
    question = checked_text(record["question"], "question", options, file, line)
    texts = [text for text in map(as_text, record.get("answers", ())) if text.strip()]
    if not texts and options.needs_labels:
        raise RowFault("the question has no answer", "", expected=True)

    answers = sorted(
        (Answer(text, passage.find(text)) for text in texts), key=lambda answer: answer.start < 0
    )
    if options.purpose == "train" and answers[0].start < 0:
        share, start, end = max(_closest_span(text, passage) for text in texts)
        if share < 0.5:
            raise RowFault("no span of the documents shares half of an answer", "", expected=True)
        answers.insert(0, Answer(passage[start:end], start))
        notes["answers replaced by the closest span"] += 1
    return Example(passage, tuple(answers) or None, question, file, line, as_id(record.get("question_id")))


def _closest_span(answer: str, passage: str) -> tuple[float, int, int]:
    """Slide a window of the answer's length; return the best share of its character pairs, and where."""
    wanted = Counter(pairwise(answer))
    pairs, width = list(pairwise(passage)), len(answer) - 1
    held: Counter[tuple[str, str]] = Counter()
    shared = best = best_end = 0
    for position, pair in enumerate(pairs):
        held[pair] += 1
        shared += held[pair] <= wanted[pair]
        if position >= width:
            left = pairs[position - width]
            shared -= held[left] <= wanted[left]
            held[left] -= 1
        if shared > best:
            best, best_end = shared, position
    if not best:
        return 0.0, 0, 0
    start = next(
        place for place in range(max(best_end - width + 1, 0), best_end + 1) if pairs[place] in wanted
    )
    return best / width, start, best_end + 2


_HASHED = _questions, _example, _closest_span
