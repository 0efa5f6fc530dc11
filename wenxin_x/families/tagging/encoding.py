"""Tagged sentences. A word's tag goes to its first piece, and long sentences become windows."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.encoders.arrays import Numbers, TokenPlaces, never_empty, ranges, windows
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import IGNORE, Column
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.errors import DataError

_HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD_OR_MARK = re.compile(rf"[^\W{_HAN_AND_KANA}]+|\S")


def find_words(text: str, *, characters: bool) -> tuple[tuple[int, int], ...]:
    """Cut untokenised text into single characters, or into words and punctuation."""
    if characters:
        return tuple((start, start + 1) for start, letter in enumerate(text) if not letter.isspace())
    words: list[tuple[int, int]] = []
    for match in _WORD_OR_MARK.finditer(text):
        start, end = match.span()
        # `\w` leaves out combining marks, which belong to the letters on both sides of them.
        if words and words[-1][1] == start and (_is_mark(text[start]) or _continues(text, start)):
            start = words.pop()[0]
        words.append((start, end))
    return tuple(words)


def _is_mark(letter: str) -> bool:
    return unicodedata.category(letter).startswith("M")


def _continues(text: str, start: int) -> bool:
    return _is_mark(text[start - 1]) and text[start].isalnum()


def words_of(example: Example) -> list[str]:
    return [example.text[start:end] for start, end in example.words or ()]


def encode_tagging(
    tokenizer: Tokenizer, examples: Sequence[Example], tags: Ragged | None, limit: int | None, step: int
) -> dict[str, Column]:
    word_counts = np.array([len(example.words or ()) for example in examples], np.int64)
    if tags is not None and (tags.lengths != word_counts).any():
        index = int(np.argmax(tags.lengths != word_counts))
        raise DataError(
            f"{examples[index].file}:{examples[index].line}: {word_counts[index]} words have "
            f"{tags.lengths[index]} tags.\nFix: give one tag for each word."
        )
    # Words repeat, so each distinct one is tokenised once.
    distinct: dict[str, int] = {}
    numbers = [distinct.setdefault(word, len(distinct)) for item in examples for word in words_of(item)]
    pieces = never_empty(tokenizer.word_ids(list(distinct)), tokenizer.unk_id)[np.array(numbers, np.int64)]

    sentence_edges = pieces.offsets[np.concatenate([[0], np.cumsum(word_counts)])]

    def by_token(values: Numbers, elsewhere: int) -> Ragged:
        column = np.full(len(pieces.values), elsewhere, np.int32)
        column[pieces.offsets[:-1]] = values
        return never_empty(Ragged(column, sentence_edges), elsewhere)

    ids = never_empty(Ragged(pieces.values, sentence_edges), tokenizer.unk_id)
    room = ids.lengths if limit is None else limit - tokenizer.single.size
    example, first, lengths = windows(ids.lengths, room, step)
    source = ranges(ids.offsets[example] + first, lengths)
    places = TokenPlaces(tokenizer.single, [lengths])

    columns: dict[str, Column] = {"example": example}
    columns["input_ids"] = places.ids(Ragged.from_lengths(ids.values[source], lengths))
    if tokenizer.gives_type_ids:
        columns["token_type_ids"] = places.type_ids()
    columns["input_length"] = (lengths + tokenizer.single.size).astype(np.int32)
    word_index = by_token(ranges(np.zeros_like(word_counts), word_counts), -1)
    columns["word_index"] = places.along_last_text(word_index.values[source], -1)
    if tags is not None:
        columns["tags"] = places.along_last_text(by_token(tags.values, IGNORE).values[source], IGNORE)
    return columns
