"""Offsets into a text, which tools write and count in different ways."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from wenxin_x.data.corrections import mark_corrected

_WHOLE = re.compile(r"\s*([-+]?\d{1,18})(?:[.,]0{1,2}|\.0+)?\s*")

UTF_16 = "in UTF-16 units"
# How many units a character counts for, given the character after it.
_UNITS: dict[str, Callable[[str, str], int]] = {
    UTF_16: lambda letter, _: 1 + (letter > "\uffff"),
    "with CRLF as one character": lambda letter, following: letter + following != "\r\n",
    "with a line end as two characters": lambda letter, _: 1 + (letter == "\n"),
    "in UTF-8 bytes": lambda letter, _: len(letter.encode(errors="replace")),
}


def whole_number(value: Any) -> int:
    """8, also as spreadsheets and pandas write it: "8" or 8.0. Anything else is a ValueError."""
    if isinstance(value, int):
        return value
    if not (found := _WHOLE.fullmatch(str(value))):
        raise ValueError(value)
    if not hasattr(value, "__index__"):
        mark_corrected()
    return int(found[1])


def other_countings(
    text: str, places: Sequence[tuple[int, int]], only: str | None = None
) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Yield other ways to count, each with what `places` then are in code points, the end exclusive."""
    if only is None:
        yield "with the end included", [(start, end + 1) for start, end in places]
    for name in [only] if only else _UNITS:
        edges = accumulate(map(_UNITS[name], text, [*text[1:], ""]), initial=0)
        index = {edge: position for position, edge in reversed(list(enumerate(edges)))}
        yield name, [(index.get(start, -1), index.get(end, -1)) for start, end in places]
