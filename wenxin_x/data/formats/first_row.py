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


def names_the_columns(
    first: list[str],
    below: Callable[[], Iterable[list[str]]],
    positions: Mapping[str, int],
    options: ReadOptions,
) -> bool:
    near = list(islice(below(), 200))
    texts = {positions.get(role) for role in ("text", "text_pair", "text_negative")}
    others = [column for column, name in enumerate(first) if column not in texts and name.strip()]
    if any(NUMBERS.fullmatch(first[column]) for column in others):
        return False
    if len(near) > 1 and any(all(NUMBERS.fullmatch(row[column]) for row in near) for column in others):
        return True
    if not options.rules.targets_repeat:
        return False
    several = options.rules.many_labels or options.rules.has_words
    split = re.compile(rf"[\s\[\]'\"\x02]+|{re.escape(options.label_separator)}" if several else "(?!)").split
    for column in [each for each in others if positions.get("label", each) == each][:10]:
        own = set(map(name_key, split(first[column]))) - {""}
        counts: Counter[str] = Counter()
        for row in islice(below(), _ROWS_SEARCHED):
            labels = [label for label in split(row[column]) if label.strip()]
            if not own.isdisjoint(map(name_key, labels)):
                break
            counts.update(labels)
        else:
            if _stands_alone(first[column], counts, first[positions["text"]]):
                return True
    return False


def _stands_alone(name: str, counts: Counter[str], text: str) -> bool:
    """`name` is nowhere among the labels that `counts` holds. Is it just a rare one?"""
    if counts.total() < 2:
        return False
    if any(mark.search(name) and not any(map(mark.search, counts)) for mark in _SPELLINGS):
        return True
    # The share of labels seen once is the chance that a row brings a new one.
    lone = sum(count == 1 for count in counts.values())
    return counts.total() >= 4 and 20 * lone <= counts.total() and not _SENTENCE.search(text.strip())


def title_rows(rows: Sequence[list[str]], most: int) -> int:
    """How many rows at the top fill only their first cell, in a table whose rows fill more."""
    lone = [not "".join(cells[1:]).strip() for cells in rows]
    count = lone.index(False) if False in lone[: most + 1] else 0
    return count if 2 * sum(lone[count:]) < len(lone) - count else 0
