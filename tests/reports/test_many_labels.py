"""Memory and reports grow with the labels, and not with their square."""

import json

import numpy as np
import pytest

import wenxin_x
from tests.reports.pages import open_report, rows_of, write_table
from wenxin_x.data.examples import Example
from wenxin_x.dataset import MultiLabelBaseDataset
from wenxin_x.families.base import family_named
from wenxin_x.families.multilabel import likely_labels
from wenxin_x.inference.predictor import Predictor


@pytest.mark.paddle
def test_thousands_of_labels_are_evaluated_and_reported_a_few_at_a_time(train, tmp_path, monkeypatch):
    rows = [(f"w{row % 50}", f"c{row % 5000}") for row in range(10_000)]
    write_table(tmp_path / "train.csv", rows)
    write_table(tmp_path / "dev.csv", rows[:500])
    held, run_chunk = [], Predictor.drafts

    def counting(predictor, chunk, **options):
        held.append(len(chunk.examples) * len(predictor.preprocessor.labels))
        return run_chunk(predictor, chunk, **options)

    monkeypatch.setattr(Predictor, "drafts", counting)
    run = train(tmp_path, tmp_path / "run", max_steps=1)
    assert len(rows_of(open_report(run), "labels")) == 500
    assert len(wenxin_x.load(run.path).evaluate().classes) == 5000
    assert (max(held), sum(held)) == (1_000_000, 2 * 500 * 5000)


def test_findings_of_many_labels_do_not_hold_every_pair():
    draw, names = np.random.default_rng(0), [f"c{number}" for number in range(1000)]
    data = MultiLabelBaseDataset([("a", names[:1])], "raw", labels=names, dev_fraction=0)._prepare()
    findings = family_named("multilabel").findings(data, None)
    for _ in range(600):  # each has some 20 missed labels and 480 added ones
        target = tuple(draw.choice(names, 40, replace=False).tolist())
        findings.add(Example("a", target), likely_labels(draw.random(1000).tolist(), names))
    stored = json.loads(json.dumps(findings.to_json()))
    assert stored["confusion_cut"]
    assert len(stored["confusion"]) <= 41_000
    assert sum(each["gold"] for each in stored["labels"].values()) == 600 * 40
    right = {label: count for label, other, count in stored["confusion"] if label == other}
    assert right == {label: each["correct"] for label, each in stored["labels"].items() if each["correct"]}
