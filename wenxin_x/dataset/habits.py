"""What reading the training files taught. It travels with the model, for files that are laid out alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wenxin_x.data.formats.files import find_format
from wenxin_x.data.formats.grid import shape_of
from wenxin_x.data.formats.options import Column, ReadOptions, column_number
from wenxin_x.data.formats.sources import FilePart, Part
from wenxin_x.data.formats.tables import grid_of
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError


def header_of(parts: Sequence[Part], options: ReadOptions) -> tuple[str, ...]:
    """The header, if its names may be unusual. A short file, or one with no labels, shows it less well."""
    by_place = options.header or any(map(column_number, options.columns.values()))
    if not (by_place and parts and isinstance(part := parts[0], FilePart)):
        return ()
    try:
        grid = grid_of(part.path, find_format(part.path, options), options)
        shape = shape_of(grid, options, Counter()) if grid else None
    except DataError:  # reading the rows reports it
        return ()
    return tuple(shape.names) if shape and shape.header_line else ()


def habits_of(options: ReadOptions, labels: tuple[str, ...] | None) -> dict[str, Any]:
    habits = {
        "header": list(options.known_header),
        "delimiter": options.delimiter,
        "label": list(options.label_columns),
        "label_separator": options.label_separator != "," and options.label_separator,
        "labels": options.rules.many_labels and list(labels or ()),  # they may name positions
    }
    return {name: value for name, value in habits.items() if value}


def habitual_keywords(task: TaskInfo) -> dict[str, Any]:
    """A data set's keywords for reading the labels as training did."""
    return {name: task.reading[name] for name in ("label", "label_separator") if name in task.reading}


def with_habits(options: ReadOptions, task: TaskInfo) -> ReadOptions:
    """Each is used only where the file bears it out."""
    return replace(
        options,
        known_header=tuple(task.reading.get("header", ())),
        known_delimiter=task.reading.get("delimiter"),
        label_names=options.label_names or tuple(task.reading.get("labels", ())),
    )


def remembered_columns(task: TaskInfo) -> dict[str, Column]:
    """A column that training took by number is also sought by the name that it had."""
    header = task.reading.get("header", ())

    def with_name(column: str) -> Column:
        number = column_number(column) or 0
        return (header[number - 1], column) if 0 < number <= len(header) and header[number - 1] else column

    return {role: with_name(column) for role, column in task.columns.items() if role != "column_names"}


def named_columns(task: TaskInfo) -> dict[str, str]:
    """By role, the columns that training read, if they had names. A number may mean anything elsewhere."""
    columns = remembered_columns(task).items()
    names = {role: str(column[0] if isinstance(column, tuple) else column) for role, column in columns}
    return {role: name for role, name in names.items() if column_number(name) is None}
