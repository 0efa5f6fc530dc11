import pytest

from tests.datasets.support import lists, tsv, whole
from wenxin_x import ConfigError, DataError
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.dataset import CLSBaseDataset, GenerateBaseDataset, PairCLSBaseDataset
from wenxin_x.dataset.options import open_dataset


@pytest.fixture
def folder(write):
    write("data/dev.tsv", tsv(("z z z a", 0)))
    return write("data/train.tsv", tsv(("c a b a", 0), ("b a d", 1))).parent


@pytest.mark.parametrize(
    ("options", "tokens"),
    [({}, "abcd"), ({"max_size": 3}, "abc"), ({"min_freq": 2}, "ab"), ({"max_size": 1, "min_freq": 2}, "a")],
)
def test_the_vocabulary_comes_from_train_by_falling_count(folder, options, tokens):
    data = CLSBaseDataset(folder, "raw", **options)
    assert data.vocab.tokens == ("<pad>", "<unk>", *tokens)
    assert whole(data["dev"])["input_ids"].tolist() == [[1, 1, 1, 2]]


@pytest.mark.filterwarnings("ignore:There is no dev")
def test_a_held_out_dev_split_adds_nothing_to_the_vocabulary(write):
    data = CLSBaseDataset(write("all.tsv", tsv(*((f"w{n}", n % 2) for n in range(40)))), "raw")
    assert len(data.vocab) == 2 + 36
    assert whole(data["dev"])["input_ids"].tolist() == [[1]] * 4


@pytest.mark.parametrize(
    ("tokenizer", "text", "tokens"),
    [
        ("raw", "Don't  stop,\u3000Al.", ["Don't", "stop,", "Al."]),
        ("spacy", "Don't stop, Al!", ["Do", "n't", "stop", ",", "Al", "!"]),
        ("cn-char", "好 a😀", ["好", " ", "a", "😀"]),
        (None, "质量很好", ["质", "量", "很", "好"]),
    ],
)
def test_each_tokenizer_cuts_by_its_rule(write, tokenizer, text, tokens):
    data = CLSBaseDataset(write("t.tsv", tsv((text, 0))), tokenizer, dev_fraction=0)
    assert [data.vocab.tokens[index] for index in whole(data())["input_ids"][0]] == tokens


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_vocabulary_file_keeps_its_line_numbers(write, ending):
    vocab = write("vocab.txt", "\ufeff" + ending.join(["[PAD]", "$", "好", "$", "[UNK]", "\u2028", "b", ""]))
    data = CLSBaseDataset(write("t.tsv", tsv(("$好b差", 0))), "cn-char", vocab=vocab, dev_fraction=0)

    assert whole(data())["input_ids"].tolist() == [[3, 2, 6, 4]]
    assert len(data.vocab) == 7
    assert data._prepare().preprocessor.tokenizer.decode([1, 3]) == "$$"


def test_a_vocabulary_decides_the_pad_id(folder):
    data = CLSBaseDataset(
        folder, "raw", None, None, None, "_", "?", vocab={"a": 0, "?": 1, "_": 2}, max_length=5
    )
    assert whole(data["dev"])["input_ids"].tolist() == [[1, 1, 1, 0, 2]]


def test_a_faulty_vocabulary_is_refused(folder, write):
    with pytest.raises(ConfigError, match="no unknown token"):
        CLSBaseDataset(folder, "raw", vocab=["<pad>", "a"])()
    with pytest.raises(DataError, match="no token has the id 1"):
        CLSBaseDataset(folder, "raw", vocab=write("v.txt", "<pad>\t0\n<unk>\t2\n"))()


def test_a_pairs_texts_have_their_own_lengths(write):
    path = write("p.tsv", tsv(("a b c", "d e f a", 1), header=("text_a", "text_b", "label")))
    data = PairCLSBaseDataset(
        path, "raw", max_length=4, max_pair_length=2, truncation_strategy=True, dev_fraction=0
    )
    assert {name: column.tolist() for name, column in whole(data()).items()} == {
        "input1_ids": [[2, 3, 4, 0]],
        "input1_length": [[3]],
        "input2_ids": [[5, 6]],
        "input2_length": [[4]],
        "label": [[0]],
    }


def test_targets_have_their_own_vocabulary_and_decode_to_the_text(write, tmp_path):
    target = "Ein T-Shirt (rot), bitte!"
    path = write("g.tsv", tsv(("A shirt", target), header=("source", "target")))
    data = GenerateBaseDataset(path, dev_fraction=0)
    data._prepare().preprocessor.save(tmp_path / "saved")
    loaded = Preprocessor.load(tmp_path / "saved")
    (ids,) = whole(data())["output_ids"]

    assert ids[-1] == loaded.target_tokenizer.eos_id
    assert loaded.target_tokenizer.decode(ids) == target
    assert "Ein" not in data.vocab


def test_a_text_without_tokens_gets_the_unknown_token(folder):
    preprocessor = CLSBaseDataset(folder, "raw")._prepare().preprocessor
    rows = preprocessor.encode([Example(""), Example("a"), Example(" "), Example("")]).rows
    assert lists(rows["input_ids"]) == [[1], [2], [1], [1]]


def test_models_from_scratch_get_characters_for_chinese_files(write):
    path = write("zh.tsv", tsv(("USB 接口很好", 1), ("太差了", 0)))
    prepared = open_dataset("classification", data=path, model="cnn", dev_fraction=0)._prepare()
    assert (prepared.preprocessor.tokenizer.name, prepared.task.lang) == ("cn-char", "zh")
