"""A chat model learns its replies, with a loss that is taken in pieces."""

import numpy as np
import pytest

import wenxin_x
from tests.chat.talk import ENGLISH, GERMAN, messages, translations
from tests.exporting.answers import approximately
from wenxin_x.data.examples import Example, Turn
from wenxin_x.dataset.options import open_dataset
from wenxin_x.model_io.load import open_trained
from wenxin_x.networks import Batch, continuer
from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.additions import Additions

pytestmark = pytest.mark.backend


@pytest.fixture(scope="module")
def run(llama, backend_name, tmp_path_factory):
    data = {"train": translations(), "dev": translations()[::7]}
    settings = {"learning_rate": 1e-2, "max_steps": 40, "eval_every": 40, "max_target_length": 5}
    output = tmp_path_factory.mktemp("chat") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WENXIN_X_CACHE", str(output.parent / "cache"))
        return wenxin_x.train(
            data,
            task="generation",
            model=llama,
            backend=backend_name,
            output=output,
            progress=False,
            **settings,
        )


def test_it_learns_first_and_later_replies_and_where_they_end(run, backend_name):
    assert run.metrics["dev"]["exact_match"] == 1
    model = wenxin_x.load(run.path, backend=backend_name)
    assert model.predict(ENGLISH) == [{"output": word} for word in GERMAN]  # never a last reply in training
    assert model.predict([messages("two", "zwei", "cats")]) == [{"output": "Katzen"}]


def test_a_run_is_a_model_to_train_further(run):
    data = open_dataset("generation", data=translations(), model=str(run.path), dev_fraction=0)._prepare()
    stored = open_trained(str(run.path)).preprocessor
    assert (data.preprocessor.chat, data.preprocessor.max_length) == (stored.chat, stored.max_length)


@pytest.mark.paddle
@pytest.mark.parametrize("format", ["onnx", "paddle", "hf"])
def test_an_export_answers_and_scores_as_its_run(run, tmp_path, monkeypatch, format):
    monkeypatch.setattr(
        "wenxin_x.exporting.verification.find_spec", lambda name: None
    )  # a reference test's job
    done = wenxin_x.export(run.path, format=format, output=tmp_path / format)
    own, exported = (wenxin_x.load(path, beams=2, batch_size=3) for path in (run.path, done.path))
    inputs = ["two", messages("red", "rote", "dogs"), "", "green cats sleep here " * 9, "play"]
    assert exported.predict(inputs) == approximately(own.predict(inputs))
    assert exported.evaluate(translations()[:4]).metrics == pytest.approx(
        own.evaluate(translations()[:4]).metrics, abs=1e-4
    )


@pytest.mark.parametrize("own_loss", [False, True], ids=["smoothed", "the user's"])
def test_a_loss_in_pieces_has_the_gradients_of_the_whole(llama, backend_name, monkeypatch, own_loss):
    saved, sizes = open_trained(str(llama)), []
    earlier = Turn("user", "red"), Turn("assistant", "rote"), Turn("user", "two")
    examples = [
        Example("", ("zwei",), turns=earlier),
        Example("?", ("0123456789",)),
        *[Example("play", ("spielen",))] * 2,
    ]
    batch = Batch(saved.preprocessor.encode(examples).rows)

    def squared(ops, logits, batch):
        sizes.append(batch.rows["target_ids"].lengths.tolist())
        surprise = ops.cross_entropy(logits, batch.rows["target_ids"].values)
        return surprise * surprise

    network = saved.build_network().but(smoothing=0.1)
    network = network.but(loss=Additions(loss=squared).summed_loss) if own_loss else network
    results = []
    for tokens in (1000, 5):
        monkeypatch.setattr(continuer, "MOST_LOGITS", tokens * saved.network.body.vocab_size)
        session = open_backend(backend_name, "cpu").session(network.params, saved.weights)
        loss = session.backward(lambda ops: network.batch_loss(ops, batch) * 0.01, None)
        results.append({"loss": float(loss), **session.gradients()})
    for name, whole in results[0].items():
        np.testing.assert_allclose(results[1][name], whole, atol=1e-4, rtol=1e-4, err_msg=name)
    # Rows stay whole where they fit.
    assert not own_loss or sizes == [[4, 11, 2, 2], [4], [5], [5], [1, 2, 2]]
