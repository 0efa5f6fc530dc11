"""`calibrate`, and what it does to predictions, exports and the report."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lxml import html

import wenxin_x
from tests.reports.test_language import english_in
from tests.support import cli, cli_json
from tests.trust.tickets import texts_of, tickets, train
from tests.wenxin.configs import set_up_folder
from tests.wenxin.test_models import config_of
from wenxin_x import wenxin
from wenxin_x.dataset.registry import dataset_class

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore:There is no dev file")]

ROWS = tickets(600, seed=1)
STORED = Path(__file__).parent / "version1"


@pytest.fixture(scope="module")
def calibrated(router, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    run = shutil.copytree(router, folder / "run")
    pd.DataFrame(ROWS).to_csv(folder / "<b>rows.csv", index=False)
    return run, cli_json("calibrate", run, "--accuracy", "0.95", "--data", folder / "<b>rows.csv")


def sample_dev(family):
    return list(dataset_class(family)("sample")._sources()["dev"])


def test_predictions_bear_out_the_figures_and_keep_their_answers(router, calibrated):
    run, found = calibrated
    before, after = (wenxin_x.load(each).predict(texts_of(ROWS)) for each in (router, run))
    assert [list(each) for each in before] == [["label", "scores"]] * len(ROWS)
    assert wenxin_x.load(run, calibrated=False).predict(texts_of(ROWS)) == before
    assert [each["label"] for each in after] == [each["label"] for each in before]
    odds = np.array([list(each["scores"].values()) for each in before]) ** (1 / found["temperature"])
    scores = np.array([list(each["scores"].values()) for each in after])
    np.testing.assert_allclose(scores, odds / odds.sum(axis=1, keepdims=True))
    sure = np.array([each["confident"] for each in after])
    right = np.array([each["label"] == row["label"] for each, row in zip(after, ROWS, strict=True)])
    assert sure.tolist() == (scores.max(axis=1) >= found["threshold"]).tolist()
    assert (found["coverage"], found["accuracy"]) == pytest.approx((sure.mean(), right[sure].mean()))
    assert right.mean() < 0.95 <= found["lower_bound"] < found["accuracy"]
    assert found["coverage"] > 0.7


def test_the_promise_holds_on_new_rows(calibrated):
    result = wenxin_x.load(calibrated[0]).evaluate(tickets(1000, seed=2))
    assert result.metrics["accuracy"] < 0.95 <= result.confident["accuracy"] <= 1
    assert result.notes[-1].startswith(
        f"Confident: {round(1000 * result.confident['coverage'])} of 1,000 rows"
    )


def test_top_k_and_vectors_are_not_disturbed(router, calibrated):
    model, texts = wenxin_x.load(calibrated[0]), texts_of(ROWS[:20])
    best = [each | {"scores": {each["label"]: max(each["scores"].values())}} for each in model.predict(texts)]
    assert wenxin_x.load(calibrated[0], top_k=1).predict(texts) == best
    np.testing.assert_array_equal(model.embed(texts), wenxin_x.load(router).embed(texts))


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_tables_gain_a_column(calibrated, tmp_path, ending):
    model, output = wenxin_x.load(calibrated[0]), tmp_path / f"answers.{ending}"
    pd.DataFrame(ROWS[:30]).to_csv(tmp_path / "in.csv", index=False)
    model.predict_file(tmp_path / "in.csv", output)
    read = {"csv": pd.read_csv, "tsv": pd.read_table, "xlsx": pd.read_excel, "parquet": pd.read_parquet}
    expected = [each["confident"] for each in model.predict(texts_of(ROWS[:30]))]
    assert read[ending](output)["confident"].tolist() == expected
    assert set(expected) == {True, False}


def test_it_travels_with_an_export_which_can_be_calibrated_again(calibrated, tmp_path):
    run, texts = calibrated[0], texts_of(ROWS[:100])
    shipped = wenxin_x.export(run, format="paddle", output=tmp_path / "shipped").path
    ours, theirs = (wenxin_x.load(each).predict(texts) for each in (run, shipped))
    assert [each["confident"] for each in theirs] == [each["confident"] for each in ours]
    assert theirs[0]["scores"] == pytest.approx(ours[0]["scores"], abs=1e-4)
    assert wenxin_x.calibrate(shipped, accuracy=0.5, data=ROWS).coverage == 1
    assert all(each["confident"] for each in wenxin_x.load(shipped).predict(texts))
    assert "Reliability" in (shipped / "calibration.html").read_text("utf-8")
    with pytest.raises(wenxin_x.ConfigError, match="is an exported graph, which can only predict"):
        train(ROWS, tmp_path / "run", model=shipped)


@pytest.fixture(scope="module")
def calibrated_adapter(bert, tmp_path_factory):
    run = train(tickets(40), tmp_path_factory.mktemp("adapter") / "run", model=bert, lora=2, max_steps=1)
    return run, wenxin_x.calibrate(run, accuracy=0.1, data=ROWS[:100]), os.environ["WENXIN_X_CACHE"]


@pytest.mark.parametrize("form", ["hf", "peft", "onnx", "onnx int8"])
def test_it_travels_with_every_other_format(calibrated_adapter, tmp_path, monkeypatch, form):
    (run, found, cache), texts = calibrated_adapter, texts_of(ROWS[:10])
    monkeypatch.setenv("WENXIN_X_CACHE", cache)  # which has the dev split that int8 is checked on
    options = dict(zip(("format", "precision"), form.split(), strict=False))
    shipped = wenxin_x.export(run, output=tmp_path / "shipped", **options)
    ours, theirs = (wenxin_x.load(each).predict(texts) for each in (run, shipped.path))
    assert json.loads((shipped.path / "calibration.json").read_bytes())["threshold"] == found.threshold
    assert any(each["confident"] for each in ours)
    for own, exported in zip(ours, theirs, strict=True):
        assert exported == own | {
            "scores": pytest.approx(own["scores"], abs=0.01 if "int8" in form else 1e-4)
        }
    if "int8" in form:
        assert shipped.check["dev"]["agreement"] == 1


def test_the_report_has_both_charts_once(calibrated, copied):
    run = copied(calibrated[0])
    page = html.fromstring((run / "report.html").read_text("utf-8"))
    assert "<b>rows.csv" in page.get_element_by_id("calibration").text_content()
    wenxin_x.calibrate(run, accuracy=0.9, data=ROWS)
    [section] = html.fromstring((run / "report.html").read_text("utf-8")).xpath("//*[@id='calibration']")
    assert section.xpath(".//svg/@aria-label") == ["Accuracy against coverage", "Reliability"]
    assert section.xpath(".//dd/text()")[0] == "0.9000"


def test_a_dev_split_that_chose_the_model_must_show_more(tmp_path):
    options = {"dev": tickets(100, seed=1, vague=0), "epochs": 4, "report_language": "zh"}
    run = train(tickets(200, vague=0), tmp_path / "run", **options)
    with pytest.warns(
        wenxin_x.WenxinXWarning, match=r"too few rows to promise 0.95.* at least 117 .* are 100"
    ):
        found = wenxin_x.calibrate(run)
    assert (found.threshold, found.coverage, found.accuracy) == (None, 0, None)
    assert not wenxin_x.load(run).predict(["refund invoice"])[0]["confident"]
    # A finished run's report is written again, and keeps the section.
    train(tickets(200, vague=0), run, resume=True, **options)
    page = html.fromstring((run / "report.html").read_text("utf-8"))
    assert "可靠性图" in page.get_element_by_id("calibration").text_content()
    assert english_in(page) == []
    assert wenxin_x.calibrate(run, data=tickets(100, seed=2, vague=0)).coverage == 1


def test_doubtful_rows_are_named(router, copied):
    run = copied(router)
    with pytest.warns(wenxin_x.WenxinXWarning, match="was trained on 360 of these 400 rows"):
        wenxin_x.calibrate(run, data=tickets(400))
    with pytest.warns(wenxin_x.WenxinXWarning, match="No threshold can promise 0.95"):
        found = wenxin_x.calibrate(run, data=tickets(300, ("login", "fraud"), seed=3, vague=1))
    assert found.notes[-1].endswith("misses them: fraud.")


def test_it_does_not_outlive_its_weights(calibrated, tmp_path):
    class Stop(wenxin_x.Callback):
        def on_step(self, event):
            if event.step == 3:
                raise KeyboardInterrupt

    options = {"eval_every": 2, "save_every": 2, "metric": "loss"}
    with pytest.raises(KeyboardInterrupt):
        train(tickets(200), run := tmp_path / "run", callbacks=[Stop()], **options)
    wenxin_x.calibrate(run, accuracy=0.3, data=ROWS)
    old = (run / "model/calibration.json").read_bytes()
    assert "confident" in wenxin_x.load(run).predict(["late"])[0]
    train(tickets(200), run, resume=True, **options)
    continued = train(tickets(200), tmp_path / "next", model=calibrated[0], max_steps=1)
    assert not [each for each in (run, continued) if "confident" in wenxin_x.load(each).predict(["late"])[0]]
    (run / "model/calibration.json").write_bytes(old)
    with pytest.warns(wenxin_x.WenxinXWarning, match="fitted to other weights"):
        assert "confident" not in wenxin_x.load(run).predict(["late"])[0]


def test_each_of_several_labels_has_its_own_threshold(sample_run, copied):
    run, rows = copied(sample_run("multilabel")), sample_dev("multilabel")
    # One label is often missing from the rows, so it cannot be promised.
    kept = [[label for label in row.target if label != "food" or row.line % 2] for row in rows]
    data = [{"text": row.text, "labels": labels} for row, labels in zip(rows, kept, strict=True) if labels]
    with pytest.warns(wenxin_x.WenxinXWarning, match="never confident: food"):
        found = wenxin_x.calibrate(run, accuracy=0.8, data=data)
    assert [label for label, value in found.threshold.items() if value] == ["music", "sport", "weather"]
    for each in wenxin_x.load(run).predict([row.text for row in rows]):
        sure = [label for label in each["labels"] if each["scores"][label] >= (found.threshold[label] or 2)]
        assert each["confident_labels"] == sure
        assert each["confident"] == (bool(sure) and sure == each["labels"])


@pytest.mark.parametrize(
    ("family", "key"), [("tagging", "entities"), ("spans", "entities"), ("relations",) * 2]
)
def test_finds_get_a_threshold_for_precision(sample_run, copied, tmp_path, family, key):
    run = copied(sample_run(family))
    found = wenxin_x.calibrate(run, accuracy=0.2, data="sample")
    model, texts = wenxin_x.load(run), [row.text for row in sample_dev(family)]
    finds = [each for prediction in model.predict(texts) for each in prediction[key]]
    assert (found.counted, found.coverage, found.measure) == (len(finds), 1, "precision")
    assert found.accuracy == pytest.approx(model.evaluate("sample").metrics["precision"])
    assert all(each["confident"] and each["score"] >= found.threshold for each in finds)

    stored = json.loads((run / "model/calibration.json").read_bytes())
    middle = float(np.median([each["score"] for each in finds]))
    (run / "model/calibration.json").write_text(json.dumps(stored | {"threshold": middle}))
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "in.csv", index=False)
    wenxin_x.load(run).predict_file(tmp_path / "in.csv", tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["confident"].tolist() == (table["score"] >= middle).tolist()


def test_answers_get_a_threshold_for_precision(sample_run, copied):
    run, rows = copied(sample_run("reading")), sample_dev("reading")
    model, inputs = wenxin_x.load(run), [(row.text, row.text_pair) for row in rows]
    answers = model.predict(inputs)
    # The model is made right on its surer half.
    middle = np.median([each["score"] for each in answers])
    data = [
        {
            "context": passage,
            "question": question,
            "answer": each["answer"] if each["score"] > middle else passage,
        }
        for (passage, question), each in zip(inputs, answers, strict=True)
    ]
    found = wenxin_x.calibrate(run, accuracy=0.8, data=data)
    sure = [each["confident"] for each in wenxin_x.load(run).predict(inputs)]
    assert 0.5 <= found.coverage == np.mean(sure) < 0.6
    assert found.accuracy == pytest.approx(0.5 / found.coverage)


@pytest.mark.parametrize("family", ["regression", "generation", "embedding"])
def test_a_family_with_no_confidence_is_refused(sample_run, family):
    result = cli("calibrate", sample_run(family))
    assert result.exit_code == 2
    assert f"This {family} model cannot be calibrated" in result.stderr


@pytest.mark.parametrize("arguments", [("--accuracy", "95"), ("--accuracy", "1"), ("--confidence", "nan")])
def test_a_share_must_lie_between_0_and_1(router, arguments):
    result = cli("calibrate", router, *arguments)
    assert (result.exit_code, "above 0 and below 1" in result.stderr) == (2, True)


def test_a_published_model_has_no_place_for_it(bert):
    with pytest.raises(wenxin_x.ConfigError, match="--format hf"):
        wenxin_x.calibrate(bert)


def test_version_1_gives_what_it_gave():
    expected = json.loads((STORED / "expected.json").read_bytes())
    for found, wanted in zip(
        wenxin_x.load(STORED / "run").predict([*expected]), expected.values(), strict=True
    ):
        assert found == wanted | {"scores": pytest.approx(wanted["scores"], abs=1e-5)}


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 2}, "upgrade"), ({"temperature": 0}, "is damaged")]
)
def test_a_newer_or_damaged_file_is_refused(copied, change, message):
    file = copied(STORED / "run") / "model/calibration.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(wenxin_x.ConfigError, match=message):
        wenxin_x.load(file.parent)


def test_a_wenxin_classifier_gets_a_threshold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_up_folder()
    run = wenxin.train(config_of("CNNClassification", rows=64, epoch=1))
    found = wenxin_x.calibrate(run.path, accuracy=0.1)
    result = wenxin_x.load(run.path).evaluate()
    assert found.coverage == result.confident["coverage"] == 1
    assert found.accuracy == result.confident["accuracy"] == pytest.approx(result.metrics["acc"])
    assert "Reliability" in Path(run.metrics["inference_model"], "calibration.html").read_text("utf-8")


def test_the_command_names_the_labels_that_the_model_lacks(router, copied, tmp_path):
    pd.DataFrame(ROWS + tickets(5, ("fraud",))).to_csv(file := tmp_path / "rows.csv", index=False)
    assert "so it misses them: fraud." in cli("calibrate", copied(router), "--data", file).stderr


def test_an_empty_text_is_never_confident(router, copied):
    run = copied(router)
    assert wenxin_x.calibrate(run, accuracy=0.5, data=ROWS).coverage == 1
    answers = wenxin_x.load(run).predict(["", " ", "unheard of"])
    assert [each["confident"] for each in answers] == [False, False, True]


def test_a_model_away_from_its_run_doubts_its_dev_split(tmp_path):
    run = train(tickets(200, vague=0), tmp_path / "run", epochs=2)
    with pytest.warns(wenxin_x.WenxinXWarning, match="may also have chosen the model"):
        wenxin_x.calibrate(shutil.copytree(run / "model", tmp_path / "alone"), accuracy=0.5)
    assert "may also have" not in str(wenxin_x.calibrate(run, accuracy=0.5).notes)


def test_scores_that_no_temperature_mends_are_named(calibrated, copied):
    # A label that the model lacks is always missed, and the temperature is not fitted to such rows.
    rows = [row | {"label": "fraud"} if number % 2 else row for number, row in enumerate(ROWS)]
    with pytest.warns(wenxin_x.WenxinXWarning, match="do not read them as probabilities"):
        wenxin_x.calibrate(copied(calibrated[0]), accuracy=0.3, data=rows)
    assert "as probabilities" not in str(calibrated[1]["notes"])
