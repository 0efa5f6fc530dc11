"""The process that wenxin_x.data.mindrecord starts to read or write MindRecord files.

    python -m wenxin_x_mindspore.records read FILE            rows go to standard output, as an Arrow stream
    python -m wenxin_x_mindspore.records write ENTRY FOLDER   one file for each split

On failure, the cause is the last line of standard error.
"""

import os
import sys
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from datasets_cache import Entry
from wenxin_x.data.mindrecord.export import export_files, export_rows
from wenxin_x.data.prepared import PreparedData

_CHUNK = 1024


def _chunks(rows: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    return iter(lambda: list(islice(rows, _CHUNK)), [])


def read(path: str, output: BinaryIO) -> None:
    # Not MindDataset, which turns an empty array into an arbitrary number.
    from mindspore.mindrecord import FileReader

    reader = FileReader(path, num_consumer=1)
    types = {}
    for name, field in reader.schema().items():
        types[name] = pa.binary() if field["type"] == "bytes" else pa.type_for_alias(field["type"])
        for _ in field.get("shape", ()):
            types[name] = pa.list_(types[name])
    schema = pa.schema(types)
    with pa.ipc.new_stream(output, schema) as stream:
        count = 0
        for chunk in _chunks(reader.get_next()):
            rows = [{name: _plain(value, types[name]) for name, value in row.items()} for row in chunk]
            stream.write_batch(pa.RecordBatch.from_pylist(rows, schema))
            count += len(rows)
    if count != reader.len():
        raise ValueError(f"its index lists {reader.len():,} rows, but {count:,} could be read")
    reader.close()


def _plain(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, bytes) and not pa.types.is_binary(kind):
        # A number declared with the shape [] is left undecoded.
        return np.frombuffer(value, kind.to_pandas_dtype())[0].item()
    return value.tolist() if isinstance(value, np.ndarray) else value


def write(entry: str, folder: str) -> None:
    """Write each split, then read it back: FileWriter drops a row that it dislikes with only a warning."""
    from mindspore.dataset import MindDataset
    from mindspore.mindrecord import FileWriter

    data = PreparedData.open(Entry(entry))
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


def _cause(error: Exception) -> str:
    """MindSpore wraps a message in banners and a C++ stack."""
    message = str(error).partition("- C++ Call Stack")[0].rpartition("Error Message:")[2]
    return " ".join(word for word in message.split() if word.strip("-")) or type(error).__name__


def main(action: str, *paths: str) -> None:
    # Keep standard output for rows, whatever MindSpore prints.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        if action == "read":
            read(paths[0], output)
        else:
            write(*paths)
        output.close()
    except Exception as error:
        print(f"\n{_cause(error)}", file=sys.stderr, flush=True)
        os._exit(1)  # MindSpore's own threads may hang, or log more, at a normal exit after a fault


if __name__ == "__main__":
    main(*sys.argv[1:])
