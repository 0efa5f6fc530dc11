"""Tagged sentences: CoNLL columns, CoNLL-U, and rows that hold lists of tags or spans."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.options import (
    Notes,
    ReadOptions,
    Rows,
    column_number,
    missing_column,
    name_key,
    shown,
)
from wenxin_x.data.formats.text import BLANK, MAX_ROW_CHARACTERS, first_lines, read_lines, too_large
from wenxin_x.data.formats.values import RowFault, as_id, as_list, as_text, checked_text
from wenxin_x.errors import DataError

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_CHINESE = re.compile(f"[{_HAN}\u3000-\u303f\uff00-\uffef]")
_WORD = re.compile(r"\w+|[^\w\s]")
_COMMENT = re.compile(r"# ?[\w.]+( id)? = ")  # "#" alone is a word
_SCHEME_TAG = re.compile(r"O|[BIESMLU][-_]\S+")
_CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEADER_WORDS, _HEADER_TAGS = ("word", "token", "char", "text"), ("tag", "label", "ner", "nertag", "pos")

FORMAT_BY_SUFFIX = {
    ".conllu": "conllu",
    ".conll": "conll",
    ".bmes": "conll",
    ".bio": "conll",
    ".iob": "conll",
}

_Span = tuple[int, int, str]


def joined(words: Sequence[str], *, chinese: bool = False) -> tuple[str, tuple[tuple[int, int], ...]]:
    """Return the sentence, and each word's place in it. Chinese characters are joined with nothing."""
    text = "".join(words)
    if len(text) == len(words) and all(words) and (chinese or _CHINESE.search(text)):
        return text, _characters(text)
    places, start = [], 0
    for word in words:
        places.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(words), tuple(places)


def _characters(text: str) -> tuple[tuple[int, int], ...]:
    return tuple((start, start + 1) for start in range(len(text)))


def looks_like_columns(path: Path, options: ReadOptions) -> bool:
    """Whether the file has one word a line, rather than one sentence."""
    lines = [line for line in first_lines(path, options.encoding) if not _COMMENT.match(line)]
    rows = [_fields(line) for line in lines]
    if options.purpose == "predict":  # plain sentences have spaces too, so ask for evidence of tags
        tagged = (
            len(row) > 1 and (_SCHEME_TAG.fullmatch(row[-1]) or "\t" in line)
            for row, line in zip(rows, lines, strict=True)
        )
        if 2 * sum(map(bool, tagged)) <= len(rows):
            return False
    return 2 * sum(" " in cell.strip(" ") or "\x02" in cell for row in rows for cell in row[-2:]) < max(
        len(rows), 1
    )


def _fields(line: str) -> list[str]:
    line = line.rstrip(BLANK)
    if "\t" in line:
        return line.split("\t")
    fields = [field for field in line.split(" ") if field]
    # In files of characters, a line that starts with a space tags that space.
    return [" ", *fields] if line[0] == " " and len(fields) == 1 else fields


def _sentences(path: Path, options: ReadOptions) -> Iterator[list[tuple[int, str]]]:
    sentence: list[tuple[int, str]] = []
    size = 0
    for line, text in enumerate(read_lines(path, options.encoding), 1):
        if text.strip(BLANK) and not text.startswith("-DOCSTART-"):
            sentence.append((line, text))
            size += len(text)
            if size > MAX_ROW_CHARACTERS:
                raise too_large(path, sentence[0][0])
        elif sentence:
            yield sentence
            sentence, size = [], 0
    if sentence:
        yield sentence


def conll_examples(
    path: Path, options: ReadOptions, notes: Notes, *, conllu: bool
) -> Iterator[Example | Rejected]:
    file = str(path)
    is_comment = (lambda text: text.startswith("#")) if conllu else _COMMENT.match
    head = [_fields(text) for text in first_lines(path, options.encoding) if not is_comment(text)]
    if not head:
        return
    counts = Counter(map(len, head))
    width = len(_CONLLU_COLUMNS) if conllu else max(counts, key=lambda width: (counts[width], width))
    header = name_key(head[0][0]) in _HEADER_WORDS and name_key(head[0][-1]) in _HEADER_TAGS
    declared = [names for names in options.column_names if len(names) == width]
    names = _CONLLU_COLUMNS if conllu else head[0] if header else declared[0] if declared else ()
    word_column = _column("text", 1 if conllu else 0, names, width, options, file)
    tag_column = _column("label", 3 if conllu else width - 1, names, width, options, file)
    if width == 1 and options.needs_labels:
        raise DataError(
            f"{file}: its lines have one column, {shown(head[0][0])}, and no tags.\n"
            "Fix: write a word, a tab and its tag on each line, and a blank line after each sentence."
        )

    for sentence in _sentences(path, options):
        key = next(
            (text.partition("=")[2].strip() for _, text in sentence[:5] if text.startswith("# sent_id")), None
        )
        rows = [(line, _fields(text)) for line, text in sentence if not is_comment(text)]
        if header and rows:
            rows, header = rows[1:], False
        if conllu:  # a range (3-4) repeats its words, and an empty node (8.1) is not in the text
            rows = [row for row in rows if "-" not in row[1][0] and "." not in row[1][0]]
        if not rows:
            continue
        if bad := next((row for row in rows if len(row[1]) != width or not row[1][word_column]), None):
            reason = f"expected a word and {width - 1} more column(s), found {shown(bad[1])}"
            yield Rejected(
                file, bad[0], reason, "give every word its tag, and leave a blank line between sentences."
            )
            continue
        text, places = joined([fields[word_column] for _, fields in rows], chinese=options.chinese)
        tags = tuple(fields[tag_column].strip(" ") for _, fields in rows) if width > 1 else None
        if conllu and not options.needs_labels and set(tags or ()) == {"_"}:
            tags = None
        yield Example(text, tags, file=file, line=rows[0][0], id=key, words=places)


def _column(
    role: str, default: int, names: Sequence[str], width: int, options: ReadOptions, file: str
) -> int:
    if role not in options.columns:
        return default
    keys = [name_key(name) for name in names]
    for wanted in options.names_for(role):
        if name_key(wanted) in keys:
            return keys.index(name_key(wanted))
        if (number := column_number(wanted)) and number <= width:
            return number - 1
    raise missing_column(role, names or [str(number + 1) for number in range(width)], options, file)


def tagged_examples(
    rows: Rows, options: ReadOptions, file: str, notes: Notes
) -> Iterator[Example | Rejected]:
    """Rows of words and tags (lists, or joined by spaces or \\x02), or of a text and its spans."""
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (text, _, _, label, key, _) = row
        try:
            text, places, tags = _tagged(text, label, options, notes)
            checked_text(text, "text", options, file, line)
            if tags is None and options.needs_labels:
                raise RowFault("the tags are missing", "give one tag for each word, or remove the row.")
            yield Example(text, tags, file=file, line=line, id=as_id(key), words=places)
        except RowFault as fault:
            yield fault.at(file, line)


def _tagged(
    text: Any, label: Any, options: ReadOptions, notes: Notes
) -> tuple[str, tuple[tuple[int, int], ...] | None, tuple[str, ...] | None]:
    words = _items(text)
    items = label if isinstance(label, Mapping) else _items(label)
    if items is None:
        items = as_text(label, "tag list").split() or None
    spanned = isinstance(items, Mapping) or (
        items is not None
        and words is None
        and all(isinstance(item, Mapping | list | tuple) for item in items)
    )
    if spanned and words is None:
        text = as_text(text)
        if options.purpose == "predict":
            return text, None, None
        return text, *_tags_from_spans(text, _apart(_spans(items, text), text, options, notes), options)

    tags = None if items is None else tuple(as_text(item, "tag") for item in items)
    if words is not None:
        text, places = joined([as_text(word, "word") for word in words], chinese=options.chinese)
    else:
        text = as_text(text)
        if tags is None:
            return text, None, None
        places = tuple(word.span() for word in re.finditer(r"[^ \t]+", text))
        if len(places) != len(tags) == len(text):
            places = _characters(text)
        elif len(places) == len(tags):
            text, places = joined([text[start:end] for start, end in places], chinese=options.chinese)
    if tags is not None and (len(tags) != len(places) or not all(tags)):
        reason = f"{len(places)} words have {sum(map(bool, tags))} tags"
        raise RowFault(reason, "give exactly one tag for each word.")
    return text, places, tags


def _items(value: Any) -> list[Any] | None:
    if isinstance(value, str):
        for separator in ("\x02", "$%$"):  # ERNIE's and MindText's
            if separator in value:
                return value.split(separator)
    return as_list(value)


def _spans(items: Any, text: str) -> list[_Span]:
    """Read CLUENER's {type: {mention: [[first, last]]}}, or a list of start, exclusive end and label."""
    try:
        if isinstance(items, Mapping):
            found = [
                (first, last + 1, kind, mention)
                for kind, mentions in items.items()
                for mention, places in mentions.items()
                for first, last in places
            ]
        else:
            found = [
                (item["start"], item["end"], item.get("label", item.get("type")), item.get("text"))
                if isinstance(item, Mapping)
                else (item[0], item[1], item[2], None)
                for item in items
            ]
        for start, end, kind, mention in found:
            if not 0 <= start < end <= len(text) or mention not in (None, text[start:end]) or kind is None:
                reason = f"the span [{start}, {end}) of {shown(mention or kind)} does not fit the text"
                raise RowFault(reason, "count characters from 0, and give the span a label.")
        return sorted({(start, end, as_text(kind, "label")) for start, end, kind, _ in found})
    except (TypeError, ValueError, LookupError, AttributeError):
        fix = 'write them as [{"start": 0, "end": 2, "label": "LOC"}].'
        raise RowFault(f"cannot read the spans {shown(items)}", fix) from None


def _apart(spans: list[_Span], text: str, options: ReadOptions, notes: Notes) -> list[_Span]:
    """One tag a word cannot express entities that overlap."""
    kept: list[_Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or start >= kept[-1][1]:
            kept.append((start, end, kind))
        elif "overlaps" in options.known_faults:
            notes["entities inside another left out"] += 1
        else:
            raise RowFault(f"the entity {shown(text[start:end])} overlaps another", "keep one of them.")
    return kept


def _tags_from_spans(
    text: str, spans: list[_Span], options: ReadOptions
) -> tuple[tuple[tuple[int, int], ...], tuple[str, ...]]:
    if options.chinese or re.search(f"[{_HAN}]", text):
        places = _characters(text)
    else:  # a span's edge also ends a word
        edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
        pieces = pairwise(edges)
        places = tuple(word.span() for start, end in pieces for word in _WORD.finditer(text, start, end))
    tags, word = ["O"] * len(places), 0
    for start, end, kind in spans:
        mark = "B"
        while word < len(places) and places[word][0] < end:
            if places[word][0] >= start:
                tags[word], mark = f"{mark}-{kind}", "I"
            word += 1
    return places, tuple(tags)
