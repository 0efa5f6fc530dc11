"""Turns a row's words and tags, or its text and spans, into one tag for each word."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.values import RowFault, as_id, as_text, checked_text
from wenxin_x.data.layouts.counting import counted_alike
from wenxin_x.data.layouts.spans import Span, SpanCell, Written, read_spans, read_word_spans, written_spans
from wenxin_x.data.layouts.words import HAN, Places, characters, joined, listed, named_tags
from wenxin_x.families.tagging.encoding import find_words

_WORD = re.compile(r"\w+|[^\w\s]")


def tagged_examples(
    rows: Rows, options: ReadOptions, file: str, notes: Notes
) -> Iterator[Example | Rejected]:
    """Rows of words and tags (lists, or joined by spaces or \\x02), or of a text and its spans."""
    if options.purpose != "predict":
        rows = counted_alike(rows, _character_spans, notes, lambda _, spans: SpanCell(spans))
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (text, _, _, label, key, _) = row
        try:
            text, places, tags = read_tagged(text, label, options, notes)
            checked_text(text, "text", options, file, line)
            if tags is None and options.needs_labels:
                raise RowFault("the tags are missing", "give one tag for each word, or remove the row.")
            yield Example(text, tags, file=file, line=line, id=as_id(key), words=places)
        except RowFault as fault:
            yield fault.at(file, line)


def _character_spans(cells: tuple[Any, ...]) -> list[Written]:
    text, _, _, label, _, _ = cells
    items = label if isinstance(label, Mapping) else listed(label)
    return written_spans(items) if listed(text) is None and _holds_spans(label, items, None) else []


def _holds_spans(label: Any, items: Any, words: list[Any] | None) -> bool:
    return isinstance(label, SpanCell | Mapping) or (
        items is not None
        and words is None
        and all(isinstance(item, Mapping | list | tuple) for item in items)
    )


def read_tagged(
    text: Any, label: Any, options: ReadOptions, notes: Notes
) -> tuple[str, Places | None, tuple[str, ...] | None]:
    words = listed(text)
    items = label if isinstance(label, Mapping) else listed(label)
    if items is None:
        items = as_text(label, "tag list").split() or None
    if _holds_spans(label, items, words):
        return _spanned(text, words, items, options, notes)

    tags = None if items is None else named_tags(tuple(as_text(item, "tag") for item in items), options)
    if words is not None:
        text, places = joined([as_text(word, "word") for word in words], chinese=options.chinese)
    else:
        text = as_text(text)
        if tags is None:
            return text, None, None
        places = tuple(word.span() for word in re.finditer(r"[^ \t]+", text))
        if len(places) != len(tags) == len(text):
            places = characters(text)
        elif len(places) == len(tags):
            text, places = joined([text[start:end] for start, end in places], chinese=options.chinese)
    if tags is not None and (len(tags) != len(places) or not all(tags)):
        reason = f"{len(places)} words have {sum(map(bool, tags))} tags"
        raise RowFault(reason, "give exactly one tag for each word.")
    return text, places, tags


def _spanned(
    text: Any, words: list[Any] | None, cell: Any, options: ReadOptions, notes: Notes
) -> tuple[str, Places | None, tuple[str, ...] | None]:
    places = None
    if words is None:
        text = as_text(text)
    else:
        text, places = joined([as_text(word, "word") for word in words], chinese=options.chinese)
    if options.purpose == "predict":
        return text, places, None
    spans = read_spans(cell, text, notes) if places is None else read_word_spans(cell, text, places)
    spans = _apart(spans, text, options, notes)
    places = places or _words_around(text, spans, options)
    return text, places, _tags(places, spans)


def _apart(spans: list[Span], text: str, options: ReadOptions, notes: Notes) -> list[Span]:
    """One tag a word cannot express entities that overlap."""
    kept: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or start >= kept[-1][1]:
            kept.append(Span(start, end, kind))
        elif "overlaps" in options.known_faults:
            notes["entities inside another left out"] += 1
        else:
            fix = "use --task spans, whose entities may overlap, or keep one of them."
            raise RowFault(f"the entity {shown(text[start:end])} overlaps another", fix)
    return kept


def _words_around(text: str, spans: list[Span], options: ReadOptions) -> Places:
    if options.chinese or re.search(f"[{HAN}]", text):
        return characters(text)
    # A span's edge also ends a word.
    edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
    words = tuple(word.span() for start, end in pairwise(edges) for word in _WORD.finditer(text, start, end))
    if text.isascii() or not any(map(_is_accented, text, text[1:])):
        return words
    # `\w` cuts a word at each combining accent or vowel sign, which prediction does not.
    mark_corrected()
    return tuple(
        (start + first, start + past)
        for start, end in pairwise(edges)
        for first, past in find_words(text[start:end], characters=False)
    )


def _is_accented(letter: str, following: str) -> bool:
    return letter.isalpha() and unicodedata.category(following).startswith("M")


def _tags(places: Places, spans: list[Span]) -> tuple[str, ...]:
    tags, word = ["O"] * len(places), 0
    for start, end, kind in spans:
        mark = "B"
        while word < len(places) and places[word][0] < end:
            if places[word][0] >= start:
                tags[word], mark = f"{mark}-{kind}", "I"
            word += 1
    return tuple(tags)
