"""A changed key rebuilds users' caches, and stops their runs from resuming or finding their dev split."""

import sys
from importlib import import_module

import pandas as pd
import pytest

from datasets_cache import Store
from tests.released import own_code as own
from tests.released.recorded import PRETRAINED, SOURCES, recorded
from tests.support import cli_json
from wenxin_x import dataset
from wenxin_x.dataset.classification import AgNewsDataset, CoLADataset
from wenxin_x.dataset.pair_classification import CMNLIDataset, MRPCDataset, OCNLIDataset
from wenxin_x.dataset.reading_comprehension import DuReaderDataset
from wenxin_x.wenxin import open_reader

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")

KEYS = recorded("keys.json")

CLS, MULTI, PAIR = dataset.CLSBaseDataset, dataset.MultiLabelBaseDataset, dataset.PairCLSBaseDataset
SCORE, TAGS = dataset.RegressionBaseDataset, dataset.TaggingBaseDataset
READ, WRITE = dataset.ReadingBaseDataset, dataset.GenerateBaseDataset
BERT = {"tokenizer": PRETRAINED}
CUT = {"max_length": 8, "truncation_strategy": True}
ROWS = [{"text": "so good", "label": "yes", "id": 7}, {"text": "很差", "label": "no", "id": 8}]
NLI = [{"sentence1": "a", "sentence2": "b", "label": label} for label in ("neutral", "-")]
# One row of each family, under the usual names.
ROW = {
    "classification": {"text": "a b"},
    "multilabel": {"text": "a b"},
    "pair": {"sentence1": "a b", "sentence2": "c"},
    "regression": {"sentence1": "a b", "sentence2": "c", "score": 1.5},
    "tagging": {"tokens": ["a", "b"], "tags": ["B-X", "O"]},
    "reading": {"context": "a b", "question": "c", "answers": [{"text": "b", "answer_start": 2}]},
    "generation": {"source": "a b", "target": "c", "en": "a b", "de": "c"},
}

# A class, its data and its options. The tokenizer is raw unless one is named.
DATA_SETS = {
    "tsv": (CLS, "reviews.tsv", {}),
    "tsv.gz": (CLS, "reviews.tsv.gz", {}),
    "csv": (CLS, "reviews.csv", {}),
    "jsonl": (CLS, "reviews.jsonl", {}),
    "json": (CLS, "reviews.json", {}),
    "parquet": (CLS, "reviews.parquet", {}),
    "dev file": (CLS, "reviews.tsv", {"dev": "reviews.csv"}),
    "splits": (CLS, {"train": "reviews.tsv", "validation": "reviews.csv", "test": "reviews.json"}, {}),
    "held out": (CLS, "reviews.tsv", {"dev_fraction": 0.25, "split_seed": 3}),
    "none held out": (CLS, "reviews.tsv", {"dev_fraction": 0}),
    "columns": (CLS, "reviews.tsv", {"text": ("body", "text"), "label": 2}),
    "labels": (CLS, "reviews.tsv", {"labels": ["good", "bad", "中"]}),
    "header": (CLS, "reviews.csv", {"header": True, "format": "csv", "delimiter": ","}),
    "no header": (CLS, "bars.txt", {"header": False, "delimiter": "|", "column_names": ["label", "text"]}),
    "gbk": (CLS, "gbk.tsv", {"encoding": "gbk", "tokenizer": "cn-char"}),
    "chinese by default": (CLS, "gbk.tsv", {"encoding": "GB18030", "tokenizer": None}),
    "lang": (CLS, "reviews.tsv", {"lang": "zh", "tokenizer": "cn-char"}),
    "counted": (CLS, "reviews.tsv", {"max_size": 5, "min_freq": 2, "padding": "_", "unknown": "?"}),
    "vocab list": (CLS, "reviews.tsv", {"vocab": ["<pad>", "<unk>", "film", "好"]}),
    "vocab file": (CLS, "reviews.tsv", {"vocab": "vocab.txt"}),
    "cut": (CLS, "reviews.tsv", CUT),
    "buckets": (CLS, "reviews.tsv", {"buckets": [4, 16], "batch_size": 2, "skip_bad_rows": True}),
    "pretrained": (CLS, "reviews.tsv", BERT | CUT),
    "dicts": (CLS, ROWS, {}),
    "tuples": (CLS, [("so good", 1), ("so bad", 0)], {}),
    "frame": (CLS, pd.DataFrame(ROWS), {}),
    "declared": (own.Declared, ".", {}),
    "multilabel": (MULTI, "topics.tsv", {}),
    "multilabel separator": (MULTI, "topics.tsv", BERT | {"label_separator": ";"}),
    "pair": (PAIR, "pairs.tsv", {}),
    "pair lengths": (PAIR, "pairs.tsv", CUT | {"max_pair_length": 2}),
    "pair joined": (PAIR, "pairs.tsv", BERT | CUT),
    "pair only second": (PAIR, "pairs.tsv", BERT | {"max_length": 32, "truncation_strategy": "only_second"}),
    "pair apart": (PAIR, "pairs.tsv", BERT | CUT | {"separate_pair": True}),
    "triples": (PAIR, "triples.tsv", {}),
    "triples named": (PAIR, "triples.tsv", BERT | {"text_pair": "positive", "text_negative": "negative"}),
    "triples in memory": (PAIR, [{"query": "a", "positive": "b", "negative": "c"}], {}),
    "regression": (SCORE, "scores.csv", {}),
    "regression joined": (SCORE, "scores.csv", BERT | CUT),
    "conll": (TAGS, "trips.conll", {}),
    "conll windows": (TAGS, "trips.conll", BERT | {"max_length": 8, "doc_stride": 3}),
    "conllu": (TAGS, "trips.conllu", {"label": "xpos"}),
    "spans in memory": (TAGS, [{"text": "to Paris", "entities": [[3, 8, "LOC"]]}], {}),
    "squad": (READ, "squad.json", {}),
    "squad windows": (READ, "squad.json", BERT | {"max_length": 24, "doc_stride": 6, "repair_answers": True}),
    "parallel": (WRITE, "parallel", {"text": "en", "label": "de"}),
    "prefix": (WRITE, "phrases.tsv", BERT | CUT | {"prefix": "say: ", "max_target_length": 4}),
    "references": (WRITE, "phrases.tsv", {"dev": "phrases.tsv", "group_references": True}),
    "dureader as squad": (DuReaderDataset, "squad.json", {}),
    "cola sample": (CoLADataset, "sample", BERT),
    **{
        f"{kind.family} sample": (kind, "sample", {}) for kind in (CLS, MULTI, PAIR, SCORE, TAGS, READ, WRITE)
    },
}
WITH_CODE = {
    "generator": (CLS, own.generate_rows, {}),
    "clean": (CLS, "reviews.tsv", {"clean": own.without_vowels}),
    "clean with a method": (CLS, "reviews.tsv", {"clean": str.lower}),
    "clean with the module": (CLS, "reviews.tsv", {"clean": own.strict_clean}),
    "clean sample": (CLS, "sample", {"clean": own.without_vowels}),
    "read": (own.Reads, "reviews.tsv", {}),
    "adjust": (own.Adjusts, "reviews.tsv", {}),
    "adjust and clean": (own.Adjusts, "reviews.tsv", {"clean": own.without_vowels}),
    "adjust with super": (own.AdjustsWithSuper, "reviews.tsv", {}),
    "adjust with the module": (own.AdjustsWithModule, "reviews.tsv", {}),
    "adjust from a file": (own.AdjustsFromFile, "reviews.tsv", {}),
    "adjust a built-in set": (own.AdjustsBuiltIn, NLI, {}),
    "adjust inherited": (own.InheritsAdjust, NLI, {}),
    "ag_news": (AgNewsDataset, "ag_news", {}),
    "cmnli": (CMNLIDataset, NLI, {}),
    "ocnli": (OCNLIDataset, NLI, {}),
    "mrpc": (MRPCDataset, "mrpc", {}),
    "dureader": (DuReaderDataset, "dureader", {}),
}
# The command line adds the task's length, the model's tokenizer and, for seq2seq, a least count.
COMMANDS = {
    "defaults": ["classification", "--data", "reviews.tsv", "--tokenizer", "raw"],
    "columns": [
        "classification",
        "--data",
        "reviews.csv",
        "--tokenizer",
        "raw",
        "--text",
        "1",
        "--label",
        "2",
    ],
    "chinese": ["classification", "--data", "gbk.tsv", "--encoding", "gbk", "--model", "bow"],
    "model": ["pair", "--data", "pairs.tsv", "--model", PRETRAINED, "--labels", "1,0"],
    "reading": ["reading", "--data", "squad.json", "--model", PRETRAINED],
    "seq2seq": ["generation", "--data", "phrases.tsv", "--model", "seq2seq", "--tokenizer", "raw"],
}


def text(reader="CustomTextFieldReader", tokenizer="CustomTokenizer", name="text_a", params=None, **keys):
    tokenizer = {"type": tokenizer, "split_char": " ", "unk_token": "[UNK]", "params": params}
    usual = {"data_type": "string", "vocab_path": "vocab.txt"}
    return {"name": name, "reader": {"type": reader}, "tokenizer": tokenizer} | usual | keys


def label(reader="ScalarFieldReader", **keys):
    return {"name": "label", "data_type": "int", "reader": {"type": reader}, "need_convert": False} | keys


def section(*fields, kind="BasicDataSetReader", data="letters.txt", **keys):
    return {"type": kind, "fields": list(fields), "config": {"data_path": data, "batch_size": 2, **keys}}


READERS = {
    "words": section(text(), label()),
    "cut": section(text("TextFieldReader", max_seq_len=2, truncation_type=2), label(data_type="float")),
    "idle field": section(text(join_calculation=False), label("ScalarArrayFieldReader")),
    "ernie": section(text("ErnieTextFieldReader", "FullTokenizer"), label()),
    "cased": section(text("ErnieTextFieldReader", "FullTokenizer", params={"do_lower_case": False}), label()),
    "multilabel": section(text(), label("MultiLabelFieldReader", num_labels=3)),
    "pair": section(
        *(text("ErnieClassificationFieldReader", "FullTokenizer", name) for name in ("text_a", "text_b")),
        kind="ErnieClassificationDataSetReader",
    ),
    "targets": section(text(), text("GenerateLabelFieldReader", name="label")),
}
READERS_WITH_CODE = {
    "own tokenizer": section(text(tokenizer="ReleasedTokenizer", params={"skip": "b"}), label()),
    "own field": section(text("ReleasedFieldReader"), label()),
    "own field with super": section(text("ReleasedFieldReaderWithSuper"), label()),
    "own reader": section(
        text(), label(), kind="ReleasedReader", data="letters.jsonl", extra_params={"words": "vocab.txt"}
    ),
}

hashes_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the key holds bytecode, and was recorded on Python 3.11"
)


def cases(plain, with_code):
    return [*plain, *(pytest.param(name, marks=hashes_bytecode) for name in with_code)]


@pytest.fixture(autouse=True)
def _among_the_sources(monkeypatch):
    monkeypatch.chdir(SOURCES)


def data_set_key(name):
    kind, data, options = (DATA_SETS | WITH_CODE)[name]
    return kind(data, **{"tokenizer": "raw"} | options)().key


def built_in_key(name):
    package, _, member = name.partition(".")
    kind = getattr(import_module(f"wenxin_x.dataset.{package}"), member)
    row = ROW[kind.family] | ({"label": kind.labels[0]} if kind.labels else {})
    return kind([row], "raw")().key


def reader_key(name):
    list(open_reader({"dataset_reader": {"train_reader": (READERS | READERS_WITH_CODE)[name]}}))
    [entry] = Store().find()
    return entry.key


@pytest.mark.parametrize("name", cases(DATA_SETS, WITH_CODE))
def test_a_data_set_keeps_its_key(name):
    assert data_set_key(name) == KEYS["data sets"][name]


@pytest.mark.parametrize("name", KEYS["built in"])
def test_a_built_in_declaration_keeps_its_key(name):
    assert built_in_key(name) == KEYS["built in"][name]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_key(name):
    assert cli_json("prepare", "--task", *COMMANDS[name])["key"] == KEYS["commands"][name]


@pytest.mark.parametrize("name", cases(READERS, READERS_WITH_CODE))
def test_a_wenxin_reader_keeps_its_key(name):
    assert reader_key(name) == KEYS["readers"][name]
