"""What is appended is what is read, through NumPy, Arrow and `datasets` alike."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_cache import CacheError, Ragged, Store, ragged_to_arrow, writer


def stored(*chunks, root=None):
    def build(entry):
        for chunk in chunks:
            entry.append("train/rows", chunk)

    return Store(root).get_or_build("t", {}, build)[0].table("train/rows")


def as_lists(column):
    if isinstance(column, Ragged):
        return [column.row(number).tolist() for number in range(len(column))]
    return column.tolist()


@given(
    chunks=st.lists(st.lists(st.lists(st.integers(0, 100), max_size=9), max_size=12), min_size=1, max_size=6),
    dtype=st.sampled_from(["int8", "uint16", "int32", "int64", "float16", "float32", "float64", "bool"]),
    shard_bytes=st.sampled_from([1, 200, 1 << 20]),
    data=st.data(),
)
def test_any_rows_come_back_in_any_order(tmp_path_factory, chunks, dtype, shard_bytes, data):
    def columns(rows):
        return {
            "ids": Ragged.from_lists(rows, dtype),
            "size": np.array([len(row) for row in rows], dtype),
            "pair": np.array([[len(row), max(row, default=0)] for row in rows], dtype).reshape(-1, 2),
            "large": pa.array([[7], *rows], pa.large_list(pa.int16()))[1:],
        }

    rows = [row for chunk in chunks for row in chunk]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "SHARD_BYTES", shard_bytes)
        table = stored(*map(columns, chunks), root=tmp_path_factory.mktemp("store"))
    order = data.draw(st.lists(st.integers(0, len(rows) - 1))) if rows else []

    taken, expected = table.take(np.array(order, np.int64)), columns([rows[number] for number in order])
    assert len(table) == len(rows)
    for name in ("ids", "size", "pair"):
        assert as_lists(taken[name]) == as_lists(expected[name])
    assert as_lists(taken["large"]) == [rows[number] for number in order]
    assert taken["ids"].values.dtype == taken["size"].dtype == taken["pair"].dtype == dtype
    assert table.lengths("ids").tolist() == [len(row) for row in rows]
    assert table.arrow()["large"].to_pylist() == rows


def test_a_chunk_larger_than_a_shard_is_cut_and_small_ones_are_joined():
    wide = Ragged.from_lengths(np.arange(6_000_000, dtype=np.int32), np.full(6000, 1000))
    table = stored({"ids": wide}, *[{"ids": Ragged.from_lists([[number]])} for number in range(500)])

    shards = table.arrow().to_batches()
    assert 3 <= len(shards) <= 5
    assert max(shard.nbytes for shard in shards) <= writer.SHARD_BYTES
    assert as_lists(table.take(np.array([6499, 5999]))["ids"]) == [[499], list(range(5_999_000, 6_000_000))]


def test_rows_that_would_overflow_32_bit_offsets_are_refused():
    values = np.broadcast_to(np.int8(0), 2**31)
    with pytest.raises(ValueError, match="32-bit"):
        ragged_to_arrow(Ragged.from_lengths(values, np.array([2**31])))


def test_text_and_nulls_are_read_through_arrow_without_a_copy():
    texts = ["好\u2028\r\n", "", "😀" * 100_000]
    table = stored({"text": pa.array(texts), "maybe": pa.array([1, None, 3]), "label": np.arange(3)})

    before = pa.total_allocated_bytes()
    arrow = table.arrow()
    assert pa.total_allocated_bytes() - before < 10_000
    assert arrow.to_pydict() == {"text": texts, "maybe": [1, None, 3], "label": [0, 1, 2]}
    assert list(table.take(np.array([0]))) == ["label"]
    with pytest.raises(TypeError, match="arrow"):
        table.take(np.array([1]), ["maybe"])


def test_a_table_opens_in_datasets_in_place():
    table = stored({"ids": Ragged.from_lists([[1, 2], []]), "text": pa.array(["好", "差"])})

    dataset = table.dataset()
    assert dataset.to_list() == [{"ids": [1, 2], "text": "好"}, {"ids": [], "text": "差"}]
    assert [file["filename"] for file in dataset.cache_files] == [str(path) for path in table.shard_paths]


def test_the_caller_may_reuse_its_arrays():
    def build(entry):
        labels = np.zeros(2, np.int32)
        for number in range(3):
            labels[:] = number
            entry.append("rows", {"label": labels})

    table = Store().get_or_build("t", {}, build)[0].table("rows")
    assert table.take(np.arange(6))["label"].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("rows", "error"), [([3], IndexError), ([0, -1], IndexError), ([0.5], TypeError), ([True], TypeError)]
)
def test_rows_outside_the_table_are_refused(rows, error):
    with pytest.raises(error):
        stored({"label": np.arange(3)}).take(np.array(rows))


def test_unknown_names_list_the_known_ones():
    table = stored({"label": np.arange(3)})
    with pytest.raises(KeyError, match="label"):
        table.take(np.array([0]), ["lable"])
    with pytest.raises(CacheError, match="train/rows"):
        Store().find("t")[0].table("dev/rows")


def test_a_chunk_with_other_columns_is_refused():
    with pytest.raises(ValueError, match="float"):
        stored({"label": np.arange(3)}, {"label": np.zeros(3, np.float32)})


def test_a_table_is_pickled_as_a_reference():
    sent = pickle.dumps(stored({"label": np.arange(100_000)}))
    assert len(sent) < 1000
    assert pickle.loads(sent).take(np.array([99_999]))["label"].tolist() == [99_999]
