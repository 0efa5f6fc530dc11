"""Each field reader's arrays, the tokenizers, and the vocabulary files."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.wenxin.configs import (
    IDS,
    TOKENS,
    ernie_text,
    ids,
    label,
    reader,
    tags,
    text,
    write,
    write_pickle,
    write_sentencepiece,
)
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.wenxin import FieldLength, InstanceName, MaxTruncation, open_reader

pytestmark = pytest.mark.filterwarnings("ignore:.*are unknown to")


def opened(fields, rows, **keys):
    return open_reader({"dataset_reader": {"train_reader": reader(fields, rows, **keys)}})


def arrays(fields, rows):
    """Return the first batch, by field and array."""
    source = opened(fields, rows)
    named = source.convert_fields_to_dict(next(iter(source)))
    return {name: field[InstanceName.RECORD_ID] for name, field in named.items()}


def one(field, rows):
    return arrays([field], rows)[field["name"]]


def check(found, expected):
    """Names, order, values and types."""
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert found[name].tolist() == values, name
        assert found[name].dtype == (np.float32 if isinstance(np.ravel(values)[0], float) else np.int64), name


MASK = [[1.0, 1.0, 1.0], [1.0, 0.0, 0.0]]


def test_custom_text():
    found = one(text(padding_id=7), ["a b q", "c"])
    check(found, {"src_ids": [ids("a b [UNK]"), [IDS["c"], 7, 7]], "mask_ids": MASK, "seq_lens": [3, 1]})


def test_basic_text():
    found = one(text(reader="TextFieldReader"), ["a b c", "c"])
    check(found, {"src_ids": [ids("a b c"), ids("c [PAD] [PAD]")], "seq_lens": [3, 1]})


@pytest.mark.parametrize(("kind", "first"), [("", 0), ("ForMultilingual", 2)])
def test_ernie_text_pads_every_array_with_the_padding_id(kind, first):
    found = one(text(reader=f"ErnieTextFieldReader{kind}", padding_id=9), ["a b", "c"])
    expected = {
        "src_ids": [ids("[CLS] a b [SEP]"), [*ids("[CLS] c [SEP]"), 9]],
        "sent_ids": [[0, 0, 0, 0], [0, 0, 0, 9]],
        "pos_ids": [[first, first + 1, first + 2, first + 3], [first, first + 1, first + 2, 9]],
        "mask_ids": [[1.0] * 4, [1.0, 1.0, 1.0, 0.0]],
        "task_ids": [[0, 0, 0, 0], [0, 0, 0, 9]],
        "seq_lens": [4, 3],
    }
    check(found, expected)


@pytest.mark.parametrize("code", list(MaxTruncation))
def test_a_pair_is_cut_from_its_longer_side_whatever_the_code(code):
    keys = {"reader": "ErnieClassificationFieldReader", "max_seq_len": 8, "truncation_type": int(code)}
    found = arrays([text(**keys), text("text_b", **keys)], [("a b c d e", "v w x y z")])
    expected = {
        "src_ids": [ids("[CLS] a b c [SEP] v w [SEP]")],
        "sent_ids": [[0, 0, 0, 0, 0, 1, 1, 1]],
        "pos_ids": [list(range(8))],
        "mask_ids": [[1.0] * 8],
        "task_ids": [[0] * 8],
        "seq_lens": [8],
    }
    check(found["text_a"], expected)
    check(found["text_b"], expected)


def test_tags_have_an_outside_tag_at_each_end():
    mask = [[1.0] * 4, [1.0, 1.0, 1.0, 0.0]]
    found = one(tags(), ["B-X I-X", "I-X"])
    check(found, {"src_ids": [[2, 0, 1, 2], [2, 1, 2, 0]], "mask_ids": mask, "seq_lens": [4, 3]})


@pytest.mark.parametrize(
    ("words", "cell", "expected"),
    [
        ("cab d", "B-X O", [0, 1, 1, 2]),
        ("d cb", "B-X O", [0, 2, 2]),
        ("c \u200b d", "O B-X O", [2, 2]),  # a word of no tokens
        ("好好", "O B-X", [2, 0]),  # not segmented, with a tag for each token
    ],
)
def test_tags_follow_the_word_pieces(words, cell, expected):
    found = arrays([ernie_text(), tags()], [(words, cell)])
    assert found["label"]["src_ids"].tolist() == [[2, *expected, 2]]
    assert found["label"]["seq_lens"] == found["text_a"]["seq_lens"]


def test_a_wrong_number_of_tags_is_refused():
    with pytest.raises(DataError, match=r"part.txt:2: field label: 1 tags, for 2 words"):
        arrays([ernie_text(), tags()], [("a", "O"), ("a b", "O")])


@pytest.mark.parametrize(
    ("field", "rows", "expected"),
    [
        (label(), ["3 4", "0"], {"src_ids": [[3], [0]]}),
        (label(need_convert=True), ["3"], {"src_ids": [[3]]}),
        (label(data_type="float"), ["0.5", "2"], {"src_ids": [[0.5], [2.0]]}),
        (label(data_type="string", need_convert=True, vocab_path="tags.txt"), ["O"], {"src_ids": [[2]]}),
        (
            label(reader="ScalarArrayFieldReader", max_seq_len=2),
            ["4 5 6", "7"],
            {"src_ids": [[4, 5], [7, 0]], "seq_lens": [2, 1]},
        ),
        (
            label(reader="ScalarArrayFieldReader", data_type="float"),
            ["0.25 1", "2"],
            {"src_ids": [[0.25, 1.0], [2.0, 0.0]], "seq_lens": [2, 1]},
        ),
        (label(reader="MultiLabelFieldReader", num_labels=4), ["0 2"], {"src_ids": [[1.0, 0.0, 1.0, 0.0]]}),
        (
            label(reader="MultiLabelFieldReader", num_labels=3, need_convert=True, vocab_path="tags.txt"),
            ["O I-X"],
            {"src_ids": [[0.0, 1.0, 1.0]]},
        ),
        *(
            (
                label(reader=name, need_convert=True, vocab_path="tags.txt"),
                ["I-X", "O"],
                {"src_ids": [[1], [2]], "mask_ids": [[1.0], [1.0]], "seq_lens": [1, 1]},
            )
            for name in ("CategoricalFieldReader", "CategoricalField")
        ),
        (
            text(need_convert=False, vocab_path=""),
            ["70 8 9", "5"],
            {"src_ids": [[70, 8, 9], [5, 0, 0]], "mask_ids": MASK, "seq_lens": [3, 1]},
        ),
    ],
)
def test_numbers_and_labels(field, rows, expected):
    check(one(field, rows), expected)


def test_a_target_is_given_as_input_and_as_output():
    a, b, c = ids("a b c")
    mask = [[1.0, 1.0, 1.0], [1.0, 1.0, 0.0]]
    expected = {
        "train_label_src_ids": [[4, a, b], [4, c, 0]],
        "train_label_mask_ids": mask,
        "train_label_seq_lens": [3, 2],
        "infer_label_src_ids": [[[a], [b], [5]], [[c], [5], [0]]],
        "infer_label_mask_ids": [[[each] for each in row] for row in mask],
        "infer_label_seq_lens": [3, 2],
    }
    check(one(text(reader="GenerateLabelFieldReader", max_seq_len=3), ["a b c d", "c"]), expected)


@pytest.mark.parametrize(
    ("field", "length"),
    [
        (text(), FieldLength.CUSTOM_TEXT_FIELD),
        (text(reader="TextFieldReader"), FieldLength.BASIC_TEXT_FIELD),
        (ernie_text(), FieldLength.ERNIE_TEXT_FIELD),
        (label(), FieldLength.SINGLE_SCALAR_FIELD),
        (label(reader="ScalarArrayFieldReader"), FieldLength.ARRAY_SCALAR_FIELD),
        (text(reader="GenerateLabelFieldReader"), FieldLength.GENERATE_LABEL_FIELD),
    ],
)
def test_a_field_reader_works_alone(field, length):
    alone = opened([field], ["1"]).fields[field["name"]]
    assert len(alone.convert_texts_to_ids(["1", "0"])) == alone.get_field_length() == length


@pytest.mark.parametrize(
    ("code", "limit", "kept"),
    [
        (0, 5, "abcde"),
        (1, 5, "abcdh"),
        (2, 5, "abch"),
        (9, 5, "abcde"),
        (2, 3, "ah"),
        (2, 2, "ah"),
        (2, 1, "abcdefgh"),
        (2, 8, "abcdefgh"),
    ],
)
def test_truncation_is_wenxins(code, limit, kept):
    row, expected = ["a b c d e f g h"], " ".join(kept)
    assert one(text(max_seq_len=limit, truncation_type=code), row)["src_ids"].tolist() == [ids(expected)]
    found = one(ernie_text(max_seq_len=limit + 2, truncation_type=code), row)
    assert found["src_ids"].tolist() == [ids(f"[CLS] {expected} [SEP]")]
    assert found["seq_lens"].tolist() == [len(kept) + 2]


def tokenizer(kind, vocab_path="vocab.txt", split_char=" ", **params):
    given = {"type": kind, "split_char": split_char, "unk_token": "[UNK]", "params": params or None}
    return opened([text(tokenizer=given, vocab_path=vocab_path)], ["a"]).fields["text_a"].tokenizer


def test_the_custom_tokenizer_splits_literally():
    plain = tokenizer("CustomTokenizer")
    assert plain.convert_tokens_to_ids(plain.tokenize("a  b")) == ids("a [UNK] b")
    assert plain.convert_ids_to_tokens(ids("a b")) == ["a", "b"]
    assert tokenizer("CustomTokenizer", split_char="0x02").tokenize("a b\x02c") == ["a b", "c"]


@pytest.mark.parametrize(
    ("params", "written", "pieces"),
    [
        ({}, "Cáb好q", "c ##a ##b 好 [UNK]"),
        ({}, "[SEP]", "[ sep ]"),
        ({"do_lower_case": False}, "C c", "[UNK] c"),
        ({"max_input_chars_per_word": 2}, "cab ca", "[UNK] c ##a"),
    ],
)
def test_word_pieces(params, written, pieces):
    assert tokenizer("FullTokenizer", **params).tokenize(written) == pieces.split()


def test_word_pieces_from_a_sentencepiece_vocabulary():
    path = write("marked.txt", ["[UNK]", "▁un", "do", "▁do"])
    marked = tokenizer("FullTokenizer", path, use_sentence_piece_vocab=True)
    assert marked.tokenize("undo do x") == ["▁un", "do", "▁do", "[UNK]"]


def test_ernie_m_takes_its_ids_from_the_vocabulary():
    write_sentencepiece("model.spm", ['say "hi" now'] * 5, 40)
    path = write("multilingual.txt", [("▁say", 10), ('"', 11), ('▁"', 12), ("hi", 13)])
    multilingual = tokenizer("FullTokenizerErnieM", path, spm_model_file="model.spm")
    pieces = multilingual.tokenize("say “hi” now")
    assert "".join(pieces) == '▁say▁"hi"▁now'
    assert multilingual.convert_tokens_to_ids(pieces) == [10, 12, 13, 11, 3]


@pytest.mark.parametrize("container", [set, list, dict.fromkeys])
def test_wssp_takes_the_longest_word(container):
    path = write_pickle("words.pickle", container(["北京", "北京大学", "一二三四五六", "AB"]))
    words = tokenizer("WSSPTokenizer", wordseg_dict=path, need_sp=0)
    assert words.tokenize("北京大学在北京 AB一二三四五六") == [
        "北京大学",
        "在",
        "北京",
        "ab",
        *"一二三四五六",
    ]


def test_wssp_reads_python_2_and_applies_sentencepiece():
    word = "北京".encode()
    Path("words.pickle").write_bytes(b"\x80\x02]U" + bytes([len(word)]) + word + b"a.")
    write_sentencepiece("model.spm", ["北京 在"] * 5, 20)
    pieces = tokenizer("WSSPTokenizer", wordseg_dict="words.pickle", sp_model_dir="model.spm")
    assert pieces.tokenize("在北京") == ["▁在", "▁北京"]


def test_wssp_runs_no_code_from_its_dictionary():
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    with pytest.raises(ConfigError, match=r"fields\[0\]: words.pickle is not a pickled set"):
        tokenizer("WSSPTokenizer", wordseg_dict=write_pickle("words.pickle", MakesAFolder()), need_sp=0)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[UNK]\na\nb\n", [1, 2]),
        ("\ufeff[UNK]\r\n\r\n a \r\nb", [2, 3]),
        ("[UNK]\nb\n\u2028\na\nb\n", [3, 4]),
        ("b\t40\n[UNK]\t0\na\t7\n", [7, 40]),
    ],
)
def test_both_vocabulary_formats(content, expected):
    Path("own.txt").write_bytes(content.encode())
    assert one(text(vocab_path="own.txt"), ["a b"])["src_ids"].tolist() == [expected]


def test_three_columns_end_a_vocabulary():
    path = write("own.txt", ["[UNK]", "a", ("x", 2, 2), "b"])
    with pytest.warns(WenxinXWarning, match="own.txt:3: .* three columns"):
        assert one(text(vocab_path=path), ["a b"])["src_ids"].tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [(["a"], r"lacks the token \[UNK\]"), ([("a", "x")], "own.txt:1: 'x' is not an id"), ([], "is empty")],
)
def test_unusable_vocabularies(lines, message):
    with pytest.raises(ConfigError, match=message):
        opened([text(vocab_path=write("own.txt", lines))], ["a"])


def test_a_data_set_class_gives_the_same_plain_ids():
    from wenxin_x.dataset import CLSBaseDataset

    rows = [("a b q h", 0), ("好 z", 1), ("c d e f g h", 0)]
    table = write("table.tsv", [("text", "label"), *rows])
    options = {"max_length": 5, "truncation_strategy": True, "dev_fraction": 0, "shuffle": False}
    batch = next(CLSBaseDataset(table, tokenizer="raw", vocab=TOKENS, **options)().create_dict_iterator())
    found = arrays([text(max_seq_len=5), label()], rows)
    assert found["text_a"]["src_ids"].tolist() == batch["input_ids"].tolist()
    assert found["label"]["src_ids"].ravel().tolist() == batch["label"].ravel().tolist()


def test_a_data_set_class_gives_the_same_word_pieces():
    from huggingface_hub import hf_hub_download

    from tests.support import TINY_BERT
    from wenxin_x.dataset import PairCLSBaseDataset

    rows = [("Unaffable naïve cats, 北京!", "It's 3.5 km…", 0), ("Ünder ☃ snow", "x", 1)]
    table = write("table.tsv", [("text_a", "text_b", "label"), *rows])
    splits = PairCLSBaseDataset(table, tokenizer=TINY_BERT, dev_fraction=0, shuffle=False)()
    batch = next(splits.create_dict_iterator())
    keys = {"reader": "ErnieClassificationFieldReader", "vocab_path": hf_hub_download(TINY_BERT, "vocab.txt")}
    found = arrays([text(**keys), text("text_b", **keys), label()], rows)["text_a"]
    assert found["src_ids"].tolist() == batch["input_ids"].tolist()
    assert found["sent_ids"].tolist() == batch["token_type_ids"].tolist()
    assert found["mask_ids"].tolist() == batch["attention_mask"].tolist()
