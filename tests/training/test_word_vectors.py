"""Models that train from scratch can start from a file of word vectors."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.support import cli

pytestmark = pytest.mark.paddle

SETTINGS = {
    "task": "classification",
    "tokenizer": "raw",
    "dev": "rows.tsv",
    "max_steps": 4,
    "progress": False,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.tsv").write_text("text\tlabel\n" + "Good film\tyes\nbad film\tno\n" * 4)
    Path("v.txt").write_text("good 1 2 3\nunseen 0 0 0\nbad -1 -2 -3\n")


def table(run):
    return load_file(f"{run}/model/model.safetensors")["encoder.words.table"].tolist()


@pytest.mark.parametrize("model", ["bow", "cnn", "lstm"])
def test_each_word_starts_from_its_own_vector(model):
    options = (
        "--task classification --data rows.tsv --dev rows.tsv --tokenizer raw --max-steps 1 --output run"
    )
    done = cli("train", *options.split(), "--model", model, "--vectors", "v.txt", "--freeze", "embeddings")
    assert "width 3 for 2 of the vocabulary's 5 tokens (40.0%)" in done.stderr
    words = wenxin_x.load("run")._saved.preprocessor.tokenizer.vocabulary
    assert [table("run")[words[word]] for word in ("Good", "bad")] == [[1, 2, 3], [-1, -2, -3]]
    record = json.loads(Path("run/run.json").read_bytes())["weights"]["vectors"]
    assert record == {"width": 3, "found": 2, "vocabulary": 5}


@pytest.mark.parametrize(("task", "model"), [("generation", "seq2seq"), ("tagging", "bilstm-crf")])
def test_the_other_word_models_start_from_vectors_too(task, model):
    row = {"source": "bad film", "target": "no"}
    if task == "tagging":
        row = {"tokens": ["bad", "film"], "tags": ["B-X", "O"]}
    Path("rows.jsonl").write_text(f"{json.dumps(row)}\n" * 4)
    settings = SETTINGS | {"task": task, "dev": "rows.jsonl", "max_steps": 1, "freeze": "embeddings"}
    wenxin_x.train("rows.jsonl", output="run", model=model, vectors="v.txt", **settings)
    assert [-1, -2, -3] in table("run")


def test_a_run_resumes_and_loads_without_the_file():
    class Crash(wenxin_x.Callback):
        def on_step(self, event):
            if event.step == 3:
                raise OSError("the power failed")

    settings = SETTINGS | {"model": "bow", "save_every": 2}
    wenxin_x.train("rows.tsv", output="whole", vectors=Path("v.txt"), **settings)
    with pytest.raises(Exception, match="the power failed"):
        wenxin_x.train("rows.tsv", output="cut", vectors="v.txt", callbacks=[Crash()], **settings)
    Path("v.txt").unlink()
    shutil.copytree("cut", "unnamed")
    wenxin_x.train("rows.tsv", output="cut", vectors="v.txt", resume=True, **settings)
    wenxin_x.train("rows.tsv", output="unnamed", resume=True, **settings)
    assert table("cut") == table("unnamed") == table("whole")
    assert wenxin_x.load("cut").predict(["Good film"]) == wenxin_x.load("whole").predict(["Good film"])


def test_vectors_that_cannot_serve_are_refused():
    Path("zh.txt").write_text("好 1 2\n", "utf-8")
    with pytest.raises(wenxin_x.DataError, match="none of the vocabulary's 5 tokens"):
        wenxin_x.train("rows.tsv", output="run", model="bow", vectors="zh.txt", **SETTINGS)
    assert not Path("run").exists()
