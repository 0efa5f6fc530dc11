"""A config's field readers as a model's tokenizer, so that a saved model needs no config to read text."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.files import read_json, write_json
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.text import file_digest
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Rows
from wenxin_x.data.task import TaskInfo
from wenxin_x.data.tokenizers.base import Spans, Tokenizer, digest_of
from wenxin_x.errors import ConfigError
from wenxin_x.wenxin.check_readers import build_reader
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.design import NAME, TEXT_COLUMNS, ConfigArchitecture, Design
from wenxin_x.wenxin.entry import names_a_file
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import is_built_in
from wenxin_x.wenxin.scoring import PPL, metric_names
from wenxin_x.wenxin.senta.scoring import METRIC_KEY, REPORTED
from wenxin_x.wenxin.splits import model_rows, text_fields
from wenxin_x.wenxin.tally import Tally

FORMAT_VERSION = 1
READERS_FILE, _FILES = "wenxin_readers.json", "wenxin_files"
_NAMING_FILES = ("vocab_path", "params", "extra_params")  # keys under which a string may be a path


def _with_files(value: Any, change: Callable[[Any], Any], *, inside: bool = False) -> Any:
    """Return a reader's section with `change` applied to each value that may name a file."""
    if isinstance(value, list):
        return [_with_files(item, change, inside=inside) for item in value]
    if isinstance(value, dict) and _FILES not in value:
        return {
            key: _with_files(item, change, inside=inside or key in _NAMING_FILES)
            for key, item in value.items()
        }
    return change(value) if inside else value


class ReaderTokenizer(Tokenizer):
    """`sections` are the readers' parts of a config, and `entries` their cache keys; both by split."""

    pretrained = False

    def __init__(
        self,
        design: Design,
        sections: Mapping[str, Any],
        encoding: str,
        entries: Mapping[str, str] | None = None,
    ) -> None:
        self.design, self.sections, self.encoding, self.entries = design, sections, encoding, entries or {}
        self.labels, self._split = design.heads[0].labels, next(iter(sections))
        self._reader = self.reader(self._split)
        # Training takes the texts in their order, and a predict_reader by their names.
        by_name = design.specials != 3 and set(design.texts) <= set(self._reader.texts)
        self.texts = (
            [*design.texts, *text_fields(design, self._reader)[2:]] if by_name else self._reader.texts
        )
        self.first = self._reader.fields[self.texts[0]]
        self.name, self.vocab_size, self.pad_id = design.type, design.vocab_size, design.pad_id
        self.unk_id, self.eos_id, self.gives_type_ids = design.pad_id, None, design.specials == 3
        self.max_length = min(
            self.first.config.max_seq_len, ConfigArchitecture().longest_row(design) or sys.maxsize
        )
        self._files: dict[str, bytes] = {}  # read now, so that every step's folder gets the same
        self._stored = _with_files(
            {
                name: {**each, "config": {**each["config"], "data_path": "."}}
                for name, each in sections.items()
            },
            self._keep,
        )

    def _keep(self, value: Any) -> Any:
        if not names_a_file(value):
            return value
        name = file_digest(Path(value))[:16] + Path(value).suffix
        self._files[name] = Path(value).read_bytes()
        return {_FILES: name}

    def reader(
        self, split: str, data_path: str | None = None, encoding: str | None = None
    ) -> BasicDataSetReader:
        section = self.sections[split]
        if data_path:
            section = {**section, "config": {**section["config"], "data_path": data_path}}
        notes, name = ConfigNotes("The model's reader"), f"{split}_reader"
        reader = build_reader(notes, {"dataset_reader": {name: section}}, name, encoding or self.encoding)
        notes.raise_faults(
            "if the model has classes of your own, load them with --plugin, or in Python import them; such a "
            "model runs without --workers. Otherwise copy the whole model folder again."
        )
        assert reader is not None
        return reader

    def task(self) -> TaskInfo:
        columns = dict(zip(("text", "text_pair"), self.texts, strict=False))
        # A reader's own fields are not its files' columns.
        named = columns | {"column_names": "\t".join(self._reader.names)}
        if self._reader.params_type:
            named = dict(zip(columns, self.design.settings.get("columns", ()), strict=False))
        senta = self.design.settings.get(METRIC_KEY)
        usual = metric_names(self.design.heads) if self.design.settings.get("do_dec", True) else (PPL,)
        return TaskInfo(
            name=self.design.type,
            family=NAME,
            metrics=REPORTED[senta] if senta else usual,
            columns=named,
            details={"heads": [asdict(head) for head in self.design.heads]}
            | ({METRIC_KEY: senta} if senta else {}),
        )

    def preprocessor(self) -> Preprocessor:
        return Preprocessor(family=NAME, tokenizer=self, labels=self.labels, max_length=self.max_length)

    def rows(self, examples: Sequence[Example]) -> Rows:
        given = [
            [text for text in (each.text, each.text_pair, each.text_negative) if text is not None]
            for each in examples
        ]
        names = self.texts[: len(given[0])]
        block = [
            (each.line, dict(zip(names, texts, strict=False)))
            for each, texts in zip(examples, given, strict=True)
        ]
        columns: dict[str, Ragged] = {}
        for name in names[:1] if self.gives_type_ids else names:
            columns |= self._reader._encode(name, Path(examples[0].file), block, Tally())
        rows = dict(model_rows(self.design, columns, names))
        self.design.check(rows, lambda row: f"{examples[row].file}:{examples[row].line}")
        return rows | self._uncut_lengths(rows, given)

    def _uncut_lengths(self, rows: Rows, given: Sequence[Sequence[str]]) -> dict[str, Any]:
        lengths = {}
        for number, column in enumerate(name for name in TEXT_COLUMNS if name in rows):
            field, whole = self._reader.fields[self.texts[number]], rows[column].lengths.copy()
            for row in np.flatnonzero(whole >= field.config.max_seq_len - 1).tolist():  # it may have been cut
                texts = given[row] if self.gives_type_ids else [given[row][number]]
                whole[row] = field.uncut_length(texts)
            lengths[column.replace("_ids", "_length")] = whole
        return lengths

    def ids(self, texts: Sequence[str]) -> Ragged:
        return Ragged.from_lists([self.first.to_ids(text) for text in texts])

    word_ids = ids  # type: ignore[assignment]

    def spans(self, texts: Sequence[str]) -> Spans:
        raise NotImplementedError("Wenxin's tokenizers give no offsets")

    def decode(self, ids: Iterable[int]) -> str:
        if words := self.first.tokenizer:
            return words.split_char.join(words.convert_ids_to_tokens(ids))
        return " ".join(map(str, ids))

    @property
    def digest(self) -> str:
        return digest_of(self._stored)

    def _replaceable(self) -> list[str]:
        """Return the built-in classes in use whose names a user's own could have had."""
        fields = self._reader.fields.values()
        parts = [self._reader, *(each.tokenizer for each in fields if each.tokenizer)]
        return sorted({type(each).__name__ for each in parts if each.replaceable and is_built_in(type(each))})

    def save(self, folder: Path) -> None:
        (folder / _FILES).mkdir(exist_ok=True)
        for name, content in self._files.items():
            (folder / _FILES / name).write_bytes(content)
        stored: dict[str, Any] = {
            "sections": self._stored,
            "encoding": self.encoding,
            "entries": self.entries,
        }
        stored |= {"built_in": names} if (names := self._replaceable()) else {}
        write_json(folder / READERS_FILE, {"format_version": FORMAT_VERSION, **stored})
        self.design.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "ReaderTokenizer":
        def found(value: Any) -> Any:
            return (
                str((folder / _FILES / Path(value[_FILES]).name).absolute())
                if isinstance(value, dict)
                else value
            )

        stored = read_json(folder / READERS_FILE, newest_version=FORMAT_VERSION)
        loaded = cls(
            Design.load(folder), _with_files(stored["sections"], found), stored["encoding"], stored["entries"]
        )
        if own := [name for name in loaded._replaceable() if name not in stored.get("built_in", ())]:
            raise ConfigError(
                f"{folder} was trained with a class of your own called {own[0]}, and not the built-in one.\n"
                "Fix: load yours with --plugin, or in Python import it."
            )
        return loaded
