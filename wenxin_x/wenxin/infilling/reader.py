"""`InfillingGenReader`: tab-separated files whose header names the sources, `tgt` and `knowledge`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wenxin_x.data.formats.text import BLANK, read_lines
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.networks import Indices
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.infilling.fields import (
    BETWEEN_SOURCES,
    OTHER_SOURCES,
    SOURCE,
    TARGET,
    DialogueField,
    SourcesField,
    TargetField,
)
from wenxin_x.wenxin.infilling.keys import READ_TIME_KEYS, TRAINING_KEYS, ReaderKeys
from wenxin_x.wenxin.infilling.scoring import join_pieces
from wenxin_x.wenxin.readers import BasicDataSetReader, Columns, Row, column_name
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.schedule import BatchOrder

_KNOWLEDGE = "knowledge"
_SOURCE_KEYS = ("src_vocab_path", "src_tokenizer", "src_do_lower_case", "src_spm_model_path")
_HEADER_FIX = "Fix: start the file with a line that names its columns, with tabs between them and no quotes."


@register
class InfillingGenReader(BasicDataSetReader):
    """An example's text is the first source, and its second text the others, or a dialogue's knowledge."""

    params_type, read_time_params, only_for = ReaderKeys, READ_TIME_KEYS, "ErnieInfillingGeneration"
    has_header = True
    params: ReaderKeys

    @classmethod
    def own_fields(cls, params: ReaderKeys) -> dict[str, FieldReader]:
        translates = params.task_type == "trans"
        if translates and not params.src_vocab_path:
            raise ConfigError("task_type trans has no src_vocab_path.\nFix: name the sources' vocabulary.")
        kind = DialogueField if params.task_type == "dialog" else SourcesField
        return {SOURCE: kind(params, own_vocabulary=translates), TARGET: TargetField(params)}

    def _check_fields(self) -> None:
        self.names, self.texts = [SOURCE, OTHER_SOURCES, TARGET], [SOURCE, OTHER_SOURCES]

    def source_names(self) -> list[str]:
        """Return the columns of the first file that the model reads."""
        path = self.files[0]
        header = self._header(path, self._rows(path))
        return [header[place] for place in self._source_places(header)]

    def _rows(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        lines = enumerate(read_lines(path, self.encoding), 1)
        return ((number, line.split("\t") if line.strip(BLANK) else []) for number, line in lines)

    def _header(self, path: Path, rows: Iterator[tuple[int, list[str]]]) -> list[str]:
        line, cells = next((row for row in rows if row[1]), (0, []))
        if not cells:
            raise DataError(f"{path} is empty.\n{_HEADER_FIX}")
        names = (cell.strip() for cell in "\t".join(cells).rstrip().split("\t"))
        header = [name.lower() if name.lower() in (TARGET, _KNOWLEDGE) else name for name in names]
        place = f"{path}:{line}: the header ({', '.join(header)[:80]})"
        if TARGET not in header and not self.predicting:
            raise DataError(f"{place} has no column {TARGET}, which holds the text to write.\n{_HEADER_FIX}")
        if "" in header:
            raise DataError(
                f"{place} has a column with no name.\nFix: name it if it is a source, or remove it."
            )
        if max(map(header.count, (TARGET, _KNOWLEDGE))) > 1:
            raise DataError(f"{place} repeats {TARGET} or {_KNOWLEDGE}.\nFix: keep one such column.")
        if set(header) <= {TARGET, _KNOWLEDGE}:
            raise DataError(f"{place} names no source.\nFix: add a column with the text to write from.")
        return header

    def _source_places(self, header: Sequence[str]) -> list[int]:
        places = [place for place, name in enumerate(header) if name not in (TARGET, _KNOWLEDGE)]
        if self.params.task_type != "dialog":
            return places
        return [places[0], *(place for place, name in enumerate(header) if name == _KNOWLEDGE)]

    def read_file(self, path: Path) -> Iterator[tuple[int, Sequence[Any]]]:
        """The second cell is None where there is one source."""
        rows = self._rows(path)
        header = self._header(path, rows)
        places = self._source_places(header)
        for line, given in rows:
            if not (given or self._keeps_blank_rows):
                continue
            cells = given or [""] * len(header)
            if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
                raise DataError(
                    f"{path}:{line}: expected {len(header)} columns ({', '.join(header)[:80]}), found "
                    f"{len(cells)}.\nFix: put one tab between a row's cells, and none inside a text."
                )
            target = "" if self.predicting else cells[header.index(TARGET)]
            if not (target.strip() or self.predicting):
                raise DataError(f"{path}:{line}: {TARGET} is empty.\nFix: fill it in, or remove the row.")
            first, *others = (cells[place].replace(BETWEEN_SOURCES, " ") for place in places)
            yield line, (first, BETWEEN_SOURCES.join(others) if others else None, target)

    def _cell(self, name: str, row: Row) -> str:
        if name == TARGET:
            return row[name]
        return BETWEEN_SOURCES.join(row[text] for text in self.texts if row.get(text) is not None)

    def _has_empty_text(self, row: Row) -> bool:
        """A dialogue need not have knowledge."""
        return not row[SOURCE].strip() if self.params.task_type == "dialog" else super()._has_empty_text(row)

    def _row(self, cells: Sequence[Any]) -> Row:
        return dict(zip(self.names, cells, strict=True))

    def _layout(self) -> str:
        return "data below a header"

    def reference(self, row: Row) -> str:
        return join_pieces(row[TARGET].split()) if self.params.tokenized_input else row[TARGET]

    def _row_lengths(self, columns: Columns) -> Indices:
        return columns[column_name(SOURCE)].lengths + 1 + columns[column_name(TARGET)].lengths

    def batch_order(self, batch_size: int, seed: int) -> BatchOrder:
        own = self.params.random_seed
        return super().batch_order(batch_size, seed if own is None else own)

    def check_against(self, settings: Mapping[str, Any], notes: ConfigNotes, name: str) -> None:
        path, keys = f"dataset_reader.{name}.config.extra_params", self.params
        if "task_type" not in settings:
            return  # another kind of model, which is refused for its fields
        shared = ["task_type", "continuous_position", *["tgt_type_id"] * (keys.task_type != "dialog")]
        for key in shared:
            if getattr(keys, key) != settings[key] and (key in keys.model_fields_set or key == "task_type"):
                notes.fault(f"{path}.{key}", f"the model is trained with {settings[key]!r}")
        with notes.faults_at(f"dataset_reader.{name}.config.data_path"):
            found, trained = self.source_names(), settings["columns"]
            if keys.task_type != "dialog" and (
                len(found) != len(trained) or (found != trained and set(found) == set(trained))
            ):
                raise DataError(
                    f"{self.files[0]} has the sources {', '.join(found)[:80]}, and the model reads "
                    f"{', '.join(trained)}.\nFix: give it those columns in that order, below a header."
                )
            if found[0] != trained[0]:
                message = f"{self.files[0]}: its first line is read as a header, but lacks {trained[0]}."
                warnings.warn(message, WenxinXWarning, stacklevel=2)
        notes.ignore(path, keys, ["max_seq_len"], "max_src_len and max_tgt_len cut the texts")
        notes.ignore(path, keys, () if keys.task_type == "trans" else _SOURCE_KEYS, "only trans reads it")
        if keys.task_type == "dialog":
            notes.ignore(path, keys, ["tgt_type_id"], "a dialogue has roles and turns in place of segments")
        else:
            notes.ignore(path, keys, ["turn_type_size"], "only dialog reads it")
        if name != "train_reader":
            notes.ignore(path, keys, TRAINING_KEYS, "the model goes by its train_reader's")
        if name in ("train_reader", "predict_reader"):
            notes.ignore(path, keys, ["do_dec"], "only evaluation reads it")
