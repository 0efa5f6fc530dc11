"""Makes one passage of a question's documents, from nothing but the question and their own text."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from heapq import nlargest
from itertools import pairwise
from typing import Any

from wenxin_x.data.formats.values import RowFault
from wenxin_x.families.reading.yes_no import CHOICES

_DOCUMENTS = 5
_CHARACTERS = 800  # of each document; the paragraph that reaches this many is kept whole


@contextmanager
def in_documents_layout() -> Iterator[None]:
    """Read a record inside this, so that one of another shape is a fault of its row."""
    try:
        yield
    except (LookupError, TypeError, AttributeError):
        fix = 'give it a "question" and "documents", each with a list of "paragraphs".'
        raise RowFault("not in DuReader's layout", fix) from None


def chosen_passage(record: Mapping[str, Any]) -> str:
    """Join each document's best run of paragraphs, for the best documents, in the search's own order.

    A run counts by the question's characters and character pairs that it holds, and rare ones count more.
    """
    asked = _terms(record["question"])
    documents = [(each.get("title") or "", _paragraphs(each)) for each in record["documents"]]
    held = {text: _terms(text) & asked for title, texts in documents for text in (title, *texts)}
    counts = Counter(term for terms in held.values() for term in terms)

    def match(texts: Sequence[str]) -> float:
        terms = set[str]().union(*(held[text] for text in texts))
        return math.fsum(math.log(1 + len(held) / counts[term]) for term in terms)

    runs = [(title, max(_runs(texts), key=match)) for title, texts in documents if texts]
    best = nlargest(_DOCUMENTS, range(len(runs)), key=lambda at: match([runs[at][0]]) + match(runs[at][1]))
    return "\n".join(text for at in sorted(best) for text in runs[at][1])


def choices_for(record: Mapping[str, Any]) -> str:
    """Return what goes before the passage. Test files give a question's type too."""
    return CHOICES if record.get("question_type") in ("YES_NO", "YESNO") else ""


def _paragraphs(document: Mapping[str, Any]) -> list[str]:
    if not isinstance(document["paragraphs"], list):
        raise TypeError
    return [text for text in document["paragraphs"] if text.strip()]


def _terms(text: str) -> set[str]:
    characters = list(filter(str.isalnum, text.lower()))
    return {*characters, *map("".join, pairwise(characters))}


def _runs(paragraphs: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield from each paragraph on, until a run reaches the document's end."""
    past = size = 0
    for first, paragraph in enumerate(paragraphs):
        while past < len(paragraphs) and size < _CHARACTERS:
            size += len(paragraphs[past])
            past += 1
        yield paragraphs[first:past]
        if past == len(paragraphs) and size <= _CHARACTERS:
            return
        size -= len(paragraph)
