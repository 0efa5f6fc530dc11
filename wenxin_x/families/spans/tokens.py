"""Cuts texts into tokens, and finds the characters at which an entity can start and end."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.encoders.arrays import Numbers
from wenxin_x.data.tokenizers.base import Spans, Tokenizer
from wenxin_x.data.tokenizers.plain import PlainTokenizer, Splitter
from wenxin_x.families.tagging.encoding import find_words

NO_EDGE = -1
STARTS_IN_WORD, ENDS_IN_WORD = 1, 2
_OTHER, _SPACE, _LETTER, _MARK = range(4)


class TextTokens(NamedTuple):
    """Each has a row for a text, and a value for a token."""

    ids: Ragged
    start: Ragged  # of an entity that starts with this token, or NO_EDGE if none can
    end: Ragged
    in_word: Ragged  # the sum of STARTS_IN_WORD and ENDS_IN_WORD, where they hold

    def covering(self, text: int, starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
        """Return the first and last token that each span touches; both are -1 if it touches none."""
        own_starts, own_ends = self.start.row(text), self.end.row(text)
        openers, closers = np.flatnonzero(own_starts != NO_EDGE), np.flatnonzero(own_ends != NO_EDGE)
        first = np.searchsorted(own_ends[closers], starts, "right")
        last = np.searchsorted(own_starts[openers], ends) - 1
        touches = first <= last
        return (
            np.append(openers, -1)[np.where(touches, first, -1)],
            np.append(closers, -1)[np.where(touches, last, -1)],
        )


def plain_places(text: str, splitter: Splitter) -> Iterator[tuple[int, int]]:
    """As in tagging, punctuation and each Chinese character stand alone, so that an entity can end there."""
    for start, end in find_words(text, characters=False):
        for piece in splitter.split_word(text[start:end]):
            yield start, (start := start + len(piece))


def _tokenise(tokenizer: Tokenizer, texts: Sequence[str]) -> Spans:
    if not isinstance(tokenizer, PlainTokenizer):
        return tokenizer.spans(texts)
    places = [list(plain_places(text, tokenizer.splitter)) for text in texts]
    words = [text[start:end] for text, row in zip(texts, places, strict=True) for start, end in row]
    ids = Ragged.from_lengths(tokenizer.vocabulary.ids(words), np.fromiter(map(len, places), np.int64))
    edges = np.array(list(chain.from_iterable(places)), np.int32).reshape(-1, 2)
    return Spans(ids, Ragged(edges[:, 0], ids.offsets), Ragged(edges[:, 1], ids.offsets))


def _kind(character: str) -> int:
    if character.isspace():
        return _SPACE
    if unicodedata.category(character).startswith("M"):
        return _MARK
    # Scripts without case often put no space between words, or join particles to them.
    return _LETTER if character.isdigit() or character.lower() != character.upper() else _OTHER


def _kinds(text: str) -> Numbers:
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    present = np.flatnonzero(np.bincount(codes))
    table = np.zeros(present[-1] + 1, np.int8)
    table[present] = [_kind(chr(code)) for code in present.tolist()]
    return table[codes]


def cut_into_tokens(tokenizer: Tokenizer, texts: Sequence[str]) -> TextTokens:
    """Tokenizers differ in their offsets, so these are made alike.

    Spaces are no part of an edge. The tokens that share a character, such as the bytes of an emoji, have one
    start and one end among them. An accent that the tokenizer dropped stays with its letter.
    """
    tokens = _tokenise(tokenizer, texts)
    # All texts are worked on as one, each followed by a space. The last sign ends every search.
    kinds = _kinds(" ".join([*texts, "."]))
    sizes = np.fromiter(map(len, texts), np.int64, len(texts)) + 1
    origins = np.repeat(np.cumsum(sizes) - sizes, tokens.ids.lengths)

    visible = np.flatnonzero(kinds != _SPACE)
    first, past = (np.searchsorted(visible, edges.values + origins) for edges in (tokens.start, tokens.end))
    shown = np.flatnonzero(first < past)
    starts, ends = visible[first[shown]], np.maximum.accumulate(visible[past[shown] - 1] + 1)
    opens = starts >= np.append(0, ends)[:-1]
    closes = np.roll(opens, -1)
    starts, ends, openers, closers = starts[opens], ends[closes], shown[opens], shown[closes]
    unmarked = np.flatnonzero(kinds != _MARK)
    ends = np.minimum(unmarked[np.searchsorted(unmarked, ends)], np.append(starts, len(kinds))[1:])

    start, end = np.full((2, len(origins)), NO_EDGE, np.int32)
    start[openers], end[closers] = starts - origins[openers], ends - origins[closers]
    lettered, in_word = kinds >= _LETTER, np.zeros(len(origins), np.int32)
    in_word[openers] += STARTS_IN_WORD * (lettered[starts - 1] & lettered[starts])
    in_word[closers] += ENDS_IN_WORD * (lettered[ends - 1] & lettered[ends])
    return TextTokens(tokens.ids, *(Ragged(column, tokens.ids.offsets) for column in (start, end, in_word)))
