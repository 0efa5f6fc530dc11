"""The report survives a resume, stays small, and never costs a run."""

import json
import shutil
import struct
import sys
import tracemalloc
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

import wenxin_x
from tests.reports.pages import mistakes_of, open_report, rows_of, text_of
from tests.support import read_lines
from wenxin_x.data.examples import Example
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families import findings
from wenxin_x.families.base import family_named
from wenxin_x.inference.predictor import Predictor
from wenxin_x.reports import reporter

pytestmark = pytest.mark.paddle

SETTINGS = {"max_steps": 30, "eval_every": 10, "save_every": 10, "skip_bad_rows": True}


def events_of(run):
    """Read the TFRecord framing: a length, its checksum, the event, and the event's checksum."""
    for path in sorted((run.path / "tensorboard").iterdir()):
        with path.open("rb") as file:
            while header := file.read(12):
                yield Event.FromString(file.read(struct.unpack("<Q", header[:8])[0] + 4)[:-4])


def curves_of(run):
    """As TensorBoard reads them: the start of a session discards what was logged from its step on."""
    points = []
    for event in events_of(run):
        if event.HasField("session_log"):
            points = [point for point in points if point[1] < event.step]
        points += [(value.tag, event.step, value.simple_value) for value in event.summary.value]
    return {tag: [point[1:] for point in points if point[0] == tag] for tag, *_ in points}


def assert_logged(run):
    curves = curves_of(run)
    steps = read_lines(run.path / "steps.jsonl")
    assert len(steps) == run.metrics["train"]["steps"] > 0
    assert run.metrics["dev"]
    for name in ("loss", "learning_rate"):
        assert curves[f"train/{name}"] == [(line["step"], pytest.approx(line[name])) for line in steps]
    for name in run.metrics["dev"]:
        scores = [(each["step"], pytest.approx(each["metrics"][name])) for each in run.metrics["evaluations"]]
        assert curves[f"dev/{name}"] == scores


def test_tensorboard_events_hold_every_step_and_evaluation(reviews_run):
    assert_logged(reviews_run)


def test_tensorboard_without_its_library_is_refused_before_any_work(train, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(wenxin_x.ConfigError, match=r"\[tensorboard\]"):
        train("sample", tmp_path / "run", tensorboard=True)
    assert not (tmp_path / "run").exists()


def test_a_resumed_run_reports_the_model_kept_before_the_break(train, reviews, reviews_run, tmp_path):
    assert reviews_run.metrics["best_step"] <= 20
    broken = Path(shutil.copytree(reviews_run.path, tmp_path / "run"))
    for name in ("metrics.json", "report.html"):
        (broken / name).unlink()
    shutil.rmtree(broken / "checkpoints" / "step-30")

    resumed = train(reviews, broken, resume=True, tensorboard=True, **SETTINGS)
    before, after = open_report(reviews_run), open_report(resumed)
    assert mistakes_of(after) == mistakes_of(before) != []
    for table in ("scores", "labels", "confusion"):
        assert rows_of(after, table) == rows_of(before, table)
    assert after.xpath("//polyline/@points") == before.xpath("//polyline/@points")
    assert_logged(resumed)


def test_dev_is_read_once_an_evaluation_and_never_quoted_in_the_model(train, reviews, tmp_path, monkeypatch):
    seen, run_chunk = [], Predictor.drafts

    def counting(predictor, chunk, **options):
        seen.extend(chunk.examples)
        return run_chunk(predictor, chunk, **options)

    monkeypatch.setattr(Predictor, "drafts", counting)
    run = train(reviews, tmp_path / "run", skip_bad_rows=True, eval_every=2, metric="loss")
    assert len(seen) == 2 * 300
    assert [path.name for path in (run.path / "findings").iterdir()] == [
        f"step-{run.metrics['best_step']}.json"
    ]
    assert not any(b"dev.csv" in path.read_bytes() for path in (run.path / "model").iterdir())


@pytest.mark.parametrize(("owner", "name"), [(findings.Findings, "add"), (reporter, "write_json")])
def test_a_fault_in_the_analysis_costs_only_that_part(train, tmp_path, monkeypatch, caplog, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    page = open_report(train("sample", tmp_path / "run"))
    assert caplog.text.count("ZeroDivisionError") == 1
    assert "was not saved" in text_of(page)
    assert rows_of(page, "scores")


def test_a_page_that_cannot_be_written_costs_a_warning_and_comes_with_resume(
    train, tmp_path, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(reporter, "write_run_page", lambda *_: 1 / 0)
        run = train("sample", tmp_path / "run")
    assert "report.html was not written" in caplog.text
    assert wenxin_x.load(run.path).evaluate().metrics == pytest.approx(run.metrics["dev"])
    assert rows_of(open_report(train("sample", run.path, resume=True)), "labels")


def test_version_1_findings_are_shown(train, tmp_path):
    run = train("sample", tmp_path / "run")
    stored = Path(__file__).with_name("version1") / "findings.json"
    shutil.copy(stored, run.path / "findings" / "step-4.json")
    shown = mistakes_of(open_report(train("sample", run.path, resume=True)))
    assert [each[1] for each in shown] == [
        [each["texts"][0][3]] for each in json.loads(stored.read_bytes())["mistakes"]
    ]
    assert shown


@pytest.mark.parametrize("family", ["classification", "regression"])
def test_findings_do_not_grow_with_the_dev_split(family):
    data = dataset_class(family)("sample", tokenizer="raw")._prepare()
    found = family_named(family).findings(data, family_named(family).baseline(data))

    def memory_after(numbers):
        for number in numbers:  # each mistake is worse than all before it
            example = Example(f"{number}" * 1000, "positive" if data.labels else 0.0, line=number)
            found.add(example, {"label": "negative", "scores": {"negative": number}, "score": number})
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = memory_after(range(1000)), memory_after(range(1000, 10_000))
    finally:
        tracemalloc.stop()
    assert late - early < 100_000
    assert len(json.dumps(found.to_json())) < 50_000
