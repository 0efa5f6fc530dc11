"""A shortcut for BERT-style tokenizers: remember each word's ids.

Their rules never look across a space, so a text's ids are exactly its words' ids in a
row. Text repeats its words, and looking one up costs far less than normalising and matching it again.
"""

import re
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from datasets_cache import Ragged

MOST_CHARACTERS = 1_000_000  # of all remembered words together; then the memo starts afresh
BETWEEN_TEXTS = "\0"
NO_ID = sys.maxunicode
LONGEST_MEAN_WORD = 12  # beyond it, as in Chinese, the stretches between spaces seldom repeat


def can_remember_words(backend: Any) -> bool:
    from tokenizers import models, normalizers, pre_tokenizers

    return (
        isinstance(backend.model, models.WordPiece)
        and isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(backend.normalizer, normalizers.BertNormalizer)
        and backend.get_vocab_size() < NO_ID
        # Added tokens are matched first, and one such as "new york" would span words.
        and all(
            re.fullmatch("[!-~]+", token.content) and not token.single_word
            for token in backend.get_added_tokens_decoder().values()
        )
    )


class WordMemo:
    """A word's ids are kept as a string with one code point for each, since strings join fastest.

    Threads may share it: a table only ever grows, and is replaced instead of emptied.
    """

    def __init__(self, tokenise: Callable[[Sequence[str]], Ragged]) -> None:
        self._tokenise = tokenise
        self._forget()

    def _forget(self) -> None:
        self._table = {BETWEEN_TEXTS: chr(NO_ID)}
        self._characters = 0

    def ids(self, texts: Sequence[str]) -> Ragged:
        whole = f" {BETWEEN_TEXTS} ".join([*texts, ""])
        if whole.count(BETWEEN_TEXTS) != len(texts) or len(whole) > LONGEST_MEAN_WORD * whole.count(" "):
            return self._tokenise(texts)
        if self._characters > MOST_CHARACTERS:
            self._forget()
        table = self._table
        words = whole.split(" ")
        if new := list(set(words).difference(table)):
            ids = self._tokenise(new)
            packed, edges = "".join(map(chr, ids.values.tolist())), ids.offsets.tolist()
            table.update(zip(new, [packed[start:end] for start, end in pairwise(edges)], strict=True))
            self._characters += sum(map(len, new))
        values = np.frombuffer(
            "".join(map(table.__getitem__, words)).encode("utf-32-le", "surrogatepass"), "<i4"
        )
        lengths = np.diff(np.flatnonzero(values == NO_ID), prepend=-1) - 1
        return Ragged.from_lengths(values[values != NO_ID], lengths)
