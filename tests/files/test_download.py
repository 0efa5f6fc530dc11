import hashlib
import io
import socket
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.files.reading import labelled
from wenxin_x._support import transfer
from wenxin_x.dataset.classification import CoLADataset
from wenxin_x.dataset.declaration import Download
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning

ROW = b"x\t1\t\tDownloaded.\n"
DOWNLOADED = [("Downloaded.", "1")]
WAYS_OUT = "(?s)--data PATH.*WENXIN_X_DATA.*--data sample"


@pytest.fixture
def serve(write, tmp_path, monkeypatch):
    """Publish one file on a loopback server, and return CoLA's class with that as its download."""
    monkeypatch.setenv("no_proxy", "*")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(name, content, checksum=None):
            write(f"site/{name}", content)
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            return cola_from(url, checksum or hashlib.sha256(content).hexdigest())

        yield publish
        server.shutdown()


def cola_from(url, checksum):
    return type("Local", (CoLADataset,), {"downloads": (Download(url, checksum),)})


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, ROW)
    return buffer.getvalue()


def tarred(name):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member, link = tarfile.TarInfo(name), tarfile.TarInfo("CoLA/dev.tsv")
        member.size, link.type, link.linkname = len(ROW), tarfile.SYMTYPE, "train.tsv"
        archive.addfile(member, io.BytesIO(ROW))
        archive.addfile(link)
    return buffer.getvalue()


def files_in(folder):
    return [path.name for path in folder.rglob("*") if not path.is_dir()]


@pytest.mark.parametrize(
    ("name", "content", "checksum"),
    [
        ("CoLA.zip", zipped("CoLA/train.tsv"), None),
        ("CoLA.tgz", tarred("CoLA/train.tsv"), None),
        ("CoLA.tgz", tarred("CoLA/train.tsv"), {"train.tsv": hashlib.md5(ROW).hexdigest()}),
        ("train.tsv", ROW, hashlib.md5(ROW).hexdigest()),
    ],
    ids=["zip", "tar", "members", "file"],
)
def test_a_set_is_downloaded_once(serve, tmp_path, cache_dir, name, content, checksum):
    kind = serve(name, content, checksum)
    assert labelled(kind, None) == DOWNLOADED
    (tmp_path / "site" / name).unlink()
    assert labelled(kind, None) == DOWNLOADED
    assert files_in(cache_dir) == ["train.tsv"]


def test_concurrent_downloads_all_succeed(serve, cache_dir):
    kind = serve("CoLA.zip", zipped("train.tsv"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: labelled(kind, None), range(4))) == [DOWNLOADED] * 4
    assert files_in(cache_dir) == ["train.tsv"]


@pytest.mark.parametrize(
    ("member", "checksum", "cause"),
    [
        ("train.tsv", "0" * 64, "not the published"),
        ("train.tsv", {"train.tsv": "0" * 32}, "not the published"),
        ("../../train.tsv", None, "outside its folder"),
    ],
)
def test_a_bad_download_leaves_nothing(serve, cache_dir, member, checksum, cause):
    with pytest.raises(DataError, match=cause):
        labelled(serve("CoLA.zip", zipped(member), checksum), None)
    assert files_in(cache_dir) == []


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_an_unreachable_server_names_the_ways_out(monkeypatch, listens):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(transfer, "_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(transfer, "_PAUSES_SECONDS", (0, 0))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        with pytest.raises(DataError, match=WAYS_OUT):
            labelled(cola_from(f"http://127.0.0.1:{server.getsockname()[1]}/CoLA.zip", "0" * 64), None)


def test_given_data_comes_before_the_mirror_and_the_mirror_before_the_download(
    serve, write, tmp_path, monkeypatch
):
    kind = serve("train.tsv", ROW)
    monkeypatch.setenv("WENXIN_X_DATA", str(tmp_path / "mirror"))
    with pytest.warns(WenxinXWarning, match="Using the official download"):
        assert labelled(kind, None) == DOWNLOADED
    write("mirror/cola/train.tsv", "x\t1\t\tMirrored.\n")
    assert labelled(kind, None) == [("Mirrored.", "1")]
    assert labelled(kind, write("mine.tsv", "x\t0\t*\tMine.\n")) == [("Mine.", "0")]
    with pytest.raises(DataError, match="no such file"):
        labelled(kind, tmp_path / "typo")


def test_sets_with_nothing_to_download_say_what_to_do():
    with pytest.raises(DataError, match=WAYS_OUT):
        labelled("conll2003", None)
    with pytest.raises(ConfigError, match="reads your own files"):
        labelled("classification", None)
