"""Reads and writes MindRecord files, in the process that `wenxin_x.data.mindrecord` starts."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import Entry
from wenxin_x._support.processes import send
from wenxin_x.data.mindrecord.export import export_files, export_rows
from wenxin_x.data.prepared import PreparedData

_CHUNK = 1024


def _chunks(rows: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    return iter(lambda: list(islice(rows, _CHUNK)), [])


def read(path: str) -> None:
    # Not MindDataset, which turns an empty array into an arbitrary number.
    from mindspore.mindrecord import FileReader

    reader, count = FileReader(path, num_consumer=1), 0
    types = {name: field["type"] for name, field in reader.schema().items()}
    for chunk in _chunks(reader.get_next()):
        send([{name: _plain(value, types[name]) for name, value in row.items()} for row in chunk])
        count += len(chunk)
    if count != reader.len():
        raise ValueError(f"its index lists {reader.len():,} rows, but {count:,} could be read")
    reader.close()


def _plain(value: Any, kind: str) -> Any:
    if isinstance(value, bytes):  # a number declared with the shape [] is left undecoded too
        return {"bytes": value.hex()} if kind == "bytes" else np.frombuffer(value, kind)[0].item()
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write(entry: str, folder: str) -> None:
    """Write each split, then read it back: FileWriter drops a row that it dislikes with only a warning."""
    from mindspore.dataset import MindDataset
    from mindspore.mindrecord import FileWriter

    data = PreparedData(Entry(entry))
    for split, file_name in export_files(data).items():
        path = str(Path(folder, file_name))
        writer = FileWriter(path)
        # A file is padded to whole pages; the defaults make the smallest 48 MB. One row must fit a page.
        writer.set_header_size(1 << 22)
        writer.set_page_size(1 << 22)
        first = next(export_rows(data, split))
        writer.add_schema(
            {
                name: {"type": value.dtype.name, **({"shape": [-1]} if value.ndim else {})}
                for name, value in first.items()
            }
        )
        for chunk in _chunks(export_rows(data, split)):
            writer.write_raw_data(chunk)
        writer.commit()

        stored = MindDataset(path, shuffle=False, num_parallel_workers=1)
        pairs = zip_longest(export_rows(data, split), stored.create_dict_iterator(1, output_numpy=True))
        for number, (row, copy) in enumerate(pairs):
            if not (row and copy and all(np.array_equal(value, copy[name]) for name, value in row.items())):
                raise ValueError(f"row {number} of {split} reads back differently")
