"""A config's run has what any run has: a report, resuming, and a model that loads, scores and exports."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import wenxin_x
from tests.reports.pages import mistakes_of, open_report, rows_of
from tests.support import cli, cli_json, read_lines
from tests.training.test_additions import Recorder
from tests.wenxin.configs import (
    TOKENS,
    bow,
    ernie_text,
    label,
    labelled,
    predicting,
    reader,
    results,
    tags,
    text,
    training,
    write,
    write_config,
)
from tests.wenxin.test_models import MODELS, config_of, losses, tagged
from tests.wenxin.test_trainer import VERSION_1
from wenxin_x import ConfigError
from wenxin_x.wenxin import predict, train, upgrade_model

pytestmark = [pytest.mark.paddle, pytest.mark.usefixtures("without_static_models")]


@pytest.mark.parametrize("name", MODELS)
def test_each_model_is_reported_loaded_scored_and_exported(name):
    config = config_of(name, rows=32, epoch=1)
    run = train(config)
    page = open_report(run)
    assert [row[0] for row in rows_of(page, "scores")] == list(run.metrics["dev"])
    assert mistakes_of(page)

    fields = [field for field in MODELS[name][0] if field["name"].startswith("text_")][:2]
    rows = [row[: len(fields)] for row in (("a b", "z c"), ("h g v a", "b"))]
    predict(predicting(reader(fields, rows, "new"), run.metrics["inference_model"], is_ernie=0))
    for path in ("vocab.txt", "tags.txt", "ernie_config.json"):
        Path(path).unlink()

    exported = wenxin_x.export(run.path, format="onnx", output="onnx").path
    for folder in (run.path, exported):
        model = wenxin_x.load(folder)
        assert model.evaluate().metrics == pytest.approx(run.metrics["dev"], abs=1e-5)
        assert model.evaluate("dev/part.txt").metrics == pytest.approx(run.metrics["dev"], abs=1e-5)
        found = model.predict([row if len(row) > 1 else row[0] for row in rows])
        for prediction, cells in zip(found, results(), strict=True):
            if "Seq2Seq" in name:
                assert prediction["output"] == " ".join(cells)
                continue
            for output, cell in zip(prediction["outputs"], cells[len(fields) :], strict=True):
                assert output == pytest.approx(json.loads(cell), abs=1e-5)

    names = ["text_a", "text_b"][: len(fields)]
    Path("new.tsv").write_text("".join("\t".join(row) + "\n" for row in [names, *rows]))
    model.predict_file("new.tsv", "answers.tsv")
    header, *table = (line.split("\t") for line in Path("answers.tsv").read_text().splitlines())
    assert [tuple(row[: len(fields)]) for row in table] == rows
    answers = [at for at, column in enumerate(header) if column.endswith("prediction")]
    for row, prediction in zip(table, found, strict=True):
        for at, head in zip(answers, prediction.get("fields", {"": prediction}).values(), strict=True):
            assert row[at] == head.get("label", head.get("output", row[at]))


def test_a_tagger_answers_in_the_users_own_text():
    rows = tagged(160, 0)
    section = reader([ernie_text(max_seq_len=12), tags(max_seq_len=12)], rows, batch_size=16, epoch=6)
    model = wenxin_x.load(train(training("ErnieFcSeqLabel", section), dropout=0.0).path)
    short, long = model.predict(["B  z d", "b " * 10 + "z"])
    assert 0.5 < short["entities"][0].pop("score") < 1
    assert short["entities"] == [{"start": 3, "end": 4, "label": "X", "text": "z"}]
    assert (short["words"], "truncated" in short) == (["B", "z", "d"], False)
    assert (long["entities"], len(long["tags"]), long["truncated"]) == ([], 11, True)


def test_the_commands_take_the_output_folder():
    names = write("names.txt", ["no", "yes"])
    named = label(need_convert=True, vocab_path=names)
    section = reader([text(), named], [(each, ["no", "yes"][mark]) for each, mark in labelled(64)], epoch=8)
    cli_json("train", "--param_path", write_config(training("BowClassification", section)))
    scored = cli_json("evaluate", "out", "--data", "train")
    assert scored["metrics"]["acc"] == 1
    assert {name: row["f1"] for name, row in scored["classes"].items()} == {"no": 1, "yes": 1}
    assert sum(row["support"] for row in scored["classes"].values()) == 64
    cli_json("export", "out", "--format", "paddle", "--output", "shipped")
    for source in (write("lines.txt", ["b a", "c d"]), write("both.txt", [("b a", "no"), ("c d", "no")])):
        cli_json("predict", "shipped", "--input", source, "--output", "found.jsonl", "--overwrite")
        assert [each["label"] for each in read_lines(Path("found.jsonl"))] == ["yes", "no"]
    assert "Transformers has no such model" in cli("export", "out", "--format", "hf", "--output", "hf").stderr
    assert "max_seq_len" in cli("evaluate", "out", "--max-length", 3).stderr


def test_a_finished_config_is_reported_again_in_chinese():
    path = write_config(bow(20, epoch=1))
    run = train(path)
    assert "Training" in open_report(run).text_content()
    cli_json("train", "--param_path", path, "--resume", "--report-language", "zh")
    assert "训练过程" in open_report(run).text_content()


class Interrupting(wenxin_x.Callback):
    def on_step(self, event):
        if event.step == 4:
            signal.raise_signal(signal.SIGINT)


def test_resume_is_exact_and_refuses_changes():
    config = bow(20, epoch=2, shuffle=True, trainer={"save_model_step": 5})
    train(config, output="whole")
    train(config, seed=9)  # leaves later checkpoints of another run in the same folder
    with pytest.raises(KeyboardInterrupt):
        train(config, callbacks=[Interrupting()])
    with pytest.raises(ConfigError, match="learning_rate was"):
        train(config, resume=True, learning_rate=0.5)

    rows = Path("train/part.txt").read_text()
    write("train/part.txt", labelled(20, seed=1))
    with pytest.raises(ConfigError, match="the data or its preprocessing changed"):
        train(config, resume=True)
    from_checkpoint = config["trainer"] | {"load_checkpoint": "out/save_checkpoints/checkpoints_step_4"}
    with pytest.raises(ConfigError, match="train_reader's data or fields changed"):
        train(config | {"trainer": from_checkpoint})

    Path("train/part.txt").write_text(rows)
    recorder = Recorder()
    train(config, resume=True, callbacks=[recorder])
    assert recorder.seen[0] == ("start", 4)
    assert losses("out") == losses("whole")


def test_workers_share_the_evaluation():
    config = config_of("ErnieFcSeqLabel", rows=32, epoch=1)
    alone, recorder = train(config, dropout=0.0, output="alone"), Recorder()
    shared = train(write_config(config), dropout=0.0, workers=2, callbacks=[recorder])
    assert shared.metrics["dev"] == pytest.approx(alone.metrics["dev"], abs=1e-4)
    assert recorder.seen[-2:] == [("evaluation", 2), ("end", 2)]
    assert rows_of(open_report(shared), "labels") == rows_of(open_report(alone), "labels")


def test_a_config_predicts_the_same_with_its_model_split():
    folder = train(config_of("ErnieClassification", rows=8, epoch=1)).metrics["inference_model"]
    config = write_config(predicting(reader([ernie_text()], [("a b",), ("z",), ("h g v a",)], "new"), folder))
    predict(config, output="whole.txt")
    refused = cli("predict", "--param_path", config, "--split-model")
    assert (refused.exit_code, "Fix: add --workers 2" in refused.stderr) == (2, True)

    assert cli_json("predict", "--param_path", config, "--workers", 2, "--split-model")["examples"] == 3
    for (words, scores), (same_words, expected) in zip(results(), results("whole.txt"), strict=True):
        assert (words, json.loads(scores)) == (same_words, pytest.approx(json.loads(expected), abs=1e-5))


def test_a_model_of_the_first_release_loads_once_it_has_its_readers():
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    folder, expected = "saved/save_inference_model/inference_step_3", results("expected.txt")
    with pytest.raises(ConfigError, match="upgrade_model"):
        wenxin_x.load(folder)
    upgrade_model(folder, "resume.json")
    found = wenxin_x.load(folder).predict([row[0] for row in expected])
    np.testing.assert_allclose(
        [each["outputs"][0] for each in found], [json.loads(row[1]) for row in expected], atol=1e-5
    )
    write("vocab.txt", TOKENS[::-1])
    with pytest.raises(ConfigError, match="another model or vocabulary"):
        upgrade_model(folder, "resume.json")
