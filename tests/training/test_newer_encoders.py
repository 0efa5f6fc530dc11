"""ModernBERT, ELECTRA and DeBERTa-v3 in training and export, and the early refusal of other models."""

import json
from functools import partial

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.exporting.test_families import OTHER, TEXT, check_exports
from tests.support import cli
from tests.training.tiny_models import build_network, tiny_deberta, tiny_encoder, tiny_modernbert
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.networks import Batch
from wenxin_x.runtime.backend import AdamW, Execution, open_backend
from wenxin_x.runtime.split import split_session
from wenxin_x.runtime.team import ALONE
from wenxin_x.training.stepper import share_of_loss

LONG = " ".join([TEXT, OTHER] * 8)  # more than one tile of a local layer


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    electra = partial(tiny_encoder, model_type="electra", embedding_size=16)
    makers = {"modernbert": tiny_modernbert, "deberta": tiny_deberta, "electra": electra}
    return {name: make(tmp_path_factory.mktemp(name)) for name, make in makers.items()}


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("model", "family", "formats", "rate"),
    [
        ("modernbert", "reading", ("onnx", "paddle", "hf"), 8e-5),
        ("deberta", "regression", ("onnx", "paddle", "hf"), 2e-5),
        ("electra", "tagging", ("onnx",), 1e-4),
    ],
)
def test_a_run_takes_its_models_rate_and_exports(models, tmp_path, monkeypatch, model, family, formats, rate):
    monkeypatch.setattr("wenxin_x.exporting.verification.find_spec", lambda name: None)  # as without PyTorch
    settings = {
        "max_steps": 2,
        "max_length": 150 if model == "modernbert" else 32,
        "freeze": 1,
        "progress": False,
    }
    run = wenxin_x.train("sample", task=family, model=models[model], output=tmp_path / "run", **settings)
    assert json.loads((tmp_path / "run/run.json").read_bytes())["settings"]["learning_rate"] == rate
    inputs = [TEXT, LONG] if family == "tagging" else [(LONG, "Where?"), (TEXT, OTHER), (OTHER, TEXT)]
    check_exports(run, inputs, formats, tmp_path)
    if family == "reading":
        for (text, _), found in zip(inputs, wenxin_x.load(run.path).predict(inputs), strict=True):
            assert found["answer"] == found["answer"].strip() == text[found["start"] : found["end"]]


@pytest.mark.paddle
@pytest.mark.parametrize("model", ["modernbert", "deberta"])
def test_recomputing_and_splitting_change_nothing(models, model):
    stored, backend = StoredModel.open(str(models[model])), open_backend("paddle", "cpu")
    network = build_network(NetworkConfig(body=stored.body, head="label", outputs=2).with_dropout(0.2))
    weights = stored.weights_for("SequenceClassification", network.params, keep_head=False, seed=0)
    rows = {"input_ids": Ragged.from_lists([list(range(5, 80)), [9, 7]]), "label": np.array([0, 1])}

    def gradients(recompute):
        session = backend.session(network.params, weights)
        session.configure(Execution(recompute=recompute))
        session.start_training(AdamW())
        session.backward(partial(share_of_loss, network, Batch(rows), 2), np.random.default_rng(0))
        return np.concatenate([each.ravel() for each in session.gradients().values()])

    def logits(session):
        return session.run(lambda ops: ops.to_numpy(network.logits(ops, Batch(rows))))

    np.testing.assert_allclose(gradients(True), gradients(False), atol=1e-6)
    split = split_session(backend.session, network.params, weights, ALONE)
    np.testing.assert_allclose(logits(split), logits(backend.session(network.params, weights)), atol=1e-6)


@pytest.mark.paddle
def test_a_published_modernbert_reads_past_512_tokens(tmp_path):
    config = {"architectures": ["ModernBertForSequenceClassification"], "labels": ("no", "yes")}
    start = " ".join([TEXT] * 90)
    one, other = wenxin_x.load(tiny_modernbert(tmp_path, **config)).predict([start, f"{start} {OTHER * 30}"])
    assert one["scores"] != pytest.approx(other["scores"], abs=1e-4)


@pytest.mark.parametrize(
    ("command", "config", "words"),
    [
        ("train", {"model_type": "xlnet"}, ["'xlnet'", "modernbert", "deberta-v2"]),
        ("compare", {"model_type": "deberta-v2", "vocab_size": 9, "conv_kernel_size": 3}, ["DeBERTa-v3"]),
        ("train", {"model_type": "modernbert", "rope_scaling": {"type": "longrope"}}, ["'longrope'", "yarn"]),
        ("train", {"model_type": "modernbert", "hidden_activation": "mish"}, ["'mish'", "gelu"]),
        ("train --task generation", {"model_type": "modernbert"}, ["cannot do generation", "t5"]),
    ],
)
def test_a_model_is_refused_from_its_config_alone(tmp_path, command, config, words):
    """There is no data, tokenizer or weight file, so any step that came first would fail in other words."""
    (tmp_path / "config.json").write_text(json.dumps(config))
    name, *options = command.split()
    result = cli(
        name, "--task", "classification", "--data", tmp_path / "absent.tsv", "--model", tmp_path, *options
    )
    assert result.exit_code == 2
    assert [word for word in [*words, "\nFix: "] if word not in result.stderr] == [], result.stderr


@pytest.mark.parametrize("command", ["prepare", "check"])
def test_data_is_still_prepared_with_the_tokenizer_of_a_model_that_cannot_be_trained(tmp_path, command):
    config = tiny_encoder(tmp_path) / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"position_embedding_type": "relative_key"})
    )
    result = cli(command, "--task", "classification", "--data", "sample", "--model", tmp_path)
    assert (result.exit_code, "`train` would refuse this model" in result.stderr) == (0, True), result.stderr
