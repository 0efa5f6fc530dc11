"""Cuts a document that is longer than the model reads into overlapping passages."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Indices

_SENTENCE_START = re.compile(r"[.!?…]['\"’”)\]]*\s+|[。！？；]['\"’”）」』]*\s*|\n\s*")
_WORD_START = re.compile(r"\s+|[，、：]")


@dataclass(frozen=True, slots=True)
class Cutter:
    tokenizer: Tokenizer
    room: int | None  # the most tokens in a passage; None if the model reads any number
    turn: AbstractContextManager[object]  # the model's lock, since not every tokenizer serves two threads

    def too_long(self, texts: Sequence[str]) -> dict[int, int]:
        """Return how many tokens each text has that does not fit, by its number."""
        if self.room is None:
            return {}
        # A token stands for a byte at least, so most texts need no tokenising.
        doubtful = [number for number, text in enumerate(texts) if len(text.encode()) >= self.room]
        with self.turn:
            counts = self.tokenizer.ids([texts[at] for at in doubtful]).lengths.tolist() if doubtful else []
        return {at: count for at, count in zip(doubtful, counts, strict=True) if count > self.room}

    def cut(self, texts: Sequence[str]) -> Iterator[tuple[int, int, int]]:
        """Yield each passage's text number, start and end. A text that fits is one; a blank one is none."""
        counts = self.too_long(texts)
        for number, text in enumerate(texts):
            if number in counts:
                yield from ((number, *edges) for edges in self._passages(text, counts[number]))
            elif text.strip():
                yield number, 0, len(text)

    def _passages(self, text: str, count: int) -> Iterator[tuple[int, int]]:
        """Each ends, and the next starts, at a sentence if one is near, or else at a word."""
        assert self.room
        starts = self._token_starts(text, count)
        breaks = [_tokens_after(pattern, text, starts) for pattern in (_SENTENCE_START, _WORD_START)]
        first = 0
        while first + self.room < len(starts):
            limit = first + self.room
            end = _break_between(breaks, limit - self.room // 3, limit, last=True)
            if passage := _trimmed(text, int(starts[first]) if first else 0, int(starts[end])):
                yield passage
            first = _break_between(breaks, end - self.room // 4, end - self.room // 16, last=False)
        if passage := _trimmed(text, int(starts[first]) if first else 0, len(text)):
            yield passage

    def _token_starts(self, text: str, count: int) -> Indices:
        try:
            with self.turn:
                return self.tokenizer.spans([text]).start.values.astype(np.int64)
        except ConfigError:  # it gives no offsets: take tokens to be equally long, with a margin
            return np.linspace(0, len(text), count + count // 4, endpoint=False).astype(np.int64)


def _tokens_after(pattern: re.Pattern[str], text: str, starts: Indices) -> Indices:
    """Return the tokens that hold the character after each match. A token may include the space before it."""
    ends = np.fromiter((match.end() for match in pattern.finditer(text)), np.int64)
    return np.searchsorted(starts, ends, side="right") - 1


def _break_between(breaks: Sequence[Indices], low: int, high: int, *, last: bool) -> int:
    """Return the first or last break from `low` to `high`, of the best kind that has one there."""
    for tokens in breaks:
        inside = tokens[np.searchsorted(tokens, low) : np.searchsorted(tokens, high, side="right")]
        if len(inside):
            return int(inside[-1 if last else 0])
    return high if last else low


def _trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    part = text[start:end]
    start, end = end - len(part.lstrip()), start + len(part.rstrip())
    return (start, end) if start < end else None
