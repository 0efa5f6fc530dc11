"""A run made on one back end resumes, evaluates and predicts on another."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import pytest

from tests.support import cli_json, read_lines
from tests.training.tiny_models import tiny_encoder, tiny_t5

TEXTS = {
    "classification": "The film was really great.\nThe meal was very bad.\nUnheard-of words!\n",
    "tagging": "In New York we met Anna.\nParis\n",
    "generation": "two red cats play here\ntwo cats\n",
}


@contextmanager
def process_for(backend):
    """Yield a function that runs a command on `backend`, always in the same fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda *arguments: pool.submit(cli_json, *arguments, "--backend", backend).result()


@pytest.fixture(scope="module")
def on_paddle():
    with process_for("paddle") as command:
        yield command


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("mindspore", marks=pytest.mark.compare),
        pytest.param("torch", marks=pytest.mark.reference),
    ],
)
def on_other(request):
    with process_for(request.param) as command:
        yield command


def rewind(run, copy):
    """Copy a run of twenty steps as it stood after ten."""
    shutil.copytree(run, copy)
    (copy / "metrics.json").unlink()
    shutil.rmtree(copy / "model")
    shutil.rmtree(copy / "checkpoints" / "step-20")
    return copy


def losses(run):
    return [line["loss"] for line in read_lines(run / "steps.jsonl")]


def predictions(command, run, texts):
    output = texts.with_suffix(".jsonl")
    command("predict", run, "--input", texts, "--output", output, "--overwrite")
    lines = read_lines(output)
    return lines, [score for line in lines for score in line.pop("scores", {}).values()]


@pytest.mark.parametrize(
    ("task", "model"),
    [("classification", tiny_encoder), ("tagging", "bilstm-crf"), ("generation", tiny_t5)],
    ids=["bert", "bilstm-crf", "t5"],
)
def test_a_run_moves_between_back_ends(on_paddle, on_other, task, model, tmp_path):
    network = (
        ("--model", model(tmp_path / "model"))
        if callable(model)
        else ("--model", model, "--tokenizer", "raw")
    )
    train = ("train", "--task", task, "--data", "sample", *network, "--dropout", 0, "--learning-rate", 3e-3)
    train += ("--max-steps", 20, "--save-every", 10, "--batch-size", 8)
    texts = tmp_path / "texts.txt"
    texts.write_text(TEXTS[task])

    for name, first, second in (("there", on_paddle, on_other), ("back", on_other, on_paddle)):
        whole = tmp_path / name
        first(*train, "--output", whole)
        resumed = rewind(whole, tmp_path / f"{name}-resumed")
        second(*train, "--output", resumed, "--resume")
        assert len(losses(resumed)) == 20
        assert losses(resumed) == pytest.approx(losses(whole), abs=1e-3)

        own, foreign = (command("evaluate", whole) for command in (first, second))
        assert foreign["examples"] == own["examples"] > 0
        assert foreign["metrics"] == pytest.approx(own["metrics"], abs=1e-4)

        (own, own_scores), (foreign, scores) = (predictions(each, whole, texts) for each in (first, second))
        assert len(own) == TEXTS[task].count("\n")
        assert foreign == own
        assert scores == pytest.approx(own_scores, abs=1e-4)

    assert losses(tmp_path / "back") == pytest.approx(losses(tmp_path / "there"), abs=1e-3)
