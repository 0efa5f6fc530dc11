"""LoRA on a base in int8 follows LoRA in float32, and leaves a model that was never rounded."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.support import cli, read_lines
from tests.training import tiny_models
from tests.training.test_lora import RECIPE, cut_short
from wenxin_x.networks import Param
from wenxin_x.networks.params import constant
from wenxin_x.runtime.backend import Execution, open_backend

pytestmark = pytest.mark.filterwarnings("ignore:This cpu has no instructions")

SHAPES = {"layer.weight": (50, 70), "layer.bias": (70,), "words.table": (22_000, 50)}
TRAINED = {"x": (37, 50), "down": (50, 4), "up": (4, 70)}
IDS = np.arange(37) * 500


def table_loss(ops, x, table):
    return ops.total(ops.cross_entropy(ops.matmul(x, table, transpose_right=True), IDS))


OPERATIONS = {
    "linear": lambda ops, w, b, t, x, d, u: ops.linear(x, w, b),
    "no bias": lambda ops, w, b, t, x, d, u: ops.matmul(x, w),
    "adapted": lambda ops, w, b, t, x, d, u: ops.adapted_linear(x, w, b, d, u, 2.0),
    "adapted, above frozen layers": lambda ops, w, b, t, x, d, u: ops.adapted_linear(
        ops.take(t, IDS), w, None, d, u, 2.0
    ),
    "trained bias": lambda ops, w, b, t, x, d, u: ops.linear(x, w, u[0]),
    "output table": lambda ops, w, b, t, x, d, u: ops.sum_in_turn(
        [lambda *given: table_loss(ops, *given)] * 2, x, t
    ),
    "a plug-in's own use": lambda ops, w, b, t, x, d, u: ops.matmul(
        x, ops.concat([ops.reshape(w, (50, -1)), ops.split(w, [30, 40], 1)[1]], 1)
    ),
}


def start(precision):
    random, shapes = np.random.default_rng(0), SHAPES | TRAINED
    params = [Param(name, shape, constant(0)) for name, shape in shapes.items()]
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    backend = open_backend("paddle", "cpu")
    if precision == "int8":
        session = backend.int8_base_session(params, weights, SHAPES)
    else:
        session = backend.session(params, weights)
    session.configure(Execution(precision=precision, frozen=frozenset(SHAPES)))
    return session, params


def differentiate(precision, operation):
    (session, params), found = start(precision), {}

    def loss(ops):
        output = operation(ops, *map(ops.read, params))
        found["output"] = ops.to_numpy(output)
        return ops.total(output * ops.from_numpy(np.random.default_rng(1).normal(size=output.shape)))

    session.backward(loss, None)
    return found | session.gradients()


@pytest.mark.paddle
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_and_its_gradients_are_close_to_the_plain_ones(name, monkeypatch):
    found = differentiate("int8", OPERATIONS[name])
    monkeypatch.setenv("WENXIN_X_FAST_CPU", "0")
    expected = differentiate("fp32", OPERATIONS[name])
    assert not np.array_equal(found["output"], expected["output"])
    for key, value in expected.items():
        assert np.linalg.norm(found[key] - value) <= 0.025 * np.linalg.norm(value), key


@pytest.mark.paddle
def test_no_frozen_matrix_is_a_tensor():
    session, _ = start("int8")
    assert set(session._tensors) == {"layer.bias", *TRAINED}
    assert {name: value.shape for name, value in session.weights().items()} == SHAPES | TRAINED


def train(model, output, task="classification", data="sample", **options):
    options = RECIPE | {"precision": "int8", "progress": False} | options
    return wenxin_x.train(data, task=task, model=model, output=output, **options)


def losses(run):
    return [each["loss"] for each in read_lines(run.path / "steps.jsonl")]


@pytest.fixture(scope="module")
def run(tmp_path_factory, bert):
    return train(bert, tmp_path_factory.mktemp("int8") / "run")


@pytest.mark.paddle
def test_a_model_whose_gradients_suffer_is_warned_of(tmp_path):
    with pytest.warns(wenxin_x.WenxinXWarning, match="far from the true ones"):
        train(tiny_models.tiny_modernbert(tmp_path / "model"), tmp_path / "run", max_steps=1)


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore:In int8, the gradients")
@pytest.mark.parametrize(
    ("make", "task"),
    [("tiny_modernbert", "tagging"), ("tiny_t5", "generation"), ("tiny_decoder", "generation")],
)
def test_other_architectures_follow_float32(make, task, tmp_path):
    model = getattr(tiny_models, make)(tmp_path / "model")
    options = {
        "max_steps": 3,
        "learning_rate": 1e-3,
        **({"max_target_length": 6} if task == "generation" else {}),
    }
    found, expected = (
        losses(train(model, tmp_path / each, task, precision=each, **options)) for each in ("int8", "fp32")
    )
    assert found != expected
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.paddle
def test_the_model_is_merged_from_the_original_weights(run, bert):
    merged, base = load_file(run.path / "model/model.safetensors"), load_file(bert / "model.safetensors")
    factors, layer = load_file(run.path / "adapter.safetensors"), "encoder.blocks.0.expand"
    change = merged[f"{layer}.weight"] - base["encoder.layer.0.intermediate.dense.weight"].T
    assert np.abs(change).max() > 0.01
    np.testing.assert_allclose(
        change, 8 * factors[f"{layer}.lora_down"] @ factors[f"{layer}.lora_up"], atol=1e-6
    )
    scored = wenxin_x.load(run.path).evaluate("sample").metrics["loss"]
    assert scored == pytest.approx(run.metrics["dev"]["loss"], rel=0.02)


@pytest.mark.paddle
def test_resuming_and_recomputing_change_nothing(run, bert, tmp_path):
    resumed = train(bert, cut_short(run.path, tmp_path / "resumed"), resume=True)
    for other in resumed, train(bert, tmp_path / "recomputed", recompute=True):
        assert losses(other) == losses(run)
        np.testing.assert_equal(*(load_file(each.path / "model/model.safetensors") for each in (other, run)))


@pytest.mark.paddle
@pytest.mark.parametrize("deleted", [False, True])
def test_a_base_that_changes_during_the_run_is_not_merged(bert, tmp_path, deleted):
    file = shutil.copytree(bert, tmp_path / "base") / "model.safetensors"

    class Change(wenxin_x.Callback):
        def on_step(self, event):
            if event.step == 3 and deleted:
                file.unlink()
            elif event.step == 3:
                save_file({name: value + 1 for name, value in load_file(file).items()}, file)

    with pytest.raises(wenxin_x.ConfigError, match="have changed since the run began"):
        train(file.parent, tmp_path / "run", callbacks=[Change()])
    assert not (tmp_path / "run/model").exists()
    assert (tmp_path / "run/checkpoints/step-2").exists()


@pytest.mark.backend
@pytest.mark.parametrize("lora", [[], ["--lora", 2]])
def test_it_is_refused_where_it_cannot_run(bert, backend_name, tmp_path, monkeypatch, lora):
    monkeypatch.setenv("WENXIN_X_FAST_CPU", "0")
    given = ["--task", "classification", "--data", "sample", "--backend", backend_name, "--model", bert]
    result = cli("train", *given, *lora, "--precision", "int8", "--output", tmp_path / "run")
    reason = "needs the fast operations" if backend_name == "paddle" else "only Paddle can"
    assert (reason if lora else "only frozen weights can be rounded") in result.stderr
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
