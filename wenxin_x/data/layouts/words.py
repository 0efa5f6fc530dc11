"""Sentences that are given word by word, and the layouts with a tag beside each word other than CoNLL."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows, column_number, shown
from wenxin_x.data.formats.text import BLANK, MAX_ROW_CHARACTERS, first_lines, read_lines, too_large
from wenxin_x.data.formats.values import RowFault, as_list, as_text
from wenxin_x.data.layouts.base import FileLayout, Record, Table, TableLayout

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_CHINESE = re.compile(f"[{HAN}\u3000-\u303f\uff00-\uffef]")

Places = tuple[tuple[int, int], ...]


def joined(words: Sequence[str], *, chinese: bool = False) -> tuple[str, Places]:
    """Return the sentence, and each word's place in it. Chinese characters are joined with nothing."""
    text = "".join(words)
    if len(text) == len(words) and all(words) and (chinese or _CHINESE.search(text)):
        return text, characters(text)
    places, start = [], 0
    for word in words:
        places.append((start, start + len(word)))
        start += len(word) + 1
    return " ".join(words), tuple(places)


def characters(text: str) -> Places:
    return tuple((start, start + 1) for start in range(len(text)))


def listed(value: Any) -> list[Any] | None:
    """The words or tags of a cell that lists them; None for plain text."""
    if isinstance(value, str):
        for separator in ("\x02", "$%$"):  # ERNIE's and MindText's
            if separator in value:
                return value.split(separator)
    return as_list(value)


def named_tags(tags: tuple[str, ...], options: ReadOptions) -> tuple[str, ...]:
    """Tags that are numbers count the declared labels, unless those are numbers themselves."""
    names = options.label_names
    if not (names and tags) or not all(map(str.isdecimal, tags)) or any(map(str.isdecimal, names)):
        return tags
    mark_corrected()
    by_number = {str(number): name for number, name in enumerate(names)}
    return tuple(by_number.get(tag, tag) for tag in tags)


# A word a row

_SENTENCE = "sentence_id sentence# sent_id sentence_idx sentence_index sentence_no sentence_number sent "
_SENTENCE_NAMES = (*_SENTENCE.split(), "sentence", "句子编号", "句子id", "句号")
_DOCUMENT_NAMES = ("doc_id", "document_id", "document", "doc")
_WORD_NAMES = ("word", "token", "words", "tokens", "char", "form", "text", "词", "词语", "字")
_TAG_NAMES = ("tag", "ner_tag", "ner", "pos", "upos", "标签", "词性")


def _chosen(table: Table, options: ReadOptions, role: str, usual: Sequence[Any]) -> Any:
    if role not in options.columns:
        return table.find(*usual)
    wanted = options.names_for(role)
    number = column_number(wanted[0]) or 0
    return table.find(*wanted) or (table.names[number - 1] if 0 < number <= len(table.names) else None)


def _word_and_tag(table: Table, options: ReadOptions) -> tuple[Any, Any]:
    word = _chosen(table, options, "text", (*_WORD_NAMES, *options.names_for("text")))
    return word, _chosen(table, options, "label", (*options.names_for("label"), *_TAG_NAMES))


def _key_columns(table: Table, word: Any) -> list[Any]:
    """The columns that together say which sentence a row belongs to."""
    found = table.find(*_DOCUMENT_NAMES), table.find(*_SENTENCE_NAMES)
    if keys := [name for name in found if name not in (None, word)]:
        return keys
    ids = table.values(plain := table.find("id"))
    return [plain] if any(before == after for before, after in pairwise(ids)) else []


def numbers_sentences(table: Table) -> bool:
    return table.find(*_SENTENCE_NAMES) is not None


def _is_word_rows(table: Table, options: ReadOptions) -> bool:
    word, tag = _word_and_tag(table, options) if "spans" in options.rules.reads else (None, None)
    if word is None or (tag is None and options.needs_labels):
        return False
    # With no tags to go by, Chinese sentences of one document look like the words of one sentence.
    if (
        tag is None
        and table.find(*_SENTENCE_NAMES) in (None, word)
        and word != table.find("word", "token", "char", "词", "字")
    ):
        return False
    cells = table.values(word if tag is None else tag)
    if any(listed(cell) is not None or isinstance(cell, dict) or " " in str(cell).strip() for cell in cells):
        return False
    own_names = table.find(*options.names_for("text")) != word
    if keys := _key_columns(table, word):
        numbers = [record.get(keys[-1]) for _, record in table.head]
        return own_names or any(after in (before, "", None) for before, after in pairwise(numbers))
    # Blank rows between sentences show as gaps in the line numbers.
    steps = {after - before for (before, _), (after, _) in pairwise(table.head)}
    return tag is not None and 1 in steps and (len(steps) > 1 or own_names)


def _word_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    mark_corrected()
    word, tag = _word_and_tag(table, options)
    ended: set[tuple[str, ...]] = set()
    for key, rows in _sentences(table, _key_columns(table, word)):
        if faults := [row for row in rows if isinstance(row, Rejected)]:
            yield faults[0]
            continue
        line = rows[0][0]
        try:
            if key in ended:
                raise RowFault(
                    f"sentence {shown(' '.join(key))} has ended above: these rows may go on with it, "
                    "or be another sentence",
                    "sort the rows by sentence if it is one, or give the second a number of its own.",
                )
            ended.update([key] if key else [])
            words, tags = [], []
            for line, record in rows:  # noqa: B007 (a fault names its own line)
                typed = as_text(record.get(word), "word")
                words.append(typed.strip(BLANK) or typed)
                tags.append(as_text(record.get(tag), "tag").strip(BLANK))
                if not words[-1] or (not tags[-1] and options.needs_labels):
                    raise RowFault(f"the {'tag' if words[-1] else 'word'} is empty", "fill it in.")
            labels = tags if any(tags) and options.purpose != "predict" else None
            yield rows[0][0], (words, None, None, labels, "-".join(key) or None, None)
        except RowFault as fault:
            yield fault.at(table.file, line)


def _sentences(table: Table, keys: list[Any]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    rows: list[Any] = []
    key, last_line, size = ("",) * len(keys), 0, 0
    for item in table.rewritten(dict):
        line = item.line if isinstance(item, Rejected) else item[0]
        record: Record = {} if isinstance(item, Rejected) else item[1]
        cells = ("" if record.get(name) is None else str(record[name]).strip() for name in keys)
        # A sentence's number is often written on its first row only.
        new = tuple(cell or above for cell, above in zip(cells, key, strict=True))
        if rows and (new != key if keys else line > last_line + 1):
            yield key, rows
            rows, size = [], 0
        rows.append(item)
        key, last_line, size = new, line, size + sum(len(str(cell)) for cell in record.values())
        if size > MAX_ROW_CHARACTERS:
            raise too_large(table.file, line)
    if rows:
        yield key, rows


WORD_ROWS = TableLayout(
    name="a word a row",
    recognises=_is_word_rows,
    read=_word_rows,
    header_names=(*_SENTENCE_NAMES[:3], *_WORD_NAMES[:2], *_TAG_NAMES[:3], "词", "字", "标签", "词性"),
)

# word/tag

_TOKEN = re.compile(r"[^ \t]+")
_WIDE_GAP = re.compile(r"(/[A-Za-z][\w-]*)[\xa0\u3000]+")  # elsewhere, such a space may be a word
_TAGGED = re.compile(r"(?!\w+://).+/([A-Za-z][\w$*+|\]-]*|-[A-Z]+-|[^\w/]{1,2})")
# The People's Daily corpus numbers its lines, and brackets compounds: [中央/n 电台/n]nt.
_LINE_NUMBER = re.compile(r"\d{8}-\d\d-\d{3}-\d{3}")
_COMPOUND_END = re.compile(r"(/[A-Za-z]+)\]/?[A-Za-z]*$")


def _tokens(line: str) -> list[str]:
    return _TOKEN.findall(_WIDE_GAP.sub(r"\1 ", line.removeprefix("\ufeff")))


def _is_slashed(path: Path, kind: str, options: ReadOptions) -> bool:
    if "spans" not in options.rules.reads or options.format or kind not in ("conll", "tsv", "lines"):
        return False
    lines = [_tokens(line) for line in first_lines(path, options.encoding)]
    tokens = [token for line in lines for token in line]
    tagged = sum(bool(_TAGGED.fullmatch(token)) for token in tokens)
    return len(tokens) > len(lines) and tagged > 0.75 * len(tokens)


def _slashed_examples(path: Path, options: ReadOptions, notes: Notes) -> Items:
    mark_corrected()
    file = str(path)
    for line, text in enumerate(read_lines(path, options.encoding), 1):
        tokens = _tokens(text)
        key = tokens.pop(0).partition("/")[0] if tokens and _LINE_NUMBER.match(tokens[0]) else None
        if compounds := sum(bool(_COMPOUND_END.search(token)) for token in tokens):
            notes["bracketed compounds read as their words"] += compounds
            tokens = [re.sub(r"^\[(?=[^/])", "", _COMPOUND_END.sub(r"\1", token)) for token in tokens]
        parts = [token.rpartition("/") for token in tokens]
        if bad := next((part for part in parts if not (part[0] and part[2])), None):
            reason = f"{shown(''.join(bad))} is not a word, a slash and a tag"
            yield Rejected(file, line, reason, "write every word as word/tag, with spaces between them.")
        elif parts:
            sentence, places = joined([word for word, _, _ in parts], chinese=options.chinese)
            yield Example(sentence, tuple(tag for _, _, tag in parts), None, file, line, key, places)
        elif options.purpose == "predict":
            yield Example("", None, None, file, line, key)


WORD_SLASH_TAG = FileLayout(name="word/tag", recognises=_is_slashed, read=_slashed_examples)
