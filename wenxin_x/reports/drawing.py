"""Lays out a text with bars under its entities and arrows over it for their relations.

Each line is a CSS grid with a column for each stretch between two edges, so the browser measures the text.
"""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

_LINE_WIDTH = 70  # in narrow characters; a Chinese one counts for two


class Stroke(NamedTuple):
    """The part of a bar or an arrow that is on one line."""

    first: int  # column, from 1
    past: int
    lane: int  # from 1, away from the text
    label: str
    classes: str  # the outcome, and which of its ends are on this line


class Line(NamedTuple):
    pieces: list[str]
    bars: list[Stroke]
    arrows: list[Stroke]

    @property
    def text_row(self) -> int:
        return 1 + max((arrow.lane for arrow in self.arrows), default=0)


def direction(text: str) -> str:
    strong = (kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL"))
    return "ltr" if next(strong, "L") == "L" else "rtl"


def drawn_lines(drawing: Mapping[str, Any]) -> Iterator[Line]:
    text, entities, relations = drawing["text"], drawing["entities"], drawing["relations"]
    places = [place for item in (*entities, *relations) for place in item["places"]]
    for start, end in pairwise(_line_ends(text, places)):
        edges = sorted({start, end, *(edge for place in places for edge in place if start < edge < end)})
        pieces = [
            " ".join(text[first:past].replace("\r\n", "\n").split("\n")) for first, past in pairwise(edges)
        ]
        yield Line(pieces, _strokes(entities, edges), _strokes(relations, edges))


def _line_ends(text: str, places: Sequence[Sequence[int]]) -> list[int]:
    """A line ends after a space or a wide character, and outside every entity, where it can."""
    ends, width = [0], 0
    wide = [unicodedata.east_asian_width(letter) in "WF" for letter in text]
    for position in range(len(text)):
        if (width := width + 1 + wide[position]) > _LINE_WIDTH:
            gaps = [at for at in range(position, ends[-1], -1) if text[at - 1].isspace() or wide[at - 1]]
            free = (at for at in gaps if not any(start < at < end for start, end in places))
            ends.append(next(free, gaps[0] if gaps else position))
            width = sum(1 + each for each in wide[ends[-1] : position + 1])
    return [*ends, len(text)]


def _strokes(items: Sequence[Mapping[str, Any]], edges: list[int]) -> list[Stroke]:
    """Shorter ones lie nearer the text. An arrow skips the lines between its two ends."""
    strokes: list[Stroke] = []
    reaches = [(min(item["places"])[0], max(end for _, end in item["places"]), item) for item in items]
    for start, end, item in sorted(reaches, key=lambda reach: reach[1] - reach[0]):
        if not any(first < edges[-1] and edges[0] < past for first, past in item["places"]):
            continue
        first, past = edges.index(max(start, edges[0])) + 1, edges.index(min(end, edges[-1])) + 1
        taken = {each.lane for each in strokes if each.first < past and first < each.past}
        classes = [
            item["outcome"],
            *["starts"] * (start >= edges[0]),
            *["ends"] * (end <= edges[-1]),
            *["backwards"] * (item["places"][-1] < item["places"][0]),
        ]
        lane = next(lane for lane in count(1) if lane not in taken)
        strokes.append(Stroke(first, past, lane, item["label"], " ".join(classes)))
    return strokes
