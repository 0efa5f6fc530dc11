"""SQuAD's nesting: articles, their paragraphs, and each paragraph's questions. One row a question."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.records import document_prefix, json_items
from wenxin_x.data.formats.text import read_blocks
from wenxin_x.data.layouts.base import FileLayout, Table, TableLayout, nested

_PARAGRAPHS = re.compile(r'"paragraphs"\s*:\s*\[\s*[{\]]')
_READERS = {"answers", "passages"}


def _is_nested(path: Path, kind: str, options: ReadOptions) -> bool:
    if kind != "json" or not _READERS & {*options.rules.reads}:
        return False
    return bool(_PARAGRAPHS.search(next(read_blocks(path, options.encoding), "")))


def _read_nested(path: Path, options: ReadOptions, notes: Notes) -> Items:
    """Only one paragraph is in memory at a time."""
    prefix = f"{document_prefix(path, options) or ''}.paragraphs.item".lstrip(".")
    rows = _question_rows(json_items(path, options.encoding, prefix), options, str(path))
    return options.rules.read_rows(rows, options, str(path), notes)


def _is_paragraphs(table: Table, options: ReadOptions) -> bool:
    if not _READERS & {*options.rules.reads} or table.find(*options.names_for("text_pair")) is not None:
        return False
    return "qas" in table.names or "paragraphs" in table.names


def _paragraphs(table: Table) -> Iterator[Any]:
    for item in table.records:
        record = item if isinstance(item, Rejected) else item[1]
        if isinstance(record, Mapping) and isinstance(inner := nested(record.get("paragraphs")), list):
            yield from inner
        elif not (isinstance(record, Mapping) and [*record] == ["header"]):  # MRQA's first line
            yield record


def _question_rows(paragraphs: Iterable[Any], options: ReadOptions, file: str) -> Rows:
    """The questions are numbered through the file."""
    number = 0
    fix = 'give each paragraph a "context" and a list "qas" of objects with a "question".'
    for paragraph in paragraphs:
        if isinstance(paragraph, Rejected):
            yield paragraph
            continue
        questions = nested(paragraph.get("qas")) if isinstance(paragraph, dict) else None
        for question in questions if isinstance(questions, list) else [None]:
            number += 1
            if not isinstance(question, dict) or "question" not in question or "context" not in paragraph:
                yield Rejected(file, number, f"not in SQuAD's layout: {shown(question or paragraph)}", fix)
                continue
            answers, impossible = (
                question.get("answers"),
                question.get("is_impossible") in (True, "true", "True"),
            )
            if "passages" in options.rules.reads:
                if impossible and options.purpose != "predict":
                    yield Rejected(file, number, "the passage does not answer this question", expected=True)
                else:
                    yield (
                        number,
                        (question["question"], paragraph["context"], None, None, question.get("id"), None),
                    )
                continue
            if impossible:
                answers = []
            elif not answers and "is_impossible" not in question and not options.needs_labels:
                answers = None  # test files hide their answers this way
            yield (
                number,
                (paragraph["context"], question["question"], None, answers, question.get("id"), None),
            )


SQUAD = FileLayout(name="SQuAD", recognises=_is_nested, read=_read_nested)
SQUAD_PARAGRAPHS = TableLayout(
    name="SQuAD's paragraphs",
    recognises=_is_paragraphs,
    row_for_row=False,
    read=lambda table, options, _: _question_rows(_paragraphs(table), options, table.file),
)
