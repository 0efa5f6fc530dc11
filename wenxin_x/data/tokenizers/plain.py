"""The tokenizers that need no download: a rule for cutting text, and a vocabulary."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.tokenizers.base import SETTINGS_FILE, Spans, Tokenizer, digest_of, write_versioned
from wenxin_x.data.vocabulary import Vocabulary
from wenxin_x.errors import ConfigError

END_TOKEN = "</s>"
JOINER = "\uffed"
ENGLISH_PIPELINE = "en_core_web_sm"


def _uses_english_pipeline(lang: str) -> bool:
    return lang == "en" and find_spec(ENGLISH_PIPELINE) is not None


@cache
def _spacy_tokenizer(lang: str) -> Any:
    import spacy

    try:
        return (spacy.load(ENGLISH_PIPELINE) if _uses_english_pipeline(lang) else spacy.blank(lang)).tokenizer
    except ImportError as error:
        raise ConfigError(
            f"spaCy cannot tokenise lang={lang!r}: {error}\n"
            "Fix: give a language code such as 'en' or 'de', or use the tokenizer 'raw' or 'cn-char'."
        ) from error


@dataclass(frozen=True, slots=True)
class Splitter:
    """A rule for cutting text into tokens."""

    name: str
    lang: str = "en"
    # For generated text: spaCy's tokens that touch the one before are marked, so that spacing comes back.
    mark_joins: bool = False

    def split(self, text: str) -> Sequence[str]:
        if self.name == "cn-char":
            return text
        if self.name == "raw":
            return text.split()
        tokens = _spacy_tokenizer(self.lang)(text)
        if not self.mark_joins:
            return [token.text for token in tokens]
        return [
            JOINER + token.text if token.idx and not text[token.idx - 1].isspace() else token.text
            for token in tokens
            if not token.is_space
        ]

    def split_word(self, word: str) -> Sequence[str]:
        return word if self.name == "cn-char" else (word,)

    def spans(self, text: str) -> list[tuple[int, int]]:
        if self.name == "cn-char":
            return [(start, start + 1) for start in range(len(text))]
        if self.name == "raw":
            return [match.span() for match in re.finditer(r"\S+", text)]
        return [(token.idx, token.idx + len(token)) for token in _spacy_tokenizer(self.lang)(text)]

    def join(self, tokens: Iterable[str]) -> str:
        if self.name == "cn-char":
            return "".join(tokens)
        return " ".join(tokens).replace(f" {JOINER}", "").removeprefix(JOINER)

    def rules(self) -> list[str]:
        """Name whatever decides where text is cut."""
        if self.name != "spacy":
            return [self.name]
        from importlib.metadata import version

        packages = ["spacy", ENGLISH_PIPELINE] if _uses_english_pipeline(self.lang) else ["spacy"]
        return [self.lang, *(f"{package} {version(package)}" for package in packages)]


class PlainTokenizer(Tokenizer):
    pretrained = False

    def __init__(self, splitter: Splitter, vocabulary: Vocabulary) -> None:
        self.name = splitter.name
        self.splitter = splitter
        self.vocabulary = vocabulary
        self.vocab_size = len(vocabulary)
        self.pad_id, self.unk_id = vocabulary.pad_id, vocabulary.unk_id
        self.eos_id = vocabulary.tokens.index(END_TOKEN) if END_TOKEN in vocabulary else None

    def _look_up(self, rows: Sequence[Sequence[str]]) -> Ragged:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Ragged.from_lengths(self.vocabulary.ids(chain.from_iterable(rows)), lengths)

    def ids(self, texts: Sequence[str]) -> Ragged:
        return self._look_up(list(map(self.splitter.split, texts)))

    def word_ids(self, words: Sequence[str]) -> Ragged:
        return self._look_up(list(map(self.splitter.split_word, words)))

    def spans(self, texts: Sequence[str]) -> Spans:
        found = list(map(self.splitter.spans, texts))
        ids = self._look_up([[text[a:b] for a, b in row] for text, row in zip(texts, found, strict=True)])
        edges = np.array(list(chain.from_iterable(found)), np.int32).reshape(-1, 2)
        return Spans(ids, Ragged(edges[:, 0], ids.offsets), Ragged(edges[:, 1], ids.offsets))

    def decode(self, ids: Iterable[int]) -> str:
        hidden = (self.pad_id, self.eos_id)
        return self.splitter.join(self.vocabulary.tokens[index] for index in ids if index not in hidden)

    @cached_property
    def digest(self) -> str:
        rule = [self.splitter.rules(), self.splitter.mark_joins]
        return digest_of([rule, self.vocabulary.tokens, self.pad_id, self.unk_id])

    def save(self, folder: Path) -> None:
        words = self.vocabulary
        settings = {"padding": words.padding, "unknown": words.unknown, "tokens": words.tokens}
        write_versioned(folder / SETTINGS_FILE, {"splitter": asdict(self.splitter), **settings})

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "PlainTokenizer":
        words = Vocabulary(settings["tokens"], padding=settings["padding"], unknown=settings["unknown"])
        return cls(Splitter(**settings["splitter"]), words)
