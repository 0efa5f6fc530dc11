"""A data set arrives whole through a bad connection, or not at all."""

import hashlib
import io
import zipfile

import pytest

from tests.downloads.servers import sha256
from tests.files.reading import labelled
from wenxin_x.dataset.classification import CoLADataset
from wenxin_x.dataset.declaration import Download
from wenxin_x.errors import ConfigError, DataError

ROWS = [(f"Sentence {number:03}.", "1") for number in range(64)]
FILE = "".join(f"x\t1\t\t{text}\n" for text, _ in ROWS).encode()
HALF = f"bytes={len(FILE) // 2}-"


def read(*downloads, split="train"):
    return labelled(type("Local", (CoLADataset,), {"downloads": downloads}), None, split)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["drop"], [None, HALF]),
        (["drop", 503], [None, HALF, HALF]),
        (["drop", "whole"], [None, HALF]),
        (["drop", "misplace"], [None, HALF, None]),
        (["garble and drop"], [None, HALF, None]),
    ],
    ids=str,
)
def test_a_dropped_connection_is_continued(site, cache_dir, faults, ranges):
    item = Download(site.put("/train.tsv", FILE), sha256(FILE), mirrors=[site.put("/mirror", FILE)])
    site.faults["/train.tsv"] = list(faults)
    assert read(item) == ROWS
    assert (site.ranges("/train.tsv"), site.ranges("/mirror")) == (ranges, [])
    assert files_in(cache_dir) == ["train.tsv"]


def test_a_mirror_continues_the_file_when_tries_get_nowhere(site):
    item = Download(site.put("/train.tsv", FILE), sha256(FILE), mirrors=[site.put("/mirror", FILE)])
    site.faults["/train.tsv"] = ["drop", 503, 429]
    assert read(item) == ROWS
    assert (site.ranges("/train.tsv"), site.ranges("/mirror")) == ([None, HALF, HALF], [HALF])


def test_tries_go_on_while_bytes_arrive(site):
    site.faults["/train.tsv"] = ["drop"] * 8
    assert read(Download(site.put("/train.tsv", FILE), sha256(FILE))) == ROWS
    assert len(set(site.ranges("/train.tsv"))) == 9


def test_the_next_command_continues_where_the_last_one_stopped(site, cache_dir):
    items = [Download(site.put(f"/{split}.tsv", FILE), sha256(FILE)) for split in ("train", "dev")]
    site.faults["/dev.tsv"] = ["drop", 404]
    with pytest.raises(DataError, match=r"(?s)/dev.tsv: HTTP 404.*\nFix: .*--data PATH"):
        read(*items)
    assert read(*items, split="dev") == ROWS
    assert (site.ranges("/train.tsv"), site.ranges("/dev.tsv")) == ([None], [None, HALF, HALF])
    assert files_in(cache_dir) == ["dev.tsv", "train.tsv"]


def test_a_file_that_had_all_arrived_is_not_fetched_again(site, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    item = Download(site.put("/train.tsv", FILE), sha256(FILE))
    with monkeypatch.context() as patch:
        patch.setattr(hashlib, "file_digest", interrupt)
        with pytest.raises(KeyboardInterrupt):
            read(item)
    assert read(item) == ROWS
    assert site.ranges("/train.tsv") == [None, f"bytes={len(FILE)}-"]


def test_mirrors_are_tried_in_turn_and_each_is_verified(site, dead_end, cache_dir):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("CoLA/train.tsv", FILE)
    repacked = Download(site.put("/CoLA.zip", packed.getvalue()), hashlib.md5(packed.getvalue()).hexdigest())
    bad = [f"{site.url}/missing", site.put("/changed", FILE + b"x\t0\t\tMore.\n")]
    with pytest.raises(DataError, match=r"refused; .*/missing: HTTP 404.*/changed: its checksum is"):
        read(Download(f"{dead_end}/train.tsv", sha256(FILE), mirrors=bad))
    assert files_in(cache_dir) == []
    assert read(Download(f"{dead_end}/train.tsv", sha256(FILE), mirrors=[*bad, repacked])) == ROWS


def test_a_damaged_archive_is_named(site, cache_dir):
    with pytest.raises(DataError, match="the archive is damaged"):
        read(Download(site.put("/CoLA.zip", FILE), {"train.tsv": sha256(FILE)}))
    assert files_in(cache_dir) == []


def test_one_string_is_not_a_list_of_mirrors(site):
    with pytest.raises(ConfigError, match="a list of addresses"):
        Download(site.url, sha256(FILE), mirrors=site.url)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_shows_a_bar(site, monkeypatch, capsys, terminal):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    read(Download(site.put("/train.tsv", FILE), sha256(FILE)))
    printed = capsys.readouterr()
    assert (printed.out, "1.2/1.2 kB" in printed.err) == ("", terminal)


def test_a_login_page_in_place_of_a_set_is_named(site):
    item = Download(site.put("/train.tsv", b"\n<!DOCTYPE html><p>Log in"), sha256(FILE))
    with pytest.raises(DataError, match=r"a web page came.*\nFix: .*https_proxy or WENXIN_X_MIRROR"):
        read(item)


def test_the_mirror_may_be_a_plain_folder(monkeypatch, tmp_path):
    item = Download("https://sets.invalid/train.tsv", sha256(FILE))
    monkeypatch.setenv("WENXIN_X_MIRROR", str(folder := tmp_path / "镜像 1"))
    with pytest.raises(ConfigError, match=r"WENXIN_X_MIRROR is .* neither an address nor a folder"):
        read(item)
    (folder / "sets.invalid").mkdir(parents=True)
    (folder / "sets.invalid/train.tsv").write_bytes(FILE)
    assert read(item) == ROWS
