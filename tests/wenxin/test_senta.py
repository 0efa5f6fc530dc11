"""Senta's readers, tokenizers, metrics and result files, on generated configs and on those it ships."""

import json
from pathlib import Path

import numpy as np
import pytest

import wenxin_x
from tests.support import cli_json, read_lines
from tests.wenxin.configs import (
    ERNIE,
    IDS,
    ernie_text,
    ids,
    label,
    labelled,
    predicting,
    reader,
    results,
    sentences,
    tags,
    text,
    training,
    writable_copy,
    write,
    write_config,
    write_params,
)
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.wenxin import Tokenizer, open_reader, predict, register, registry, train
from wenxin_x.wenxin.check_config import Overrides, check_config

SINGLE = [label("qid"), label(), ernie_text()]
PAIR = [label("qid"), label(), ernie_text(), ernie_text("text_b")]


def headed(kind, fields, rows, folder="train", header=None, **keys):
    header = header or [field["name"] for field in fields]
    return reader(fields, [header, *rows], folder, **keys) | {"type": kind}


def single(count, folder="train"):
    rows = [(number + 50, mark, each) for number, (each, mark) in enumerate(labelled(count, len(folder)))]
    return headed("OneSentClassifyReaderCh", SINGLE, rows, folder)


def arrays(section, field="text_a", array="src_ids"):
    opened = open_reader({"dataset_reader": {"train_reader": section}})
    return opened.convert_fields_to_dict(next(iter(opened)))[field]["id"][array].tolist()


def write_bpe(pieces_file, merges_file, merges=()):
    """GPT-2's layout, with every byte and a few merges. Returns the pieces by id."""
    from tokenizers.pre_tokenizers import ByteLevel

    pieces = [*sorted(ByteLevel.alphabet()), *(merge.replace(" ", "") for merge in merges)]
    write_config({piece: index for index, piece in enumerate(pieces)}, pieces_file)
    write(merges_file, ["#version: 0.2", *merges])
    return pieces


def test_one_sentence_readers_skip_the_header_and_go_by_position():
    section = headed("OneSentClassifyReaderEn", SINGLE, [(7, 1, '"a b')], header=["index", "y", "sentence"])
    assert arrays(section) == [ids("[CLS] [UNK] a b [SEP]")]
    assert arrays(section, "label") == [[1]]
    with pytest.warns(WenxinXWarning, match="order is not the fields'"):
        arrays(headed("OneSentClassifyReaderEn", SINGLE, [(7, 1, "a")], header=["label", "qid", "text_a"]))


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        (("0", "1", "a"), (1, 1, "a"), "part.txt:1: .* no header"),
        (("label", "text_a"), (1, "a"), "part.txt:1: the header has 2 columns"),
        (None, (1, 1, "a", "b"), "part.txt:2: the header has 3 columns, and this row 4"),
    ],
)
def test_a_file_that_does_not_fit_its_header_is_refused(header, row, message):
    with pytest.raises(DataError, match=message):
        arrays(headed("OneSentClassifyReaderCh", SINGLE, [row], header=header))


@pytest.mark.filterwarnings("ignore:.*empty text")
def test_pair_readers_go_by_the_header_and_by_extra_params():
    write_config({"bad": 0, "good": 1}, "labels.json")
    rows = [("v w x y z", "good", "A b c d e"), (" ", "bad", "a b c d e f g h")]
    params = {"max_seq_len": 8, "do_lower_case": True, "label_map_config": "labels.json"}
    header = ["text_b", "label", "text_a"]
    section = headed("TwoSentClassifyReaderEn", PAIR, rows, header=header, extra_params=params)
    assert arrays(section) == [ids("[CLS] a b c [SEP] v w [SEP]"), ids("[CLS] a b c d e f [SEP]")]
    assert arrays(section, array="sent_ids") == [[0, 0, 0, 0, 0, 1, 1, 1], [0] * 8]
    assert (arrays(section, "label"), arrays(section, "qid")) == ([[1], [0]], [[0], [1]])

    chinese = headed("TwoSentClassifyReaderCh", PAIR, [(0, 1, "c a b", "A")])
    assert arrays(chinese) == [ids("[CLS] c ##a ##b [SEP] [UNK] [SEP]")]
    with pytest.raises(ConfigError, match="is_regression: this is not supported"):
        arrays(headed("TwoSentClassifyReaderEn", PAIR, [], extra_params={"is_regression": True}))


def test_bpe_ids_are_looked_up_as_decimal_strings():
    pieces = write_bpe("encoder.json", "vocab.bpe", ["a b", "Ġ ab"])
    vocabulary = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *map(str, reversed(range(len(pieces))))]
    params = {"bpe_json_file": "encoder.json", "bpe_vocab_file": "vocab.bpe"}
    field = ernie_text(
        tokenizer={"type": "GptBpeTokenizer", "params": params}, vocab_path=write("bpe.txt", vocabulary)
    )
    [found] = arrays(reader([field], ["ab ab's é"]))
    assert [pieces[int(vocabulary[each])] for each in found[1:-1]] == ["ab", "Ġab", "'", "s", "Ġ", "Ã", "©"]
    write("vocab.bpe", ["not a merge at all"])
    with pytest.raises(ConfigError, match="not a byte-level BPE"):
        arrays(reader([field], ["ab"]))


def test_the_char_tokenizer_cuts_only_at_spaces():
    field = text(tokenizer={"type": "CharTokenizer"})
    assert arrays(reader([field], ["CAb  好 a a, 好好"])) == [ids("c ##a ##b 好 a [UNK] [UNK]")]


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
def test_a_users_class_may_keep_a_name_that_is_now_built_in(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(registry._classes, "tokenizer", dict(registry._classes["tokenizer"]))

        @register
        class CharTokenizer(Tokenizer):
            def tokenize(self, text):
                return list(text)

        section = reader([text(tokenizer={"type": "CharTokenizer"}), label()], [("ab", 1)])
        assert arrays(section) == [[IDS["a"], IDS["b"]]]
        run = train(training("BowClassification", section))
    with pytest.raises(ConfigError, match=r"(?s)CharTokenizer.*--plugin"):
        wenxin_x.load(run.path)


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({"lr_scheduler": "linear_warmup_decay"}, [0, 1 / 2, 3 / 5, 2 / 5, 1 / 5]),
        ({"lr_scheduler": "noam_decay"}, [1 / 2, 1, (2 / 3) ** 0.5, (2 / 4) ** 0.5, (2 / 5) ** 0.5]),
        ({"lr_scheduler": "noam_decay", "use_lr_decay": False}, [1] * 5),
    ],
)
def test_lr_scheduler_decides_the_rate(keys, shares):
    config = training("ErnieOneSentClassificationCh", single(40))
    config["model"]["optimization"] |= {"warmup_steps": 2, **keys}
    rates = [step["learning_rate"] for step in read_lines(train(config).path / "steps.jsonl")]
    assert rates == pytest.approx([0.01 * share for share in shares])


def test_the_embeddings_use_fp16_asks_for_half_precision():
    config = training("ErnieOneSentClassificationCh", single(4))
    assert check_config(config, Overrides()).precision("gpu") == "fp32"
    config["model"]["embedding"]["use_fp16"] = True
    checked = check_config(config, Overrides())
    assert (checked.precision("gpu"), checked.precision("cpu")) == ("fp16", "fp32")
    assert "CPU" in checked.notes.ignored["model.embedding.use_fp16"]


def test_what_senta_would_refuse_or_is_not_supported_is_named():
    config = training("ErnieTwoSentClassificationEn", single(4), trainer={"metric": "acc_f1"}, use_bce=True)
    with pytest.raises(ConfigError, match=r"(?s)model.use_bce.*trainer.metric.*Did you mean 'acc_and_f1'"):
        train(config)


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
@pytest.mark.parametrize("metric", ["acc_and_f1", "matthews_corrcoef", "pearson_and_spearman", "ranking"])
def test_metrics_are_scikit_learns(metric):
    from scipy import stats
    from sklearn import metrics as reference

    texts = list(sentences(40))
    gold = np.array([int(("a" in each) != (n % 7 == 0) or n % 5 == 0) for n, each in enumerate(texts)])
    rows = [(n // 5, mark, each, "b") for n, (mark, each) in enumerate(zip(gold, texts, strict=True))]
    section = headed("TwoSentClassifyReaderEn", PAIR, rows, epoch=5)
    model = f"ErnieTwoSentClassification{'Ch' if metric == 'ranking' else 'En'}"
    run = train(training(model, section, section, rate=0.003, trainer={"metric": metric}), dropout=0.0)
    predict(predicting(section, run.metrics["inference_model"], test_save="found.tsv"))
    chances = np.array([json.loads(row[2])[1] for row in results("found.tsv")])
    chosen, queries = chances > 0.5, list(zip(gold.reshape(8, 5), chances.reshape(8, 5), strict=True))
    acc, f1 = reference.accuracy_score(gold, chosen), reference.f1_score(gold, chosen)
    pearson, spearman = stats.pearsonr(gold, chances)[0], stats.spearmanr(gold, chances)[0]
    expected = {
        "acc_and_f1": {"acc": acc, "f1": f1, "acc_and_f1": (acc + f1) / 2},
        "matthews_corrcoef": {"matthews_corrcoef": reference.matthews_corrcoef(gold, chosen)},
        "pearson_and_spearman": {"pearson": pearson, "spearman": spearman, "corr": (pearson + spearman) / 2},
        "ranking": {
            "acc": acc,
            "f1": f1,
            "precision": reference.precision_score(gold, chosen),
            "recall": reference.recall_score(gold, chosen),
            "map": np.mean([reference.average_precision_score(*query) for query in queries]),
            "mrr": np.mean([1 / (1 + (scores > scores[marks > 0].max()).sum()) for marks, scores in queries]),
        },
    }[metric]
    assert 0 < f1 < 1
    assert run.metrics["dev"] == pytest.approx(expected | {"loss": run.metrics["dev"]["loss"]}, abs=2e-3)
    assert wenxin_x.load(run.path).evaluate("train").metrics == pytest.approx(run.metrics["dev"], abs=1e-5)


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
@pytest.mark.parametrize("mark", [1, -1])
def test_the_glue_trainer_saves_test_predictions_and_needs_no_test_labels(mark):
    trainer = {"type": "GlueTaskTrainer", "is_eval_test": 1, "test_save": "result/test.tsv", "eval_step": 2}
    config = training("ErnieOneSentClassificationEn", single(16), trainer=trainer)
    test = headed("OneSentClassifyReaderEn", SINGLE, [(9, mark, "a"), (4, mark, "b c")], "test")
    config["dataset_reader"]["test_reader"] = test
    run = train(config, epochs=2)
    assert ("test" in run.metrics) == (mark == 1)
    assert sorted(path.name for path in Path("result").iterdir()) == ["test.tsv.0.2", "test.tsv.1.5"]
    answers = wenxin_x.load(run.path).predict(["a", "b c"])
    for row, query, answer in zip(results("result/test.tsv.1.5"), "94", answers, strict=True):
        assert row[:2] == [query, f"{answer['label']}.0"]
        assert json.loads(row[2]) == pytest.approx(answer["outputs"][0], abs=1e-5)


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
@pytest.mark.filterwarnings("ignore:.*empty text", "ignore:.*are unknown")
def test_each_input_row_gives_one_output_row_with_its_columns():
    model = train(training("BowClassification", reader([text(), label()], labelled(8)))).metrics[
        "inference_model"
    ]
    fields = [label("qid"), text(), text("note", join_calculation=False), label()]
    rows = [["7", "a b", "kept", "?"], ["", " ", "", ""], ["9", "c", "", ""]]
    predict(predicting(reader(fields, rows, "new"), model))
    assert [row[:-1] for row in results()] == rows
    predict(predicting(reader([text()], ["a", " ", "", "b"], "new"), model))
    assert [row[0] for row in results()] == ["a", " ", "", "b"]
    with pytest.raises(ConfigError, match="seq_lab is for taggers"):
        predict(predicting(reader([text()], ["a"], "new"), model, test_save="x", inference_type="seq_lab"))


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
def test_a_taggers_test_save_names_tags_through_the_inference_vocabulary():
    section = reader([tags(), ernie_text()], [("B-X I-X O", "a b c"), ("O", "z")], epoch=20)
    model = train(training("ErnieFcSeqLabel", section)).metrics["inference_model"]
    keys = {"test_save": "found.tsv", "inference_type": "seq_lab"}
    predict(
        predicting(section, model, vocab_path=write("names.txt", ["out\t2", "in\t1", "begin\t0"]), **keys)
    )
    assert results("found.tsv") == [["0", "begin in out"], ["1", "out"]]
    with pytest.raises(ConfigError, match="does not name all of the model's 3 tags"):
        predict(predicting(section, model, vocab_path=write("names.txt", ["begin\t0"]), **keys))


@pytest.fixture(scope="module")
def shipped(real_data, tmp_path_factory):
    """Senta's folder, with small encoders in place of its downloads."""
    source = real_data.parent / "wenxin" / "senta"
    if not source.is_dir():
        pytest.skip("put Senta's configs in wenxin/senta beside WENXIN_X_DATA to run them")
    root = writable_copy(source, tmp_path_factory.mktemp("shipped") / "senta")
    files, small = root / "model_files", {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    for name in ("ernie_1.0_{}large_ch", "roberta_{}large_en"):
        path = files / "config" / f"{name.format('')}.config.json"
        ernie = json.loads(path.read_bytes()) | small | {"task_type_vocab_size": 3}
        write_config(ernie, path)
        params = files / name.format("skep_") / "params"
        write_params(params, ernie | {"sent_type_vocab_size": ERNIE["sent_type_vocab_size"]})
        if not ernie["use_task_id"]:
            (params / "task_embedding").unlink()
            (params / "sent_embedding").unlink()
    write_bpe(files / "dict" / "roberta_en.encoder.json", files / "dict" / "roberta_en.vocab.bpe")
    return root


def write_data_for(section, count):
    """Generate the files that a shipped reader names."""
    names = [field["name"] for field in section["fields"]]
    rows = [
        {"qid": n, "label": mark, "text_a": each, "text_b": "b"}
        for n, (each, mark) in enumerate(labelled(count))
    ]
    header = [names]
    if section["type"] == "BasicDataSetReader":
        write(section["fields"][0]["vocab_path"], [("B", 0), ("I", 1), ("O", 2)])
        header = []
        for row in rows:
            row["label"] = " ".join("B" if word == "a" else "O" for word in row["text_a"].split())
    write(
        Path(section["config"]["data_path"], "part.0"),
        header + [[row[name] for name in names] for row in rows],
    )
    return rows


SHIPPED = [
    "ernie_1.0_skep_large_ch.COTE_BD.oe",
    "ernie_1.0_skep_large_ch.Chnsenticorp.cls",
    "ernie_1.0_skep_large_ch.SE-ABSA16_PHNS.cls",
    "roberta_skep_large_en.SST-2.cls",
    "roberta_skep_large_en.absa_laptops.cls",
]


def twin_of(name):
    return f"{name.rpartition('.')[0]}.infer"


@pytest.mark.paddle
@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_configs_train_and_predict_unedited(name, shipped, monkeypatch):
    monkeypatch.chdir(shipped)
    config, twin = Path(f"config/{name}.json"), Path(f"config/{twin_of(name)}.json")
    for section in json.loads(config.read_bytes())["dataset_reader"].values():
        rows = write_data_for(section, 33)
    run = cli_json("train", "--param_path", config, "--device", "cpu")
    assert np.isfinite(run["test"]["loss"])
    assert ("f1" if "COTE" in name else "acc") in run["test"]
    assert json.loads(Path(run["path"], "run.json").read_bytes())["weights"]["unused"] == (
        ["pooler.dense.bias", "pooler.dense.weight"] if "COTE" in name else []
    )
    assert "model.optimization.lr_scheduler" not in run["ignored"]

    done = cli_json("predict", "--param_path", twin, "--device", "cpu", "--model", run["inference_model"])
    assert (done["static"], done["output"]) == (True, "output/inference/test_out.tsv")
    found = results(done["output"])
    assert [row[0] for row in found] == list(map(str, range(33)))
    if "COTE" in name:
        assert [len(row[1].split()) for row in found] == [len(row["text_a"].split()) for row in rows]
        assert {tag for row in found for tag in row[1].split()} <= set("BIO")
        return
    chances = np.array([json.loads(row[2]) for row in found])
    assert [int(row[1]) for row in found] == chances.argmax(1).tolist()
    assert run["test"]["acc"] == pytest.approx(np.mean(chances.argmax(1) == [row["label"] for row in rows]))
