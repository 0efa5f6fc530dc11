import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.support import in_new_process, tsv, whole
from wenxin_x import ConfigError, DataError, Dataset, WenxinXWarning
from wenxin_x.dataset import (
    CLSBaseDataset,
    MultiLabelBaseDataset,
    PairCLSBaseDataset,
    RegressionBaseDataset,
)
from wenxin_x.dataset.classification import CoLADataset, cola


@pytest.fixture
def folder(write):
    """Row n has n + 1 tokens, so its length tells which row it is."""
    rows = [(" ".join("a" * (n + 1)), n % 2) for n in range(20)]
    write("data/dev.tsv", tsv(*rows))
    write("data/test.tsv", tsv(*(row[:1] for row in rows), header=("text",)))
    return write("data/train.tsv", tsv(*rows)).parent


def order(split):
    return whole(split)["input_length"].ravel().tolist()


def test_the_mindtext_guides_example_runs(write, bert):
    write("cola/test.tsv", tsv((0, "A cat."), header=("index", "sentence")))
    path = write("cola/train.tsv", "src\t1\t\tThe cat sat on the mat.\n" * 100).parent
    inputs = ["input_ids", "type_token_ids", "attention_mask"]
    options = {"columns_list": [*inputs, "label"], "test_columns_list": [*inputs, "label"], "batch_size": 64}
    data = cola.Coladataset(
        path=path, tokenizer=bert, lang="en", max_length=10, truncation_strategy=True, **options
    )
    with pytest.warns(WenxinXWarning):
        built = data()

    for splits in (built, CoLADataset().from_cache(**options), CoLADataset.from_cache(**options)):
        batch = next(splits.create_dict_iterator())
        assert {name: column.shape for name, column in batch.items()} == {
            **dict.fromkeys(inputs, (64, 10)),
            "label": (64, 1),
        }
        assert splits["test"].get_col_names() == inputs
    assert data.label_nums == 2
    assert data.datasets is built


def test_columns_are_selected_and_ordered(folder):
    splits = CLSBaseDataset(folder, "raw", columns_list=["label", "input_ids"])()
    label, input_ids = next(splits["dev"].create_tuple_iterator())
    assert (label.shape, input_ids.shape, input_ids.dtype) == ((8, 1), (8, 20), np.int32)
    with pytest.raises(ConfigError, match=r"(?s)'input_idz'.*Did you mean 'input_ids'.*input_length"):
        CLSBaseDataset(folder, "raw", columns_list=["input_idz"])()
    with pytest.raises(KeyError, match="train, dev, test"):
        splits["valid"]
    assert "valid" not in splits


def test_only_train_is_shuffled_and_each_pass_differs_by_seed(folder):
    splits, again, other = (CLSBaseDataset(folder, "raw", seed=seed)() for seed in (1, 1, 2))
    first, second = order(splits["train"]), order(splits["train"])
    assert sorted(first) == sorted(second) == order(splits["dev"]) == order(splits["test"])
    assert first != second
    assert first == order(again["train"]) != order(other["train"])


def test_short_batches_are_kept_and_repeats_counted(folder):
    train = CLSBaseDataset(folder, "raw", repeat_dataset=2)()["train"]
    assert [len(batch[0]) for batch in train] == [8, 8, 4, 8, 8, 4]
    assert len(train) == train.get_dataset_size() == 6


@given(
    lengths=st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=30),
    size=st.integers(1, 7),
    padding=st.sampled_from([{}, {"pad_to_batch": True}, {"buckets": [8, 3], "truncation_strategy": True}]),
)
def test_every_row_comes_once_and_padded_by_the_rule(lengths, size, padding):
    rows = [{"text_a": "a" * a, "text_b": "b" * b, "label": "x"} for a, b in lengths]
    columns = ["example", "input1_ids", "input2_ids"]
    options = {"vocab": ["<pad>", "<unk>", "a", "b"], "columns_list": columns, "dev_fraction": 0, **padding}
    train = PairCLSBaseDataset(rows, "cn-char", batch_size=size, **options)()["train"]

    batches = list(train)
    assert len(batches) == len(train)
    assert sorted(n for batch in batches for n in batch[0].ravel()) == list(range(len(rows)))
    for numbers, *texts in batches:
        mine = [lengths[n] for n in numbers.ravel()]
        for side, ids in enumerate(texts):
            width = max(pair[side] for pair in (mine if "pad_to_batch" in padding else lengths))
            if "buckets" in padding:
                (width,) = {3 if max(pair) <= 3 else 8 for pair in mine}
            assert ids.tolist() == [([2 + side] * pair[side] + [0] * width)[:width] for pair in mine]


def test_batches_are_right_across_many_chunks_and_pools():
    rows = [{"text": "ab"[n % 2] * (1 + n % 7), "label": n % 3} for n in range(10_000)]
    options = {"columns_list": ["example", "input_ids", "label"], "max_length": 64, "dev_fraction": 0}
    got = whole(
        CLSBaseDataset(rows, "cn-char", vocab=["<pad>", "<unk>", "a", "b"], batch_size=64, **options)()
    )
    numbers = got["example"].ravel()
    assert sorted(numbers) == list(range(10_000))
    np.testing.assert_array_equal(got["input_ids"].sum(axis=1), (2 + numbers % 2) * (1 + numbers % 7))
    np.testing.assert_array_equal(got["label"].ravel(), numbers % 3)


def test_scores_stay_fractions_and_label_sets_become_multi_hot():
    options = {"tokenizer": "raw", "shuffle": False, "dev_fraction": 0}
    scores = RegressionBaseDataset([{"text": "a", "label": 3.75}], **options)()
    assert whole(scores)["label"].tolist() == [[3.75]]
    rows = [{"text": "a", "label": "0,2"}, {"text": "b", "label": "3"}]
    sets = MultiLabelBaseDataset(rows, labels=range(4), **options)()
    assert whole(sets)["label"].tolist() == [[1, 0, 1, 0], [0, 0, 0, 1]]


def test_a_long_row_is_an_error_unless_truncation_is_on(folder):
    for _ in ("on a build", "on a hit"):
        with pytest.raises(DataError, match=r"(?s)\.tsv:12: .*max_length=10.*truncation_strategy=True"):
            CLSBaseDataset(folder, "raw", max_length=10)()
        data = CLSBaseDataset(folder, "raw", max_length=10, truncation_strategy=True)
        assert order(data["dev"]) == list(range(1, 21))
    assert data._prepare().summary()["truncated"]["dev"] == 10


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (CLSBaseDataset, {"max_lenght": 8}, "Did you mean 'max_length'"),
        (CLSBaseDataset, {"buckets": [8], "max_length": 8}, "one or the other"),
        (CLSBaseDataset, {"stream": True}, "needs a length"),
        (CLSBaseDataset, {"truncation_strategy": True}, "needs a length"),
        (CLSBaseDataset, {"max_pair_length": 8}, "not classification"),
        (CLSBaseDataset, {"path": "b"}, "Both paths and path"),
        (CLSBaseDataset, {"tokenizer": "some/bert", "min_freq": 2}, "no effect"),
        (PairCLSBaseDataset, {"tokenizer": "some/bert", "max_pair_length": 8}, "joins the two"),
    ],
)
def test_arguments_that_do_not_fit_are_type_errors(kind, options, message):
    with pytest.raises(TypeError, match=message) as raised:
        kind("a", **options)
    assert isinstance(raised.value, ConfigError)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"max_length": "8"},
        {"dev_fraction": 1},
        {"columns_list": "label"},
        {"buckets": [0]},
    ],
)
def test_bad_values_are_refused_before_any_reading(options):
    with pytest.raises(ConfigError, match="Fix:"):
        CLSBaseDataset("no such file", **options)


def test_from_cache_needs_no_source_and_imports_nothing_slow(folder, bert):
    expected = next(CLSBaseDataset(folder, bert)()["dev"].create_dict_iterator())["input_ids"].tolist()
    folder.rename(folder.with_name("gone"))
    printed = in_new_process(
        "import sys; from wenxin_x import Dataset\n"
        "batch = next(Dataset.from_cache('classification')['dev'].create_dict_iterator())\n"
        "print(batch['input_ids'].tolist())\n"
        "slow = 'transformers tokenizers huggingface_hub datasets pyarrow spacy torch paddle mindspore'\n"
        "print(sorted(sys.modules.keys() & slow.split()))"
    )
    assert printed.splitlines() == [str(expected), "[]"]


def test_from_cache_takes_the_latest_match_and_says_so(folder):
    class Reviews(CLSBaseDataset):
        pass

    with pytest.raises(FileNotFoundError, match="reviews"):
        Reviews.from_cache()
    old, new = (Reviews(folder, "raw", max_length=length)() for length in (30, 40))
    other = CLSBaseDataset(folder, "raw")()

    with pytest.warns(WenxinXWarning, match=f"2 cache entries.*{new.key}.*{old.key}"):
        assert Reviews.from_cache().key == new.key
    with pytest.warns(WenxinXWarning, match="3 cache entries"):
        assert Dataset.from_cache().key == other.key
    assert Dataset.from_cache(old.key).key == Dataset.from_cache(old._prepared.entry.path).key == old.key


def test_from_cache_takes_mindtexts_positional_arguments_and_an_instances_options(folder):
    CLSBaseDataset(folder, "raw")()
    assert [len(label) for (label,) in CLSBaseDataset.from_cache(["label"], None, 1, 15)["dev"]] == [15, 5]
    assert len(CLSBaseDataset(batch_size=2).from_cache()["dev"]) == 10
    with pytest.raises(ConfigError, match="batch_size"):
        Dataset.from_cache(batchsize=3)
    with pytest.raises(ConfigError, match="row of 20 tokens"):
        Dataset.from_cache(buckets=[8])


def test_a_split_opens_as_a_hugging_face_dataset_without_a_copy(folder, cache_dir):
    opened = CLSBaseDataset(folder, "raw")()["dev"].to_hf_dataset()
    assert (len(opened), opened[2]["input_ids"], opened[1]["label"]) == (20, [2, 2, 2], 1)
    assert opened.cache_files[0]["filename"].startswith(str(cache_dir))
