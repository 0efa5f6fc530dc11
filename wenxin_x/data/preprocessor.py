"""Everything that turns examples into model rows. One object builds the cache and serves prediction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.chat import ChatFormat
from wenxin_x.data.encoders.texts import encode_joined, encode_single, target_template
from wenxin_x.data.examples import Example
from wenxin_x.data.prompts import Prompts
from wenxin_x.data.rows import Column, Encoded, Rows
from wenxin_x.data.task import FAMILIES
from wenxin_x.data.tokenizers.base import Tokenizer, read_versioned, write_versioned
from wenxin_x.data.tokenizers.loading import load_saved
from wenxin_x.data.tokenizers.pretrained import TEMPLATE_FILE
from wenxin_x.errors import ConfigError, DataError

if TYPE_CHECKING:
    from wenxin_x.data.rules import DataRules

PREPROCESSOR_FILE = "preprocessor.json"
TARGET_FOLDER = "target_tokenizer"
LONGEST_DEFAULT_STEP = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class Preprocessor:
    """Besides the columns in `wenxin_x.data.rows`, each `x_ids` has an `x_length`: its uncut length."""

    family: str
    tokenizer: Tokenizer
    target_vocabulary: Tokenizer | None = None  # generation with a plain tokenizer
    labels: tuple[str, ...] = ()
    max_length: int | None = None
    max_pair_length: int | None = None  # of a separate second text; None means max_length
    max_target_length: int | None = None  # None means max_length
    truncation: str = "longest_first"
    doc_stride: int | None = None
    prefix: str = ""
    separate_pair: bool = False
    character_words: bool = False  # tagging: the training data's words were single characters
    chat: ChatFormat | None = None  # generation with a model that continues its prompt
    prompts: Prompts | None = None  # of a sentence model; `prefix`, if set, is the prompt in use

    def __post_init__(self) -> None:
        joined = 1 not in self.rules.texts and not self.separate_pair
        self._check_room("max_length", self.max_length, texts=2 if joined else 1)
        self._check_room("max_pair_length", self.max_pair_length, texts=1)
        if self.rules.writes_text:
            self._check_room("max_target_length", self.max_target_length or self.max_length, texts=0)
        if self.doc_stride is not None and not 0 < self.doc_stride <= self._longest_step():
            raise ConfigError(
                f"doc_stride is {self.doc_stride}, but with max_length {self.max_length} a step of more than "
                f"{self._longest_step()} tokens could leave some in no window.\n"
                f"Fix: use a doc_stride from 1 to {self._longest_step()}, or raise max_length."
            )

    def _check_room(self, name: str, limit: int | None, *, texts: int) -> None:
        templates = (target_template(self.target_tokenizer), self.tokenizer.single, self.tokenizer.pair)
        least = templates[texts].size + max(texts, 1)
        if limit is not None and limit < least:
            raise ConfigError(
                f"{name} is {limit}, which leaves no room for text beside {templates[texts].size} special "
                f"tokens.\nFix: use {least} or more."
            )

    def _longest_step(self) -> int:
        if self.max_length is None:
            return np.iinfo(np.int32).max
        return self.rules.longest_step(self.tokenizer, self.max_length)

    @property
    def rules(self) -> "DataRules":
        return FAMILIES[self.family]

    @property
    def step(self) -> int:
        """Tokens from one window's start to the next."""
        if self.doc_stride is not None or self.max_length is None:
            return self.doc_stride or 1
        usual = self.max_length // self.rules.steps_per_window
        return max(1, min(usual, LONGEST_DEFAULT_STEP, self._longest_step()))

    @property
    def target_tokenizer(self) -> Tokenizer:
        return self.target_vocabulary or self.tokenizer

    @cached_property
    def label_ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def encode(self, examples: Sequence[Example], *, targets: bool = True) -> Encoded:
        """Return the rows. They have target columns if `targets` is set and every example has a target."""
        chunk = list(examples)
        _check_unicode(chunk)
        return self.rules.encode(self, chunk, targets and all(each.target is not None for each in chunk))

    def encode_texts(self, examples: Sequence[Example]) -> dict[str, Column]:
        """Return the input columns, one row for each example."""
        columns: dict[str, Column] = {"example": np.arange(len(examples), dtype=np.int64)}
        paired = 1 not in self.rules.texts or any(example.text_pair is not None for example in examples)
        if paired and not self.separate_pair:
            self._check_room("max_length", self.max_length, texts=2)
            return columns | encode_joined(self.tokenizer, examples, self.max_length, self.truncation)
        if self.prompts:
            prompts = [self.prefix or self.prompts.text_of(None)] * len(examples)
            texts = [example.text for example in examples]
            return columns | self.prompts.encode(self.tokenizer, texts, prompts, self.max_length)
        texts = [self.prefix + example.text for example in examples]
        columns |= encode_single(self.tokenizer, texts, self.max_length, "input")
        limit = self.max_pair_length or self.max_length
        if paired:
            texts = [example.text_pair or "" for example in examples]
            columns |= encode_single(self.tokenizer, texts, limit, "pair")
        if paired and any(example.text_negative is not None for example in examples):
            texts = [example.text_negative or "" for example in examples]
            columns |= encode_single(self.tokenizer, texts, limit, "negative")
        return columns

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.tokenizer.save(folder)
        if self.target_vocabulary is not None:
            self.target_vocabulary.save(folder / TARGET_FOLDER)
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        del settings["tokenizer"], settings["prompts"]
        if self.prompts:
            settings["prompts"] = asdict(self.prompts)
        settings["target_vocabulary"] = self.target_vocabulary is not None
        if chat := settings.pop("chat"):  # without the key, earlier releases can still read the file
            settings["chat"] = chat.to_json()
            (folder / TEMPLATE_FILE).write_bytes(chat.template.encode())  # so that Transformers spells alike
        write_versioned(folder / PREPROCESSOR_FILE, settings)

    @classmethod
    def load(cls, folder: str | Path) -> "Preprocessor":
        folder = Path(folder)
        settings = read_versioned(folder / PREPROCESSOR_FILE)
        settings["labels"] = tuple(settings["labels"])
        if "prompts" in settings:
            settings["prompts"] = Prompts(**settings["prompts"])
        has_own = settings["target_vocabulary"]
        settings["target_vocabulary"] = load_saved(folder / TARGET_FOLDER) if has_own else None
        if "chat" in settings:
            settings["chat"] = ChatFormat.from_json(settings["chat"])
        return cls(tokenizer=FAMILIES[settings["family"]].load_tokenizer(folder), **settings)


def _check_unicode(examples: Sequence[Example]) -> None:
    """A Python string can hold half a surrogate pair, on which tokenizers fail obscurely."""
    for example in examples:
        try:
            example.text.encode()
            (example.text_pair or "").encode()
        except UnicodeEncodeError as error:
            raise DataError(
                f"{example.file}:{example.line}: the text holds {error.object[error.start]!a}, which is half "
                "a character.\nFix: remove it, or decode the text with its real encoding."
            ) from None


def first_reference(example: Example) -> str:
    references = cast(str | Sequence[str], example.target or "")
    return references if isinstance(references, str) else references[0]


def truncated_examples(rows: Rows) -> NDArray[Any]:
    """Return the numbers of the examples that lost tokens, rising."""
    lost = np.zeros(len(rows["example"]), bool)
    for name in ("input", "pair", "negative", "target"):
        if f"{name}_length" in rows:
            lost |= rows[f"{name}_length"] > rows[f"{name}_ids"].lengths
    return np.unique(rows["example"][lost])
