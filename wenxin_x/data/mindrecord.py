"""MindRecord files, in and out. MindSpore works in its own process, since it cannot share Paddle's."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from datasets_cache import Entry, Ragged, Store
from datasets_cache.errors import DamagedEntryError
from datasets_cache.maintenance import list_entries
from wenxin_x.errors import ConfigError, DataError, WenxinXError

if TYPE_CHECKING:
    from wenxin_x.data.prepared import PreparedData

_DESCRIPTION = "dataset.json"
_CHUNK = 1024


@contextmanager
def _mindspore(arguments: list[str | Path], fault: Callable[[str], WenxinXError]) -> Iterator[IO[bytes]]:
    """Run the helper and yield its output. If it fails, raise `fault` of its cause."""
    if importlib.util.find_spec("mindspore") is None:
        raise ConfigError(
            "MindRecord files need MindSpore, which is not installed.\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[mindspore]".'
        )
    # -P: a user's own datasets.py or the like, in the working folder, must not be imported.
    command = [sys.executable, "-P", "-m", "wenxin_x_mindspore.records", *arguments]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
            process.communicate()
        finally:
            process.kill()  # the caller may have stopped early
        if process.returncode < 0:
            raise fault(f"MindSpore was ended by signal {-process.returncode}")
        if process.returncode:
            log.seek(0)
            raise fault(log.read().decode(errors="replace").strip().rpartition("\n")[2])


def read_mindrecord(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Stream the rows of a MindRecord file, and of the other shards of its set, in order.

    Arrays come as lists. A bytes field comes as text if it is UTF-8.
    """
    import pyarrow as pa

    def fault(cause: str) -> DataError:
        return DataError(
            f"{path}: MindSpore cannot read this MindRecord file ({cause}).\n"
            "Fix: copy the file again together with its .db index, or write it again."
        )

    for needed in (Path(path), Path(f"{os.fspath(path)}.db")):
        if not needed.is_file():
            raise fault(f"{needed.name} is missing")
    # A broken stream means that the helper failed, and it knows why.
    with _mindspore(["read", Path(path)], fault) as output, suppress(pa.ArrowInvalid, OSError):
        for batch in pa.ipc.open_stream(output):
            for row in batch.to_pylist():
                yield {name: _text_if_possible(value) for name, value in row.items()}


def _text_if_possible(value: Any) -> Any:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value


def export_files(data: "PreparedData") -> dict[str, str]:
    """Each split's file name. MindSpore refuses some characters in one, and a file without rows."""
    names = [name for name, split in data.splits.items() if split.num_rows]
    return {name: re.sub(r"[^\w.-]", "_", name) + ".mindrecord" for name in names}


def export_rows(data: "PreparedData", split: str) -> Iterator[dict[str, Any]]:
    """The split's rows as they are exported: unpadded NumPy arrays and scalars."""
    size = data.splits[split].num_rows
    for start in range(0, size, _CHUNK):
        count = min(_CHUNK, size - start)
        columns = dict(data.splits[split].take(np.arange(start, start + count)))
        if "pair_ids" not in columns:
            ids = columns["input_ids"]
            columns["attention_mask"] = Ragged(np.ones_like(ids.values), ids.offsets)
        # MindRecord cannot hold an empty array, and an example may have none of the labels.
        if isinstance(labels := columns.get("label"), Ragged):
            columns["label"] = np.zeros((count, len(data.labels)), np.int32)
            columns["label"][np.arange(count).repeat(labels.lengths), labels.values] = 1
        for name, column in columns.items():
            columns[name] = (
                Ragged(_widened(column.values), column.offsets)
                if isinstance(column, Ragged)
                else _widened(column)
            )
        for row in range(count):
            yield {
                name: column.row(row) if isinstance(column, Ragged) else column[row]
                for name, column in columns.items()
            }


def _widened(values: Any) -> Any:
    """MindRecord has no numbers narrower than 32 bits."""
    return values.astype(
        np.promote_types(values.dtype, "f4" if values.dtype.kind == "f" else "i4"), copy=False
    )


def export_mindrecord(entry: Entry, output: str | os.PathLike[str]) -> dict[str, Any]:
    """Write each split of a prepared data set to a new or empty folder, and return its dataset.json.

    The files appear only once MindSpore's `MindDataset` has read every row back equal.
    """
    from wenxin_x.data.prepared import PreparedData

    folder = Path(output)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(
            f"{folder} exists, and an export never overwrites.\nFix: name a new or empty folder."
        )
    # An export leaves the checksums behind, so this is the last chance to notice damage.
    if problems := list_entries(Store(), [str(entry.path)], checksums=True)[0].problems:
        raise DamagedEntryError(entry.path, "; ".join(problems))
    data = PreparedData.open(entry)
    description = {
        "version": 1,
        "name": entry.name,
        "key": entry.key,
        "labels": list(data.labels),
        "padding": {name: data.padding[name] for name in ("side", "pad_id", "pad_type_id", "target_pad_id")},
        "splits": {
            split: {
                "file": file,
                "rows": data.splits[split].num_rows,
                "columns": list(next(export_rows(data, split))),
            }
            for split, file in export_files(data).items()
        },
    }

    def fault(cause: str) -> ConfigError:
        return ConfigError(
            f"{folder}: the MindRecord export failed ({cause}).\n"
            "Fix: check the free space, and that `python -c 'import mindspore'` works."
        )

    partial = folder / ".partial"
    partial.mkdir(parents=True)  # fails for the second of two exports to one folder
    try:
        with _mindspore(["write", entry.path, partial], fault):
            pass
        records = list(partial.iterdir())
        (partial / _DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=2), "utf-8")
        for path in [*records, partial / _DESCRIPTION]:
            shutil.copymode(partial / _DESCRIPTION, path)  # MindSpore closes its files to other users
            path.rename(folder / path.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return description
