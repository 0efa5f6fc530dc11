import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.support import lists, preprocessor, reference, tsv, whole
from tests.support import TINY_BERT
from wenxin_x import ConfigError, DataError
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor, truncated_examples
from wenxin_x.data.tokenizers import load_pretrained
from wenxin_x.dataset import GenerateBaseDataset, PairCLSBaseDataset

ROBERTA, T5 = "FacebookAI/roberta-base", "google-t5/t5-small"
texts = st.text("abc de.北京É😀\u200b\t", min_size=1, max_size=30)


@pytest.fixture(scope="module", params=[TINY_BERT, ROBERTA, T5, "xlnet"])
def name(request):
    return request.getfixturevalue("xlnet") if request.param == "xlnet" else request.param


@given(pairs=st.lists(st.tuples(texts, texts), min_size=1, max_size=4), limit=st.integers(6, 40))
def test_ids_and_truncation_equal_transformers(name, pairs, limit):
    first, second = map(list, zip(*pairs, strict=True))
    for family, seconds in (("classification", None), ("pair", second)):
        ours = replace(preprocessor(family, name, max_length=None), max_length=limit)
        encoded = ours.encode([Example(a, text_pair=seconds and b) for a, b in pairs])
        expected = reference(name)(first, seconds, truncation=True, max_length=limit)
        uncut = [len(ids) for ids in reference(name)(first, seconds)["input_ids"]]

        assert lists(encoded.rows["input_ids"]) == expected["input_ids"]
        assert ("token_type_ids" in encoded.rows) == ("token_type_ids" in expected)
        if "token_type_ids" in expected:
            assert lists(encoded.rows["token_type_ids"]) == expected["token_type_ids"]
        assert encoded.rows["input_length"].tolist() == uncut
        assert len(truncated_examples(encoded.rows)) == sum(length > limit for length in uncut)


AWKWARD = [
    *" \t\n\0\x1c\x85\xa0\u3000\u200b\u0301\u0323\ufffd\uf900一鿿ΣİßＡ한",
    "[SEP]",
    "[mask]",
    "##",
    "a" * 99,
]


@pytest.mark.parametrize("name", [TINY_BERT, "google-bert/bert-base-chinese"])
@given(batch=st.lists(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3)).map("".join), min_size=20))
def test_remembered_words_give_transformers_ids_on_any_text(name, batch):
    # A chunk with a NUL or with few spaces takes the ordinary path, so try both.
    for chunk in (batch, [text.replace("\0", "") + " a" * len(text) for text in batch]):
        rows = preprocessor("classification", name, max_length=None).encode(list(map(Example, chunk))).rows
        assert lists(rows["input_ids"]) == reference(name)(chunk)["input_ids"]


def test_an_added_token_may_span_words(bert, tmp_path):
    from transformers import AutoTokenizer

    original = AutoTokenizer.from_pretrained(bert)
    original.add_tokens(["new york", "北京"])
    original.save_pretrained(tmp_path)
    ids = load_pretrained(tmp_path).ids(["new york 北京"])
    assert lists(ids) == [original.convert_tokens_to_ids(["new york", "北京"])]


@pytest.mark.parametrize("strategy", ["longest_first", "only_first", "only_second"])
@pytest.mark.parametrize("fixture", ["bert", "xlnet", "byt5"])
def test_padded_batches_equal_transformers(request, write, fixture, strategy):
    folder = request.getfixturevalue(fixture)
    first, second = ["a", "abcdefg", "ab"], ["b", "hijklmn", "cde"]
    path = write(
        "pairs.tsv", tsv(*zip(first, second, "010", strict=True), header=("text_a", "text_b", "label"))
    )
    options = {"max_length": 14, "truncation_strategy": strategy, "shuffle": False, "dev_fraction": 0}

    ours = whole(PairCLSBaseDataset(path, folder, **options)())

    expected = reference(folder)(first, second, padding="max_length", max_length=14, truncation=strategy)
    assert {key: value.tolist() for key, value in ours.items()} == {**expected, "label": [[0], [1], [0]]}


def test_a_strategy_that_cannot_make_room_names_the_row(bert):
    ours = replace(preprocessor("pair", bert, max_length=8), truncation="only_second")
    with pytest.raises(DataError, match=r"f\.tsv:4: .*7 tokens"):
        ours.encode([Example("abcdefg", text_pair="a", file="f.tsv", line=4)])


def test_a_tokenizer_that_truncates_on_the_left_is_respected(bert, tmp_path):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(bert, truncation_side="left").save_pretrained(tmp_path)
    rows = preprocessor("classification", str(tmp_path), max_length=4).encode([Example("a b c d")]).rows
    assert lists(rows["input_ids"]) == reference(bert)(["c d"])["input_ids"]


def test_generation_targets_equal_transformers_and_decode(write):
    path = write("t.tsv", tsv(("A dog runs.", "Ein Hund läuft."), header=("source", "target")))
    data = GenerateBaseDataset(path, T5, prefix="translate: ", dev_fraction=0)
    batch = whole(data())

    expected = reference(T5)(["translate: A dog runs."], text_target=["Ein Hund läuft."])
    assert {key: value.tolist() for key, value in batch.items()} == dict(expected)
    assert load_pretrained(T5).decode(batch["labels"][0]) == "Ein Hund läuft."


def test_a_saved_preprocessor_is_also_a_tokenizer_folder(bert, tmp_path):
    original = preprocessor("classification", bert, max_length=5, labels=("差", "好"))
    original.save(tmp_path)
    examples = [Example("abcdef", "好")]

    loaded = Preprocessor.load(tmp_path).encode(examples).rows
    assert lists(loaded["input_ids"]) == lists(original.encode(examples).rows["input_ids"])
    assert loaded["label"].tolist() == [1]
    assert load_pretrained(tmp_path).same_as(original.tokenizer)
    assert not load_pretrained(TINY_BERT).same_as(original.tokenizer)
    assert reference(str(tmp_path))("ab 北京") == reference(bert)("ab 北京")


def test_an_edited_vocabulary_is_not_served_from_the_converted_copy(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "copy")
    before = load_pretrained(folder)
    with (folder / "vocab.txt").open("a", encoding="utf-8") as file:
        file.write("cat\n")
    assert lists(load_pretrained(folder).ids(["cat"])) == [[before.vocab_size]]


def test_a_damaged_converted_copy_is_replaced(bert, cache_dir):
    original = load_pretrained(bert)
    (copy,) = cache_dir.rglob("tokenizer.json")
    copy.write_bytes(copy.read_bytes()[:100])
    assert load_pretrained(bert).same_as(original)


@pytest.mark.parametrize("config", [None, '{"model_type": "bert"}', '{"model_type": "ernie"}'])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_vocabulary_ids_are_line_numbers(write, config, ending):
    tokens = ["[PAD]", "$", "好", "$", "[UNK]", "\u2028", "b", "[CLS]", "[SEP]", "[MASK]"]
    folder = write("model/vocab.txt", ending.join(tokens) + ending).parent
    if config:
        write("model/config.json", config)
    tokenizer = load_pretrained(folder)
    assert lists(tokenizer.ids(["$ 好 b z"])) == [[3, 2, 6, 4]]
    assert tokenizer.vocab_size == 10


def test_a_wenxin_vocabulary_gives_its_own_ids(write):
    entries = ["[PAD]\t0", "[CLS]\t1", "[SEP]\t2", "[MASK]\t3", "差\t6", "好\t5", "[UNK]\t4", "中\t7"]
    folder = write("ernie/vocab.txt", "\n".join(entries)).parent
    rows = preprocessor("classification", str(folder), max_length=8).encode([Example("好差啊")]).rows
    assert lists(rows["input_ids"]) == [[1, 5, 6, 4, 2]]


@pytest.mark.parametrize("filename", ["config.json", "notes.md"])
def test_a_folder_without_a_vocabulary_is_refused(write, filename):
    with pytest.raises(ConfigError, match=r"(?s)tokenizer .*Fix:"):
        load_pretrained(write(f"model/{filename}", '{"model_type": "bert"}').parent)


def test_a_length_with_no_room_for_text_is_refused(bert):
    with pytest.raises(ConfigError, match="use 5 or more"):
        preprocessor("pair", bert, max_length=4)
