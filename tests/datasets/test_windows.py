"""Tagging and reading comprehension: alignment, offsets and windows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.support import lists, preprocessor, reference, squad, whole
from wenxin_x import ConfigError
from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.data.rows import IGNORE
from wenxin_x.dataset import ReadingBaseDataset, TaggingBaseDataset

TAGS = ("O", "B-LOC", "I-LOC")
words = st.text("abc北京😀\u200b", min_size=1, max_size=4)


def tagged(words, tags):
    ends = np.cumsum([len(word) + 1 for word in words]).tolist()
    spans = tuple((end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True))
    return Example(" ".join(words), tuple(tags), words=spans)


def tags_by_word(rows, example=0):
    found = set()
    for row in np.flatnonzero(rows["example"] == example):
        found |= set(zip(rows["word_index"].row(row).tolist(), rows["tags"].row(row).tolist(), strict=True))
    return sorted(found - {(-1, IGNORE)})


@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_tags_go_to_each_words_first_piece_as_in_transformers(name):
    from transformers import AutoTokenizer

    sentence, tags = ["Visit", "Ouagadougou", "Nord", "don't"], ["O", "B-LOC", "I-LOC", "O"]
    rows = preprocessor("tagging", name, labels=TAGS, max_length=64).encode([tagged(sentence, tags)]).rows

    expected = AutoTokenizer.from_pretrained(name, add_prefix_space=True)(sentence, is_split_into_words=True)
    owners = expected.word_ids()
    starts = [-1 if word in (None, owners[n - 1]) else word for n, word in enumerate(owners)]
    assert lists(rows["input_ids"]) == [expected["input_ids"]]
    assert lists(rows["word_index"]) == [starts]
    assert lists(rows["tags"]) == [[IGNORE if word < 0 else TAGS.index(tags[word]) for word in starts]]


def test_a_word_without_pieces_keeps_its_tag(bert):
    example = tagged(["去", "\u3000", "\u200b", "京"], ["O", "O", "O", "B-LOC"])
    rows = preprocessor("tagging", bert, labels=TAGS, max_length=16).encode([example]).rows
    assert tags_by_word(rows) == [(0, 0), (1, 0), (2, 0), (3, 1)]
    assert reference(bert).convert_ids_to_tokens(lists(rows["input_ids"])[0])[-2] == "京"


@given(
    sentences=st.lists(
        st.lists(st.tuples(words, st.sampled_from(TAGS)), min_size=1, max_size=40), min_size=1, max_size=3
    ),
    room=st.integers(1, 14),
    data=st.data(),
)
def test_tagging_windows_cover_every_word(bert, sentences, room, data):
    step = data.draw(st.none() | st.integers(1, room))
    base = preprocessor("tagging", bert, labels=TAGS, max_length=None)
    examples = [tagged(*zip(*sentence, strict=True)) for sentence in sentences]
    rows = replace(base, max_length=room + 2, doc_stride=step).encode(examples).rows

    assert rows["input_ids"].lengths.max() <= room + 2
    for number, sentence in enumerate(sentences):
        assert tags_by_word(rows, number) == [(n, TAGS.index(tag)) for n, (_, tag) in enumerate(sentence)]


def test_gold_tags_survive_the_length_limit(bert, write):
    tags = ["B-LOC" if position in (2, 35) else "O" for position in range(40)]
    path = write("train.conll", "".join(f"京\t{tag}\n" for tag in tags))
    (encoded,) = (
        TaggingBaseDataset(path, bert, max_length=16, dev_fraction=0)._prepare().splits["train"].chunks(9)
    )

    assert encoded.examples[0].target == tuple(tags)
    assert [word for word, tag in tags_by_word(encoded.rows) if tag] == [2, 35]


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        ("北\tB-LOC\n京\tI-LOC\n", "去 ab1", ["去", "a", "b", "1"]),
        ("to\tO\nRome\tB-LOC\n", "Cafe\u0301s, 北京a1", ["Cafe\u0301s", ",", "北", "京", "a1"]),
        ("to\tO\nRome\tB-LOC\n", " ", []),
    ],
)
def test_raw_text_is_cut_as_the_training_data_was(bert, write, training, text, expected):
    prepared = TaggingBaseDataset(write("train.conll", training), bert, dev_fraction=0)._prepare()
    (example,), rows = prepared.preprocessor.encode([Example(text)], targets=False)
    assert [text[start:end] for start, end in example.words] == expected
    assert [word for word in rows["word_index"].values if word >= 0] == list(range(len(expected)))


def answer_of(rows, row):
    start, end = rows["start_position"][row], rows["end_position"][row]
    return rows["token_start"].row(row)[start], rows["token_end"].row(row)[end]


def test_offsets_point_into_the_untouched_text(bert):
    example = Example("😀\u200b张三在北京", (Answer("北京", 5),), "在哪")
    rows = preprocessor("reading", bert, max_length=32).encode([example]).rows
    assert answer_of(rows, 0) == (5, 7)


@given(passage=st.lists(words, min_size=1, max_size=40), limit=st.integers(5, 40), data=st.data())
def test_reading_windows_cover_the_passage_and_offsets_read_back(bert, passage, limit, data):
    at = data.draw(st.integers(0, len(passage)))
    text = " ".join([*passage[:at], "xyz", *passage[at:]])
    question = "q " * data.draw(st.integers(1, 50))
    step = data.draw(st.none() | st.integers(1, max(1, (limit - 3) // 2)))
    ours = replace(preprocessor("reading", bert, max_length=None), max_length=limit, doc_stride=step)
    rows = ours.encode([Example(text, (Answer("xyz", text.index("xyz")),), question)]).rows

    expected = reference(bert)(text, add_special_tokens=False, return_offsets_mapping=True)
    columns = (rows[name].values.tolist() for name in ("token_start", "token_end", "input_ids"))
    covered = sorted(
        {((start, end), token) for start, end, token in zip(*columns, strict=True) if start >= 0}
    )
    assert covered == list(zip(expected["offset_mapping"], expected["input_ids"], strict=True))
    assert rows["input_ids"].lengths.max() <= limit
    begin = text.index("xyz")
    for row, starts in enumerate(lists(rows["token_start"])):
        holds_answer = {begin, begin + 2} <= set(starts)
        assert answer_of(rows, row) == ((begin, begin + 3) if holds_answer else (-1, -1))


def test_doc_stride_is_the_step_between_windows(bert):
    ours = preprocessor("reading", bert, max_length=10, doc_stride=2)
    rows = ours.encode([Example("京" * 10, text_pair="哪")]).rows
    assert [starts[3] for starts in lists(rows["token_start"])] == [0, 2, 4]


def test_a_long_question_is_cut_and_counted(bert):
    ours = preprocessor("reading", bert, max_length=64, doc_stride=16)
    encoded = ours.encode([Example("京" * 100, text_pair="哪" * 50), Example("京" * 100, text_pair="哪")])
    assert len(truncated_examples(encoded.rows)) == 1
    assert set(encoded.rows["token_start"].values.tolist()) == {-1, *range(100)}


@pytest.mark.parametrize(("family", "limit"), [("reading", 15), ("tagging", 12)])
def test_a_step_that_would_skip_tokens_is_refused(bert, family, limit):
    with pytest.raises(ConfigError, match=r"(?s)doc_stride is 15.*Fix:"):
        preprocessor(family, bert, max_length=limit, doc_stride=15)


def test_an_answer_that_fits_no_window_is_counted(bert, write, caplog):
    caplog.set_level("INFO", "wenxin_x")
    path = write("train.json", squad(("京" * 30, "哪", "京" * 20, 5), ("北京", "哪", "京", 1)))
    ReadingBaseDataset(path, bert, max_length=14, dev_fraction=0)()
    assert "answers that fit no window: 1" in caplog.text


def test_answer_positions_move_with_left_padding(xlnet, write):
    path = write("train.json", squad(("ab xyz cd", "q", "xyz", 3)))
    batch = whole(ReadingBaseDataset(path, xlnet, max_length=32, dev_fraction=0)())
    start, end = batch["start_position"].item(), batch["end_position"].item()
    assert batch["attention_mask"][0, 0] == 0
    assert reference(xlnet).decode(batch["input_ids"][0, start : end + 1]).strip() == "xyz"
