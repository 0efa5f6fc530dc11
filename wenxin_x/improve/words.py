"""Cuts Chinese and English text into words, and finds others that can stand in their places."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Protocol

import numpy as np

from wenxin_x.data.vectors import read_vectors
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.families.chinese import HAN

_HAN = re.compile(f"[{HAN}]")
_WORD = r"\w+(?:['’.-]\w+)*"
_BY_WORD = re.compile(rf"{_WORD}|\S")
_BY_CHARACTER = re.compile(r"[A-Za-z0-9]+(?:['’.-][A-Za-z0-9]+)*|\S")
_NEIGHBOURS = 3
_COMMON_WORDS = 50_000  # files list the commonest first, and a rarer neighbour is often a misspelling


class Pieces(NamedTuple):
    """A text is gaps[0] + units[0] + gaps[1] + ... + gaps[-1]."""

    units: list[str]
    gaps: list[str]
    spaced: bool  # spaces part its words, as in English and in segmented Chinese


def cut(text: str, *, words: bool = False) -> Pieces:
    """Unsegmented Chinese is cut into characters, unless `words` is set."""
    spaced = 4 * text.count(" ") >= len(_HAN.findall(text))
    if words and not spaced:
        units = [word for each in _library("rjieba").cut(text) for word in each.split()]
    else:
        units = (_BY_WORD if spaced else _BY_CHARACTER).findall(text)
    gaps, end = [], 0
    for unit in units:
        start = text.index(unit, end)
        gaps.append(text[end:start])
        end = start + len(unit)
    return Pieces(units, [*gaps, text[end:]], spaced)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"Replacing words in this text needs {name.partition('.')[0]}, which cannot be imported "
            f'({error}).\nFix: in a checkout of wenxin-x, run pip install ".[augment]"; '
            "or set --pos-replace and --w2v-replace to 0."
        ) from error


def _is_word(unit: str) -> bool:
    return re.fullmatch(_WORD, unit) is not None


def parts_of_speech(words: Sequence[str]) -> list[str]:
    """Chinese words get jieba's tags, other words Penn Treebank's, and punctuation none."""
    others = [word for word in words if _is_word(word) and not _HAN.search(word)]
    english = iter(_library("textblob.en").parser.find_tags(others) if others else ())

    def tag(word: str) -> str:
        # A compound that the dictionary lacks is of its last part's kind.
        return str(_library("rjieba").tag(word)[-1][1] if _HAN.search(word) else next(english)[1])

    return [tag(word) if _is_word(word) else "" for word in words]


class Replacer(Protocol):
    def keys(self, words: Sequence[str]) -> list[Any]:
        """Return for each word what `draw` needs, or None if it has no replacement."""

    def draw(self, key: Any, random: Random) -> str: ...


class SamePartOfSpeech:
    """Draws from a corpus's other words of that kind, each as often as it occurs there."""

    def __init__(self, corpus: Iterable[str]) -> None:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in corpus:
            for word, tag in self._tagged(cut(text, words=True).units):
                if tag:
                    counts[tag][word] += 1
        self._words = {tag: list(each) for tag, each in counts.items()}
        self._places = {tag: {word: at for at, word in enumerate(each)} for tag, each in counts.items()}
        self._edges = {tag: list(accumulate(each.values(), initial=0)) for tag, each in counts.items()}

    @staticmethod
    def _tagged(words: Sequence[str]) -> list[tuple[str, str]]:
        """A capital that only opens a sentence is no part of the word."""
        return [
            (word.lower() if word.istitle() and word != "I" and not tag.startswith("NNP") else word, tag)
            for word, tag in zip(words, parts_of_speech(words), strict=True)
        ]

    def keys(self, words: Sequence[str]) -> list[Any]:
        return [
            (word, tag) if any(other != word for other in self._words.get(tag, ())) else None
            for word, tag in self._tagged(words)
        ]

    def draw(self, key: Any, random: Random) -> str:
        word, tag = key
        edges, place = self._edges[tag], self._places[tag].get(word)
        start, own = (0, 0) if place is None else (edges[place], edges[place + 1] - edges[place])
        occurrence = int(random.random() * (edges[-1] - own))
        return self._words[tag][bisect_right(edges, occurrence + own * (occurrence >= start)) - 1]


class NearestVectors:
    """Draws one of the three words whose vectors have the largest cosine with the word's."""

    def __init__(self, corpus: Iterable[str], path: Path) -> None:
        wanted = {word for text in corpus for word in cut(text, words=True).units if _is_word(word)}
        vectors = read_vectors(path, wanted | set(map(str.lower, wanted)), leading=_COMMON_WORDS)
        known = {word: row for word in sorted(wanted) if (row := vectors.row_of(word)) is not None}
        if wanted and not known:
            raise DataError(
                f"{path} has a vector for none of the texts' words.\nFix: use vectors of their language."
            )
        names = [name for name in vectors.rows if _is_word(name)]
        table = vectors.table / np.maximum(np.linalg.norm(vectors.table, axis=1, keepdims=True), 1e-12)
        choices, words = table[[vectors.rows[name] for name in names]], list(known)
        # The word itself may be among the nearest in several cases.
        kept = min(len(names), _NEIGHBOURS + 8)
        self._nearest: dict[str, list[str]] = {}
        for block in (words[start : start + 256] for start in range(0, len(words), 256)):
            for word, cosines in zip(block, table[[known[each] for each in block]] @ choices.T, strict=True):
                best = sorted(np.argpartition(-cosines, kept - 1)[:kept])
                ranked = (names[best[at]] for at in np.argsort(-cosines[best], kind="stable"))
                self._nearest[word] = [name for name in ranked if name.lower() != word.lower()][:_NEIGHBOURS]

    def keys(self, words: Sequence[str]) -> list[Any]:
        return [self._nearest.get(word) or None for word in words]

    def draw(self, key: Any, random: Random) -> str:
        return str(random.choices(key)[0])
