"""CoNLL and CoNLL-U: a word a line, in columns, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.options import Notes, ReadOptions, column_number, missing_column, name_key, shown
from wenxin_x.data.formats.text import (
    BLANK,
    MAX_ROW_CHARACTERS,
    first_lines,
    format_suffix,
    read_lines,
    too_large,
)
from wenxin_x.data.layouts.base import FileLayout
from wenxin_x.data.layouts.words import joined, named_tags
from wenxin_x.errors import DataError

_COMMENT = re.compile(r"# ?[\w.]+( id)? = ")  # "#" alone is a word
_SCHEME_TAG = re.compile(r"O|[BIESMLU][-_]\S+")
_CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_HEADER_WORDS, _HEADER_TAGS = ("word", "token", "char", "text"), ("tag", "label", "ner", "nertag", "pos")

_FORMAT_BY_SUFFIX = {
    ".conllu": "conllu",
    ".conll": "conll",
    ".bmes": "conll",
    ".bio": "conll",
    ".iob": "conll",
}


def conll_format(path: Path, options: ReadOptions) -> str | None:
    by_name = _FORMAT_BY_SUFFIX.get(format_suffix(path))
    return by_name or ("conll" if _looks_like_columns(path, options) else None)


def _looks_like_columns(path: Path, options: ReadOptions) -> bool:
    """Whether the file has one word a line, rather than one sentence."""
    lines = [line for line in first_lines(path, options.encoding) if not _COMMENT.match(line)]
    lines = [line for line in lines if not line.startswith("# ")] or lines  # perhaps comments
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
        if (
            text.startswith("\ufeff") and not sentence and text[1:2] not in BLANK
        ):  # joined files keep their marks
            mark_corrected()
            text = text[1:]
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


def _examples(
    path: Path, options: ReadOptions, notes: Notes, *, conllu: bool
) -> Iterator[Example | Rejected]:
    file = str(path)
    is_comment = (lambda text: text.startswith("#")) if conllu else _COMMENT.match
    head = [_fields(text) for text in first_lines(path, options.encoding) if not is_comment(text)]
    if not head:
        return
    counts = Counter(map(len, [fields for fields in head if not fields[0].startswith("#")] or head))
    width = len(_CONLLU_COLUMNS) if conllu else max(counts, key=lambda width: (counts[width], width))
    leads = _comment_test(head, width)
    top = next((fields for fields in head if not leads(fields)), head[0])
    header = name_key(top[0]) in _HEADER_WORDS and name_key(top[-1]) in _HEADER_TAGS
    declared = [names for names in options.column_names if len(names) == width]
    names = _CONLLU_COLUMNS if conllu else top if header else declared[0] if declared else ()
    word_column = _column("text", 1 if conllu else 0, names, width, options, file)
    tag_column = _column("label", 3 if conllu else width - 1, names, width, options, file)
    if width == 1 and options.needs_labels:
        raise DataError(
            f"{file}: its lines have one column, {shown(top[0])}, and no tags.\n"
            "Fix: write a word, a tab and its tag on each line, and a blank line after each sentence."
        )

    header_seen = not header
    for sentence in _sentences(path, options):
        key = next(
            (text.partition("=")[2].strip() for _, text in sentence[:5] if text.startswith("# sent_id")), None
        )
        rows = [(line, _fields(text)) for line, text in sentence if not is_comment(text)]
        while rows and ((header and rows[0][1] == top) or leads(rows[0][1])):
            if rows[0][1] != top or header_seen:
                mark_corrected()
            header_seen |= rows.pop(0)[1] == top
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
        if tags and not conllu:
            tags = named_tags(tags, options)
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


def _comment_test(head: list[list[str]], width: int) -> Callable[[list[str]], bool]:
    """Return a test for a line above a sentence, where "#" or "#tag" may also be its first word."""
    tags = {fields[-1] for fields in head if not fields[0].startswith("#")}
    all_in_scheme = all(_SCHEME_TAG.fullmatch(tag) or name_key(tag) in _HEADER_TAGS for tag in tags)

    def is_comment(fields: list[str]) -> bool:
        first, last = fields[0], fields[-1]
        if not first.startswith("#") or _SCHEME_TAG.fullmatch(last):
            return False
        if len(fields) == 1:
            return "=" in first
        if len(fields) != width or first.startswith("# "):
            return True
        return last not in tags and first == "#" and (all_in_scheme or "=" in last or fields[1] == "id")

    return is_comment


CONLL = FileLayout(
    name="CoNLL", recognises=lambda _, kind, __: kind == "conll", read=partial(_examples, conllu=False)
)
CONLLU = FileLayout(
    name="CoNLL-U", recognises=lambda _, kind, __: kind == "conllu", read=partial(_examples, conllu=True)
)
