"""The plug-ins under examples/ are installed, and then get all that a built-in family or model has."""

import ast
import json
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

import wenxin_x
from tests.extending.conftest import EXAMPLES
from tests.support import cli, cli_json, read_lines
from tests.training.tiny_models import tiny_encoder

pytestmark = pytest.mark.usefixtures("plug_ins")

CHOICE = {
    "data": "sample",
    "task": "multiple-choice",
    "model": "gated-cnn",
    "tokenizer": "raw",
    "progress": False,
}
QUESTIONS = [
    {"question": "Which is a fruit", "choices": ["tiger", "plum", "blue"]},
    {"question": "Which is a colour", "choices": ["green", "sheep"]},
]


def losses(run):
    return [line["loss"] for line in read_lines(run / "steps.jsonl")]


@pytest.mark.parametrize(
    "name", ["multiple_choice/multiple_choice.py", "architectures/more_architectures.py"]
)
def test_an_example_is_short_and_uses_only_public_names(name):
    source = (EXAMPLES / name).read_text("utf-8")
    assert len(source.splitlines()) < 150
    nodes = list(ast.walk(ast.parse(source)))
    imports = [
        node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("wenxin_x")
    ]
    assert {node.module for node in imports} == {"wenxin_x", "wenxin_x.extend"}
    for node in imports:
        assert {each.name for each in node.names} <= {*import_module(node.module).__all__, "extend"}
    assert not [
        node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1]
    ]


def test_the_family_is_listed_checked_and_cached(tmp_path):
    assert "multiple-choice" in cli_json("tasks")["families"]
    rows = ["question,choices,answer", "Which is red,tomato|grass,tomato", "Which is red,tomato|grass,grass"]
    (tmp_path / "quiz.csv").write_text("\n".join(rows))
    data = (
        "--task",
        "multiple-choice",
        "--data",
        tmp_path / "quiz.csv",
        "--model",
        "bow",
        "--tokenizer",
        "raw",
    )
    found = cli_json("check", *data, "--dev-fraction", 0)
    assert (found["splits"]["train"]["examples"], found["splits"]["train"]["rows"]) == (2, 4)
    assert {each["kind"] for each in found["findings"]} == {"duplicates", "conflicting_labels"}
    [(_, right)] = wenxin_x.Dataset.from_cache(found["key"], ["input_ids", "is_right"], shuffle=False)[
        "train"
    ]
    assert right.ravel().tolist() == [1, 0, 0, 1]

    (tmp_path / "quiz.csv").write_text("\n".join([*rows, "Which is big,ant|bee,whale"]))
    assert "quiz.csv:4: the answer 'whale' is not a choice" in cli("check", *data).stderr


@pytest.mark.backend
def test_the_family_trains_resumes_reports_and_exports(backend_name, tmp_path):
    settings = CHOICE | {"backend": backend_name, "max_steps": 120, "save_every": 110, "eval_every": 60}
    run = wenxin_x.train(output=tmp_path / "run", **settings)
    assert run.metrics["dev"]["accuracy"] > 0.9
    assert "The worst predictions" in (run.path / "report.html").read_text("utf-8")

    shutil.copytree(run.path, tmp_path / "broken", ignore=shutil.ignore_patterns("metrics.json"))
    assert losses(wenxin_x.train(output=tmp_path / "broken", resume=True, **settings).path) == losses(
        run.path
    )

    model = wenxin_x.load(run.path, backend=backend_name)
    assert [each["answer"] for each in model.predict(QUESTIONS)] == ["plum", "green"]
    assert model.evaluate().metrics == pytest.approx(run.metrics["dev"])

    shipped = wenxin_x.export(run.path, format="onnx", output=tmp_path / "onnx").path
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))
    cli_json("predict", shipped, "--input", tmp_path / "new.jsonl", "--output", tmp_path / "out.jsonl")
    assert [each["answer"] for each in read_lines(tmp_path / "out.jsonl")] == ["plum", "green"]
    model.predict_file(tmp_path / "new.jsonl", tmp_path / "out.tsv")
    rows = [line.split("\t") for line in (tmp_path / "out.tsv").read_text().splitlines()]
    assert [row[-2] for row in rows] == ["prediction", "plum", "green"]
    assert [float(row[-1]) for row in rows[1:]] == [max(each["scores"]) for each in model.predict(QUESTIONS)]

    found = wenxin_x.calibrate(shipped, accuracy=0.8)
    result = wenxin_x.load(shipped).evaluate(against=model)
    assert (found.temperature, result.against["interval"]) == (1, [0, 0])
    assert result.confident["coverage"] == found.coverage > 0.9
    assert all("confident" in each for each in wenxin_x.load(shipped).predict(QUESTIONS))


@pytest.mark.paddle
def test_two_workers_take_the_steps_of_one(tmp_path, bert):
    settings = CHOICE | {"model": bert, "tokenizer": None, "max_steps": 4, "dropout": 0.0, "device": "cpu"}
    alone, shared = (wenxin_x.train(output=tmp_path / str(n), workers=n, **settings) for n in (1, 2))
    assert losses(shared.path) == pytest.approx(losses(alone.path), abs=1e-5)
    assert shared.metrics["dev"] == pytest.approx(alone.metrics["dev"], abs=1e-5)


@pytest.mark.compare
def test_paddle_and_mindspore_agree_on_both_plug_ins(tmp_path):
    found = wenxin_x.compare(output=tmp_path / "out", max_steps=5, freeze="embeddings", **CHOICE)
    assert found.agree, found.verdict


@pytest.mark.paddle
def test_a_model_whose_plug_in_is_missing_says_so(tmp_path, monkeypatch):
    run = wenxin_x.train(output=tmp_path / "run", max_steps=1, **CHOICE)
    monkeypatch.delenv("PYTHONPATH")
    done = subprocess.run(
        [sys.executable, "-m", "wenxin_x_cli", "evaluate", run.path], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "'gated-cnn'" in done.stderr
    assert "install the plug-in" in done.stderr


@pytest.mark.reference
def test_electra_gives_transformers_answers_and_trains_on(tmp_path):
    import transformers

    folder = tiny_encoder(tmp_path / "electra")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sizes = {"embedding_size": 8, "hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = transformers.ElectraConfig(
        vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.5, **sizes
    )
    transformers.set_seed(0)
    theirs = transformers.ElectraForSequenceClassification(config).eval()
    theirs.save_pretrained(folder)
    pairs = [("The film was great.", "It was bad"), ("Anna", "flew to Paris on Monday")]
    inputs = tokenizer(*map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt")

    found = [list(each["scores"].values()) for each in wenxin_x.load(folder).predict(pairs)]
    np.testing.assert_allclose(found, theirs(**inputs).logits.softmax(1).detach(), atol=1e-5)

    run = wenxin_x.train(
        "sample", task="tagging", model=folder, max_steps=2, freeze=1, output=tmp_path / "run"
    )
    assert wenxin_x.export(run.path, format="onnx", output=tmp_path / "onnx").check["differing_answers"] == 0
