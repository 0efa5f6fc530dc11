"""Predictions as a table: the input's own columns, and then the family's."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import name_key, usual_names
from wenxin_x.data.formats.tables import SpacedRow
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.inputs import input_table, read_inputs
from wenxin_x.families.base import Prediction, family_named
from wenxin_x.inference.workbook import check_fits_a_sheet, write_workbook
from wenxin_x.inference.writers import Row, write_csv, write_tsv

Answers: TypeAlias = Iterable[tuple[Example, Prediction]]
Lines: TypeAlias = Iterator[tuple[int, Row]]
# Rows of the input, and the prediction for the example that they hold, if they hold one.
Group: TypeAlias = tuple[list[Row], Prediction | None]

_GROUPS_AHEAD = 64  # looked at before the columns are settled


class TableOutput:
    """Making one checks all that can be checked before the first prediction."""

    def __init__(self, format: str, source: Path, task: TaskInfo, reading: Mapping[str, Any]) -> None:
        self._family = family_named(task.family)
        self._read = partial(read_inputs, source, task, **reading)
        self._open = partial(input_table, source, task, **reading)
        self._table = self._open()
        self._fields: list[str] = []  # of `Example`; they stand in for columns where the file is no table
        self._names = self._own_names()
        self._write: Callable[[Path, Row, Iterable[Row]], None]
        if format == "xlsx":
            check_fits_a_sheet(source, self._own_rows())
            self._write = write_workbook
        elif format == "parquet":
            from wenxin_x.inference.parquet import column_types, write_parquet

            types = column_types(source, len(self._names), (row for _, row in self._own_rows()))
            self._write = partial(write_parquet, own_types=types)
        else:
            self._write = write_csv if format == "csv" else write_tsv

    def _own_names(self) -> list[str]:
        if self._table is None:
            example = next(self._read(), Example(""))
            self._fields = [
                name for name in ("id", "text", "text_pair") if getattr(example, name) is not None
            ]
            if example.text_pair is None:
                return self._fields
            return [next(iter(usual_names(self._family.name, name)), name) for name in self._fields]
        if self._table.names is not None:
            return self._table.names
        first = list(islice(self._table.rows, 1))
        self._table = self._table._replace(rows=chain(first, self._table.rows))
        return [f"column_{number}" for _, row in first for number in range(1, len(row) + 1)]

    def _as_row(self, example: Example) -> Row:
        return [getattr(example, name) for name in self._fields]

    def _own_rows(self) -> Lines:
        if table := self._open():
            yield from table.rows
        else:
            yield from ((example.line, self._as_row(example)) for example in self._read())

    def write(self, path: Path, answers: Answers, *, ranks: int, calibrated: bool = False) -> None:
        if self._table:
            groups = _joined(self._table.rows, answers)
        else:
            groups = (([self._as_row(example)], prediction) for example, prediction in answers)
        ahead = list(islice(groups, _GROUPS_AHEAD))
        spread = any(len(rows) > 1 for rows, prediction in ahead if prediction)

        def answered(groups: Iterable[Group]) -> Iterator[tuple[Row, Mapping[str, Any]]]:
            for rows, prediction in groups:
                cells: Sequence[Mapping[str, Any]] = []
                if prediction is not None:
                    cells = self._family.cells_by_row(prediction, len(rows)) if spread else []
                if prediction is not None and not cells:
                    cells = self._family.table_rows(prediction, ranks)
                    rows = [*rows[:1] * len(cells), *rows[1:]]
                if prediction is not None and calibrated:  # a row for an entity has that entity's own
                    cells = [
                        {**each, "confident": each.get("confident", prediction["confident"])}
                        for each in cells
                    ]
                yield from itertools.zip_longest(rows, cells, fillvalue={})

        added = list(dict.fromkeys(name for _, cells in answered(ahead) for name in cells))
        added = added or ["prediction", "score", *["confident"] * calibrated]
        names = [*self._names, *_free_names(added, self._names)]

        def written() -> Iterator[Row]:
            last = None
            for row, cells in answered(chain(ahead, groups)):
                # Blank rows end sentences, and keep the output level with the input.
                if isinstance(row, SpacedRow) and row is not last:
                    yield from itertools.repeat([None] * len(names), row.gap)
                yield [*row, *map(cells.get, added)]
                last = row

        self._write(path, names, written())


def _joined(lines: Lines, answers: Answers) -> Iterator[Group]:
    """An example takes the rows from its line up to the next one's. A row with several is repeated."""
    coming = next(lines, None)
    rows: list[Row] = []
    line, prediction = 0, None
    for example, following in answers:
        while coming and coming[0] < example.line:
            rows.append(coming[1])
            coming = next(lines, None)
        if example.line == line and coming and coming[0] == line:
            yield [coming[1]], prediction
        elif rows:
            yield rows, prediction
        rows, line, prediction = [], example.line, following
    if coming:
        yield [coming[1], *(row for _, row in lines)], prediction


def _free_names(wanted: Sequence[str], taken: Iterable[str]) -> list[str]:
    """If the input has a column of one of these names, all get a prefix, so that they still read as a set."""
    used = set(map(name_key, taken))
    prefixes = chain(["", "model_"], (f"model{number}_" for number in itertools.count(2)))
    prefix = next(each for each in prefixes if used.isdisjoint(name_key(each + name) for name in wanted))
    return [prefix + name for name in wanted]
