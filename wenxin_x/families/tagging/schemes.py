"""Reads spans out of a sequence of tags."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

Span: TypeAlias = tuple[int, int, str]

# Every scheme is read as Begin, Inside, End and Single.
_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
_BARE_TAGS = frozenset("BIMESO")
_PLAIN = "plain"  # a tag outside any scheme


def entity_spans(tags: Sequence[str], *, strict: bool = False, labels: Iterable[str] = ()) -> list[Span]:
    """Return each span's first word, the word after its last, and its type.

    IOB1, BIO, BIOES, BMES and BILOU are understood; a tag with no scheme, such as a part of speech, is a
    span of one word. By default any run of one type is a span, as in conlleval. `strict` keeps only spans
    that start with B and, if the scheme has end tags, close with one.

    One sentence may not show its scheme, so pass the whole tag set as `labels` where it is known.
    """
    scheme = TagScheme([*labels, *tags])
    spans = scheme.spans(tags)
    return scheme.well_formed(tags, spans) if strict else spans


@lru_cache(maxsize=4096)
def _parse(tag: str, bare: bool) -> tuple[str, str]:
    """Return a tag's role and type."""
    if tag == "O":
        return "O", ""
    if bare and tag in _BARE_TAGS:
        return _ROLES[tag], "SPAN"
    if prefixed := re.fullmatch(r"([BIMELSU])[-_](.+)", tag):
        return _ROLES[prefixed[1]], prefixed[2]
    if suffixed := re.fullmatch(r"(.+)-([BIES])", tag):
        return suffixed[2], suffixed[1]
    return _PLAIN, tag


class TagScheme:
    """How one tag set marks its spans."""

    def __init__(self, labels: Iterable[str]) -> None:
        tags = set(labels)
        # A lone M is the middle of a word in segmentation, but a measure word among parts of speech.
        self._bare = tags <= _BARE_TAGS
        roles = {self.role(tag) for tag in tags}
        self.has_end_tags = bool(roles & {"E", "S"})
        self.has_spans = bool(roles - {"O", _PLAIN})

    def role(self, tag: str) -> str:
        return _parse(tag, self._bare)[0]

    def spans(self, tags: Sequence[str]) -> list[Span]:
        spans: list[Span] = []
        open_type = None
        for word, tag in enumerate(tags):
            role, kind = _parse(tag, self._bare)
            if role in ("I", "E") and kind == open_type:
                spans[-1] = (spans[-1][0], word + 1, kind)
            elif role != "O":
                spans.append((word, word + 1, kind))
            open_type = kind if role in ("B", "I") else None
        return spans

    def well_formed(self, tags: Sequence[str], spans: Sequence[Span]) -> list[Span]:
        """Keep the spans that are valid BIO or, where there are end tags, BIOES."""
        return [
            (start, end, kind)
            for start, end, kind in spans
            if (first := self.role(tags[start])) in ("S", _PLAIN)
            or (first == "B" and (not self.has_end_tags or self.role(tags[end - 1]) == "E"))
        ]

    def well_formed_iob1(self, tags: Sequence[str], spans: Sequence[Span]) -> list[Span]:
        """Read spans as seqeval's strict IOB1 does, where B only parts two neighbours of one type."""
        kept = []
        ends = {(end, kind) for _, end, kind in spans}
        for start, end, kind in spans:
            if self.role(tags[start]) == "B":
                if (start, kind) not in ends:
                    start += 1
                elif (
                    end == start + 1 < len(tags) and self.role(tags[end]) == "B" and tags[end] != tags[start]
                ):
                    continue  # a lone B is not closed by the stray B of another type
            if start < end:
                kept.append((start, end, kind))
        return kept
