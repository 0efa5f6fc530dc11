"""What only a card can show. Without one, each of these fails; none skips."""

import pytest

from tests.support import cli_json, read_lines
from tests.training.tiny_models import tiny_encoder, tiny_t5
from wenxin_x.doctor.checks import CHECKS, TOLERANCES, Subject
from wenxin_x.runtime.backend import open_backend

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
