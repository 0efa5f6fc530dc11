"""Reading a table in place.

A table is one Arrow IPC stream, and its shards are the stream's record batches. The manifest says where each
shard's buffers lie, so rows of any shards come out of the mapped file in one NumPy gather, without Arrow.
"""

import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datasets_cache.manifest import ColumnRecord, TableRecord
from datasets_cache.ragged import Ragged

if TYPE_CHECKING:
    import datasets
    import pyarrow as pa

    from datasets_cache.entry import Entry


class _Buffers:
    """One buffer of every shard, addressed as items of the whole file."""

    def __init__(self, mapped: mmap.mmap, dtype: str, positions: list[int]) -> None:
        self._bits = dtype == "bool"  # Arrow packs booleans
        item = np.dtype(np.uint8 if self._bits else dtype)
        self._file = np.frombuffer(mapped, item, len(mapped) // item.itemsize)
        # Arrow aligns buffers to 8 bytes, so each starts on a whole item.
        self.starts = np.array(positions, np.int64) * (8 if self._bits else 1) // item.itemsize

    def read(self, items: NDArray[np.int64]) -> NDArray[Any]:
        if self._bits:
            return np.asarray(self._file.take(items >> 3) >> (items & 7) & 1, bool)
        return self._file.take(items)


class _Column:
    def __init__(self, mapped: mmap.mmap, record: ColumnRecord) -> None:
        self.values = _Buffers(mapped, record["dtype"], record["values"])
        self.width, self._file_bytes = record.get("width"), len(mapped)
        self.offsets = None
        if "offsets" in record:
            self.offsets = _Buffers(mapped, record["offset_dtype"], record["offsets"])

    def take(self, shards: NDArray[np.int64], rows: NDArray[np.int64]) -> Ragged | NDArray[Any]:
        """`rows` count from the start of each one's shard."""
        starts = self.values.starts.take(shards)
        if self.width is not None:
            return self.values.read((starts + rows * self.width)[:, None] + np.arange(self.width))
        if self.offsets is None:
            return self.values.read(starts + rows)
        slots = self.offsets.starts.take(shards) + rows
        begins = self.offsets.read(slots)
        lengths = np.subtract(self.offsets.read(slots + 1), begins, dtype=np.int64)
        if len(rows) and np.maximum.reduce(lengths) > self._file_bytes:
            raise ValueError("A row is longer than its file.")  # before memory is taken for it
        offsets = np.zeros(len(rows) + 1, np.int64)
        np.add.accumulate(lengths, out=offsets[1:])
        items = (starts + begins - offsets[:-1]).repeat(lengths)
        items += np.arange(len(items))
        return Ragged(self.values.read(items), offsets)


class Table:
    """A memory-mapped table of an entry. While it lives, the entry is not pruned."""

    def __init__(self, entry: "Entry", name: str, record: TableRecord, mapped: mmap.mmap) -> None:
        self._entry = entry
        self._name = name
        self._record = record
        self._mapped = mapped
        self._bounds = np.cumsum([0, *record["shard_rows"]], dtype=np.int64)
        self._ends = self._bounds[1:]
        self._columns = {
            name: _Column(mapped, column) for name, column in record["columns"].items() if column
        }

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __repr__(self) -> str:
        return f"<Table {self._name!r}: {len(self):,} rows of {', '.join(self.column_names)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A loader's worker process maps the file again instead of receiving a copy.
        return type(self._entry).table, (self._entry, self._name)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self._record["columns"])

    @property
    def shard_paths(self) -> tuple[Path, ...]:
        """The Arrow IPC stream files that hold the rows, in order."""
        return (self._entry.path / self._record["file"],)

    def take(
        self, indices: NDArray[Any], columns: Iterable[str] | None = None
    ) -> dict[str, Ragged | NDArray[Any]]:
        """Copy out rows in any order. `columns` defaults to all that hold numbers or lists of them."""
        indices = np.asarray(indices)
        if indices.ndim != 1 or (indices.dtype.kind not in "iu" and len(indices)):
            raise TypeError(
                f"Row numbers must be a flat array of integers, not {indices.ndim}-D {indices.dtype}."
            )
        indices = indices.astype(np.int64, copy=False)
        # Seen as unsigned, a negative number is too large, so one pass checks both ends.
        if len(indices) and np.maximum.reduce(indices.view(np.uint64)) >= len(self):
            raise IndexError(f"Rows {indices.min()} to {indices.max()} were asked of {self!r}.")
        shards = self._ends.searchsorted(indices, "right")
        rows = indices - self._bounds.take(shards)
        names = self._columns if columns is None else columns
        try:
            return {name: self._column(name).take(shards, rows) for name in names}
        except (IndexError, ValueError, MemoryError):
            self._entry.verify()  # damaged offsets are the likely cause
            raise

    def lengths(self, column: str) -> NDArray[np.int64]:
        """The length of every row of a list column; its values are not read."""
        offsets = self._column(column).offsets
        if offsets is None:
            raise TypeError(f"Column {column!r} of {self!r} does not hold lists.")
        lengths = np.empty(len(self), np.int64)
        for start, first, end in zip(offsets.starts, self._bounds[:-1], self._ends, strict=True):
            lengths[first:end] = np.diff(offsets.read(np.arange(start, start + end - first + 1)))
        return lengths

    def arrow(self) -> "pa.Table":
        """All columns, text included, without a copy."""
        import pyarrow as pa

        try:
            return pa.ipc.open_stream(pa.py_buffer(self._mapped)).read_all()
        except (pa.ArrowException, OSError):
            self._entry.verify()
            raise

    def dataset(self) -> "datasets.Dataset":
        """The table as a memory-mapped Hugging Face data set."""
        import datasets

        return datasets.Dataset.from_file(str(self.shard_paths[0]))

    def _column(self, name: str) -> _Column:
        if name in self._columns:
            return self._columns[name]
        if name in self.column_names:
            raise TypeError(f"Column {name!r} of {self!r} is not all numbers; read it through arrow().")
        raise KeyError(f"No column {name!r} in {self!r}.")
