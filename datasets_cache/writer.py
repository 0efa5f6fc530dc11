"""Writing an entry into a private folder, in bounded memory."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datasets_cache.manifest import (
    JSON,
    MANIFEST,
    ColumnRecord,
    FileRecord,
    Manifest,
    TableRecord,
    dump_manifest,
    file_sha256,
    slug,
    write_stamp,
)
from datasets_cache.ragged import Ragged

if TYPE_CHECKING:
    import pyarrow as pa

# Small chunks are joined up to this size and large ones cut down to it. It bounds the writer's memory,
# and keeps a shard's 32-bit offsets far from overflowing.
SHARD_BYTES = 8 << 20


def _numpy_to_arrow(values: NDArray[Any]) -> "pa.Array":
    import pyarrow as pa

    if values.ndim > 1:
        items = _numpy_to_arrow(values.reshape(-1, *values.shape[2:]))
        return pa.Array.from_buffers(
            pa.list_(items.type, values.shape[1]), len(values), [None], children=[items]
        )
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    # A copy, since rows wait in memory and the caller may reuse its array. pa.array would import pandas.
    own = values.astype(values.dtype.newbyteorder("="), order="C")
    return pa.Array.from_buffers(pa.from_numpy_dtype(own.dtype), len(own), [None, pa.py_buffer(own)])


def ragged_to_arrow(ragged: Ragged) -> "pa.Array":
    """The same rows as an Arrow list array."""
    import pyarrow as pa

    if len(ragged.values) >= 2**31:
        raise ValueError(
            f"{len(ragged.values):,} values overflow 32-bit offsets; convert fewer rows at a time."
        )
    values = _numpy_to_arrow(ragged.values)
    offsets = pa.py_buffer(ragged.offsets.astype(np.int32))
    return pa.Array.from_buffers(pa.list_(values.type), len(ragged), [None, offsets], children=[values])


def _to_arrow(column: "Ragged | NDArray[Any] | pa.Array") -> "pa.Array":
    if isinstance(column, Ragged):
        return ragged_to_arrow(column)
    return _numpy_to_arrow(column) if isinstance(column, np.ndarray) else column


class _TableWriter:
    def __init__(self, path: Path, schema: "pa.Schema") -> None:
        import pyarrow as pa

        self.path = path
        self.schema = schema
        self.sink = pa.OSFile(os.fsencode(path), "wb")
        self._stream = pa.ipc.new_stream(self.sink, schema)
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def append(self, chunk: "pa.Table") -> None:
        size = chunk.nbytes
        if size > SHARD_BYTES and len(chunk) > 1:
            self.append(chunk.slice(0, len(chunk) // 2))
            self.append(chunk.slice(len(chunk) // 2))
        elif len(chunk):
            # Each chunk costs memory of its own, however few rows it has.
            if self._waiting_bytes + size > SHARD_BYTES or len(self._waiting) >= 4096:
                self._write_shard()
            self._waiting.append(chunk)
            self._waiting_bytes += size

    def _write_shard(self) -> None:
        import pyarrow as pa

        if self._waiting:
            self._stream.write_table(pa.concat_tables(self._waiting).combine_chunks())
        self._waiting, self._waiting_bytes = [], 0

    def finish(self) -> TableRecord:
        import pyarrow as pa

        self._write_shard()
        self._stream.close()
        self.sink.close()
        with pa.memory_map(os.fsencode(self.path)) as file:
            content = file.read_buffer()
            shards = list(pa.ipc.open_stream(content))
            columns = {
                field.name: _locate(field.type, [shard.column(number) for shard in shards], content.address)
                for number, field in enumerate(self.schema)
            }
        return {"file": f"tables/{self.path.name}", "shard_rows": list(map(len, shards)), "columns": columns}


def _locate(kind: "pa.DataType", shards: "list[pa.Array]", base: int) -> ColumnRecord | None:
    """Find a column's buffers in the file mapped at `base`; None unless NumPy alone can read them."""
    from pyarrow import types

    def positions(arrays: "list[pa.Array]") -> list[int]:
        buffers = [array.buffers()[1] for array in arrays]
        return [buffer.address - base if buffer is not None and buffer.size else 0 for buffer in buffers]

    lists = types.is_list(kind) or types.is_large_list(kind)
    vectors = types.is_fixed_size_list(kind)
    item = kind.value_type if lists or vectors else kind
    items = [shard.values for shard in shards] if lists or vectors else shards
    numeric = types.is_integer(item) or types.is_floating(item) or types.is_boolean(item)
    if not numeric or any(array.null_count for array in (*shards, *items)):
        return None
    dtype = f"float{item.bit_width}" if types.is_floating(item) else str(item)
    record: ColumnRecord = {"dtype": dtype, "values": positions(items)}
    if lists:
        record["offsets"] = positions(shards)
        record["offset_dtype"] = "int32" if types.is_list(kind) else "int64"
    if vectors:
        record["width"] = kind.list_size
    return record


class EntryWriter:
    """What a build function fills. Nobody sees any of it until the function has returned.

    The folder `files` is kept with the entry and `scratch` is discarded; `metadata` is a JSON object.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tables: dict[str, _TableWriter] = {}
        self.files = folder / "files"
        self.scratch = folder / "scratch"
        self.metadata: dict[str, JSON] = {}
        for path in (self.files, self.scratch, folder / "tables"):
            path.mkdir()

    def append(self, table: str, columns: "Mapping[str, Ragged | NDArray[Any] | pa.Array]") -> None:
        """Add rows to a table. Its first chunk, which may have no rows, fixes the columns and their types."""
        import pyarrow as pa

        chunk = pa.Table.from_arrays([_to_arrow(column) for column in columns.values()], names=list(columns))
        if table not in self._tables:
            path = self._folder / "tables" / f"{len(self._tables)}-{slug(table)}.arrow"
            self._tables[table] = _TableWriter(path, chunk.schema)
        writer = self._tables[table]
        if set(chunk.column_names) == set(writer.schema.names):
            chunk = chunk.select(writer.schema.names)
        if chunk.schema != writer.schema:
            raise ValueError(
                f"Table {table!r} has the columns\n{writer.schema}\nbut was given\n{chunk.schema}"
            )
        writer.append(chunk)

    def _seal(self, name: str, key: str, recipe: dict[str, JSON], origin: str) -> None:
        """Finish the tables and write the manifest, which makes the folder an entry."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        tables = {table: writer.finish() for table, writer in self._tables.items()}
        files: dict[str, FileRecord] = {}
        for path in sorted(self._folder.rglob("*")):
            if path.is_file():
                record: FileRecord = {"bytes": path.stat().st_size, "sha256": file_sha256(path)}
                files[path.relative_to(self._folder).as_posix()] = record
        manifest = Manifest(
            name=name,
            key=key,
            origin=origin,
            created=time.time_ns(),
            recipe=recipe,
            metadata=self.metadata,
            tables=tables,
            files=files,
        )
        (self._folder / MANIFEST).write_text(dump_manifest(manifest), encoding="utf-8")
        write_stamp(self._folder, "prepared")

    def _close(self) -> None:
        for writer in self._tables.values():
            with suppress(OSError):
                writer.sink.close()
