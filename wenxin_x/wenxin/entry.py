"""A reader's rows in the cache. Padding, order and batch size are read-time choices, as for any data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np

from datasets_cache import Entry, EntryWriter, Store
from wenxin_x.data.formats.code import code_fingerprint
from wenxin_x.data.formats.text import file_digest
from wenxin_x.data.rows import Rows
from wenxin_x.data.split_info import WENXIN_ENTRY
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import DataError
from wenxin_x.networks import Indices
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.readers import BasicDataSetReader, Row
from wenxin_x.wenxin.registry import is_built_in
from wenxin_x.wenxin.tally import Tally

# Raise it with any change to the tables, or to the values that tokenizers and field readers give.
LAYOUT_VERSION = 1
_STORED_KEYS = {"data_type", "need_convert", "max_seq_len", "truncation_type", "num_labels"}


class StoredRows:
    def __init__(self, entry: Entry, hit: bool, files: Sequence[object]) -> None:
        if hit:
            entry.verify()
        metadata: dict[str, Any] = entry.metadata
        self.key, self.hit, self.tally = entry.key, hit, Tally(**metadata["tally"])
        self.files, self._rows = files, entry.table("rows")
        self._places, self._cells = entry.table("places"), entry.table("cells")

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: Indices) -> Rows:
        return self._rows.take(indices)

    def examples(self, indices: Indices) -> list[Row]:
        return list(self._cells.arrow().take(indices).to_pylist())

    def places(self, indices: Indices) -> list[tuple[str, int]]:
        found: Any = self._places.take(indices)
        return [
            (str(self.files[file]), line)
            for file, line in zip(found["file"], found["line"].tolist(), strict=True)
        ]


def open_entry(entry: Entry) -> StoredRows:
    """Without its reader. The entry records only where its files lay."""
    count = len(cast(Any, entry.metadata)["tally"]["file_rows"])
    return StoredRows(entry, True, [f"{entry.origin} (file {number + 1})" for number in range(count)])


def store_rows(reader: BasicDataSetReader) -> StoredRows:
    """Find or build the entry. A hit gives the same warnings as a build."""
    recipe = _recipe(reader)

    def build(writer: EntryWriter) -> None:
        import pyarrow as pa

        tally = Tally()
        for file, lines, examples, columns in reader.chunks(tally):
            writer.append("rows", columns)
            writer.append("places", {"file": np.full(len(lines), file), "line": np.array(lines)})
            cells = {name: pa.array([row[name] for row in examples], pa.string()) for name in reader.names}
            writer.append("cells", cells)
        if recipe["files"] != list(map(file_digest, reader.files)):
            raise DataError(
                f"{reader.config.data_path} changed while it was being read, so nothing was cached.\n"
                "Fix: wait until it is completely written, then run again."
            )
        # Earlier releases may share the cache, and know no remarks.
        writer.metadata["tally"] = {
            name: value for name, value in asdict(tally).items() if value or name != "remarks"
        }

    origin = str(Path(reader.config.data_path).resolve())
    stored = StoredRows(*Store().get_or_build(WENXIN_ENTRY, recipe, build, origin=origin), reader.files)
    reader.report(stored.tally)
    return stored


def _recipe(reader: BasicDataSetReader) -> dict[str, Any]:
    given = reader.config.extra_params
    params = {key: value for key, value in given.items() if key not in reader.read_time_params}
    return {
        "wenxin_layout_version": LAYOUT_VERSION,
        "files": list(map(file_digest, reader.files)),
        "encoding": reader.encoding,
        "reader": _class_key(reader, params),
        "columns": reader.names,
        **{f"field {name}": digest_of(_field_key(field)) for name, field in reader.fields.items()},
    }


def _field_key(field: FieldReader) -> list[Any]:
    config = field.config
    vocabulary = Path(config.vocab_path)
    return [
        _class_key(field, config.extra_params),
        config.model_dump(mode="json", include=_STORED_KEYS),
        vocabulary.is_file() and file_digest(vocabulary),
        config.tokenizer and [config.tokenizer.split_char, config.tokenizer.unk_token],
        field.tokenizer and _class_key(field.tokenizer, field.tokenizer.params),
    ]


def _class_key(component: object, settings: Mapping[str, Any]) -> list[Any]:
    """A user's class counts by its code, and a setting that names a file by that file's bytes."""
    kind = type(component)
    return [
        kind.__name__ if is_built_in(kind) else code_fingerprint(kind),
        {key: file_digest(Path(value)) if names_a_file(value) else value for key, value in settings.items()},
    ]


def names_a_file(value: object) -> bool:
    try:
        return isinstance(value, str) and Path(value).is_file()
    except OSError:  # such as a text too long to be a name
        return False
