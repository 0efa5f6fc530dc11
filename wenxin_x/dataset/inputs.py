"""Reads a file to predict on, in whichever layout the task's own files have, or as plain lines."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wenxin_x.data.examples import Example, Rejected, Source
from wenxin_x.data.formats.options import ReadOptions
from wenxin_x.data.formats.sources import BratPart, FilePart, ObjectPart, ParallelPart, Part
from wenxin_x.data.formats.tables import RawTable, raw_table
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.habits import remembered_columns, with_habits
from wenxin_x.dataset.registry import family_class, task_classes
from wenxin_x.dataset.split_files import is_brat_collection
from wenxin_x.errors import DataError


def read_inputs(path: str | os.PathLike[str], task: TaskInfo, **reading: Any) -> Iterator[Example]:
    """Stream one example for each input, in order, empty ones included. A malformed row is an error.

    `reading` are a data set's keywords, such as `text`, `encoding` and `sheet`.
    """
    return checked_examples(input_source(path, task, **reading))


def input_source(path: str | os.PathLike[str], task: TaskInfo, **reading: Any) -> Source:
    """What `read_inputs` reads, for a caller that also needs its fingerprint."""
    dataset, parts, options = _opened(path, task, reading)
    return dataset._source(parts, options)


def read_object_inputs(rows: Any, task: TaskInfo, **reading: Any) -> Iterator[Example]:
    """The same for a DataFrame, a `datasets.Dataset` or a list of rows."""
    dataset, options = _reader(task, reading)
    return checked_examples(dataset._source([ObjectPart(rows)], options))


def is_laid_out(rows: Any, task: TaskInfo) -> bool:
    """Whether a list's rows hold their texts in a layout, as chats and lists of words do.

    Other rows hold them as plain fields.
    """
    first = rows[0] if isinstance(rows, list | tuple) and rows else None
    if not isinstance(first, Mapping) or first.keys() & {"text", "source", "question"}:
        return False
    if not all(isinstance(row, Mapping) for row in rows):  # such as chats among plain texts
        return False
    options = _reader(task, {})[1]
    if options.rules.has_words and any(isinstance(first.get(key), list) for key in options.names_for("text")):
        return True
    return not ObjectPart(rows).open(options).is_plain


def input_table(path: str | os.PathLike[str], task: TaskInfo, **reading: Any) -> RawTable | None:
    """The rows that `read_inputs` reads its examples from, if the file is a table."""
    _, (part, *_), options = _opened(path, task, reading)
    return raw_table(part.path, options) if isinstance(part, FilePart) else None


def _opened(
    path: str | os.PathLike[str], task: TaskInfo, reading: dict[str, Any]
) -> tuple[Dataset, list[Part], ReadOptions]:
    file = Path(path).expanduser()
    dataset, options = _reader(task, reading)
    if file.is_dir() and is_brat_collection(file, options):  # those with no annotations yet are inputs too
        documents = sorted(file.glob("[!.]*.[tT][xX][tT]"))
        return dataset, [BratPart(each, each.with_suffix(".ann")) for each in documents], options
    if not file.is_file():
        cause = "this is a folder or a pipe, not a file" if file.exists() else "there is no such file"
        raise DataError(f"{path}: {cause}.\nFix: give the path of one file of inputs.")
    part = dataset._file_part(file)
    # One of two parallel files is plain lines, whatever lies beside it.
    if isinstance(part, ParallelPart):
        part, options = FilePart(file), replace(options, format="lines")
    return dataset, [part], options


def _reader(task: TaskInfo, reading: dict[str, Any]) -> tuple[Dataset, ReadOptions]:
    kind = task_classes().get(task.name)
    if kind is None or kind.family != task.family:
        kind = family_class(task.family)
    dataset = kind(lang=task.lang, **reading)
    if task.answer_scoring != "auto":  # it also decides which passage the model was trained to expect
        dataset.answer_scoring = task.answer_scoring

    # The columns that training read are only a preference: new inputs often come in a simpler file.
    remembered, names = remembered_columns(task), task.columns.get("column_names")
    options = with_habits(dataset._options_for("predict"), task)
    options = replace(
        options,
        columns=dataset._given_columns,
        preferred={**options.preferred, **dataset._declared_columns(), **remembered},
        column_names=(tuple(names.split("\t")),) if names else options.column_names,
        label_columns=(),
        group_references=False,
    )
    return dataset, options


def checked_examples(source: Source) -> Iterator[Example]:
    return map(_accepted, source)


def _accepted(item: Example | Rejected) -> Example:
    if isinstance(item, Rejected):
        raise DataError(f"{item.file}:{item.line}: {item.reason}.\nFix: {item.fix}")
    return item
