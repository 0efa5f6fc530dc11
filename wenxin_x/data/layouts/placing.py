"""Puts a row's entities and relations in its text. Every occurrence of a string is an entity, and a relation
between strings joins the two that are closest.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from wenxin_x.data.annotations import ABSENT, Annotation, Entity, Relation, inner_places
from wenxin_x.data.formats.options import Notes, shown
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.layouts.mentions import NOWHERE, Marks
from wenxin_x.data.layouts.spans import Span, Written, cut_words, place_spans, place_word_spans
from wenxin_x.data.layouts.words import Places

_LAST_WORD = "words, with the end included"


def occurrences(text: str, string: str) -> list[tuple[int, int]]:
    """Where the string stands as whole words; failing that, inside words; failing that, spaced otherwise."""
    places, start = [], text.find(string)
    while start >= 0:
        places.append((start, start + len(string)))
        start = text.find(string, start + 1)
    if not places:
        pattern = r"\s*".join(map(re.escape, "".join(string.split())))
        places = [found.span() for found in re.finditer(pattern, text)]
    return [place for place in places if not cut_words([place], text)] or places


def _places_of(strings: set[str], text: str) -> dict[str, list[tuple[int, int]]]:
    """An occurrence inside a longer string of the row counts only if there is no other."""
    found = {string: occurrences(text, string) for string in strings}
    inner = inner_places(place for places in found.values() for place in places)
    return {string: [at for at in places if at not in inner] or places for string, places in found.items()}


def with_offsets(marks: Marks) -> list[Written]:
    return [mention for mention in marks.mentions if mention.start != NOWHERE]


def recounted(marks: Marks, spans: Sequence[Span]) -> Marks:
    """`spans` are where those `with_offsets` really are."""
    places = iter(spans)
    moved = [each if each.start == NOWHERE else Written(*next(places)) for each in marks.mentions]
    return marks._replace(mentions=moved)


def place_marks(marks: Marks, text: str, words: Places | None, notes: Notes) -> Annotation:
    """With `words`, the offsets count those."""
    spans = iter(_spans(with_offsets(marks), text, words, notes))
    choices: list[list[Entity]] = []  # for each mention, the entities that it may stand for
    listed: dict[str, list[Entity]] = {}
    places = _places_of({each.quote for each in marks.mentions if each.start == NOWHERE and each.quote}, text)
    searched: set[str] = set()
    for number, (start, _, label, string) in enumerate(marks.mentions):
        exact = None if start == NOWHERE else _entity(next(spans), text, notes)
        string = exact.text if exact else string or ""
        # An end of a relation is one of the row's own entities, if any fits what is said of it.
        found = [
            each
            for each in (listed.get(string, ()) if number >= marks.listed else ())
            if label in ("", each.label) and (exact is None or exact.start == each.start)
        ]
        if exact:
            found = found[:1] or [exact]
        elif not found:
            searched.update(places.keys() & {string})
            found = [Entity(a, b, label, text[a:b]) for a, b in places.get(string, ())]
            found = found or [Entity(ABSENT, ABSENT, label, string)]
        choices.append(found)
        if number < marks.listed:
            listed.setdefault(string, []).extend(found)

    if repeated := sum(len(places[string]) > 1 for string in searched):
        notes["strings that occur several times in their text, each time read as an entity"] += repeated
    ends = [(choices[link.subject], link.label, choices[link.object]) for link in marks.links]
    if chosen := sum(len(subjects) * len(objects) > 1 for subjects, _, objects in ends):
        notes["relations whose subject or object occurs several times, read between the closest two"] += (
            chosen
        )
    if searched or chosen:
        for found in choices:
            found[:] = [entity._replace(by_string=True) for entity in found]
    return Annotation.of((each for found in choices for each in found), (_closest(*each) for each in ends))


def _spans(written: list[Written], text: str, words: Places | None, notes: Notes) -> list[Span]:
    """Offsets count words where the row lists them, and else characters. Quotes may show the opposite."""

    def counting(unit: str) -> list[Span]:
        if unit == "characters":
            return place_spans(written, text, notes)
        spans = [span._replace(end=span.end + (unit == _LAST_WORD)) for span in written]
        return place_word_spans(spans, text, words or [each.span() for each in re.finditer(r"\S+", text)])

    usual, other = ("characters", "words") if words is None else ("words", "characters")
    try:
        return counting(usual) if written else []
    except RowFault:
        for unit in (other, _LAST_WORD) if all(span.quote for span in written) else ():
            with suppress(RowFault):
                spans = counting(unit)
                notes[f"rows whose offsets were found to count {unit}"] += 1
                return spans
        raise


def _entity(span: Span, text: str, notes: Notes) -> Entity:
    """A mouse often takes in the space beside a word, which no token covers."""
    piece = text[span.start : span.end]
    if not (string := piece.strip()):
        reason = f"the span [{span.start}, {span.end}) of {shown(span.label)} holds only spaces"
        raise RowFault(reason, "correct its offsets, or remove it.")
    if string != piece:
        notes["entities whose outer spaces were left out"] += 1
    start = span.start + piece.index(string)
    return Entity(start, start + len(string), span.label, string)


def _closest(subjects: list[Entity], label: str, objects: list[Entity]) -> Relation:
    """Two that do not overlap go before any that do. Of equally close pairs, the first is taken."""

    def distance(pair: tuple[Entity, Entity]) -> tuple[bool, int]:
        gap = max(pair[0].start, pair[1].start) - min(pair[0].end, pair[1].end)
        return gap < 0, abs(gap)

    subject, other = min(product(subjects, objects), key=distance)
    return Relation(subject, label, other)
