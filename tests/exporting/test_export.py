"""What `export` promises: checked first, published whole, and the run never touched."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.exporting.answers import approximately
from tests.support import cli, cli_json, read_lines
from tests.training.tiny_models import tiny_encoder
from wenxin_x import ConfigError
from wenxin_x.exporting import api
from wenxin_x.graphs import onnx_files

TEXTS = ["非常好吃", "太差了", "还行", "", "一般般，不会再来，太差了，不会再来，推荐", "😀", "好"]
WITHOUT_FRAMEWORKS = """
import sys
sys.modules.update(dict.fromkeys(["paddle", "mindspore", "torch", "onnx", "transformers"]))
from wenxin_x_cli import main
main()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.backend
def test_an_onnx_export_moves_and_predicts_with_no_framework(reviews, backend_name, tmp_path):
    done = cli_json("export", reviews, "--format", "onnx", "--output", tmp_path / "new" / "export")
    check = done["check"]
    assert (done["verified"], check["backend"], check["batch_sizes"]) == (True, backend_name, [1, 7, 128])
    assert (check["texts"], check["real_texts"], check["differing_answers"]) == (10, 0, 0)

    moved = shutil.move(done["path"], tmp_path / "moved")
    expected = wenxin_x.load(reviews, backend=backend_name).predict(TEXTS)
    assert [each["label"] for each in expected[:3]] == ["好", "差", "中"]
    assert wenxin_x.load(moved, batch_size=1).predict(TEXTS) == approximately(expected)
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    arguments = ["predict", moved, "--input", "in.jsonl", "--output", "out.jsonl", "--batch-size", "7"]
    subprocess.run([sys.executable, "-c", WITHOUT_FRAMEWORKS, *arguments], cwd=tmp_path, check=True)
    assert read_lines(tmp_path / "out.jsonl") == approximately(expected)


@pytest.mark.compare
@pytest.mark.parametrize("imported", ["", "import mindspore"])
def test_a_mindspore_run_becomes_a_paddle_model(tmp_path, imported):
    train = "wenxin_x.train('sample', task='cola', model='bow', tokenizer='raw', max_steps=2, output='run',"
    train += " backend='mindspore')"
    export = "print(wenxin_x.export('run', format='paddle', output='export').check['backend'])"
    for steps in [[train, export]] if imported else [[train], [export]]:
        script = "\n".join(["import wenxin_x", *steps])
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.PIPE
        )
    assert done.stdout.split()[-1] == b"mindspore"
    assert (tmp_path / "export" / "model.pdmodel").is_file()


def _swap_labels(folder):
    settings = json.loads((folder / "preprocessor.json").read_bytes())
    (folder / "preprocessor.json").write_text(json.dumps(settings | {"labels": settings["labels"][::-1]}))


def _lose_length_rule(folder):
    settings = json.loads((folder / "preprocessor.json").read_bytes())
    (folder / "preprocessor.json").write_text(json.dumps(settings | {"max_length": None}))


def _shift_vocabulary(folder):
    settings = json.loads((folder / "tokenizer_settings.json").read_bytes())
    settings["tokens"][2:] = settings["tokens"][:1:-1]
    (folder / "tokenizer_settings.json").write_text(json.dumps(settings))


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (_swap_labels, "its labels are"),
        (_lose_length_rule, "logits are off"),
        (_shift_vocabulary, "logits are off"),
    ],
)
def test_a_faulty_export_is_not_published(reviews, tmp_path, monkeypatch, fault, cause):
    def save(graph, weights, prefix, save=onnx_files.save_onnx):
        save(graph, weights, prefix)
        fault(prefix.parent)

    monkeypatch.setattr(onnx_files, "save_onnx", save)
    before = contents(reviews)
    result = cli("export", reviews, "--format", "onnx", "--output", tmp_path / "export", "--json")
    assert result.exit_code == 1
    assert cause in json.loads(result.stdout)["error"]
    assert not list(tmp_path.iterdir())
    assert contents(reviews) == before


@pytest.mark.paddle
def test_right_logits_with_wrong_answers_fail_the_check(tmp_path, monkeypatch):
    run = wenxin_x.train(
        "sample", task="tagging", model="bilstm-crf", tokenizer="raw", max_steps=1, output=tmp_path / "run"
    )

    def describe(model, graphs, describe=api.describe_graphs):
        details = describe(model, graphs)
        details["weights"]["head.crf.edges"][0][1] += 50
        return details

    monkeypatch.setattr(api, "describe_graphs", describe)
    with pytest.raises(wenxin_x.WenxinXError, match=r"at batch size 1, \d+ of \d+ answers differ"):
        wenxin_x.export(run.path, format="onnx", output=tmp_path / "export")


@pytest.mark.paddle
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_writer_that_stops_leaves_nothing_and_loses_nothing(reviews, tmp_path, monkeypatch, error):
    def fail(graph, weights, prefix):
        prefix.write_bytes(b"half a file")
        raise error

    before = contents(reviews)
    with monkeypatch.context() as patch:
        patch.setattr(api, "save_static", fail)
        with pytest.raises(type(error)):
            wenxin_x.export(reviews, format="paddle", output=tmp_path / "export")
    assert not list(tmp_path.iterdir())
    assert contents(reviews) == before
    # An empty folder is a fine target.
    assert wenxin_x.load(wenxin_x.export(reviews, format="paddle", output=tmp_path).path).labels == (
        "差",
        "中",
        "好",
    )


@pytest.mark.paddle
def test_refusals_come_before_any_work(reviews, tmp_path, monkeypatch):
    def refusal(run=reviews, format="onnx", output=tmp_path / "new" / "export"):
        result = cli("export", run, "--format", format, "--output", output)
        assert result.exit_code == 2
        assert "Fix: " in result.stderr
        assert not (tmp_path / "new").exists()
        return result.stderr

    exported = wenxin_x.export(reviews, format="onnx", output=tmp_path / "onnx").path
    monkeypatch.setattr(api, "observe_run", lambda *_: pytest.fail("the slow part began"))
    assert "Did you mean 'onnx'" in refusal(format="onx")
    assert "hf format cannot hold the cnn network" in refusal(format="hf")
    assert "already an exported graph" in refusal(exported)
    for taken in (reviews, reviews / "model", reviews / "run.json", exported):
        assert "not an empty folder" in refusal(output=taken)
    assert "pretrained only" in refusal(tiny_encoder(tmp_path / "pretrained"))
    (tmp_path / "wenxin" / "save_inference_model").mkdir(parents=True)
    assert "upgrade_model" in refusal(tmp_path / "wenxin")

    weights_file = shutil.copytree(reviews, tmp_path / "headless") / "model" / "model.safetensors"
    weights = load_file(weights_file)
    save_file({name: value for name, value in weights.items() if "head" not in name}, weights_file)
    assert "its head is missing (head.output)" in refusal(tmp_path / "headless")

    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert '".[onnx]"' in refusal()


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("task", "option", "named"), [("tagging", "crf", "CRF"), ("pair", "separate_pair", "Siamese towers")]
)
def test_hf_refuses_heads_that_transformers_lacks(checkpoints, tmp_path, task, option, named):
    settings = {"max_steps": 1, "output": tmp_path / "run", option: True}
    run = wenxin_x.train("sample", task=task, model=checkpoints["bert"], **settings)
    with pytest.raises(ConfigError, match=f"hf format cannot hold .*{named}"):
        wenxin_x.export(run.path, format="hf", output=tmp_path / "export")


@pytest.mark.paddle
def test_a_model_that_gives_nan_is_refused(reviews, tmp_path):
    weights_file = shutil.copytree(reviews, tmp_path / "run") / "model" / "model.safetensors"
    save_file(load_file(weights_file) | {"head.output.bias": np.full(3, np.nan, np.float32)}, weights_file)
    with pytest.raises(ConfigError, match="not finite"):
        wenxin_x.export(tmp_path / "run", format="onnx", output=tmp_path / "export")
    assert not (tmp_path / "export").exists()
