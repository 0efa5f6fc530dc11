"""Accounting for rows, the dev split, and what the cache key holds."""

import re
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_cache import Store
from tests.datasets.support import in_new_process, lists, preprocessor, reference, squad, tsv
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.data.examples import Example
from wenxin_x.data.task import Defaults
from wenxin_x.dataset import CLSBaseDataset, PairCLSBaseDataset, ReadingBaseDataset, RegressionBaseDataset
from wenxin_x.dataset.options import open_dataset

pytestmark = pytest.mark.filterwarnings("ignore:There is no dev")


@pytest.fixture
def folder(write):
    write("data/dev.tsv", tsv(("b 2", "差")))
    return write("data/train.tsv", tsv(("a 1", "好"), ("b c 3", "差"))).parent


def examples(split):
    return [example for encoded in split.chunks(3) for example in encoded.examples]


def test_malformed_rows_stop_the_build_unless_they_are_to_be_skipped(write):
    path = write("t.tsv", tsv(("好", 1), ("", 0), ("\u3000", 1)))
    names_both = rf"(?s){re.escape(str(path))}:3: .*t\.tsv:4: "
    with pytest.raises(DataError, match=names_both + ".*--skip-bad-rows"):
        CLSBaseDataset(path, "raw")()
    assert Store().find() == []

    for _ in ("on a build", "on a hit"):
        with pytest.warns(WenxinXWarning, match=names_both):
            prepared = CLSBaseDataset(path, "raw", skip_bad_rows=True)._prepare()
    assert prepared.summary()["splits"] == {"train": {"examples": 1, "rows": 1, "dropped": 2}}
    assert [(row.file, row.line) for row in prepared.splits["train"].dropped()] == [
        (str(path), 3),
        (str(path), 4),
    ]
    with pytest.raises(DataError, match=names_both):
        CLSBaseDataset(path, "raw")()


def test_a_label_that_train_lacks_stops_the_build_unless_declared(folder, write):
    write("data/dev.tsv", tsv(("b", "中")))
    with pytest.raises(DataError, match=r"dev\.tsv:2: the label '中'"):
        CLSBaseDataset(folder, "raw", skip_bad_rows=True)()
    assert CLSBaseDataset(folder, "raw", labels=["差", "中", "好"])().labels == ("差", "中", "好")
    with pytest.raises(DataError, match=r"train\.tsv:2: the label '好'"):
        CLSBaseDataset(folder, "raw", labels=["差", "中"])()


def test_numbered_labels_keep_their_numbers():
    rows = [{"text": "a", "label": n} for n in (10, *range(10))]
    assert CLSBaseDataset(rows, "raw")().labels == tuple(map(str, range(11)))


def test_a_split_with_no_example_is_refused(folder, write):
    write("data/dev.tsv", tsv(("", "好")))
    with pytest.raises(DataError, match="dev split has no usable example"):
        CLSBaseDataset(folder, "raw", skip_bad_rows=True)()


def test_a_set_without_train_needs_a_pretrained_tokenizer(folder, bert):
    (folder / "train.tsv").unlink()
    assert list(CLSBaseDataset(folder, bert)()) == ["dev"]
    with pytest.raises(ConfigError, match="no train split"):
        CLSBaseDataset(folder, "raw")()


def test_a_size_other_than_the_official_one_is_a_warning(folder):
    class Reviews(CLSBaseDataset):
        sizes = {"train": 5, "dev": 1}  # noqa: RUF012

    with pytest.warns(WenxinXWarning, match="train split has 2 rows.*has 5") as caught:
        Reviews(folder, "raw")()
    assert len(caught) == 1


def test_the_dev_split_is_stratified_seeded_and_announced():
    labels = ["common"] * 160 + ["rare"] * 40 + ["single"]
    rows = [{"text": f"t{n}", "label": label} for n, label in enumerate(labels)]

    def split(**options):
        with pytest.warns(WenxinXWarning, match="20 training examples were held out"):
            splits = CLSBaseDataset(rows, "raw", **options)._prepare().splits
        return examples(splits["train"]), examples(splits["dev"])

    train, dev = split()
    assert Counter(example.target for example in dev) == {"common": 16, "rare": 4}
    assert sorted(example.line for example in train + dev) == list(range(1, 202))
    assert split(seed=7)[1] == dev != split(split_seed=1)[1]


def test_every_label_stays_in_train():
    rows = [{"text": f"t{n}", "label": n // 2 if n < 20 else n} for n in range(40)]
    splits = CLSBaseDataset(rows, "raw", dev_fraction=0.5)._prepare().splits
    assert len({example.target for example in examples(splits["train"])}) == 30
    assert splits["dev"].num_examples > 0


def test_a_regression_dev_split_spans_the_scores():
    rows = [{"text": "a", "label": n * 37 % 100} for n in range(100)]
    dev = examples(RegressionBaseDataset(rows, "raw")._prepare().splits["dev"])
    assert sorted(example.target // 10 for example in dev) == list(range(10))


def test_a_passage_is_never_in_both_train_and_dev(write):
    path = write("all.json", squad(*((f"a p{n % 20}", f"q{n}", "a", 0) for n in range(100))))
    splits = ReadingBaseDataset(path, "raw")._prepare().splits
    train, dev = ({example.text for example in examples(split)} for split in splits.values())
    assert (len(train), len(dev), train & dev) == (18, 2, set())


@given(
    rows=st.lists(
        st.tuples(st.text(min_size=1).filter(str.strip), st.sampled_from(["1", "01", "好"])),
        min_size=1,
        max_size=9,
    )
)
def test_any_text_comes_back_from_the_cache_as_typed(rows):
    given_rows = [{"text": f"a{text}", "label": label} for text, label in rows]
    prepared = CLSBaseDataset(given_rows, "cn-char", dev_fraction=0)._prepare()
    (encoded,) = prepared.splits["train"].chunks(9)
    assert [{"text": item.text, "label": item.target} for item in encoded.examples] == given_rows
    decoded = map(prepared.preprocessor.tokenizer.decode, lists(encoded.rows["input_ids"]))
    assert list(decoded) == [row["text"] for row in given_rows]


@pytest.mark.parametrize(
    "family", ["classification", "multilabel", "pair", "regression", "tagging", "reading", "generation"]
)
def test_stored_examples_and_rows_equal_fresh_ones(family, bert):
    # This tokenizer lacks the German sample's "ß".
    data = open_dataset(family, data="sample", tokenizer=bert, max_length=24, allow_unknown_targets=True)
    prepared = data._prepare()
    assert examples(prepared.splits["dev"]) == list(data._sources()["dev"])
    chunks = list(prepared.splits["dev"].chunks(30))
    assert sum(len(stored.examples) for stored in chunks) == 100
    for stored in chunks:
        fresh = prepared.preprocessor.encode(stored.examples).rows
        assert stored.rows.keys() == fresh.keys()
        for name, column in fresh.items():
            as_lists = lists if hasattr(column, "offsets") else list
            assert as_lists(stored.rows[name]) == as_lists(column)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"max_length": 2}, "max_length"),
        ({"tokenizer": "cn-char"}, "tokenizer"),
        ({"min_freq": 2}, "min_freq"),
        ({"labels": ["差", "好"]}, "labels"),
        ({"clean": lambda text: re.sub(r"\d", "", text)}, "train source"),
    ],
)
def test_whatever_changes_stored_values_rebuilds_with_the_reason(folder, caplog, change, reason):
    options = {"tokenizer": "raw", "max_length": 8, "truncation_strategy": True, "clean": lambda text: text}
    CLSBaseDataset(folder, **options)()
    caplog.set_level("INFO", "datasets_cache")
    assert not CLSBaseDataset(folder, **options | change)._prepare().hit
    assert re.search(f"differs .*{reason}", caplog.text)


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 3, "columns_list": ["label"], "repeat_dataset": 2, "seed": 5, "stream": True},
        {"split_seed": 3, "dev_fraction": 0.5, "skip_bad_rows": True, "min_freq": 1},
        {"max_length": None, "buckets": [4, 8], "truncation_strategy": True},
    ],
)
def test_nothing_else_is_in_the_key(folder, change):
    options = {"tokenizer": "raw", "max_length": 8}
    CLSBaseDataset(folder, **options)()
    assert CLSBaseDataset(folder, **options | change)._prepare().hit


def test_moved_data_tokenizer_and_cache_hit_without_transformers(folder, bert, cache_dir, tmp_path):
    key = CLSBaseDataset(folder, bert)().key
    data, model, cache = (
        shutil.copytree(old, tmp_path / f"m{n}") for n, old in enumerate((folder, bert, cache_dir))
    )
    printed = in_new_process(
        "import sys; from wenxin_x.dataset import CLSBaseDataset\n"
        f"prepared = CLSBaseDataset({str(data)!r}, {str(model)!r})._prepare()\n"
        "print(prepared.entry.key, prepared.hit, sys.modules.keys() & {'transformers', 'tokenizers'})",
        WENXIN_X_CACHE=str(cache),
        PYTHONHASHSEED="123",
    )
    assert printed == f"{key} True set()"


def test_a_hit_reports_todays_paths_and_recipe(write):
    class Reviews(CLSBaseDataset):
        pass

    old = write("old/a.tsv", tsv(("a", 0)))
    Reviews(old, "raw")()
    Reviews.metrics, Reviews.defaults = ("mcc",), Defaults(epochs=9)
    new = write("new/b.tsv", tsv(("a", 0)))
    prepared = Reviews(new, "raw")._prepare()

    assert prepared.hit
    assert (prepared.task.metrics, prepared.task.defaults.epochs) == (("mcc",), 9)
    assert examples(prepared.splits["train"])[0].file == str(new)


def test_a_source_that_changes_during_the_build_is_not_cached(write):
    class Growing(CLSBaseDataset):
        def read(self, path):
            yield Example("a", "0")
            path.write_text(path.read_text() + "more")

    with pytest.raises(DataError, match="changed while it was being read"):
        Growing(write("train.txt", "x"), "raw")()
    assert Store().find() == []


def test_a_row_that_lacks_what_the_others_have_is_malformed(write):
    class Uneven(CLSBaseDataset):
        def read(self, path):
            return [Example("a", "0"), Example("b")]

    with pytest.raises(DataError, match=r"train\.txt:2: this row has no label"):
        Uneven(write("train.txt", "x"), "raw")()


def test_a_split_of_several_files_names_each_rows_own(write):
    for folder in ("built", "hit"):
        paths = [write(f"{folder}/{n}/{folder}{n}.tsv", tsv((f"t{n}", n))) for n in range(3)]
        train = CLSBaseDataset({"train": paths}, "raw")._prepare().splits["train"]
        assert [example.file for example in examples(train)] == list(map(str, paths))


def test_pairwise_training_rows_are_encoded_apart_and_take_devs_labels(write, bert):
    write("data/dev.tsv", tsv(("a", "b", 1), ("a", "c", 0), header=("text_a", "text_b", "label")))
    folder = write("data/train.tsv", tsv(("a", "b", "cd"), header=("text_a", "text_b", "text_c"))).parent
    splits = PairCLSBaseDataset(folder, bert)()

    batch = next(splits.create_dict_iterator())
    assert [batch[f"input{n}_ids"].tolist() for n in (1, 2, 3)] == [
        reference(bert)([text])["input_ids"] for text in ("a", "b", "cd")
    ]
    assert splits.labels == ("0", "1")
    assert "input2_ids" in splits["dev"].get_col_names()


def test_half_a_character_is_reported_with_its_place(bert):
    with pytest.raises(DataError, match=r"<list>:2: .*ud83d"):
        preprocessor("classification", bert, max_length=8).encode([Example("a\ud83d", file="<list>", line=2)])
