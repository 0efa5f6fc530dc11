"""`evaluate NEW --against OLD`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wenxin_x
from tests.support import cli, cli_json
from tests.trust.tickets import WORDS, texts_of, tickets, train, unmoved
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.base import family_named

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore:There is no dev file")]

FAMILIES = "classification pair multilabel regression tagging spans relations reading generation embedding"


def test_models_with_other_labels_and_tokenizers_are_compared_row_by_row(router, tmp_path):
    rows = tickets(300, tuple(WORDS), seed=4)
    pd.DataFrame(rows).to_csv(file := tmp_path / "rows.csv", index=False)
    new = train(
        tickets(200, ("billing", "delivery", "fraud")), tmp_path / "new", tokenizer="cn-char", epochs=3
    )
    result = cli_json("evaluate", new, "--against", router, "--data", file)
    against, gold = result["against"], np.array([row["label"] for row in rows])
    ours, theirs = (
        np.array([each["label"] for each in wenxin_x.load(run).predict(texts_of(rows))])
        for run in (new, router)
    )
    gains = (ours == gold) * 1.0 - (theirs == gold)
    expected = stats.bootstrap([gains], np.mean, method="percentile", random_state=1).confidence_interval
    assert against["metrics"]["accuracy"] == pytest.approx((theirs == gold).mean())
    assert (against["metric"], against["difference"]) == ("accuracy", pytest.approx(gains.mean()))
    assert against["interval"] == pytest.approx(list(expected), abs=0.01)
    listed = [
        [each[key] for key in ("row", "line", "expected", "old", "new")] for each in against["worse_rows"]
    ]
    assert listed == [[row, row + 2, gold[row], theirs[row], ours[row]] for row in np.flatnonzero(gains < 0)]
    assert against["better_rows"] == (gains > 0).sum()
    worse = [each["label"] for each in against["worse_classes"]]
    assert (worse[0], "fraud" in worse) == ("login", False)
    assert [note.rpartition(": ")[2] for note in against["notes"]] == ["login.", "fraud."]

    printed = cli("evaluate", new, "--against", router, "--data", file).stdout
    assert f"Rows that got worse: {len(listed)}; better: {against['better_rows']}." in printed
    assert f"{file}:{listed[0][1]}" in printed


def test_a_model_does_not_differ_from_itself_and_seen_rows_are_named(router):
    model = wenxin_x.load(router)
    result = model.evaluate(tickets(400), against=model)
    assert result.metrics == model.evaluate(tickets(400)).metrics
    assert (result.against["interval"], result.against["worse_rows"]) == ([0, 0], [])
    [note] = result.against["notes"]
    assert "was trained on 360 of these rows" in note
    assert "against" not in model.evaluate(tickets(10)).to_json()


def test_a_model_of_another_family_is_refused(router, sample_run):
    with pytest.raises(wenxin_x.ConfigError, match=r"run does regression, but this data .*\n.* --against"):
        wenxin_x.load(router).evaluate(tickets(10), against=sample_run("regression"))


@pytest.mark.parametrize("name", FAMILIES.split())
def test_each_family_is_resampled_as_its_scorer_would_score(sample_run, name):
    model, family, pairs = wenxin_x.load(sample_run(name)), family_named(name), []
    split = model._labelled("sample", None, None, {})
    model._score(split, model.labels, {}, [lambda *pair: pairs.append(pair)])
    # Retrieval is scored among all the texts, so repeating a row means nothing to its scorer.
    times = np.ones(100, int) if name == "embedding" else np.random.default_rng(0).poisson(size=100)
    tally, scorer = family.tally(split.task, model.labels), family.scorer(split.task, model.labels)
    for pair, count in zip(pairs, times, strict=True):
        tally.add(*pair)
        for _ in range(count):
            scorer.add(*pair)
    found = tally.metrics(times)
    assert set(family.metrics) <= set(found)
    assert found == pytest.approx({metric: scorer.result()[metric] for metric in found})


@pytest.mark.parametrize("name", ["regression", "tagging", "embedding"])
def test_an_untrained_model_is_found_worse(sample_run, tmp_path, name):
    untrained = unmoved("sample", tmp_path / "run", "cnn", name)
    against = cli_json("evaluate", untrained, "--against", sample_run(name))["against"]
    low, high = against["interval"]
    assert against["metric"] == dataset_class(name).metrics[0]
    assert low < against["difference"] < high < 0
    assert len(against["worse_rows"]) > against["better_rows"]
    assert all(each["old"] != each["new"] for each in against["worse_rows"])
