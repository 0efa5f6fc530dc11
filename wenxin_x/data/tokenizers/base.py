"""What encoders need from a tokenizer.

A tokenizer only cuts text into ids. Special tokens, truncation and windows are added by the encoders,
a whole chunk at a time, from the tokenizer's `Template`.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from datasets_cache import Ragged
from wenxin_x._support.files import read_json

SETTINGS_FILE = "tokenizer_settings.json"
FORMAT_VERSION = 1


class Template(NamedTuple):
    """Where special tokens go: `specials[i]` precedes text `i`, and the last run closes the row."""

    specials: Sequence[Sequence[int]]
    special_types: Sequence[Sequence[int]]
    text_types: Sequence[int]

    @property
    def size(self) -> int:
        return sum(map(len, self.specials))


class Spans(NamedTuple):
    """Tokens with their [start, end) in the text, in code points."""

    ids: Ragged
    start: Ragged
    end: Ragged


class Tokenizer(ABC):
    name: str
    pretrained: bool
    vocab_size: int
    pad_id: int
    unk_id: int
    eos_id: int | None
    pad_type_id: int = 0
    padding_side: Literal["left", "right"] = "right"
    truncation_side: Literal["left", "right"] = "right"
    gives_type_ids: bool = False
    parallel: bool = False  # several threads can use it at once, and gain by it
    single = Template([[], []], [[], []], [0])
    pair = Template([[], [], []], [[], [], []], [0, 1])

    @abstractmethod
    def ids(self, texts: Sequence[str]) -> Ragged:
        """Return each text's ids, without special tokens. A row may be empty."""

    @abstractmethod
    def word_ids(self, words: Sequence[str]) -> Ragged:
        """Return the ids that each word has inside a sentence."""

    @abstractmethod
    def spans(self, texts: Sequence[str]) -> Spans:
        """Return the same ids as `ids`, with offsets."""

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """Return the text, without padding and special tokens."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of everything that decides the ids and their padding; never of the name."""

    def added_tokens(self) -> dict[int, str]:
        """Return the tokens that are matched whole, before the text is cut: the special ones and others."""
        return {}

    def same_as(self, other: "Tokenizer") -> bool:
        """Tell whether both give the same ids for every text."""
        return self.digest == other.digest


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_versioned(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path, newest_version=FORMAT_VERSION)
    del content["format_version"]
    return content
