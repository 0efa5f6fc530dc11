"""Senta's data set readers. Their files start with a header."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from wenxin_x.data.formats.text import BLANK
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.fields import IDS, SEGMENTS, ErnieClassificationFieldReader, FieldReader
from wenxin_x.wenxin.readers import BasicDataSetReader, ErnieClassificationDataSetReader, Row
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.schema import (
    Count,
    ExistingPath,
    Flag,
    Off,
    ReaderConfig,
    Section,
    Text,
    TokenizerConfig,
    TokenizerName,
)

QUERY, _LABEL, _PAIR = "qid", "label", ("text_a", "text_b")


class _HeadedReader(BasicDataSetReader):
    replaceable = True
    has_header = True

    def read_file(self, path: Path) -> Iterator[tuple[int, Sequence[str]]]:
        rows = super().read_file(path)
        first, cells = next(((line, cells) for line, cells in rows if "".join(cells).strip(BLANK)), (0, []))
        if not cells:
            return
        header = [cell.strip() for cell in cells]
        if any(cell.lstrip("-").isdecimal() for cell in header):
            raise DataError(
                f"{path}:{first}: this line holds a number, so it is no header.\n"
                f"Fix: start the file with a line that names its {self._layout()}."
            )
        places = self._places(header, f"{path}:{first}")
        for number, (line, cells) in enumerate(rows):
            if not "".join(cells).strip(BLANK):
                yield line, []
            elif len(cells) == len(header):
                absent = {name: str(number) if name == QUERY else "" for name in self.names}
                yield (
                    line,
                    [
                        absent[name] if at is None else cells[at]
                        for name, at in zip(self.names, places, strict=True)
                    ],
                )
            else:
                raise DataError(
                    f"{path}:{line}: the header has {len(header)} columns, and this row {len(cells)}.\n"
                    "Fix: put one tab between a row's cells, and none inside a text."
                )

    def _places(self, header: Sequence[str], where: str) -> Sequence[int | None]:
        """Return each field's column. Without one, `qid` is the row's number."""
        if len(header) != len(self.names):
            raise DataError(
                f"{where}: the header has {len(header)} columns, and the fields are {self._layout()}.\n"
                "Fix: separate the columns with tabs, and list one field for each."
            )
        if header != self.names and sorted(header) == sorted(self.names):
            message = f"{where}: the header's order is not the fields'. It is read as {self._layout()}."
            warnings.warn(message, WenxinXWarning, stacklevel=2)
        return range(len(header))


@register
class OneSentClassifyReaderCh(_HeadedReader):
    """Columns belong to the fields by position, whatever the header calls them."""


@register
class OneSentClassifyReaderEn(_HeadedReader):
    """The same as the Chinese one."""


class _PairField(ErnieClassificationFieldReader):
    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        """Without a second text there is no second [SEP]."""
        columns = super().columns(cell)
        first, _, second = cell.partition("\t")
        if sum(columns[SEGMENTS]) > 1 or self.to_ids(second):
            return columns
        ids = [self._first, *self.to_ids(first)[: self.config.max_seq_len - 2], self._last]
        return {IDS: ids, SEGMENTS: [0] * len(ids)}


class _PairParams(Section):
    vocab_path: ExistingPath = ""
    label_map_config: ExistingPath = ""
    max_seq_len: Count = 512
    do_lower_case: Flag = False
    tokenizer: TokenizerName | None = None
    bpe_json_file: Text = ""
    bpe_vocab_file: Text = ""
    in_tokens: Flag = False
    is_regression: Off = False
    data_augmentation: Off = False
    text_field_more_than_3: Off = False


class _PairReader(_HeadedReader, ErnieClassificationDataSetReader):
    """Joins text_a and text_b. `extra_params` say how they are tokenised, in place of their fields."""

    tokenizer_type: ClassVar[str] = "FullTokenizer"

    def __init__(self, section: ReaderConfig, fields: Mapping[str, FieldReader], encoding: str) -> None:
        if not all(name in fields and fields[name].role == "text" for name in _PAIR):
            raise ConfigError("this reader joins two texts.\nFix: declare the fields text_a and text_b.")
        notes = ConfigNotes("config.extra_params")
        params = notes.parse(_PairParams, section.config.extra_params, "extra_params")
        notes.raise_faults("correct it.")
        assert params is not None
        self.params = params
        self._label_ids = _read_label_map(Path(params.label_map_config)) if params.label_map_config else None
        super().__init__(
            section, {**fields, **{name: self._joined(fields[name]) for name in _PAIR}}, encoding
        )

    def _joined(self, declared: FieldReader) -> FieldReader:
        params, own = self.params, declared.config.tokenizer
        given = {"do_lower_case": params.do_lower_case}
        given |= params.model_dump(include={"bpe_json_file", "bpe_vocab_file"}, exclude_defaults=True)
        kind = params.tokenizer or self.tokenizer_type
        inherited = own.params if own and own.type == kind else {}
        keys = {
            "tokenizer": TokenizerConfig(type=kind, params=inherited | given),
            "vocab_path": params.vocab_path or declared.config.vocab_path,
            "max_seq_len": params.max_seq_len,
            "need_convert": True,
        }
        return _PairField(declared.config.model_copy(update=keys))

    def _check_fields(self) -> None:
        self.pair = list(_PAIR)

    def note_idle_keys(self, notes: ConfigNotes, path: str) -> None:
        given = self.config.extra_params
        unread = [key for key in given if key not in _PairParams.model_fields]
        notes.ignore(f"{path}.config.extra_params", given, unread, "changes nothing here")
        keys = ["max_seq_len", "truncation_type", "tokenizer", *["vocab_path"] * bool(self.params.vocab_path)]
        for name in _PAIR:
            place = f"{path}.fields[{self.names.index(name)}]"
            notes.ignore(place, self.fields[name].config, keys, "the reader's extra_params decide")

    def _places(self, header: Sequence[str], where: str) -> Sequence[int | None]:
        """These readers go by the header's names. Only what is read must be there, and `qid` never."""
        if not set(_PAIR) <= set(header):
            return super()._places(header, where)
        if missing := [name for name in self.fields if name not in (*header, QUERY)]:
            raise DataError(f"{where}: the header lacks {missing[0]}.\nFix: give that column this name.")
        return [header.index(name) if name in header else None for name in self.names]

    def _cell(self, name: str, row: Row) -> str:
        if name != _LABEL or self._label_ids is None:
            return super()._cell(name, row)
        if row[name] not in self._label_ids:
            raise ValueError(f"{row[name]!r} is not in {self.params.label_map_config}")
        return str(self._label_ids[row[name]])


@register
class TwoSentClassifyReaderCh(_PairReader):
    """Removes the spaces between words first."""

    def _cell(self, name: str, row: Row) -> str:
        cell = super()._cell(name, row)
        return cell if name == _LABEL else cell.replace(" ", "")


@register
class TwoSentClassifyReaderEn(_PairReader):
    """WordPiece, unless `extra_params.tokenizer` names another."""


@register
class RobertaTwoSentClassifyReaderEn(_PairReader):
    tokenizer_type = "GptBpeTokenizer"


def _read_label_map(path: Path) -> dict[str, int]:
    try:
        return {label: int(index) for label, index in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ConfigError(
            f'{path} is not a label map ({error}).\nFix: write a JSON object such as {{"bad": 0, "good": 1}}.'
        ) from error
