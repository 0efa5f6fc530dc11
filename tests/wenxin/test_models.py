"""Each model learns, its static form equals its dynamic one, and both equal the equations in NumPy."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import read_lines
from tests.wenxin.configs import (
    ERNIE,
    TAGS,
    bow,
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
    write_config,
    write_params,
)
from wenxin_x.wenxin import predict, train

pytestmark = pytest.mark.paddle

TEXTS = ["a", "b c", "z a b c d e f", "h g v"]


def two_tasks(count, seed):
    for each in sentences(count, seed):
        marks = [str(number) for number, mark in enumerate("az") if mark in each]
        yield 7, each, each.count("a") + each.count("z"), " ".join(marks)


def pairs(count, seed):
    return [(b, *row) for b, row in zip(sentences(count, seed + 9), labelled(count, seed), strict=True)]


def triples(count, seed):
    """Texts match if both hold an "a" or neither does."""
    by_mark = [[each for each, mark in labelled(4 * count, seed + 9) if mark == wanted] for wanted in (0, 1)]
    rows = enumerate(labelled(count, seed))
    return [(each, by_mark[mark][number], by_mark[1 - mark][number]) for number, (each, mark) in rows]


def judged(count, seed):
    return [row for a, better, worse in triples(count, seed) for row in ((a, better, 1), (a, worse, 0))]


def tagged(count, seed):
    for each in sentences(count, seed):
        yield each.replace("a", "cab"), " ".join("B-X" if word in "az" else "O" for word in each.split())


def copied(count, seed):
    return [(each[:3], each[:3]) for each in sentences(count, seed)]


def texts(field, count):
    return [field(f"text_{letter}") for letter in "abc"[:count]]


def joined(name):
    return text(name, "ErnieClassificationFieldReader")


MULTI = label("marks", "MultiLabelFieldReader")
# A model's fields and rows, the metrics that it must learn, and the static model's inputs.
MODELS = {
    "BowClassification": (
        [label("qid"), text(), label("个数", num_labels=3), MULTI],
        two_tasks,
        {"个数/acc": 0.9, "marks/macro-f1": 0.9},
        "a#src",
    ),
    "CNNClassification": ([text(), label()], labelled, {"acc": 0.9}, "a#src"),
    "ErnieClassification": ([ernie_text(), label()], labelled, {"acc": 0.9}, "a#src a#sent"),
    "MultiLabelClassification": (
        [label("qid"), ernie_text(), label("count", join_calculation=0), MULTI],
        two_tasks,
        {"macro-f1": 0.9},
        "a#src a#sent",
    ),
    "ErnieMatchingFcPointwise": ([*texts(joined, 2), label()], pairs, {"acc": 0.9}, "a#src a#sent"),
    "ErnieMatchingSiamesePointwise": (
        [*texts(ernie_text, 2), label()],
        pairs,
        {"acc": 0.9},
        "a#src a#sent b#src b#sent",
    ),
    "BowMatchingPairwise": (texts(text, 3), triples, {"auc": 0.9}, "a#src b#src"),
    "ErnieMatchingSiamesePairwise": (texts(ernie_text, 3), triples, {"pn": 9}, "a#src a#sent b#src b#sent"),
    "ErnieFcSeqLabel": ([ernie_text(), tags()], tagged, {"f1": 0.9}, "a#src a#sent"),
    "ErnieCrfSeqLabel": ([ernie_text(), tags()], tagged, {"f1": 0.9}, "a#src a#sent"),
    "Seq2SeqAttention": ([text(), text("label", "GenerateLabelFieldReader")], copied, {}, "a#src"),
}


def config_of(model, rows=160, epoch=5):
    fields, make, *_ = MODELS[model]
    dev = reader(fields, make(40, 1), "dev", batch_size=16)
    if model == "BowMatchingPairwise":
        dev = reader([*fields[:2], label()], judged(40, 1), "dev")
    section = reader(fields, make(rows, 0), batch_size=16, epoch=epoch, shuffle=True)
    return training(model, section, dev, rate=0.03 if "Seq2Seq" in model else 0.01)


def both_ways(config):
    """Return the static model's results, having checked that the weights give the same."""
    assert predict(config)["static"]
    static = results()
    Path(config["inference"]["inference_model_path"], "wenxin.pdmodel").unlink()
    assert not predict(config)["static"]
    for row, other in zip(static, results(), strict=True):
        for cell, same in zip(row, other, strict=True):
            if cell.startswith("["):
                assert json.loads(cell) == pytest.approx(json.loads(same), abs=1e-5)
            else:
                assert cell == same
    return static


@pytest.mark.parametrize("model", MODELS)
def test_each_model_learns_and_its_static_form_agrees(model):
    config, (*_, targets, inputs) = config_of(model, epoch=12 if "Seq2Seq" in model else 5), MODELS[model]
    metrics = train(config, dropout=0.0).metrics
    for name, least in targets.items():
        assert metrics["dev"][name] >= least, metrics["dev"]
    listed = json.loads(Path(metrics["inference_model"], "infer_data_params.json").read_bytes())
    assert listed == {"fields": [f"text_{name}_ids" for name in inputs.split()]}

    request = predicting(config["dataset_reader"]["dev_reader"], metrics["inference_model"], thread_num=2)
    rows = results("dev/part.txt")
    if model == "Seq2SeqAttention":
        found = both_ways(request | {"model": {"beam_size": 3}})
        assert np.mean([pieces == row[1].split() for pieces, row in zip(found, rows, strict=True)]) >= 0.9
    elif "SeqLabel" in model:
        from seqeval.metrics import f1_score

        spread = {"cab": ["B-X", "I-X", "I-X"], "z": ["B-X"]}
        gold = [[tag for word in row[0].split() for tag in spread.get(word, "O")] for row in rows]
        found = [[TAGS[tag] for tag in json.loads(cell)] for _, cell in both_ways(request)]
        assert f1_score(gold, found) == pytest.approx(metrics["dev"]["f1"])
    else:
        count, found = len(rows[0]), both_ways(request)
        assert [row[:count] for row in found] == rows
        assert len(found[0]) == count + len(targets)


@pytest.mark.usefixtures("without_static_models")
def test_metrics_are_scikit_learns():
    from sklearn import metrics as reference

    def briefly(model):
        config = config_of(model, epoch=1)
        metrics = train(config, learning_rate=0.003).metrics
        predict(predicting(config["dataset_reader"]["dev_reader"], metrics["inference_model"]))
        return metrics["dev"], results("dev/part.txt"), results()

    scores, rows, found = briefly("BowClassification")
    gold, chances = [int(row[2]) for row in rows], np.array([json.loads(row[-2]) for row in found])
    macro = {"average": "macro", "zero_division": 0}
    assert scores["个数/acc"] == pytest.approx(reference.accuracy_score(gold, chances.argmax(1)))
    assert scores["个数/precision"] == pytest.approx(
        reference.precision_score(gold, chances.argmax(1), **macro)
    )
    hot = np.array([[mark in row[3] for mark in "01"] for row in rows])
    marks = np.array([json.loads(row[-1]) for row in found])
    precision, recall, *_ = reference.precision_recall_fscore_support(hot, marks > 0.5, **macro)
    assert 0 < precision < 1
    assert scores["marks/macro-f1"] == pytest.approx(2 * precision * recall / (precision + recall))
    losses = (
        -np.log(chances[np.arange(len(gold)), gold]).mean() - np.log(np.where(hot, marks, 1 - marks)).mean()
    )
    assert scores["loss"] == pytest.approx(losses, rel=1e-4)

    scores, rows, found = briefly("BowMatchingPairwise")
    expected = reference.roc_auc_score(
        [int(row[2]) for row in rows], [json.loads(row[-1])[1] for row in found]
    )
    assert scores["auc"] == pytest.approx(expected, abs=2e-3)  # batches differ, so near ties may too


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def saved(metrics):
    """Return the weights, and a function that applies one linear layer of them."""
    weights = load_file(Path(metrics["inference_model"], "model.safetensors"))
    return weights, lambda name, x: x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def static_scores(metrics, fields, rows):
    assert predict(predicting(reader(fields, rows, "new"), metrics["inference_model"]))["static"]
    return [json.loads(row[-1]) for row in results()]


@pytest.mark.parametrize("model", ["BowClassification", "CNNClassification"])
def test_word_classifiers_follow_their_equations(model):
    metrics = train(training(model, reader([text(), label()], labelled(16)))).metrics
    weights, linear = saved(metrics)

    def features(x):
        if model == "BowClassification":
            return np.tanh(linear("encoder.second", np.tanh(linear("encoder.first", x.sum(0)))))
        x = np.pad(x, ((1, 1), (0, 0))) if len(x) < 3 else x
        windows = np.array([x[start : start + 3].ravel() for start in range(len(x) - 2)])
        return linear("encoder.hidden", np.tanh(linear("encoder.filters.0", windows)).max(0))

    embedded = [weights["encoder.words.table"][ids(each)] for each in TEXTS]
    expected = [softmax(linear("head.fields.label.output", features(x))) for x in embedded]
    # The static model pads as it was trained to, whatever this reader's padding_id.
    np.testing.assert_allclose(static_scores(metrics, [text(padding_id=7)], TEXTS), expected, atol=1e-5)


def test_the_bow_matcher_follows_its_equations():
    rows = triples(8, 0)
    metrics = train(training("BowMatchingPairwise", reader(texts(text, 3), rows), rate=1e-12)).metrics
    weights, linear = saved(metrics)

    def cosine(*both):
        sums = (weights["encoder.words.table"][ids(each)].sum(0) for each in both)
        a, b = (np.maximum(linear("encoder.hidden", x / (1 + np.abs(x))), 0) for x in sums)
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    likeness = [(cosine(a, b) + 1) / 2 for a, b, _ in rows]
    found = static_scores(metrics, texts(text, 2), [row[:2] for row in rows])
    np.testing.assert_allclose(found, [[1 - each, each] for each in likeness], atol=1e-5)
    hinge = np.mean([max(0.1 - cosine(a, b) + cosine(a, c), 0) for a, b, c in rows])
    assert read_lines(Path("out/steps.jsonl"))[0]["loss"] == pytest.approx(hinge, abs=1e-5)


def ernie_pooled(params, tokens, segments, first_position):
    """One block of two heads, straight from the files of a params folder."""

    def linear(name, x):
        return x @ params[f"{name}.w_0"] + params[f"{name}.b_0"]

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * params[f"{name}_layer_norm_scale"] + params[f"{name}_layer_norm_bias"]

    x = params["word_embedding"][tokens] + params["pos_embedding"][first_position:][: len(tokens)]
    x = norm("pre_encoder", x + params["sent_embedding"][segments] + params["task_embedding"][0])
    block = "encoder_layer_0"
    parts = (
        np.split(linear(f"{block}_multi_head_att_{part}_fc", x), 2, 1) for part in ("query", "key", "value")
    )
    mixed = np.hstack([softmax(q @ k.T / math.sqrt(8)) @ v for q, k, v in zip(*parts, strict=True)])
    x = norm(f"{block}_post_att", x + linear(f"{block}_multi_head_att_output_fc", mixed))
    inner = linear(f"{block}_ffn_fc_0", x)
    inner = inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
    return np.tanh(linear("pooled_fc", norm(f"{block}_post_ffn", x + linear(f"{block}_ffn_fc_1", inner))[0]))


@pytest.mark.parametrize("paired", [False, True])
def test_a_frozen_pretrained_ernie_stays_the_one_in_its_files(paired):
    """The single text is read as ERNIE-M's is, with an id for padding that is not 0."""
    write_config(ERNIE | {"use_task_id": True}, "ernie_config.json")
    params = write_params("params", ERNIE)
    fields = (
        texts(joined, 2) if paired else [text(reader="ErnieTextFieldReaderForMultilingual", padding_id=1)]
    )
    keys = {"pre_train_model": [{"name": "tiny", "params_path": "params"}], "is_freeze": True}
    section = reader([*fields, label()], pairs(16, 0) if paired else labelled(16))
    metrics = train(training("ErnieClassification", section, trainer=keys)).metrics
    weights, linear = saved(metrics)
    assert weights["head.fields.label.output.bias"].any()

    expected = []
    for each in TEXTS:
        tokens = ids(f"[CLS] {each} [SEP]" + " v w [SEP]" * paired)
        segments = [0] * (len(tokens) - 3 * paired) + [1] * 3 * paired
        pooled = ernie_pooled(params, tokens, segments, 0 if paired else 2)
        expected.append(softmax(linear("head.fields.label.output", pooled)))
    rows = [(each, "v w") for each in TEXTS] if paired else TEXTS
    np.testing.assert_allclose(static_scores(metrics, fields, rows), expected, atol=1e-5)
    listed = json.loads(Path(metrics["inference_model"], "infer_data_params.json").read_bytes())
    assert listed["fields"] == ["text_a#src_ids", "text_a#sent_ids", "text_a#task_ids"]


def test_paddle_inference_alone_runs_the_saved_model():
    from paddle import inference

    metrics = train(bow()).metrics
    prefix = f"{metrics['inference_model']}/wenxin"
    settings = inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams")
    predictor = inference.create_predictor(settings)
    assert predictor.get_input_names() == ["text_a#src_ids"]
    predictor.get_input_handle("text_a#src_ids").copy_from_cpu(np.array([ids("a b"), ids("c [PAD]")]))
    predictor.run()
    output = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    np.testing.assert_allclose(output, static_scores(metrics, [text()], ["a b", "c"]), atol=1e-6)


def losses(folder):
    return [line["loss"] for line in read_lines(Path(folder, "steps.jsonl"))]


@pytest.mark.usefixtures("without_static_models")
@pytest.mark.parametrize("model", ["CNNClassification", "ErnieFcSeqLabel", "ErnieMatchingSiamesePairwise"])
def test_the_static_graph_trains_as_the_dynamic_one_does(model, monkeypatch):
    import paddle

    compiled, to_static = [], paddle.jit.to_static
    monkeypatch.setattr(
        paddle.jit, "to_static", lambda *given, **keys: compiled.append(1) or to_static(*given, **keys)
    )
    config = config_of(model, rows=40, epoch=2)
    dynamic = train(config, output="dynamic").metrics
    assert not compiled
    config["model"]["is_dygraph"] = 0
    static = train(config, output="static").metrics
    assert compiled
    assert losses("static") == pytest.approx(losses("dynamic"), abs=1e-4)
    assert static["dev"] == pytest.approx(dynamic["dev"], abs=1e-3)


def test_two_workers_each_take_batch_size_rows():
    alone = train(bow(17, batch_size=8, epoch=2), output="alone").metrics
    shared = bow(17, batch_size=4, epoch=2, need_data_distribute=True, trainer={"PADDLE_IS_FLEET": 1})
    team = train(write_config(shared), workers=2).metrics
    assert (alone["fleet_mode"], team["fleet_mode"]) == ("NO_FLEET", "CPU")
    assert losses("out") == pytest.approx(losses("alone"), abs=1e-5)
    assert static_scores(team, [text()], TEXTS)[0] == pytest.approx(
        static_scores(alone, [text()], TEXTS)[0], abs=1e-4
    )
