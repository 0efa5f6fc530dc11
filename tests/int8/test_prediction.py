"""`--precision int8` for prediction: near fp32 in every network, whatever the batch, and its refusals."""

import shutil
import warnings
from functools import partial

import numpy as np
import pytest

import wenxin_x
from tests.support import cli, cli_json, with_peak_memory
from tests.training.test_networks import CONFIGS, ROWS
from tests.training.tiny_models import (
    build_network,
    tiny_deberta,
    tiny_decoder,
    tiny_encoder,
    tiny_modernbert,
)
from wenxin_x.data.rows import take_rows
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.networks import Batch, Param, normal
from wenxin_x.runtime.split import split_session
from wenxin_x.runtime.team import ALONE

pytestmark = [pytest.mark.filterwarnings("ignore:This model's layers are so small")]

TEXTS = [
    "a good film",
    "fine",
    "two red dogs sleep and three green cats play all day " * 9,
    "",
    "It was dull.",
]
WIDE = {"hidden_size": 64, "intermediate_size": 128}  # whole panels, as the fused path needs
MAKERS = {
    "bert": partial(tiny_encoder, **WIDE),
    "electra": partial(tiny_encoder, model_type="electra", embedding_size=16),
    "modernbert": tiny_modernbert,
    "deberta": tiny_deberta,
    "qwen3": partial(tiny_decoder, model_type="qwen3"),
}


def error(found, expected):
    return np.abs(np.subtract(found, expected)).max() / np.abs(expected).max()


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    tiny_encoder(folder, labels=("bad", "good"), architectures=["BertForSequenceClassification"], **WIDE)
    return folder


@pytest.fixture
def labelled(tmp_path):
    rows = "".join(f"{text}\t{('bad', 'good')[number % 2]}\n" for number, text in enumerate(TEXTS) if text)
    (tmp_path / "rows.tsv").write_text(f"text\tlabel\n{rows}")
    return tmp_path / "rows.tsv"


@pytest.mark.paddle
@pytest.mark.parametrize("name", CONFIGS)
def test_every_network_is_near_fp32_and_a_row_alone_gives_the_same(paddle_cpu, monkeypatch, name):
    monkeypatch.setattr("wenxin_x_paddle.cpu.int8._SMALLEST_TABLE", 0)  # as a real vocabulary is stored
    network, random = build_network(CONFIGS[name]), np.random.default_rng(0)
    weights = {param.name: random.normal(0, 0.5, param.shape).astype(np.float32) for param in network.params}
    start = partial(paddle_cpu.int8_session, fine=False)
    session = start(network.params, weights)

    def logits(session, rows=ROWS):
        return session.run(lambda ops: ops.to_numpy(network.logits(ops, Batch(rows))))

    def in_fp32(rounded):
        """Such wild weights magnify their own rounding, so that is checked apart."""
        kept = rounded.weights()
        assert max(error(kept[name], weight) for name, weight in weights.items()) < 0.02
        return logits(paddle_cpu.session(network.params, kept))

    found, expected = logits(session), in_fp32(session)
    assert 1e-5 < error(found, expected) < 0.05
    fine = paddle_cpu.int8_session(network.params, weights, fine=True)
    assert error(logits(fine), in_fp32(fine)) < 0.002
    assert error(logits(split_session(start, network.params, weights, ALONE)), expected) < 0.05
    if not CONFIGS[name].towers:  # whose logits are not in the order of the rows
        alone = np.concatenate([logits(session, take_rows(ROWS, np.array([row]))) for row in range(4)])
        assert error(alone, found) < 1e-6  # the head is float32's


@pytest.mark.paddle
@pytest.mark.parametrize("name", MAKERS)
def test_vectors_are_near_fp32_and_no_bit_depends_on_the_batch(tmp_path, name):
    folder = MAKERS[name](tmp_path)
    model, texts = wenxin_x.load(folder, precision="int8", device="cpu"), list(filter(None, TEXTS))
    found = model.embed(texts)
    assert 1e-5 < error(found, wenxin_x.load(folder, device="cpu").embed(texts)) < 0.05
    np.testing.assert_array_equal(np.concatenate([model.embed([text]) for text in texts]), found)


@pytest.mark.paddle
@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", ["chat", "t5"])
def test_a_written_text_does_not_depend_on_the_other_prompts(t5, tmp_path, kind, beams):
    folder = t5 if kind == "t5" else tiny_decoder(tmp_path, tie_word_embeddings=True)
    load = partial(wenxin_x.load, folder, device="cpu", beams=beams, max_new_tokens=3)
    model, prompts = load(precision="int8"), [*filter(None, TEXTS), "a good dog", "a good film"]
    found = model.predict(prompts)
    assert [model.predict([prompt])[0] for prompt in prompts] == found
    assert sum(one == other for one, other in zip(found, load().predict(prompts), strict=True)) >= 4


@pytest.mark.paddle
def test_no_float32_copy_of_the_weights_is_kept_or_ever_whole(paddle_cpu):
    shapes = {"words.table": (8192, 128), **{f"{number}.weight": (512, 512) for number in range(24)}}
    params = {name: Param(name, shape, normal(1)) for name, shape in shapes.items()}

    class Drawn(dict):
        def __missing__(self, name):
            return params[name].initial_value(0)

    start = partial(paddle_cpu.int8_session, list(params.values()), Drawn(), fine=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # it is large enough to gain
        start()  # which compiles
        session, peak = with_peak_memory(start)
    assert peak < 0.35 * sum(4 * rows * columns for rows, columns in shapes.values())
    # A plug-in may do anything with a weight.
    found = session.run(lambda ops: ops.transposed(ops.read(params["0.weight"]) * 2.0))
    assert error(found, 2 * params["0.weight"].initial_value(0).T) < 0.012  # half a step of 7 bits


@pytest.mark.paddle
def test_evaluate_shows_fp32_beside_int8(classifier, labelled):
    command = "evaluate", classifier, "--data", labelled, "--device", "cpu"
    plain, rounded = cli_json(*command), cli_json(*command, "--precision", "int8")
    assert "fp32_metrics" not in plain
    assert rounded["fp32_metrics"] == plain["metrics"] != rounded["metrics"]
    assert rounded["metrics"]["loss"] == pytest.approx(plain["metrics"]["loss"], abs=0.02)
    lines = [line.split() for line in cli(*command, "--precision", "int8").stdout.splitlines()]
    ours, theirs = rounded["metrics"]["loss"], plain["metrics"]["loss"]
    assert ["metric", "int8", "fp32", "change"] in lines
    assert ["loss", f"{ours:.4f}", f"{theirs:.4f}", f"{ours - theirs:+.4f}"] in lines
    compared = cli_json(*command, "--precision", "int8", "--against", classifier)
    assert compared["fp32_metrics"] == compared["against"]["metrics"] == plain["metrics"]


@pytest.mark.paddle
def test_a_model_whose_files_have_gone_is_still_scored(classifier, labelled, tmp_path):
    model = wenxin_x.load(shutil.copytree(classifier, tmp_path / "copy"), precision="int8", device="cpu")
    shutil.rmtree(tmp_path / "copy")
    result = model.evaluate(labelled)
    assert result.metrics
    assert not result.fp32_metrics
    assert "could not be scored in fp32" in result.notes[-1]


@pytest.mark.paddle
def test_search_keeps_the_vectors_of_each_precision_apart(bert):
    scores = [
        wenxin_x.load(bert, precision=precision, device="cpu").search(["dull"], TEXTS[:3])[0]["hits"][0][
            "score"
        ]
        for precision in ("int8", "fp32", "int8")
    ]
    assert scores[0] == scores[2] != scores[1]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.paddle
def test_where_int8_gains_nothing_it_says_so(classifier, int8, monkeypatch):
    monkeypatch.setattr(int8, "has_int8_instructions", lambda: False)
    with pytest.warns(WenxinXWarning) as caught:
        wenxin_x.load(classifier, precision="int8", device="cpu")
    said = " ".join(str(each.message) for each in caught)
    assert "no instructions for int8" in said
    assert "layers are so small" in said


@pytest.mark.backend
def test_where_int8_cannot_run_it_is_refused(classifier, labelled, backend_name, monkeypatch):
    monkeypatch.setenv("WENXIN_X_FAST_CPU", "0")
    running = "--backend", backend_name, "--device", "cpu", "--precision", "int8"
    result = cli("evaluate", classifier, "--data", labelled, *running)
    assert result.exit_code == 2
    assert ("unset WENXIN_X_FAST_CPU" if backend_name == "paddle" else "--backend paddle") in result.stderr


@pytest.mark.paddle
def test_a_card_is_refused(paddle_cpu, monkeypatch):
    monkeypatch.setattr(paddle_cpu, "device", "gpu")
    with pytest.raises(ConfigError, match="--device cpu"):
        paddle_cpu.check_int8()
