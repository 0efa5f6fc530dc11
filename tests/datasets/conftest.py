import string

import pytest

from tests.datasets.support import HAN


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A BERT tokenizer's folder, in which every letter is one word piece."""
    folder = tmp_path_factory.mktemp("bert")
    pieces = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *HAN, *".,?"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    return str(folder)


@pytest.fixture(scope="session")
def xlnet(tmp_path_factory):
    """XLNet pads on the left, ends with its class token, and has a segment id for padding."""
    from transformers import XLNetTokenizer

    specials = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    vocab = [(token, 0.0) for token in specials] + [(piece, -1.0) for piece in "▁" + string.ascii_lowercase]
    folder = tmp_path_factory.mktemp("xlnet")
    XLNetTokenizer(vocab=vocab).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def byt5(tmp_path_factory):
    """A tokenizer that exists only as Python code."""
    from transformers import ByT5Tokenizer

    folder = tmp_path_factory.mktemp("byt5")
    ByT5Tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write_file
