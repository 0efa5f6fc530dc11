"""wenxin-x cache list, verify and prune."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from datasets_cache import Store
from tests.support import cli, cli_json


def keys(entries):
    return [entry["key"] for entry in entries]


def cached():
    return keys(cli_json("cache", "list")["entries"])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-12] ^= 1
    path.write_bytes(content)


def last_touched(path, days_ago):
    for stamp in ("prepared", "used"):
        (path / stamp).write_text(f"{int((datetime.now() - timedelta(days_ago)).timestamp() * 1e9):020d}\n")


def test_an_absent_cache_is_empty_and_is_not_created(cache_dir):
    cache_dir.rmdir()
    assert cached() == []
    assert cli_json("cache", "verify")["ok"]
    assert cli_json("cache", "prune", "--all")["removed"] == []
    assert not cache_dir.exists()


def test_list_gives_source_size_and_last_use(prepare):
    path = prepare()[0].path
    last_touched(path, days_ago=10)

    def age():
        [entry] = cli_json("cache", "list", "toy")["entries"]
        assert entry["bytes"] == sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        assert (entry["origin"], entry["rows"]) == ("reviews[bold].tsv", {"rows": 2})
        return round((datetime.now(UTC) - datetime.fromisoformat(entry["last_used"])) / timedelta(1))

    assert "reviews[bold].tsv" in cli("cache", "list").stdout
    cli("cache", "verify")
    assert age() == 10
    Store().find("toy")[0].table("rows")
    assert age() == 0


def test_verify_finds_one_changed_bit_and_prune_removes_only_that_entry(prepare):
    sound = prepare(length=1)[0].key
    harmed = prepare(length=2)[0].path
    assert cli("cache", "verify").exit_code == 0
    flip_a_bit(harmed / "tables" / "0-rows.arrow")

    result = cli("cache", "verify", "--json")
    assert result.exit_code == 1
    problems = [entry["problems"] for entry in json.loads(result.stdout)["entries"]]
    assert problems == [["tables/0-rows.arrow does not match its checksum"], []]
    assert "prune --damaged" in cli("cache", "verify").stdout
    assert cli("cache", "verify", sound).exit_code == 0
    cli_json("cache", "prune", "--damaged")
    assert cached() == [sound]


def test_an_entry_without_its_manifest_is_listed_and_pruned(prepare):
    (prepare()[0].path / "manifest.json").unlink()
    assert [entry["status"] for entry in cli_json("cache", "list", "toy")["entries"]] == ["damaged"]
    cli_json("cache", "prune", "--damaged")
    assert cached() == []


def test_prune_during_a_run_spares_that_run(prepare, spawn):
    built = [prepare(length=length)[0].key for length in range(10)]
    reader = spawn("""
        table = Store().get_or_build("toy", {"length": 3}, None)[0].table("rows")
        print("open")
        sys.stdin.readline()
        print(table.take(np.arange(2))["label"], table.shard_paths[0].exists())
    """)
    assert reader.stdout.readline() == "open\n"

    result = cli_json("cache", "prune", "--all")
    assert len(result["removed"]) == 9
    assert keys(result["kept"]) == cached() == [built[3]]
    assert "running process" in result["kept"][0]["reason"]
    assert reader.communicate("\n")[0] == "[7 8] True\n"
    assert keys(cli_json("cache", "prune", "--all")["removed"]) == [built[3]]


@pytest.mark.parametrize(
    ("arguments", "removed"),
    [
        ([], []),
        (["--all"], [3, 2, 1, 0]),
        (["a"], [2, 1, 0]),
        (["--keep", 1], [1, 0]),
        (["--older-than", 25], [1, 0]),
        (["--older-than", 5, "--keep", 2], [0]),
        (["b", "--older-than", 15], []),
    ],
)
def test_prune_deletes_what_meets_every_condition(prepare, arguments, removed):
    paths = [prepare(name, length=length)[0].path for length, name in enumerate("aaab")]
    for path, days in zip(paths, (40, 30, 20, 10), strict=True):
        last_touched(path, days)

    planned = cli_json("cache", "prune", *arguments, "--dry-run")
    assert all(path.exists() for path in paths)
    assert cli_json("cache", "prune", *arguments) == {**planned, "dry_run": False}
    assert [entry["path"] for entry in planned["removed"]] == [str(paths[number]) for number in removed]
    assert [number for number in (3, 2, 1, 0) if not paths[number].exists()] == removed


def test_prune_deletes_nothing_that_is_not_ours(prepare, cache_dir, tmp_path):
    annotated, newer, linked = (prepare(length=length)[0].path for length in range(3))
    (newer / "manifest.json").write_text('{"format": "datasets_cache", "version": 2}')
    outside = shutil.move(linked, tmp_path)
    linked.symlink_to(outside)
    for name in (
        "thesis.txt",
        "entries/mine/a",
        f"entries/a-{'0' * 32}/a",
        "building/a",
        annotated / "notes",
    ):
        (cache_dir / name).parent.mkdir(exist_ok=True)
        (cache_dir / name).write_text("mine")
    before = sorted([*cache_dir.rglob("*"), *tmp_path.rglob("*")])

    for arguments in (["--all"], ["--damaged"], [outside]):
        assert cli_json("cache", "prune", *arguments)["removed"] == []
    assert sorted([*cache_dir.rglob("*"), *tmp_path.rglob("*")]) == before
    assert "such as notes" in cli("cache", "prune", "--all").stdout


def test_mapping_an_entry_in_datasets_neither_damages_nor_pins_it(prepare):
    table = prepare()[0].table("rows")
    doubled = table.dataset().map(lambda row: {"label": row["label"] * 2})
    assert np.array_equal(doubled["label"], [14, 16])
    del table

    assert cli_json("cache", "verify")["ok"]
    assert len(cli_json("cache", "prune", "--all")["removed"]) == 1


@pytest.mark.parametrize("command", ["list", "verify", "prune"])
def test_an_unknown_entry_is_an_error_that_lists_the_names(prepare, command):
    key = prepare()[0].key
    result = cli("cache", command, "toy", "tyo")
    assert result.exit_code == 2
    assert "'tyo'.\nFix: give a key, a path or one of the names toy." in result.stderr
    assert cached() == [key]
