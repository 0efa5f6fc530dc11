"""Bad input gets one clear message and exit status 2, and nothing is overwritten."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.support import TINY_BERT, cli, cli_json
from wenxin_x.dataset.classification import CoLADataset


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def training(backend_name, bert):
    return [
        "train",
        "--task",
        "cola",
        "--data",
        "sample",
        "--model",
        bert,
        "--backend",
        backend_name,
        "--max-steps",
        1,
    ]


def assert_refused(arguments, *words):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before, result = snapshot(), cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert (result.stderr.count("Error: "), result.stderr.count("\nFix: ")) == (1, 1)
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert snapshot() == before


@pytest.mark.backend
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--task", "colla"], ["Unknown task 'colla'", "Did you mean 'cola'"]),
        (["--model", "./no/such/model"], ["Unknown model './no/such/model'"]),
        (["--backend", "padle"], ["Unknown back end 'padle'", "paddle"]),
        (["--device", "abacus"], ["Unknown", "device 'abacus'", "auto, cpu"]),
        (["--tokenizer", TINY_BERT], [TINY_BERT, "not the tokenizer of the model"]),
        (["--tokenizer", "raw"], ["not the tokenizer of the model"]),
        (["--max-length", 600], ["at most 512 tokens"]),
        (["--batch-size", 0], ["batch_size is 0"]),
        (["--learning-rate", "nan"], ["learning_rate is nan"]),
        (["--metric", "bleu"], ["Unknown metric 'bleu'", "mcc"]),
        (["--class-weights", "2=1"], ["Unknown label '2'"]),
        (["--model", "bilstm-crf", "--tokenizer", "raw"], ["cannot do classification"]),
        (["--crf"], ["A CRF is for tagging"]),
        (["--resume"], ["--output"]),
    ],
    ids=str,
)
def test_bad_settings(training, options, words):
    assert_refused([*training, *options], *words)


@pytest.mark.backend
def test_a_malformed_row(training):
    Path("cola").mkdir()
    Path("cola/train.tsv").write_text("a\t1\t\tIt rains.\na\t0\t*\tRains it.\na\t1 It snows.\n")
    assert_refused([*training, "--data", "cola"], "train.tsv:3")


@pytest.mark.backend
def test_cached_data_of_another_tokenizer(backend_name, bert):
    CoLADataset(path="sample", tokenizer=TINY_BERT)()
    with pytest.raises(wenxin_x.ConfigError, match="not the tokenizer of the model"):
        wenxin_x.train(CoLADataset.from_cache(), model=bert, backend=backend_name)
    assert list(Path().iterdir()) == []


@pytest.mark.backend
@pytest.mark.parametrize("fault", ["missing", "shape", "type"])
def test_a_checkpoint_that_does_not_match_its_config(training, bert, fault):
    model = Path(shutil.copytree(bert, "model"))
    config, weights = json.loads((model / "config.json").read_text()), load_file(model / "model.safetensors")
    if fault == "missing":
        del weights["encoder.layer.1.output.dense.bias"]
    gpt2 = {"model_type": "gpt2", "bos_token_id": 0, "eos_token_id": 0}
    changes = {"shape": {"intermediate_size": 65}, "type": gpt2}.get(fault, {})
    (model / "config.json").write_text(json.dumps(config | changes))
    save_file(weights, model / "model.safetensors")
    words = {"missing": "encoder.layer.1.output.dense", "shape": "(65, 32)", "type": "'gpt2'"}
    assert_refused([*training, "--model", model], words[fault])


@pytest.mark.backend
def test_folders_and_files_that_are_in_use(training, backend_name, bert):
    cli_json(*training, "--output", "run")
    assert_refused([*training, "--output", "run"], "already holds a run")
    with FileLock("run/.lock"):
        assert_refused([*training, "--output", "run", "--resume"], "held by another run")
    Path("in.txt").write_text("It rains.\n")
    assert_refused([*training, "--output", "."], "not an empty folder")

    predicting = ["predict", "run", "--backend", backend_name, "--input", "in.txt", "--output"]
    Path("link.txt").symlink_to("in.txt")
    for same in ("in.txt", "link.txt", "run/../in.txt"):
        assert_refused([*predicting, same, "--overwrite"], "is the input file")
    assert_refused([*predicting, "run/run.json"], "already exists")
    assert_refused(
        ["evaluate", "run", "--backend", backend_name, "--task", "tagging", "--data", "sample"], "is tagging"
    )
    assert_refused(
        ["evaluate", bert, "--backend", backend_name, "--task", "cola", "--data", "sample"], "no head"
    )


def test_a_missing_framework_names_the_extra():
    # Blocking the import gives the same result whether or not Paddle is installed.
    program = "import sys; sys.modules['paddle'] = None; from wenxin_x_cli import main; main()"
    command = [sys.executable, "-c", program, "train", "--task", "cola", "--data", "sample", "--model", "bow"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert 'pip install ".[paddle]"' in result.stderr
    assert "Traceback" not in result.stderr
    assert list(Path().iterdir()) == []
