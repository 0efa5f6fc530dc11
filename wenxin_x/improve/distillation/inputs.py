"""The examples that only the teacher labels: unlabelled text, and variants of all that is trained on."""

import logging
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

from wenxin_x.data.earlier import extended
from wenxin_x.data.examples import Example
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.splits import TaskData
from wenxin_x.data.tokenizers.plain import PlainTokenizer
from wenxin_x.data.vocabulary import most_frequent
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.inputs import read_inputs, read_object_inputs
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.families.base import family_named
from wenxin_x.improve.distillation.teacher import teaching_of
from wenxin_x.improve.variants import Augmenter, Recipe
from wenxin_x.inference.given import column_names, listed_examples
from wenxin_x.inference.predictor import in_chunks

UNLABELLED, AUGMENTED = "unlabelled", "augmented"
OUTCOMES = USED, HELD_OUT, REPEATED, EMPTY = "used", "in_dev_or_test", "repeated", "empty"
_READING_FLAG = re.compile(r"--(text-pair|text|encoding|delimiter|sheet|header|no-header)\b")


def unlabelled_reader(
    given: Any, data: TaskData, reading: Mapping[str, Any]
) -> Callable[[], Iterator[Example]]:
    """Return what reads the inputs as `predict` would, each time that it is called."""
    is_file = isinstance(given, str | os.PathLike)
    is_list = not is_file and column_names(given) is None
    if is_list and (isinstance(given, Mapping) or not isinstance(given, Iterable)):
        raise ConfigError(
            f"unlabelled is a {type(given).__name__}.\n"
            "Fix: give a file, a list of inputs, a DataFrame or a datasets.Dataset."
        )
    given = list(given) if is_list else given

    def read() -> Iterator[Example]:
        try:
            if is_list and not (reading.get("text") or reading.get("text_pair")):
                yield from listed_examples(given, family_named(data.task.family))
            else:
                yield from (read_inputs if is_file else read_object_inputs)(given, data.task, **reading)
        except (ConfigError, DataError) as error:  # its advice names the options of the labelled data
            raise type(error)(_READING_FLAG.sub(r"--unlabelled-\1", str(error))) from None

    return read


class ModelLabelled:
    """Streams them in the same order each time. After a pass, `counts` says what became of each kind."""

    def __init__(
        self, data: TaskData, read: Callable[[], Iterable[Example]] | None, augment: int = 0, seed: int = 0
    ) -> None:
        self._data, self._read, self._times = data, read, augment
        self._family = family_named(data.task.family)
        self._teaching, self._augmenter = teaching_of(self._family), Augmenter(Recipe(seed=seed), tuple)
        self._first = self._before = data.splits["train"].examples(0, 1)[0]
        self._trained, self._held_out = set[int](), set[int]()
        for name, split in data.splits.items() if read or augment else ():
            keys = chain.from_iterable(map(self._teaching.input_keys, split.all_examples()))
            (self._trained if name == "train" else self._held_out).update(keys)
        self.counts: dict[str, dict[str, int]] = {}

    def unlabelled(self) -> Iterator[Example]:
        """Yield those of the unlabelled inputs that are used."""
        self._seen, self._before = set(self._trained), self._first
        self.counts = {UNLABELLED: dict.fromkeys(OUTCOMES, 0)} if self._read else {}
        for example in self._read() if self._read else ():
            self._check_texts(example)
            yield from self._if_new(example, UNLABELLED)

    def __iter__(self) -> Iterator[Example]:
        # A variant comes after all the real text, so that it is never kept in place of some.
        yield from self.unlabelled()
        if self._times:
            self.counts[AUGMENTED] = dict.fromkeys(OUTCOMES, 0)
            for example in chain(self._data.splits["train"].all_examples(), copy(self).unlabelled()):
                if not self._held_out.isdisjoint(self._teaching.input_keys(example)):
                    self.counts[AUGMENTED][HELD_OUT] += self._times  # the train split has it too
                    continue
                for variant in self._variants(example):
                    yield from self._if_new(variant, AUGMENTED)

    def _check_texts(self, example: Example) -> None:
        paired = self._first.text_pair is not None
        if paired != (example.text_pair is not None) and not self._family.one_text_or_two:
            found, wanted = ("one text", "two") if paired else ("two texts", "one")
            how = ", and name the second column with --unlabelled-text-pair" * paired
            raise DataError(
                f"{example.file}:{example.line}: this input has {found}, but the training rows have {wanted}."
                f"\nFix: give inputs like them{how}."
            )

    def _if_new(self, given: Example, kind: str) -> Iterator[Example]:
        example = self._teaching.unlabelled(given, self._before, self._data.preprocessor)
        keys = self._teaching.input_keys(example)
        if not all(text.strip() for text in (example.text, example.text_pair) if text is not None):
            outcome = EMPTY
        elif not self._held_out.isdisjoint(keys):
            outcome = HELD_OUT
        else:
            outcome = REPEATED if self._seen.issuperset(keys) else USED
        self.counts[kind][outcome] += 1
        if outcome == USED:
            self._seen.update(keys)
            self._before = example
            yield example

    def _variants(self, example: Example) -> Iterator[Example]:
        made = {
            name: self._augmenter.variants(text, self._times)
            for name in ("text", "text_pair", "text_negative")
            if (text := getattr(example, name))
        }
        spaced = example.words == _between_spaces(example.text)
        for number in range(self._times):
            changes: dict[str, Any] = {name: texts[number] for name, texts in made.items()}
            variant = example._replace(**changes)
            yield variant._replace(words=_between_spaces(variant.text) if spaced else None)


def describe_counts(counts: Mapping[str, int]) -> str:
    reasons = {HELD_OUT: "are in dev or test", REPEATED: "repeat an earlier text", EMPTY: "are empty"}
    dropped = ", ".join(f"{counts[name]:,} that {reason}" for name, reason in reasons.items() if counts[name])
    used = f"{counts[USED]:,} of {sum(counts.values()):,} inputs become model-labelled rows."
    return f"{used} Dropped: {dropped}." if dropped else used


def _between_spaces(text: str) -> tuple[tuple[int, int], ...]:
    return tuple(word.span() for word in re.finditer(r"\S+", text))


def with_vocabulary_of(unlabelled: Iterable[Example], dataset: Dataset, data: PreparedData) -> PreparedData:
    """Prepare the data again, if its vocabulary was counted, with one that also counts these examples.

    The first preparation cannot be spared: it decides the dev split, whose words must stay out.
    """
    settings, tokenizer = dataset._settings, data.preprocessor.tokenizer
    if not isinstance(tokenizer, PlainTokenizer) or settings.vocab is not None:
        return data
    counts, rules = Counter[str](), data.preprocessor.rules
    for chunk in in_chunks(chain(data.splits["train"].all_examples(), unlabelled)):
        counts.update(rules.vocabulary_tokens(chunk, tokenizer.splitter, settings.prefix))
    specials = [settings.padding, settings.unknown]
    tokens = most_frequent(counts, specials, max_size=settings.max_size, min_freq=settings.min_freq or 1)
    if old := dataset._earlier and dataset._earlier.vocabulary:  # the student continues a run
        tokens = list(extended(old, tokens[len(specials) :]).tokens)
    wider = copy(dataset)
    wider._settings = replace(settings, vocab=tokens, max_size=None, min_freq=None)
    loggers = [logging.getLogger(name) for name in ("wenxin_x", "datasets_cache")]
    try:
        for logger in loggers:  # the user has heard all that there is to say of these rows
            logger.addFilter(_nothing)
        with warnings.catch_warnings(action="ignore", category=WenxinXWarning):
            return wider._prepare()
    finally:
        for logger in loggers:
            logger.removeFilter(_nothing)


def _nothing(_: logging.LogRecord) -> bool:
    return False
