"""Published files, prepared whole and compared with Transformers."""

import numpy as np
import pytest

from tests.datasets.support import lists, reference
from wenxin_x.dataset.options import open_dataset

ENGLISH, CHINESE = "google-bert/bert-base-cased", "google-bert/bert-base-chinese"
ROBERTA, T5 = "FacebookAI/roberta-base", "google-t5/t5-small"

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")


def prepare(real_data, task, name, **options):
    return open_dataset(task, data=real_data / task, tokenizer=name, **options)._prepare()


def rows_read(prepared):
    return {
        name: split["examples"] + split["dropped"] for name, split in prepared.summary()["splits"].items()
    }


@pytest.mark.parametrize(
    ("task", "name", "sizes"),
    [
        ("cola", ENGLISH, {"train": 8551, "dev": 1043, "test": 1063}),
        ("cola_public", ENGLISH, {"train": 8551, "dev": 527, "dev_out_of_domain": 516}),
        ("sst2", ENGLISH, {"train": 67_349, "dev": 872, "test": 1821}),
        ("wnli", ENGLISH, {"train": 635, "dev": 71, "test": 146}),
        ("qnli", ENGLISH, {"train": 5, "dev": 5463, "test": 5}),
        ("qqp", ENGLISH, {"dev": 9}),
        (
            "mnli",
            ENGLISH,
            {"train": 6} | {f"{a}_{b}matched": 5 for a in ("dev", "test") for b in ("", "mis")},
        ),
        ("goemotions", ENGLISH, {"train": 43_410, "dev": 5426, "test": 5427}),
        ("chnsenticorp", CHINESE, {"train": 9600, "dev": 1200, "test": 1200}),
        ("afqmc", CHINESE, {"train": 34_334, "dev": 4316, "test": 3861}),
        ("multi30k", T5, {"train": 29_000, "dev": 1014, "test": 1000}),
        ("rte", ROBERTA, {"train": 2490, "dev": 277, "test": 3000}),
        ("stsb", ENGLISH, {"train": 5749, "dev": 1500, "test": 1379}),
        ("tnews", CHINESE, {"train": 1185, "dev": 1098, "test": 2010}),
        ("iflytek", CHINESE, {"train": 928, "dev": 690}),
        ("e2e_nlg", T5, {"dev": 547}),
    ],
)
def test_ids_equal_transformers(real_data, task, name, sizes):
    prepared = prepare(real_data, task, name, max_length=48)
    assert rows_read(prepared) == sizes
    chunks = list(prepared.splits["dev_matched" if task == "mnli" else "dev"].chunks(1000))
    assert chunks
    for examples, rows in chunks:
        first = [prepared.preprocessor.prefix + example.text for example in examples]
        second = examples[0].text_pair and [example.text_pair for example in examples]
        expected = reference(name)(first, second, truncation=True, max_length=48)
        for column in expected.keys() - {"attention_mask"}:
            assert lists(rows[column]) == expected[column]


@pytest.mark.parametrize(
    ("task", "name", "sizes"),
    [
        ("wnut17", ENGLISH, {"train": 3394, "dev": 1009, "test": 1287}),
        ("ud_ewt", ENGLISH, {"dev": 2001, "test": 2077}),
        ("resume_ner", CHINESE, {"train": 3821, "dev": 463, "test": 477}),
        ("cluener", CHINESE, {"train": 10_748, "dev": 1343}),
        ("msra_ner", CHINESE, {"train": 800, "dev": 500}),
    ],
)
def test_tagged_ids_equal_transformers(real_data, task, name, sizes):
    prepared = prepare(real_data, task, name, max_length=2048)
    assert rows_read(prepared) == sizes
    (encoded,) = prepared.splits["dev"].chunks(5000)
    words = [[item.text[start:end] for start, end in item.words] for item in encoded.examples]
    tokenizer = reference(name)
    # A word that gives no piece is ours to keep, as an unknown token.
    words = [[word if tokenizer.tokenize(word) else tokenizer.unk_token for word in row] for row in words]
    assert lists(encoded.rows["input_ids"]) == tokenizer(words, is_split_into_words=True)["input_ids"]


@pytest.mark.parametrize(
    ("task", "name", "sizes"),
    [
        ("xquad", ENGLISH, {"dev": 1190}),
        ("squad_v2", ENGLISH, {"dev": 6078}),
        ("cmrc2018", CHINESE, {"dev": 3219, "trial": 1002}),
        ("dureader_robust", CHINESE, {"train": 100, "dev": 100}),
        ("dureader", CHINESE, {"train": 100, "dev": 100}),
    ],
)
def test_reading_ids_equal_transformers(real_data, task, name, sizes):
    prepared = prepare(real_data, task, name, max_length=384)
    assert rows_read(prepared) == sizes
    examples, rows = next(prepared.splits["dev"].chunks(300))
    questions, passages = [item.text_pair for item in examples], [item.text for item in examples]
    expected = reference(name)(questions, passages, truncation="only_second", max_length=384)
    _, first_windows = np.unique(rows["example"], return_index=True)
    assert lists(rows["input_ids"][first_windows]) == expected["input_ids"]


@pytest.mark.parametrize(("task", "name"), [("xquad", ROBERTA), ("dureader_robust", CHINESE)])
def test_first_windows_equal_transformers_and_answers_read_back(real_data, task, name):
    split = next(iter(prepare(real_data, task, name, max_length=256, dev_fraction=0).splits.values()))
    ((examples, rows),) = split.chunks(5000)
    questions, passages = [item.text_pair for item in examples], [item.text for item in examples]
    expected = reference(name)(questions, passages, truncation="only_second", max_length=256)
    _, first_windows = np.unique(rows["example"], return_index=True)
    assert lists(rows["input_ids"][first_windows]) == expected["input_ids"]

    answered = np.flatnonzero(rows["start_position"])
    assert len(set(rows["example"][answered])) == len(examples)
    for row in answered:
        example = examples[rows["example"][row]]
        start = rows["token_start"].row(row)[rows["start_position"][row]]
        end = rows["token_end"].row(row)[rows["end_position"][row]]
        assert example.target[0].text.strip() in example.text[start:end]
