"""Writes a cache entry as MindRecord files."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datasets_cache import Entry, Ragged, Store
from datasets_cache.errors import DamagedEntryError
from datasets_cache.maintenance import list_entries
from datasets_cache.publishing import publish
from wenxin_x.data.mindrecord.reading import run_mindspore
from wenxin_x.errors import ConfigError

if TYPE_CHECKING:
    from wenxin_x.data.prepared import PreparedData

_DESCRIPTION = "dataset.json"
_CHUNK = 1024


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
    data = PreparedData(entry)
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
        list(run_mindspore("write", fault, entry=str(entry.path), folder=str(partial)))
        records = list(partial.iterdir())
        (partial / _DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=2), "utf-8")
        for path in [*records, partial / _DESCRIPTION]:
            shutil.copymode(partial / _DESCRIPTION, path)  # MindSpore closes its files to other users
            publish(path, folder / path.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return description
