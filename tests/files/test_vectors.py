"""The reader of word2vec text."""

import gzip

import pytest

from tests.support import with_peak_memory
from wenxin_x import DataError, WenxinXWarning
from wenxin_x.data.vectors import read_vectors

BODY = "good 1 -2.5\nat home.org 9 9\n\u3000 3 4\n好 5e-1 6\nat 7 8\ngood 0 0\nother 1 1\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", BODY),
        ("word2vec.txt", "7 2\n" + BODY.replace("\n", " \n")),
        ("windows.vec", "\ufeff7 2\r\n" + BODY.replace("\n", "\r\n") + "\r\n"),
        ("tabs.txt.gz", BODY.replace(" ", "\t")),
    ],
)
def test_each_spelling_gives_the_wanted_words(name, content, tmp_path):
    (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(content.encode()))
    vectors = read_vectors(tmp_path / name, {"good", "\u3000", "好", "at", "absent"})
    assert list(vectors.rows) == ["good", "\u3000", "好", "at"]
    assert vectors.table.tolist() == [[1, -2.5], [3, 4], [0.5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", ":1: expected word vectors"),
        (b"3 2\n", "a header and no vectors"),
        (b"a 1 2\nb 1\n", ":2: expected 2 numbers, found 1"),
        (b"a 1 2\nb 1 2 3\n", ":2: expected 2 numbers, found 3"),
        (b"a 1 2\nb nan 1e99\n", ":2: expected finite numbers"),
        (b"some other text\n", ":1: expected finite numbers"),
        (b"1 1\nb \xcd\xcc\x8c\xbf\n", "Binary word2vec"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(content, message, tmp_path):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(DataError, match=f"{message}.*\nFix:"):
        read_vectors(tmp_path / "v.txt", {"b"})


def test_a_large_file_is_streamed_and_a_cut_one_noticed(tmp_path):
    path = tmp_path / "v.txt"
    path.write_text("30000 100\n" + "".join(f"w{n}{' 0.12345' * 100}\n" for n in range(10_000)))
    with pytest.warns(WenxinXWarning, match="10,000 vectors, and its header says 30,000"):
        vectors, peak = with_peak_memory(read_vectors, path, {"w9999"})
    assert vectors.table.shape == (1, 100)
    assert peak < path.stat().st_size / 8
