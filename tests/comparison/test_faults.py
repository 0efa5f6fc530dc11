"""A planted mistake is named at the place where it was made, and a crash loses nothing."""

import json

import pytest

from tests.support import cli

pytestmark = pytest.mark.compare

ORDER = ["batches", "layers", "loss", "gradients", "weights", "loss_curve", "dev_metric"]
FAULTS = {
    "OtherRows": ("batches", "step 3"),
    "Epsilon": ("layers", "encoder.embeddings.norm"),
    "NoTaskLayer": ("layers", "encoder.embeddings.tasks"),
    "TaskTableNotLoaded": ("layers", "encoder.embeddings.tasks"),
    "Untransposed": ("layers", "encoder.blocks.1.attention.value"),
    "WrongLoss": ("loss", "step 1"),
    "WrongDerivative": ("gradients", "encoder.blocks.0.expand.bias"),
    "NoBiasCorrection": ("weights", "encoder.embeddings.words.table"),
    "WrongSchedule": ("loss_curve", "step 4"),
    "WrongInEvaluation": ("dev_metric", "accuracy at step 5"),
}


@pytest.fixture
def against(compare, ernie):
    def run(*faults, reference="paddle", **options):
        backends = [reference, *(f"mindspore-{fault}" for fault in faults)]
        return compare("classification", ernie, backends=backends, **{"max_steps": 5} | options)

    return run


def where(found):
    return found.first_difference["check"], found.first_difference["place"]


def test_a_port_with_no_fault_passes(against):
    found = against("Port", learning_rate=1e-3)
    assert found.agree
    assert found.first_difference is None
    assert [(check["check"], check["result"]) for check in found.results["checks"]] == [
        (name, "agree") for name in ORDER
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_where_it_was_made(against, fault):
    found = against(fault, learning_rate=1e-3)
    assert not found.agree
    assert where(found) == FAULTS[fault]
    assert FAULTS[fault][1] in found.verdict


def test_missing_bias_correction_shows_in_the_tiny_first_step_of_a_warm_up(against):
    found = against("NoBiasCorrection", learning_rate=2e-7, max_steps=1)
    assert where(found) == FAULTS["NoBiasCorrection"]
    assert found.first_difference["difference"] == pytest.approx(0.1 / 0.001**0.5 - 1, abs=0.02)


def test_a_wider_tolerance_accepts_a_small_fault(against):
    assert against("Epsilon", tolerance=0.05, update_tolerance=0.05).agree


def test_of_three_back_ends_the_faulty_one_is_named(against):
    found = against("Port", "Untransposed")
    assert found.first_difference["backend"] == "mindspore-Untransposed"
    results = {check["result"] for check in found.results["checks"] if check["backend"] == "mindspore-Port"}
    assert results == {"agree"}


def test_a_loss_that_is_not_a_number_is_traced_to_its_layer(against):
    found = against("NotANumber")
    assert where(found) == ("layers", "encoder.blocks.1.attention.value")
    assert "not finite" in found.verdict
    assert "The loss became nan" in found.results["backends"][1]["error"]
    json.loads((found.path / "comparison.json").read_bytes(), parse_constant=pytest.fail)


def test_when_the_first_side_raises_the_others_are_still_compared(compare, ernie):
    backends = ["mindspore-RaisesAtOnce", "paddle", "mindspore"]
    found = compare("classification", ernie, backends=backends, max_steps=2)

    assert where(found) == ("crash", "step 1")
    failed, *others = found.results["backends"]
    assert failed["error"] == "RuntimeError: no such kernel"
    assert "planted_faults.py" in failed["log"]
    assert [len(side["losses"]) for side in others] == [2, 2]
    assert found.results["reference"] == "paddle"
    results = {(check["backend"], check["check"]): check["result"] for check in found.results["checks"]}
    assert [results["mindspore", name] for name in ORDER] == ["agree"] * 7
    assert [results[backends[0], name] for name in ORDER] == ["agree"] * 2 + ["not run"] * 5


def test_a_killed_side_is_shown_and_the_others_results_are_kept(shared_processes, tmp_path):
    data = ("--task", "classification", "--data", "sample", "--model", "bow", "--tokenizer", "raw")
    backends = ("--backends", "paddle,mindspore-Killed")
    result = cli("compare", *data, *backends, "--max-steps", 5, "--output", tmp_path)

    assert result.exit_code == 1
    assert "mindspore-Killed failed at step 3." in result.stdout
    assert "signal 9" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["comparison.html", "comparison.json"]
    whole, killed = json.loads((tmp_path / "comparison.json").read_bytes())["backends"]
    assert (len(whole["losses"]), len(whole["scores"]), whole["error"]) == (5, 1, None)
    assert killed["losses"] == pytest.approx(whole["losses"][:2], abs=1e-4)
    assert "my last words" in (tmp_path / "comparison.html").read_text(encoding="utf-8")
