"""Which words each row holds. They show what a sentence model misses, such as a trade's own terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from wenxin_x.data.examples import Example
from wenxin_x.data.rules import DataRules
from wenxin_x.families.tagging.encoding import words_of

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts in which each character counts as a word
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_STEM, _ENDING = 4, 3  # letters
_MOST_TERMS = 100_000


def term_weights(examples: Sequence[Example], rules: DataRules) -> csr_array:
    """Return TF-IDF rows of length 1: one for each example, or in tagging for each word."""
    numbers: dict[str, int] = {}
    columns, edges = list[int](), [0]
    for terms in _of_words(examples) if rules.has_words else map(_of_example, examples):
        columns += (numbers.setdefault(term, len(numbers)) for term in dict.fromkeys(terms))
        edges.append(len(columns))
    uses = np.bincount(np.array(columns, np.int64), minlength=len(numbers))
    weights = (1 + np.log(len(edges) / uses)).astype(np.float32)
    commonest = np.argsort(-uses, kind="stable")[:_MOST_TERMS]
    rows = csr_array((weights[columns], columns, edges), shape=(len(edges) - 1, len(numbers)))
    rows = rows[:, commonest[uses[commonest] > 1]]
    rows.data /= np.sqrt(rows.power(2).sum(axis=1)).repeat(np.diff(rows.indptr))
    return rows


def _of_text(text: str) -> list[str]:
    words = _WORD.findall(text.casefold())
    stems = (f"{word[:_STEM]}-" for word in words if len(word) >= _STEM)
    return [*words, *stems, *map(" ".join, pairwise(words))]


def _of_example(example: Example) -> Iterable[str]:
    """A pair's label depends on what its texts share, and on what only one of them says."""
    if example.text_pair is None:
        return _of_text(example.text)
    first, second = (dict.fromkeys(_of_text(text)) for text in (example.text, example.text_pair))
    return (f"{term in first:d}{term in second:d}{term}" for term in first | second)


def _of_words(examples: Iterable[Example]) -> Iterator[list[str]]:
    for example in examples:
        words = ["", *words_of(example), ""]
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            yield [
                f"={word}",
                f"-{word[-_ENDING:]}",
                f"<{before}",
                f">{after}",
                f"<{before} {word}",
                f">{word} {after}",
            ]
