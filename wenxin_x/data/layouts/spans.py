"""Labelled stretches of a text, in every spelling. What they become, such as tags, is up to the family."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.values import RowFault, as_text
from wenxin_x.data.layouts.base import Record, Table, TableLayout, first_of, nested, objects_in
from wenxin_x.data.layouts.offsets import UTF_16, other_countings, whole_number

STARTS = ("start", "start_offset", "start_idx", "begin")
ENDS = ("end", "end_offset", "end_idx")
LABELS = ("label", "type", "entity_type", "labels", "tag")
_QUOTES = ("text", "entity", "mention")
_TWO_LETTERS = re.compile(r"[^\W\u0e00-\U0010ffff]{2}")  # of the scripts that put spaces between words


class Span(NamedTuple):
    start: int  # in code points
    end: int  # exclusive
    label: str


class SpanCell(list[Any]):
    """A row's spans as its file spells them. An empty plain list could be tags as well."""


class Written(NamedTuple):
    start: int
    end: int
    label: Any
    quote: str | None = None


def read_spans(cell: Any, text: str, notes: Notes) -> list[Span]:
    """Return the spans in order. They may overlap."""
    return sorted({*place_spans(written_spans(cell), text, notes)})


def place_spans(written: list[Written], text: str, notes: Notes) -> list[Span]:
    """One span for each that is written. Where they quote the text, that shows how they count."""
    places = [(span.start, span.end) for span in written]
    wrong = _misfit(written, places, text)
    quoted = all(span.quote for span in written)
    if quoted and wrong:
        others = other_countings(text, places)
    elif not quoted and max(text, default="") > "\uffff" and (wrong or cut_words(places, text)):
        # A tool in a browser counts an emoji as two. With no quotes, the edges of words must show it.
        others = (each for each in other_countings(text, places, UTF_16) if not cut_words(each[1], text))
    else:
        others = iter(())
    for counting, recounted in others:
        if not _misfit(written, recounted, text):
            mark_corrected()
            notes[f"rows whose offsets were found to count {counting}"] += 1
            return _labelled(written, recounted)
    if wrong:
        raise _does_not_fit(wrong)
    if not quoted and (cut := cut_words(places, text)):
        notes["spans that start or end inside a word or on a space, as wrong offsets do"] += cut
    return _labelled(written, places)


def fitting_countings(written: list[Written], text: str) -> dict[str, list[Span]]:
    """The spans by code points and by UTF-16 units, as far as each fits. Empty if the two are the same."""
    places = [(span.start, span.end) for span in written]
    countings = {"in code points": places, **dict(other_countings(text, places, UTF_16))}
    quoted = all(span.quote for span in written)
    fits = {
        name: _labelled(written, each)
        for name, each in countings.items()
        if not _misfit(written, each, text) and (quoted or not cut_words(each, text))
    }
    return {} if countings[UTF_16] == places or (quoted and len(fits) > 1) else fits


def cut_words(places: list[tuple[int, int]], text: str) -> int:
    return sum(
        text[start:end] != text[start:end].strip()
        or any(edge > 0 and _TWO_LETTERS.match(text, edge - 1) for edge in (start, end))
        for start, end in places
    )


def read_word_spans(cell: Any, text: str, words: Sequence[tuple[int, int]]) -> list[Span]:
    """Read spans whose offsets count the `words` of `text`."""
    mark_corrected()
    return sorted({*place_word_spans(written_spans(cell), text, words)})


def place_word_spans(written: list[Written], text: str, words: Sequence[tuple[int, int]]) -> list[Span]:
    places = []
    for span in written:
        if not 0 <= span.start < span.end <= len(words) or span.label is None:
            raise _does_not_fit(span, "words")
        start, end = words[span.start][0], words[span.end - 1][1]
        if span.quote is not None and "".join(span.quote.split()) != "".join(text[start:end].split()):
            raise _does_not_fit(span, "words")
        places.append((start, end))
    return _labelled(written, places)


def _labelled(written: list[Written], places: list[tuple[int, int]]) -> list[Span]:
    labels = [as_text(span.label, "label") for span in written]
    if any(label != label.strip() for label in labels):
        mark_corrected()
    return [Span(*place, label.strip()) for place, label in zip(places, labels, strict=True)]


def _does_not_fit(span: Written, units: str = "characters") -> RowFault:
    reason = f"the span [{span.start}, {span.end}) of {shown(span.quote or span.label)} does not fit the text"
    return RowFault(reason, f"count {units} from 0, and give the span a label.")


def _misfit(written: list[Written], places: list[tuple[int, int]], text: str) -> Written | None:
    for span, (start, end) in zip(written, places, strict=True):
        if not 0 <= start < end <= len(text) or span.label is None:
            return span
        if span.quote not in (None, piece := text[start:end]):
            # Tools quote a line break as a space, or as a backslash and an n.
            if piece != piece.strip() or str(span.quote).replace("\\n", " ").split() != piece.split():
                return span
            mark_corrected()
    return None


def written_spans(cell: Any) -> list[Written]:
    try:
        if not isinstance(cell, Mapping):
            return [span for item in cell for span in _one_written(item)]
        if isinstance(first_of(cell, *STARTS), list):  # `datasets` keeps a list for each field
            mark_corrected()
            return written_spans(
                [dict(zip(cell, item, strict=True)) for item in zip(*cell.values(), strict=True)]
            )
        return [  # CLUENER's {type: {mention: [[first, last]]}}
            Written(whole_number(first), whole_number(last) + 1, label, quote)
            for label, quotes in cell.items()
            for quote, places in quotes.items()
            for first, last in places
        ]
    except (TypeError, ValueError, LookupError, AttributeError):
        fix = 'write them as [{"start": 0, "end": 2, "label": "LOC"}].'
        raise RowFault(f"cannot read the spans {shown(cell)}", fix) from None


def _one_written(item: Any) -> list[Written]:
    if not isinstance(item, Mapping):
        return [Written(whole_number(item[0]), whole_number(item[1]), item[2])]
    start, end = whole_number(first_of(item, *STARTS)), whole_number(first_of(item, *ENDS))
    label = first_of(item, *LABELS)
    # Beside "start", an "entity" is often a type or a link, so it is no quote.
    quote = first_of(item, *(_QUOTES if "start_idx" in item else _QUOTES[:1]))
    if "start_idx" in item and quote is None:
        raise RowFault(
            f"end_idx {end} may be the span's last character, or the one after it",
            'quote each span as "entity"; or write "start" and "end", with the end exclusive.',
        )
    if not ("start" in item and "end" in item and ("label" in item or "type" in item)):
        mark_corrected()
    labels = (label or [None]) if isinstance(label, list) else [label]
    return [Written(start, end, each, None if quote is None else as_text(quote)) for each in labels]


def span_column(table: Table, options: ReadOptions) -> Any:
    if "spans" not in options.rules.reads:
        return None
    more = () if "label" in options.columns else ("entity_mentions", "entity_list")
    return table.find(*options.names_for("label"), *more)


def _spans_have(table: Table, options: ReadOptions, *keys: str) -> bool:
    spans = objects_in(table.values(span_column(table, options)))
    return any(key in span for span in spans for key in keys)


def _is_cluener(table: Table, options: ReadOptions) -> bool:
    cells = map(nested, table.values(span_column(table, options)))
    return any(isinstance(cell, Mapping) and cell and "start" not in cell for cell in cells)


def _counts_words(table: Table, options: ReadOptions) -> bool:
    texts = table.values(table.find(*options.names_for("text")))
    return _spans_have(table, options, *STARTS) and all(isinstance(nested(text), list) for text in texts)


def _span_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    column = span_column(table, options)

    def rewrite(record: Record) -> Record:
        cell = nested(record.get(column))
        if isinstance(cell, Mapping) and cell is not record[column]:
            mark_corrected()
        return {**record, column: SpanCell(cell) if isinstance(cell, list) else cell}

    return table.rows(rewrite, options, label=column)


CBLUE = TableLayout(
    name="CBLUE", recognises=lambda table, options: _spans_have(table, options, "start_idx"), read=_span_rows
)
CLUENER = TableLayout(name="CLUENER", recognises=_is_cluener, read=_span_rows)
WORD_SPANS = TableLayout(name="words, and spans that count them", recognises=_counts_words, read=_span_rows)
