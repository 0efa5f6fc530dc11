"""What only a card can show. Without one, each of these fails; none skips."""

import json

import pytest

import wenxin_x
from tests.support import cli_json, read_lines
from tests.training.tiny_models import tiny_encoder, tiny_t5
from wenxin_x.doctor import start
from wenxin_x.doctor.checks import CHECKS, TOLERANCES, Subject
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.cards import visible_cards

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def card(backend_name):
    return open_backend(backend_name, "gpu")


@pytest.fixture(params=TOLERANCES)
def precision(request):
    """bf16 needs compute capability 8.0. For an older card, add -k "not bf16"."""
    return request.param


@pytest.mark.parametrize("name", CHECKS)
def test_each_operation_equals_its_plain_form(card, precision, name):
    assert CHECKS[name](Subject(card, precision)) <= TOLERANCES[precision]


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize(
    ("task", "model"),
    [("classification", tiny_encoder), ("tagging", "bilstm-crf"), ("generation", tiny_t5)],
    ids=["bert", "bilstm-crf", "t5"],
)
def test_a_run_on_a_card_follows_the_run_on_a_cpu(backend_name, precision, task, model, tmp_path):
    network = [model(tmp_path / "model")] if callable(model) else [model, "--tokenizer", "raw"]
    train = ["train", "--task", task, "--data", "sample", "--model", *network, "--backend", backend_name]
    train += ["--dropout", 0, "--max-steps", 20, "--batch-size", 8, "--learning-rate", 1e-3]
    cli_json(*train, "--device", "cpu", "--output", tmp_path / "cpu")
    cli_json(*train, "--device", "gpu", "--precision", precision, "--output", tmp_path / "gpu")
    on_cpu, on_card = (
        [line["loss"] for line in read_lines(tmp_path / name / "steps.jsonl")] for name in ("cpu", "gpu")
    )
    assert on_card == pytest.approx(on_cpu, rel=1e-3 if precision == "fp32" else 0.1)


def test_the_wheel_covers_the_cards_and_they_can_all_reduce(backend_name):
    report = cli_json("doctor", "--backend", backend_name, "--device", "gpu")
    (backend,) = report["backends"]
    assert report["cards"]
    assert backend["wheel"]["covers"]
    if backend_name == "paddle" and len(report["cards"]) > 1:
        assert backend["collective"] == {"workers": len(report["cards"]), "problem": None}


@pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")
@pytest.mark.parametrize("predicting", [False, True])
def test_a_start_switches_nothing_off(card, precision, predicting):
    assert not start._failing_kernels(card, precision, predicting)


def test_auto_takes_bf16_where_the_card_has_it_and_predicts_as_the_cpu_does(
    card, backend_name, bert, tmp_path
):
    where = {"backend": backend_name, "device": "gpu", "precision": "auto"}
    run = wenxin_x.train("sample", task="classification", model=bert, max_steps=4, output=tmp_path, **where)
    chosen = json.loads((run.path / "run.json").read_text())["settings"]["precision"]
    assert chosen == ("bf16" if visible_cards()[0].capability >= (8, 0) else "fp32")
    (found,) = wenxin_x.load(run.path, **where).predict(["a good film"])
    (expected,) = wenxin_x.load(run.path, backend=backend_name, device="cpu").predict(["a good film"])
    assert found["scores"] == pytest.approx(expected["scores"], abs=0.02)
