"""Data set readers: from a folder of files to rows, and from rows to batches of the fields' arrays."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.formats.text import BLANK, read_lines
from wenxin_x.data.screening import ROWS_SHOWN
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.networks import Indices
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.fields import IDS, Array, ErnieClassificationFieldReader, FieldReader
from wenxin_x.wenxin.label_fields import ErnieSeqlabelLabelFieldReader
from wenxin_x.wenxin.registry import Component, register
from wenxin_x.wenxin.schedule import BatchOrder, TokenBatchOrder
from wenxin_x.wenxin.schema import ReaderConfig, Section
from wenxin_x.wenxin.tally import Tally

if TYPE_CHECKING:
    from wenxin_x.wenxin.entry import StoredRows

Columns: TypeAlias = Mapping[str, Ragged]  # by "field#array"
Row: TypeAlias = dict[str, str]  # cells by field

_CHUNK_ROWS = 1024


def column_name(field_name: str, array: str = IDS) -> str:
    return f"{field_name}#{array}"


class ReaderChunk(NamedTuple):
    file: int  # its place among the reader's files
    lines: list[int]
    examples: list[Row]
    columns: Columns


@register
class BasicDataSetReader(Component):
    """Tab-separated files with no header. A subclass overrides `read_file` to read another format."""

    kind = "data set reader"
    has_header: ClassVar[bool] = False  # each of k_fold's files then gets it too
    _keeps_blank_rows = False
    # The keys of `extra_params`, for a reader that makes its `own_fields` from them.
    params_type: ClassVar[type[Section] | None] = None
    params: Any = None
    read_time_params: ClassVar[tuple[str, ...]] = ()  # those that change nothing in the cache
    only_for: ClassVar[str] = ""  # the one type of model that takes its rows
    predicting = False
    _layout_fix = "put one tab between a row's cells, and list one field for each column."

    def __init__(self, section: ReaderConfig, fields: Mapping[str, FieldReader], encoding: str) -> None:
        self.config, self.encoding = section.config, encoding
        self.names = [each.name for each in section.fields]  # every column, in order
        self.fields = fields  # those with join_calculation
        self.texts = [name for name, reader in fields.items() if reader.role == "text"]
        if set(self.texts) <= {"text_a", "text_b", "text_c"}:
            self.texts.sort()
        self._check_fields()

    @classmethod
    def own_fields(cls, params: Any) -> dict[str, FieldReader]:
        raise NotImplementedError

    @property
    def in_tokens(self) -> bool:
        """Whether `batch_size` counts padded tokens."""
        return bool(getattr(self.params, "in_tokens", False))

    def _check_fields(self) -> None:
        if any(isinstance(reader, ErnieClassificationFieldReader) for reader in self.fields.values()):
            raise ConfigError(
                "ErnieClassificationFieldReader reads a pair, which this reader does not form.\n"
                "Fix: use the type ErnieClassificationDataSetReader."
            )

    def note_idle_keys(self, notes: ConfigNotes, path: str) -> None:
        notes.ignore(
            f"{path}.config", self.config, ["extra_params"], "not read by this type of reader or tokenizer"
        )

    def for_prediction(self, texts: Sequence[str]) -> Self:
        """Return a reader that encodes only these fields, and keeps blank rows so that results line up."""
        reader = copy.copy(self)
        reader.fields = {name: self.fields[name] for name in texts if name in self.fields}
        reader._keeps_blank_rows = True
        return reader

    @cached_property
    def files(self) -> list[Path]:
        path = Path(self.config.data_path)
        found = sorted(each for each in path.iterdir() if each.name[0] != ".") if path.is_dir() else [path]
        if folder := next((each for each in found if each.is_dir()), None):
            raise DataError(f"{folder} is a folder.\nFix: give a data_path that holds only data files.")
        if not found:
            raise DataError(f"{path} holds no file.\nFix: put the data there, or correct data_path.")
        return found

    def read_file(self, path: Path) -> Iterator[tuple[int, Sequence[str]]]:
        """Yield each row's line number, from 1, and its cells in the order of the fields."""
        for number, line in enumerate(read_lines(path, self.encoding, keep_marks=True), 1):
            yield number, line.split("\t") if line.strip(BLANK) or self._keeps_blank_rows else []

    def _cell(self, name: str, row: Row) -> str:
        """Return what a field's reader is given, which may depend on the rest of the row."""
        reader = self.fields[name]
        if isinstance(reader, ErnieSeqlabelLabelFieldReader) and self.texts:
            return reader.align(row[name], row[self.texts[0]], self.fields[self.texts[0]])
        return row[name]

    def remarks(self, row: Row) -> Iterator[str]:
        """Yield what to warn of in a row. Each remark follows its count: "row(s) have ..."."""
        return iter(())

    def chunks(self, tally: Tally) -> Iterator[ReaderChunk]:
        """Encode the files once, in order, counting into `tally`."""
        for number in range(len(self.files)):
            tally.file_rows.append(0)
            rows = self._whole_rows(number, tally)
            while block := list(islice(rows, _CHUNK_ROWS)):
                tally.file_rows[-1] += len(block)
                columns: dict[str, Ragged] = {}
                for name in self.fields:
                    columns |= self._encode(name, self.files[number], block, tally)
                yield ReaderChunk(number, [line for line, _ in block], [row for _, row in block], columns)
        if not sum(tally.file_rows):
            raise DataError(
                f"{self.config.data_path} holds no row of {self._layout()}.{tally.skipped_rows(self.files)}\n"
                f"Fix: {self._layout_fix}"
            )

    def _whole_rows(self, file: int, tally: Tally) -> Iterator[tuple[int, Row]]:
        for line, cells in self.read_file(self.files[file]):
            if self._keeps_blank_rows and not "".join(map(str, cells)).strip():
                cells = [*cells, *[""] * len(self.names)][: len(self.names)]
            if len(cells) == len(self.names):
                row = self._row(cells)
                if self._has_empty_text(row):
                    tally.empty, tally.first_empty = tally.empty + 1, tally.first_empty or (file, line)
                for remark in self.remarks(row):
                    tally.remarks.setdefault(remark, [0, file, line])[0] += 1
                yield line, row
                continue
            tally.skipped += 1
            if tally.skipped <= ROWS_SHOWN:
                tally.first_skipped.append((file, line, len(cells)))

    def _has_empty_text(self, row: Row) -> bool:
        return not all(row[text].strip() for text in self.texts if row[text] is not None)

    def _row(self, cells: Sequence[Any]) -> Row:
        return dict(zip(self.names, map(str, cells), strict=True))

    def reference(self, row: Row) -> str:
        """Return the text that a written one is scored against, if its ids are not enough."""
        return ""

    def check_against(self, settings: Mapping[str, Any], notes: ConfigNotes, name: str) -> None:
        """Note where the reader called `name` disagrees with a model's settings."""

    def _encode(self, name: str, path: Path, block: list[tuple[int, Row]], tally: Tally) -> Columns:
        reader, encoded = self.fields[name], []
        for line, row in block:
            try:
                encoded.append(reader.columns(self._cell(name, row)))
            except ValueError as error:
                header = " These files have no header row." if line == 1 else ""
                raise DataError(
                    f"{path}:{line}: field {name}: {error}.\n"
                    f"Fix: correct the row, or the field's keys in the config.{header}"
                ) from error
        columns = reader.stack(encoded)
        if reader.tokenizer:
            tokens = len(columns[IDS].values) - reader.specials * len(block)
            unknown = reader.count_unknown([row[name] for _, row in block], columns[IDS])
            tally.tokens[name] = tally.tokens.get(name, 0) + tokens
            tally.unknown[name] = tally.unknown.get(name, 0) + unknown
        return {column_name(name, array): column for array, column in columns.items()}

    def _layout(self) -> str:
        return f"{len(self.names)} columns ({', '.join(self.names)})"

    def report(self, tally: Tally) -> None:
        tally.warn_of_rows(self.config.data_path, self.files, self._layout())
        tally.warn_of_tokens(self.config.data_path, self.fields)

    @cached_property
    def stored(self) -> "StoredRows":
        from wenxin_x.wenxin.entry import store_rows

        return store_rows(self)

    def batch_order(self, batch_size: int, seed: int) -> BatchOrder:
        stored, shuffle = self.stored, self.config.shuffle
        if not self.in_tokens:
            return BatchOrder(stored.tally.file_rows, batch_size, shuffle=shuffle, seed=seed)
        parts = np.array_split(np.arange(len(stored)), len(stored) // _CHUNK_ROWS + 1)
        lengths = np.concatenate([self._row_lengths(stored.take(part)) for part in parts])
        return TokenBatchOrder(stored.tally.file_rows, lengths, batch_size, shuffle=shuffle, seed=seed)

    def _row_lengths(self, columns: Columns) -> Indices:
        return columns[column_name(self.texts[0])].lengths

    def batches(self, *, rank: int = 0, workers: int = 1, seed: int = 0) -> Iterator[Any]:
        """Yield every epoch's batches, each a flat list of all the fields' arrays.

        With `need_generate_examples`, each is instead the pair of the rows, as dicts, and that list.
        With `need_data_distribute`, the workers take turns.
        """
        if not 0 <= rank < workers:
            raise ConfigError(f"rank is {rank}, of {workers} workers.\nFix: count ranks from 0.")
        config, stored = self.config, self.stored
        order = self.batch_order(config.batch_size, seed)
        with_rows = getattr(self.params, "need_generate_examples", config.need_generate_examples)
        first, stride = (rank, workers) if config.need_data_distribute else (0, 1)
        for number in range(first, config.epoch * order.per_epoch, stride):
            indices = order.rows(number)
            columns = stored.take(indices)
            arrays = [array for name in self.fields for array in self._pad(name, columns)]
            yield self._with_examples(stored.examples(indices), arrays) if with_rows else arrays

    def _with_examples(self, rows: list[Row], arrays: list[Array]) -> Any:
        return rows, arrays

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    def _pad(self, name: str, columns: Columns) -> list[Array]:
        parts = ((column.rpartition("#"), values) for column, values in columns.items())
        return self.fields[name].pad({array: values for (owner, _, array), values in parts if owner == name})

    def convert_fields_to_dict(self, arrays: Sequence[Array]) -> dict[str, dict[str, Any]]:
        """Name a batch's arrays as Wenxin's models see them: `[field]["id"][array]`."""
        remaining = iter(arrays)
        return {
            name: {
                InstanceName.RECORD_ID: {array: np.asarray(next(remaining)) for array in reader.array_names},
                InstanceName.RECORD_EMB: None,
            }
            for name, reader in self.fields.items()
        }


@register
class ErnieClassificationDataSetReader(BasicDataSetReader):
    """The two fields with `text_` in their names form a pair, and each yields the whole pair."""

    def _check_fields(self) -> None:
        self.pair = [name for name in self.names if "text_" in name]
        readers = [self.fields[name] for name in self.pair if name in self.fields]
        if len(self.pair) != 2 or not all(
            isinstance(each, ErnieClassificationFieldReader) for each in readers
        ):
            raise ConfigError(
                "a pair needs exactly two fields with text_ in their names, read by "
                "ErnieClassificationFieldReader.\nFix: declare text_a and text_b so."
            )

    def _cell(self, name: str, row: Row) -> str:
        if name in self.pair:
            return "\t".join(row[text].replace("\t", " ") for text in self.pair)
        return super()._cell(name, row)
