"""Entities and relations keep their places on the way into rows, and `check` names those that cannot."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from wenxin_x.data.audit import audit
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.spans.ranges import RangeMaxima
from wenxin_x.graphs.host import HostOps

TEXT = " 😀 Cafe\u0301 Zoë,  IL-2 gene\u3000北京大学。"
STRINGS = ("😀", "Cafe\u0301", "Cafe\u0301 Zoë", "IL-2", "IL-2 gene", "北京", "北京大学", "大学。")


def spelling_tokenizer(folder, kind):
    """It has a token for each byte or character, with the offsets that real ones of its kind give."""
    if kind == "bytes":
        letters, cut = pre_tokenizers.ByteLevel.alphabet(), pre_tokenizers.ByteLevel()
    else:
        letters, cut = sorted({*TEXT, "▁"}), pre_tokenizers.Metaspace()
    tokens = {token: number for number, token in enumerate(["<pad>", "<unk>", *letters])}
    tokenizer = Tokenizer(models.BPE(tokens, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = cut
    if kind == "no accents":
        tokenizer.normalizer = normalizers.StripAccents()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder)


def entity(text, string, label="x"):
    return {"start": text.index(string), "end": text.index(string) + len(string), "label": label}


def prepare(task, data, **options):
    return dataset_class(task)(data, dev_fraction=0, **options)._prepare()


def findings(prepared):
    return {
        (each["split"], each["kind"]): (each["count"], each["places"]) for each in audit(prepared)["findings"]
    }


@pytest.mark.parametrize("tokenizer", ["raw", "cn-char", "bytes", "spaces", "no accents"])
def test_an_entitys_tokens_lead_back_to_its_characters(tmp_path, tokenizer):
    if tokenizer not in ("raw", "cn-char"):
        tokenizer = spelling_tokenizer(tmp_path, tokenizer)
    rows = [{"text": TEXT, "entities": [entity(TEXT, each) for each in STRINGS]}]
    prepared = prepare("spans", rows, tokenizer=tokenizer)

    [(_, columns)] = prepared.splits["train"].chunks()
    first, last, _ = columns["entities"].row(0).reshape(-1, 3).T
    edges = zip(columns["token_start"].row(0)[first], columns["token_end"].row(0)[last], strict=True)
    assert sorted(TEXT[start:end] for start, end in edges) == sorted(STRINGS)
    assert findings(prepared) == {}


def test_check_names_the_lines_of_what_no_model_could_give(tmp_path):
    def row(text, subject, other, label="knows"):
        ends = [entity(text, subject), entity(text, other)]
        return {"text": text, "entities": ends, "relations": [{"head": 0, "tail": 1, "type": label}]}

    far = "Ann " + "and " * 10 + "Bob"
    splits = {
        "train": [
            row("Ann met Bob", "Ann", "Bob"),
            row("Annette met Bob", "Ann", "Bob"),
            row(far, "Ann", "Bob"),
            row(f"{far} met Eve", far, "Eve"),
        ],
        "dev": [row("Eve met Bob", "Eve", "Bob"), row("Eve hid Bob", "Eve", "Bob", "hides")],
    }
    for name, rows in splits.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))

    def lines(split, *numbers):
        return len(numbers), [f"{tmp_path / split}.jsonl:{number}" for number in numbers]

    assert findings(prepare("relations", tmp_path, tokenizer="raw", max_length=8)) == {
        ("train", "entities_inside_tokens"): lines("train", 2),
        ("train", "relations_inside_tokens"): lines("train", 2),
        ("train", "lost_entities"): lines("train", 4),
        ("train", "lost_relations"): lines("train", 3, 4),
        ("dev", "unknown_labels"): lines("dev", 2),
    }


def test_batches_hold_the_entities_and_relations_of_each_row():
    rows = [
        {"text": "Ann met Bob Lee", "triples": [["Bob Lee", "knows", "Ann"]]},
        {"text": "No", "triples": []},
    ]
    options = {"tokenizer": "raw", "dev_fraction": 0, "shuffle": False}
    [batch] = dataset_class("relations")(rows, **options)()["train"].create_dict_iterator()
    assert batch["entities"].tolist() == [[[0, 0, 1], [2, 3, 1]], [[-1] * 3] * 2]
    assert batch["relations"].tolist() == [[[1, 0, 0]], [[-1] * 3]]


def test_two_spellings_of_a_type_are_one():
    rows = [
        {"text": "Ann met Bob", "triples": [["Ann", label, "Bob"]]} for label in ("Knows", "Knows", "knows")
    ]
    assert prepare("relations", rows, tokenizer="raw").labels == ("Knows",)


def test_the_highest_values_of_every_run_are_numpys():
    x = np.random.default_rng(0).normal(size=(19, 3)).astype(np.float32)
    first, last = np.triu_indices(len(x))
    expected = [x[start : end + 1].max(axis=0) for start, end in zip(first, last, strict=True)]
    np.testing.assert_allclose(RangeMaxima(HostOps({}), x, len(x)).between(first, last), expected, atol=1e-6)
