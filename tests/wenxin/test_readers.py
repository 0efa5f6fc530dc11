"""Files, batches and the cache."""

from pathlib import Path

import pytest

from datasets_cache import Store
from tests.wenxin.configs import TOKENS, label, reader, tags, text, write
from wenxin_x import ConfigError, DataError, Dataset, WenxinXWarning
from wenxin_x.wenxin import FieldReader, open_reader, register

pytestmark = pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")


def opened(section, **options):
    return open_reader({"dataset_reader": {"train_reader": section}}, **options)


def numbered(**keys):
    """Five rows in one file and three in a later one, each holding its own number."""
    write("train/z.txt", "567")
    write("train/.hidden", ["junk"])
    return opened(reader([label()], "01234", batch_size=2, **keys))


def numbers(batches):
    return [arrays[0].ravel().tolist() for arrays in batches]


def test_files_are_batched_one_by_one_in_every_epoch():
    assert numbers(numbered(epoch=2)) == [[0, 1], [2, 3], [4], [5, 6], [7]] * 2


def test_shuffling_stays_within_a_file_and_follows_the_seed():
    source = numbered(epoch=2, shuffle=1)
    order = [row for batch in numbers(source) for row in batch]
    assert sorted(order[:5]) == sorted(order[8:13]) == [0, 1, 2, 3, 4]
    assert order[:8] != order[8:]
    assert numbers(source.batches(seed=0)) == numbers(source) != numbers(source.batches(seed=1))


def test_workers_take_turns_and_keep_the_tail():
    dealt = numbered(need_data_distribute=True)
    assert numbers(dealt.batches(rank=0, workers=2)) == [[0, 1], [4], [7]]
    assert numbers(dealt.batches(rank=1, workers=2)) == [[2, 3], [5, 6]]
    assert len(numbers(numbered().batches(rank=1, workers=2))) == 5


def test_examples_hold_every_cell_but_idle_fields_give_no_arrays():
    fields = [text("note", join_calculation=False, vocab_path="absent"), text(), label()]
    examples, arrays = next(iter(opened(reader(fields, [('"x', "a b", 1)], need_generate_examples=1))))
    assert examples == [{"note": '"x', "text_a": "a b", "label": "1"}]
    assert len(arrays) == 4


def test_rows_with_other_columns_are_skipped_with_a_warning_on_a_cache_hit_too():
    section = reader([label("first"), label()], [(1, 1), (2,), "", (3, 1, 1), (4, 0)])
    for _ in range(2):
        with pytest.warns(WenxinXWarning, match=r"(?s)3 of 5 rows.*:2: found 1.*:3: found 0.*:4: found 3"):
            assert numbers(opened(section)) == [[1, 4]]
    assert len(Store().find()) == 1


def test_text_that_is_not_segmented_draws_a_warning():
    with pytest.warns(WenxinXWarning, match="67% of the tokens of text_a are unknown"):
        list(opened(reader([text()], ["abc", "def a"])))


def test_empty_texts_and_unknown_tags_draw_warnings():
    with pytest.warns(WenxinXWarning, match=r"2 row.* empty text.*part\.txt:2"):
        list(opened(reader([text(), label()], [("a b c", 0), ("", 1), ("\u3000", 1)])))
    with pytest.warns(WenxinXWarning, match="1 value.* of label are not in tags.txt, and count as O"):
        assert numbers(opened(reader([tags()], ["B-X B-Y O"]))) == [[2, 0, 2, 2, 2]]


@pytest.mark.parametrize(
    ("field", "rows", "message"),
    [
        (label(), [("text", "label"), ("a", 1)], "(?s)part.txt:1: field label: expected whole.*no header"),
        (label(), [("a", 1), ("a", "")], "part.txt:2: field label: the cell is empty"),
        (label(data_type="float"), [("a", "nan")], "part.txt:1: field label: expected numbers"),
        (label(), [("a", 10**30)], "expected whole numbers"),
        (label(reader="MultiLabelFieldReader"), [("a", "0 2")], r"num_labels is 2, .* \[0, 2\]"),
        (label(need_convert=1, vocab_path="tags.txt"), [("a", "Q")], "'Q' is not in tags.txt"),
        (label(), ["a,1"], r"(?s)no row of 2 columns \(text_a, label\).*part.txt:1: found 1"),
        (label(), [], "no row of 2 columns"),
    ],
)
def test_bad_rows_are_named(field, rows, message):
    with pytest.raises(DataError, match=message):
        list(opened(reader([text(), field], rows)))
    assert not Store().find()


def test_the_encoding_is_stated_never_guessed():
    section = reader([text(), label()], [])
    Path("train/part.txt").write_bytes("好\t1\r\n".encode("gbk"))
    with pytest.raises(DataError, match=r"part\.txt:1: .*UTF-8"):
        list(opened(section))
    assert numbers(opened(section, encoding="gbk")) == [[TOKENS.index("好")]]


def test_only_what_changes_the_ids_rebuilds_the_entry():
    def entries(rows=("a b",), batch_size=8, **keys):
        list(opened(reader([text(**keys)], rows, batch_size=batch_size)))
        return len(Store().find())

    assert entries() == entries(batch_size=1) == entries(padding_id=3) == 1
    assert entries(vocab_path=write("moved.txt", TOKENS)) == 1
    assert entries(max_seq_len=1) == 2
    assert entries(rows=["b a"]) == 3
    assert entries(vocab_path=write("moved.txt", TOKENS[::-1])) == 4


def test_editing_a_registered_class_rebuilds_the_entry():
    section = reader([text(reader="Edited")], ["a"])

    @register
    class Edited(FieldReader):
        def encode(self, cell):
            return [7]

    assert numbers(opened(section)) == [[7]]

    @register("Edited")
    class Again(FieldReader):
        def encode(self, cell):
            return [8]

    assert numbers(opened(section)) == [[8]]


def test_only_new_names_and_known_bases_can_be_registered():
    with pytest.raises(ConfigError, match="ScalarFieldReader is a built-in field reader"):
        register("ScalarFieldReader")(type("Mine", (FieldReader,), {}))
    with pytest.raises(ConfigError, match="derive it from"):
        register(dict)


def test_a_readers_entry_is_not_taken_for_a_data_set():
    list(opened(reader([label()], "1")))
    with pytest.raises(FileNotFoundError):
        Dataset.from_cache()
    with pytest.raises(ConfigError, match="open_reader"):
        Dataset.from_cache(Store().find()[0].key)
