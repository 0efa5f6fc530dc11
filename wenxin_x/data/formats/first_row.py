"""Tells a header of unknown names from an example, by how the rows below it differ."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from wenxin_x.data.formats.options import ReadOptions, name_key

NUMBERS = re.compile(r"\s*[-+]?(\d+|\d*[.,]\d[\d.,]*)([eE][-+]?\d+)?\s*")  # also "4,27", a list of ids

_ROWS_SEARCHED = 50_000
_SPELLINGS = tuple(map(re.compile, (r"^[A-Z]", "[(?:\uff08\uff1f\uff1a]", "[\u3400-\u9fff]")))
_SENTENCE = re.compile(".{40}|[.!\u3002\uff01]$")
_DATE = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|\d\s*\u6708")


def names_the_columns(
    first: list[str],
    below: Callable[[], Iterable[list[str]]],
    positions: Mapping[str, int],
    options: ReadOptions,
) -> bool:
    # Joined files repeat their header, but seldom; an example may have any number of copies.
    opening = list(islice(below(), 200))
    near = [row for row in opening if row[: len(first)] != first]
    copies_are_few = 4 * len(near) >= 3 * len(opening)
    texts = {positions.get(role) for role in ("text", "text_pair", "text_negative")}
    others = [column for column, name in enumerate(first) if column not in texts and name.strip()]
    if any(NUMBERS.fullmatch(first[column]) for column in others):
        return False
    numeric = any(all(NUMBERS.fullmatch(row[column]) for row in near) for column in others)
    if numeric and len(near) > 1 and copies_are_few:
        return True
    if not options.rules.targets_repeat:
        return False
    several = options.rules.many_labels or options.rules.has_words
    split = re.compile(rf"[\s\[\]'\"\x02]+|{re.escape(options.label_separator)}" if several else "(?!)").split
    for column in [each for each in others if positions.get("label", each) == each][:10]:
        own = set(map(name_key, split(first[column]))) - {""}
        counts: Counter[str] = Counter()
        copied = False
        for row in islice(below(), _ROWS_SEARCHED):
            if copies_are_few and row[: len(first)] == first:
                copied = True
                continue
            labels = [label for label in split(row[column]) if label.strip()]
            if not own.isdisjoint(map(name_key, labels)):
                break
            counts.update(labels)
        else:
            may_be_text = copied or _SENTENCE.search(first[positions["text"]].strip())
            if _spelt_otherwise(first[column], counts) or (not may_be_text and _all_repeat(counts)):
                return True
    return False


def _spelt_otherwise(name: str, labels: Counter[str]) -> bool:
    unlike = any(mark.search(name) and not any(map(mark.search, labels)) for mark in _SPELLINGS)
    return unlike and labels.total() >= 2


def _all_repeat(labels: Counter[str]) -> bool:
    """Nearly all, that is. The share of labels seen once is the chance that a row brings a new one."""
    return labels.total() >= 4 and 20 * sum(count == 1 for count in labels.values()) <= labels.total()


def is_dated(cells: list[str]) -> bool:
    """Whether a year or a month stands beside the first cell, as it often does in a title."""
    return any(map(_DATE.search, cells[1:]))


def title_rows(rows: Sequence[list[str]], most: int) -> int:
    """How many rows at the top fill only their first cell, in a table whose rows fill more."""
    lone = [not "".join(cells[1:]).strip() for cells in rows]
    count = lone.index(False) if False in lone[: most + 1] else 0
    return count if 2 * sum(lone[count:]) < len(lone) - count else 0
