"""Static Paddle graphs, against the dynamic ones."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

from datasets_cache import Ragged
from tests.exporting.networks import NETWORKS, ROWS, check_graphs, random_weights
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.data.rows import take_rows
from wenxin_x.graphs import training
from wenxin_x.graphs.paddle_files import open_static, paddle_graphs, save_static
from wenxin_x.graphs.tracing import Feed, trace
from wenxin_x.networks.batch import Batch
from wenxin_x.runtime.backend import AdamW, Execution, open_backend

pytestmark = pytest.mark.paddle

UNMASKED = Feed({"text#src_ids": "input_ids", "text#task_ids": None}, pad_id=7)


def session_of(network):
    return open_backend("paddle", "cpu").session(network.params, random_weights(network))


def cnn_graph():
    return trace(lambda ops, batch: {"logits": NETWORKS["cnn"].logits(ops, batch)}, UNMASKED)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_graph_equals_the_dynamic_network_at_any_shape(name, tmp_path):
    network, numbers = NETWORKS[name], itertools.count()

    def runner_of(graph):
        prefix = tmp_path / f"graph{next(numbers)}"
        save_static(graph, random_weights(network), prefix)
        return open_static(prefix, threads=1)

    check_graphs(network, session_of(network), runner_of)


def test_paddle_alone_runs_a_model_saved_by_a_process_without_it(tmp_path):
    script = (
        "import sys, pathlib; from tests.exporting.test_paddle_graphs import *;"
        "save_static(cnn_graph(), random_weights(NETWORKS['cnn']), pathlib.Path(sys.argv[1]));"
        "assert 'paddle' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "wenxin"], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["wenxin.pdiparams", "wenxin.pdmodel"]
    assert b".py" not in (tmp_path / "wenxin.pdmodel").read_bytes(), "it must not name this machine's files"

    session = session_of(NETWORKS["cnn"])
    from paddle import inference

    config = inference.Config(str(tmp_path / "wenxin.pdmodel"), str(tmp_path / "wenxin.pdiparams"))
    predictor = inference.create_predictor(config)
    assert predictor.get_input_names() == ["text#src_ids", "text#task_ids"]
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(np.array([[3, 7, 0, 7], [7, 7, 7, 7], [1, 2, 3, 4]]))
    predictor.run()
    # A row ends at its last id that is not the padding's, and is never empty.
    batch = Batch({"input_ids": Ragged.from_lists([[3, 7, 0], [7], [1, 2, 3, 4]])})
    expected = session.run(lambda ops: ops.to_numpy(NETWORKS["cnn"].logits(ops, batch)))
    np.testing.assert_allclose(predictor.get_output_handle("logits").copy_to_cpu(), expected, atol=1e-5)


def train_pass(network, rows):
    session, batch = session_of(network), Batch(take_rows(ROWS, np.array(rows)))
    loss = session.backward(
        lambda ops: network.loss(ops, network.logits(ops, batch), batch), np.random.default_rng(5)
    )
    return float(loss), session.gradients()


def check_training(network, static, rows):
    (loss, gradients), (static_loss, static_gradients) = train_pass(network, rows), train_pass(static, rows)
    assert static_loss == pytest.approx(loss, rel=1e-5)
    assert any(gradient.any() for gradient in gradients.values())
    for name, gradient in gradients.items():
        np.testing.assert_allclose(static_gradients[name], gradient, atol=1e-4, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("name", ["bert-towers", "bow", "cnn", "bilstm-crf", "seq2seq", "assorted"])
def test_static_training_has_the_dynamic_loss_and_gradients_with_dropout_on(name, monkeypatch):
    graphs, compiled = paddle_graphs(), []
    compile_one = graphs.to_static
    monkeypatch.setattr(graphs, "to_static", lambda *given: compiled.append(given) or compile_one(*given))
    static = training.with_static_forward(NETWORKS[name])
    check_training(NETWORKS[name], static, [0, 1, 2, 3])
    programs = len(compiled)
    check_training(NETWORKS[name], static, [1, 0, 3])
    assert 0 < programs == len(compiled), "a new shape must not compile again"


def test_static_training_says_that_it_does_not_recompute():
    network, session = training.with_static_forward(NETWORKS["bow"]), session_of(NETWORKS["bow"])
    session.configure(Execution(recompute=True))
    session.start_training(AdamW())
    with pytest.warns(WenxinXWarning, match="Recomputation is ignored"):
        session.backward(lambda ops: ops.total(network.logits(ops, Batch(ROWS))), None)


def test_past_the_limit_on_programs_training_goes_on_dynamically(monkeypatch):
    monkeypatch.setattr(training, "_MOST_PROGRAMS", 0)
    with pytest.warns(WenxinXWarning, match="dynamic graph"):
        check_training(NETWORKS["cnn"], training.with_static_forward(NETWORKS["cnn"]), [0, 2])


@pytest.mark.parametrize(
    "fault",
    [
        lambda ops, tokens: np.bincount(tokens.ids),
        lambda ops, tokens: tokens.layout.time_order(),
        lambda ops, tokens: ops.to_numpy(tokens.ids),
    ],
)
def test_a_network_that_computes_on_the_host_is_refused(fault):
    with pytest.raises(ConfigError, match="no static graph"):
        trace(lambda ops, batch: {"logits": fault(ops, batch.inputs)}, UNMASKED)


def test_a_damaged_model_is_named(tmp_path):
    paddle_graphs()
    save_static(cnn_graph(), random_weights(NETWORKS["cnn"]), tmp_path / "model")
    (tmp_path / "model.pdiparams").write_bytes(b"")
    with pytest.raises(ConfigError, match=r"model\.pdmodel: Paddle cannot open"):
        open_static(tmp_path / "model")
    (tmp_path / "model.pdiparams").unlink()
    with pytest.raises(ConfigError, match=r"model\.pdiparams is missing"):
        open_static(tmp_path / "model")
