"""version1/ is a cache as the first release wrote it. Never regenerate it: every release must open it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa

from datasets_cache import Ragged, Store
from datasets_cache.maintenance import list_entries

FROZEN = Path(__file__).parent / "version1"
KEY = "82ecafe20f8130a89a8b61a49fb74321"
RECIPE = {"length": 8, "columns": {"text": "正文"}}


def build(writer):
    columns = {
        "ids": Ragged.from_lists([[101, 7, 102], [], [5]]),
        "score": np.array([0.5, 1, -2], np.float32),
        "flag": np.array([True, False, True]),
        "pair": np.arange(6).reshape(3, 2),
        "text": pa.array(["好", "", "差"]),
    }
    writer.append("train/rows", columns)
    (writer.files / "vocab.txt").write_bytes("好\n差\n".encode())
    writer.metadata["labels"] = ["差", "好"]


def test_a_version_1_cache_still_hits_and_reads(tmp_path):
    store = Store(shutil.copytree(FROZEN, tmp_path / "cache"))
    entry, hit = store.get_or_build("toy", RECIPE, build)

    assert (hit, entry.key, entry.origin, entry.metadata) == (
        True,
        KEY,
        "generated",
        {"labels": ["差", "好"]},
    )
    assert (entry.files / "vocab.txt").read_text(encoding="utf-8") == "好\n差\n"
    table = entry.table("train/rows")
    taken = table.take(np.array([2, 1, 0]))
    assert taken.pop("ids").padded(0).tolist() == [[5, 0, 0], [0, 0, 0], [101, 7, 102]]
    assert {name: column.tolist() for name, column in taken.items()} == {
        "score": [-2, 1, 0.5],
        "flag": [True, False, True],
        "pair": [[4, 5], [2, 3], [0, 1]],
    }
    assert table.arrow()["text"].to_pylist() == ["好", "", "差"]
    assert [info.status for info in list_entries(store, checksums=True)] == ["ok"]


def test_what_is_written_as_version_1_has_the_layout_of_version_1():
    def outline(value):
        return {name: outline(inner) for name, inner in value.items()} if type(value) is dict else type(value)

    def layout(folder):
        document = json.loads((folder / "manifest.json").read_text())
        names = sorted(str(path.relative_to(folder.parents[1])) for path in folder.rglob("*"))
        return document["format"], document["version"], outline(document), names

    entry, _ = Store().get_or_build("toy", RECIPE, build)
    assert layout(entry.path) == layout(FROZEN / "entries" / f"toy-{KEY}")
