"""Real processes that race, die, run out of room or may not write."""

import errno
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from datasets_cache import CacheError, Store
from datasets_cache.maintenance import list_entries, prune

# Writes half its rows, then waits for a line on its input.
BUILDER = """
    def build(writer):
        writer.append("rows", {"label": np.arange(2_000_000)})
        if os.environ.get("FORK") and os.fork() == 0:
            sys.stdin.readline()
            os._exit(0)
        print("halfway")
        sys.stdin.readline()
        writer.append("rows", {"label": np.arange(5)})

    entry, hit = Store().get_or_build("toy", {}, build)
    print("hit" if hit else "built", len(entry.table("rows")))
"""


def wait_for(process, start):
    assert any(line.startswith(start) for line in iter(process.stdout.readline, "")), f"never said {start}"


def outcomes(processes):
    for process in processes:
        process.stdin.close()
    return sorted(process.stdout.read().splitlines()[-1] for process in processes)


@pytest.mark.parametrize("killed", [False, True])
def test_of_four_builders_one_builds_and_the_others_wait(spawn, cache_dir, killed):
    first = spawn(BUILDER, FORK="a worker that outlives its parent")
    wait_for(first, "halfway")
    others = [spawn(BUILDER) for _ in range(3)]
    for process in others:
        wait_for(process, "Waiting for another process that is building toy")
    assert Store().find() == []

    if killed:
        first.kill()
    finished = others if killed else [first, *others]
    assert outcomes(finished) == ["built 2000005"] + ["hit 2000005"] * (len(finished) - 1)
    assert [info.status for info in list_entries(Store(), checksums=True)] == ["ok"]
    assert list((cache_dir / "building").iterdir()) == []


def test_prune_clears_a_dead_builder_and_spares_a_live_one(spawn, cache_dir):
    dead, live = spawn(BUILDER.replace("toy", "dead")), spawn(BUILDER)
    wait_for(dead, "halfway")
    wait_for(live, "halfway")
    dead.kill()
    dead.wait()

    before = sorted(cache_dir.rglob("*"))
    planned = prune(Store(), everything=True, dry_run=True)
    assert sorted(cache_dir.rglob("*")) == before
    assert len(planned.leftovers) == 1
    assert planned.bytes > 1_000_000
    assert prune(Store(), everything=True) == planned
    assert outcomes([live]) == ["built 2000005"]
    assert list((cache_dir / "building").iterdir()) == []


@pytest.mark.parametrize("rows", [500_000, 5_000_000], ids=["while sealing", "while appending"])
def test_running_out_of_room_is_a_clear_error_and_loses_nothing(prepare, run, cache_dir, rows):
    prepare()
    output = run(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        columns = {{"label": np.arange({rows})}}
        try:
            Store().get_or_build("big", {{}}, lambda writer: writer.append("rows", columns))
        except CacheError as error:
            print(error)
    """)
    assert "Fix: free some space" in output
    assert [(info.name, info.status) for info in list_entries(Store(), checksums=True)] == [("toy", "ok")]
    assert list((cache_dir / "building").iterdir()) == []


def test_a_full_disk_met_by_the_build_function_is_the_same_error():
    def build(writer):
        raise OSError(errno.ENOSPC, "full")

    with pytest.raises(CacheError, match=r"(?s)No space left.*Fix: free some space"):
        Store().get_or_build("toy", {}, build)


@pytest.fixture
def _no_locks(monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.usefixtures("_no_locks")
def test_without_locks_racing_builders_agree_on_the_first_entry(prepare, cache_dir):
    def overtaken(writer):
        writer.append("rows", {"label": np.array([0, 0])})
        prepare()
        assert prune(Store()).leftovers == {}

    entry, _ = Store().get_or_build("toy", {}, overtaken)
    assert entry.table("rows").take(np.arange(2))["label"].tolist() == [7, 8]
    assert prepare()[1]
    assert list((cache_dir / "building").iterdir()) == []
    [(_, reason)] = prune(Store(), everything=True).kept
    assert "no locks" in reason


def test_a_builder_without_locks_counts_as_dead_after_a_silent_day(spawn, cache_dir):
    no_locks = """
    import errno, fcntl
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")
    fcntl.flock = flock
    """
    builder = spawn(no_locks + BUILDER)
    wait_for(builder, "halfway")
    assert prune(Store()).leftovers == {}

    builder.kill()
    builder.wait()
    for path in cache_dir.rglob("*"):
        os.utime(path, (0, 0))
    assert len(prune(Store()).leftovers) == 1
    assert list((cache_dir / "building").iterdir()) == []


def test_a_read_only_cache_is_read_and_a_miss_says_why_it_cannot_build(prepare, run, cache_dir):
    prepare()
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(cache_dir, folder, dirs_exist_ok=True)
        for path in [*Path(folder).rglob("*"), Path(folder)]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        code = """
            from datasets_cache.maintenance import list_entries, prune
            if os.getuid() == 0:  # root ignores permissions
                os.setgroups([]), os.setgid(65534), os.setuid(65534)
            entry, hit = Store().get_or_build("toy", {}, None)
            print(hit, Store().find("toy")[0].table("rows").take(np.arange(2))["label"])
            print(list_entries(Store(), checksums=True)[0].status, prune(Store(), everything=True).kept[0][1])
            try:
                Store().get_or_build("toy", {"length": 8}, None)
            except CacheError as error:
                print(error)
        """
        lines = run(code, WENXIN_X_CACHE=folder).splitlines()
    assert lines[:2] == ["True [7 8]", "ok it cannot be deleted (Permission denied)"]
    assert "cannot write to the cache (Permission denied)" in lines[2]
    assert lines[3].startswith("Fix: set WENXIN_X_CACHE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_five_million_rows_are_written_and_read_in_flat_memory(run):
    output = run("""
        import re
        import pyarrow
        from datasets_cache import Ragged

        def private_megabytes():
            return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024

        sizes = [private_megabytes()]

        def build(writer):
            for start in range(0, 5_000_000, 20_000):
                numbers = np.arange(start, start + 20_000, dtype=np.int32)
                lengths = numbers % 23 + 1
                writer.append("rows", {"ids": Ragged.from_lengths(numbers.repeat(lengths), lengths)})
                sizes.append(private_megabytes())

        entry, _ = Store().get_or_build("big", {}, build)
        table = entry.table("rows")
        for rows in np.random.default_rng(0).integers(len(table), size=(200, 1000)):
            assert np.array_equal(table.take(rows)["ids"].values, rows.repeat(rows % 23 + 1))
            sizes.append(private_megabytes())
        print(len(table), table.shard_paths[0].stat().st_size >> 20, max(sizes) - sizes[0])
        table.shard_paths[0].unlink()
    """)
    rows, stored, growth = map(int, output.split()[-3:])
    assert rows == 5_000_000
    assert growth < 100 < stored / 2
