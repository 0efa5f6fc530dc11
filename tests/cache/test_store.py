"""Keys, reasons for rebuilding, damage and finding entries."""

import json
import os
import shutil

import numpy as np
import pytest

from datasets_cache import CacheError, Store


@pytest.fixture(autouse=True)
def _log(caplog):
    caplog.set_level("INFO", "datasets_cache")


def labels(entry):
    return entry.table("rows").take(np.arange(2))["label"].tolist()


def must_not_build(writer):
    raise AssertionError("built again")


def test_a_moved_cache_hits_whatever_the_origin_or_the_order_of_the_recipe(prepare, cache_dir, tmp_path):
    key = prepare(length=8, columns=("a", "b"))[0].key
    moved = shutil.move(cache_dir, tmp_path / "别处 cache")

    entry, hit = Store(moved).get_or_build("toy", {"columns": ["a", "b"], "length": 8}, must_not_build)
    assert (hit, entry.key, labels(entry)) == (True, key, [7, 8])
    assert (entry.files / "vocab.txt").read_text(encoding="utf-8") == "好\n差\n"


def test_a_new_process_hits_and_reads_with_numpy_alone(prepare, run):
    prepare(length=8, tokenizer="raw")
    code = """
        entry, hit = Store().get_or_build("toy", {"tokenizer": "raw", "length": 8}, None)
        print(hit, entry.table("rows").take(np.array([1, 0]))["ids"].values.tolist())
        print(sorted({"pyarrow", "pandas", "datasets", "asyncio", "wenxin_x"} & set(sys.modules)))
    """
    assert run(code, PYTHONHASHSEED="123").splitlines() == ["True [3, 1, 2]", "[]"]


def test_every_change_of_name_or_recipe_gives_another_entry(prepare):
    built = [prepare(x=value) for value in (1, "1", 1.5, True, None, [1])]
    built += [prepare(), prepare("a/b"), prepare("a.b"), prepare("../评论")]
    assert not any(hit for _, hit in built)
    assert len({entry.key for entry in Store().find()}) == len(built)


def test_a_rebuild_names_what_differs_from_the_nearest_entry(prepare, caplog):
    nearest, _ = prepare(cleaner="a" * 64, length=8, tokenizer="raw")
    prepare(cleaner="c" * 64, length=16, tokenizer="spacy")
    assert "not in the cache yet" in caplog.messages[0]

    prepare(cleaner="b" * 64, length=8, tokenizer="raw")
    assert caplog.messages[-1].endswith(f"differs from entry {nearest.key[:12]} in cleaner.")
    prepare(cleaner="b" * 64, length=9, tokenizer="raw")
    assert caplog.messages[-1].endswith("in length (8 before, 9 now).")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), FileNotFoundError(2, "no source"), ValueError()])
def test_a_failed_build_leaves_nothing_and_its_error_passes_through(cache_dir, fault):
    def build(writer):
        writer.append("rows", {"label": np.arange(3)})
        assert Store().find() == []
        raise fault

    with pytest.raises(type(fault)):
        Store().get_or_build("toy", {}, build)
    assert sorted(path.name for path in cache_dir.rglob("*")) == ["building", "entries"]


def test_metadata_is_kept_and_scratch_is_not():
    def build(writer):
        writer.metadata["labels"] = {2: "好", 10: "差"}
        (writer.scratch / "spill").write_text("x")

    entry, _ = Store().get_or_build("toy", {}, build)
    assert entry.metadata == {"labels": {"2": "好", "10": "差"}}
    assert not list(entry.path.rglob("spill"))


def edit_manifest(path):
    path.write_text(path.read_text().replace('"shard_rows": [2]', '"shard_rows": [1]'))


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("tables/0-rows.arrow", lambda path: os.truncate(path, 100)),
        ("tables/0-rows.arrow", os.unlink),
        ("files/vocab.txt", lambda path: path.write_text("")),
        ("manifest.json", lambda path: os.truncate(path, 100)),
        ("manifest.json", lambda path: path.write_text("[]")),
        ("manifest.json", edit_manifest),
        ("manifest.json", os.unlink),
    ],
)
def test_damage_is_named_on_opening_and_repaired_by_preparing(prepare, caplog, name, harm):
    path = prepare()[0].path
    (path / "notes.txt").write_text("mine")
    harm(path / name)
    with pytest.raises(CacheError, match=rf"(?s)damaged \({name}.*Fix:"):
        Store().find("toy")

    entry, hit = prepare()
    assert (hit, labels(entry)) == (False, [7, 8])
    assert f"damaged ({name}" in caplog.messages[-1]
    assert (path / "notes.txt").read_text() == "mine"


def test_an_older_entry_never_stands_in_for_a_damaged_one(prepare):
    prepare(length=1)
    (prepare(length=2)[0].files / "vocab.txt").unlink()
    with pytest.raises(CacheError, match="damaged"):
        Store().find("toy")

    prepare(length=1)
    assert [entry.recipe for entry in Store().find("toy")] == [{"length": 1}]


def test_entries_are_found_by_name_key_or_path_and_a_hit_comes_first(prepare, tmp_path):
    first, second, other = prepare(length=1)[0], prepare(length=2)[0], prepare("other")[0]

    def keys(selector):
        return [entry.key for entry in Store().find(selector)]

    assert keys(None) == [other.key, second.key, first.key]
    prepare(length=1)
    assert keys("toy") == [first.key, second.key]
    assert keys(second.key) == keys(second.key[:6]) == keys(f"{second.path}/") == [second.key]
    assert keys(shutil.copytree(other.path, tmp_path / "sent by a colleague")) == [other.key]
    assert keys("nothing") == keys("") == keys(first.key[:2]) == keys(tmp_path) == []


def test_a_newer_format_is_refused_and_left_alone(prepare):
    manifest = prepare()[0].path / "manifest.json"
    newer = json.dumps({"format": "datasets_cache", "version": 2})
    manifest.write_text(newer)
    for attempt in (prepare, Store().find):
        with pytest.raises(CacheError, match=r"(?s)format version 2.*Fix: upgrade"):
            attempt()
    assert manifest.read_text() == newer


def test_an_entry_in_use_outlives_its_folder_and_an_unread_one_says_it_is_gone(prepare):
    in_use, _ = prepare()
    labels(in_use)
    unread = Store().find()[0]
    shutil.rmtree(in_use.path)
    prepare()

    assert labels(in_use) == [7, 8]
    with pytest.raises(CacheError, match="after it was opened"):
        unread.table("rows")


def test_a_cache_path_that_is_a_file_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file")
    for attempt in (store.find, lambda: store.get_or_build("toy", {}, must_not_build)):
        with pytest.raises(CacheError, match="Fix: set WENXIN_X_CACHE"):
            attempt()
