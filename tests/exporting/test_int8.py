"""An ONNX export in int8: small, close to its run, honest about what it loses, and opened like any other."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.exporting.networks import FEED, NETWORKS, PAIRS, random_weights
from tests.support import cli, cli_json
from wenxin_x import ConfigError
from wenxin_x.data.rows import take_rows
from wenxin_x.exporting.agreement import choices
from wenxin_x.graphs import onnx_files, quantised
from wenxin_x.graphs.generation import GraphGenerator, trace_generator
from wenxin_x.graphs.host import HostOps
from wenxin_x.graphs.tracing import Feed, trace
from wenxin_x.networks import Batch, Generator, Param
from wenxin_x.networks.params import constant

STORED = Path(__file__).parent / "int8_version1"


def logits_in_int8(network, folder, *, blocks):
    """Return a function from a batch to its logits."""
    weights, numbers = random_weights(network), itertools.count()
    ops = quantised.Int8Ops(weights, lambda _: True, blocks=blocks)

    def runner_of(graph):
        prefix = folder / f"graph{next(numbers)}"
        onnx_files.save_onnx(graph, weights, prefix)
        onnx.checker.check_model(prefix.with_suffix(".onnx"))
        return onnx_files.open_onnx(prefix)

    if isinstance(network, Generator):
        feed = Feed({"ids": "input_ids"}, masks={"mask": "input_ids"})
        static = GraphGenerator(network.start_id, feed, *map(runner_of, trace_generator(network, feed, ops)))
        return lambda batch: static.logits(HostOps({}), batch)
    run = runner_of(trace(lambda ops, batch: {"logits": network.logits(ops, batch)}, FEED, ops))

    def logits(batch):
        found = run(FEED.arrays(batch.rows))["logits"]
        return found[batch.inputs.layout.real.ravel()] if len(found) > len(batch) else found

    return logits


@pytest.mark.parametrize("blocks", [False, True], ids=["by token", "in blocks"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_stays_close_and_no_row_depends_on_its_neighbours(name, blocks, tmp_path, monkeypatch):
    monkeypatch.setattr(quantised, "_NARROWEST", 1)
    monkeypatch.setattr(quantised, "_FEWEST", 1)
    network = NETWORKS[name]
    logits = logits_in_int8(network, tmp_path, blocks=blocks)
    whole, first = (Batch(take_rows(PAIRS, np.array(rows))) for rows in ([1, 0, 2, 3], [1]))
    found, expected = logits(whole), network.logits(HostOps(random_weights(network)), whole)
    assert 1e-5 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.06
    alone = logits(first)
    np.testing.assert_allclose(alone, found[: len(alone)], atol=2e-5)


def test_neighbouring_weights_cannot_overflow_16_bits_on_a_processor_without_vnni():
    weight = np.random.default_rng(0).uniform(0.5, 1, (33, 40)).astype(np.float32) * np.resize([1, -1], 40)
    ops = quantised.Int8Ops({"w": weight.astype(np.float32)}, lambda _: True, blocks=False)
    values, scales = (each.options["value"] for each in ops._by_column("w", False))
    assert 255 * np.abs(values[0:32:2].astype(int) + values[1::2]).max() < 2**15
    np.testing.assert_allclose(values * scales, weight, atol=1 / 127)


@pytest.mark.parametrize("blocks", [False, True], ids=["by token", "in blocks"])
@pytest.mark.parametrize("rows", [1, 4])  # one row has a kernel of its own
def test_the_engine_adds_the_largest_bytes_without_saturating(tmp_path, blocks, rows):
    """Every input and every weight is as large as can be, and a column's weights have one sign."""
    weights = {"w": np.tile(np.float32([1, -1]), (256, 16)), "ones": np.ones((1, 256), np.float32)}
    matrix, ones = (Param(name, value.shape, constant(0)) for name, value in weights.items())

    def compute(ops, batch):
        return {"sums": ops.linear(ops.take(ops.read(ones), batch.inputs.ids), ops.read(matrix))}

    feed = Feed({"ids": "input_ids"}, masks={"mask": "input_ids"})
    graph = trace(compute, feed, quantised.Int8Ops(weights, "w".__eq__, blocks=blocks))
    onnx_files.save_onnx(graph, weights, tmp_path / "graph")
    operators = {node.op_type for node in onnx.load(tmp_path / "graph.onnx").graph.node}
    assert ("MatMulNBits" if blocks else "MatMulIntegerToFloat") in operators
    given = feed.arrays({"input_ids": Ragged.from_lists([[0] * rows])})
    found = onnx_files.open_onnx(tmp_path / "graph")(given)["sums"]
    np.testing.assert_allclose(found, np.tile(256 * weights["w"][0], (rows, 1)), rtol=0.01)


def test_an_answer_is_a_prediction_without_its_scores():
    entity = {"label": "PER", "start": 0}
    assert choices({"entities": [entity | {"score": 0.9}]}) == {"entities": [entity]}
    assert choices({"entities": []}) == {"entities": []}
    assert choices({"labels": ["b", "a"], "scores": {"b": 0.7, "a": 0.6}}) == {"labels": ["a", "b"]}
    assert choices({"score": 0.5, "vector": [0.1, 0.2]}) is None


@pytest.mark.parametrize(
    ("format", "precision", "message"),
    [
        ("paddle", "int8", "calibration data"),
        ("hf", "int8", "plain fp32 weights"),
        ("peft", "int8", "use --format onnx"),
        ("onnx", "bf16", "fp32 or int8"),
    ],
)
def test_other_formats_and_precisions_are_refused_with_the_reason(tmp_path, format, precision, message):
    with pytest.raises(ConfigError, match=message):
        wenxin_x.export("run", format=format, precision=precision, output=tmp_path / "export")


def test_a_stored_int8_export_gives_its_stored_predictions():
    """Never regenerate int8_version1/."""
    expected = json.loads((STORED / "expected.json").read_bytes())
    for precision in ("fp32", "auto", "int8"):
        found = wenxin_x.load(STORED / "onnx", precision=precision).predict(expected["inputs"])
        for one, other in zip(found, expected["predictions"], strict=True):
            assert (one["label"], one["scores"]) == (other["label"], pytest.approx(other["scores"], abs=5e-3))
    with pytest.raises(ConfigError, match="as it was saved, in int8"):
        wenxin_x.load(STORED / "onnx", precision="bf16")


def _train(folder, checkpoints, family, model):
    options = {"max_target_length": 6} if family == "generation" else {}
    settings = {"max_steps": 4, "learning_rate": 5e-3, "max_length": 32, "progress": False, **options}
    return wenxin_x.train(
        "sample", task=family, model=checkpoints[model], output=folder / "run", **settings
    ).path


@pytest.mark.paddle
def test_the_reported_agreement_is_that_of_the_two_models_on_dev(checkpoints, tmp_path):
    run = _train(tmp_path, checkpoints, "tagging", "bert")
    done = cli_json("export", run, "--format", "onnx", "--precision", "int8", "--output", tmp_path / "int8")
    dev, models = done["check"]["dev"], [wenxin_x.load(each) for each in (run, done["path"])]
    assert [dev["fp32"], dev["int8"]] == [pytest.approx(each.evaluate().metrics) for each in models]
    assert dev["fp32"]["loss"] != dev["int8"]["loss"]
    assert dev["examples"] == dev["split_examples"] == models[0].evaluate().examples
    assert 0.8 < dev["agreement"] <= 1

    operators = {node.op_type for node in onnx.load(tmp_path / "int8" / "model.onnx").graph.node}
    assert {"MatMulIntegerToFloat", "MultiHeadAttention", "SkipLayerNormalization", "BiasGelu"} <= operators


@pytest.mark.paddle
@pytest.mark.parametrize(("family", "model"), [("regression", "bert"), ("generation", "t5")])
def test_a_large_dev_split_is_sampled_and_says_so(checkpoints, tmp_path, monkeypatch, family, model):
    for name in ("MOST_EXAMPLES", "_MOST_GENERATED"):
        monkeypatch.setattr(f"wenxin_x.exporting.agreement.{name}", 7)
    run = _train(tmp_path, checkpoints, family, model)
    shown = cli(
        "export", run, "--format", "onnx", "--precision", "int8", "--output", tmp_path / "int8"
    ).stdout
    assert "On 7 of the " in shown
    assert ("are the same as in fp32" in shown) == (family == "generation")


@pytest.mark.backend
def test_without_dev_the_agreement_is_unknown_and_a_wrong_graph_still_fails(reviews, tmp_path, monkeypatch):
    done = wenxin_x.export(reviews, format="onnx", precision="int8", output=tmp_path / "int8")
    assert done.check["dev"] is None
    assert (done.path / "model.onnx").stat().st_size < (
        reviews / "model/model.safetensors"
    ).stat().st_size / 3

    assert json.loads((done.path / "export.json").read_bytes())["scales"] == "token"
    monkeypatch.setattr("wenxin_x.exporting.rounding._CLOSE_ENOUGH", 0)
    finer = wenxin_x.export(reviews, format="onnx", precision="int8", output=tmp_path / "finer")
    assert json.loads((finer.path / "export.json").read_bytes())["scales"] == "block"

    rounded = quantised._rounded
    monkeypatch.setattr(quantised, "_rounded", lambda values, largest: rounded(-abs(values), largest))
    with pytest.raises(wenxin_x.WenxinXError, match="in int8 its logits are off"):
        wenxin_x.export(reviews, format="onnx", precision="int8", output=tmp_path / "wrong")
    assert not (tmp_path / "wrong").exists()
