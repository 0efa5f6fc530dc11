"""The worst few mistakes of an evaluation, cut to a size that a page can show."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from wenxin_x.data.examples import Example

KEPT = 30
MOST_ITEMS = 6  # of those expected or predicted; one more item counts the rest
_CHARACTERS = 300
_BEFORE_MARK = 80

# A caption, then the text before, inside and after its highlighted part.
Excerpt: TypeAlias = tuple[str, str, str, str]


def shorten(text: str, most: int = _CHARACTERS) -> str:
    return text if len(text) <= most else text[:most] + "…"


def excerpt(text: str, caption: str = "", mark: tuple[int, int] = (0, 0)) -> Excerpt:
    start, end = mark
    first = max(0, start - _BEFORE_MARK) if len(text) > _CHARACTERS else 0
    before = "…" * bool(first) + text[first:start]
    return caption, before, shorten(text[start:end]), shorten(text[end:], _CHARACTERS - start + first)


def texts_of(example: Example) -> list[Excerpt]:
    if example.text_pair is None:
        return [excerpt(example.text)]
    return [excerpt(example.text, "First"), excerpt(example.text_pair, "Second")]


class Mistakes:
    """Of equally bad ones, the earliest are kept."""

    def __init__(self) -> None:
        self.count = 0
        self._worst: list[tuple[float, int, dict[str, Any]]] = []

    def add(
        self,
        example: Example,
        badness: float,
        *,
        expected: Sequence[str],
        predicted: Sequence[str],
        texts: Sequence[Excerpt] = (),
        shown: float | None = None,
        drawing: Callable[[], Any] | None = None,
    ) -> None:
        """`shown` is the number for the page, where that is not `badness` itself.

        `drawing` makes what `reports/drawing.py` lays out, and is called only for a mistake that is kept.
        """
        self.count += 1
        if len(self._worst) == KEPT:
            if not badness > self._worst[0][0]:
                return
            heapq.heappop(self._worst)
        mistake = {
            "file": example.file.encode(errors="backslashreplace").decode(),
            "line": example.line,
            "id": None if example.id is None else shorten(str(example.id)),
            "texts": texts or texts_of(example),
            "expected": _few(expected),
            "predicted": _few(predicted),
            "measure": badness if shown is None else shown,
            **({"drawing": drawing()} if drawing else {}),
        }
        heapq.heappush(self._worst, (badness, -self.count, mistake))

    def worst_first(self) -> list[dict[str, Any]]:
        return [mistake for _, _, mistake in sorted(self._worst, reverse=True)]


def _few(items: Sequence[str], most: int = MOST_ITEMS) -> list[str]:
    return [*map(shorten, items[:most]), *([f"and {len(items) - most} more"] if len(items) > most else [])]
