"""`train --folds`: how examples are dealt, and that each fold is an ordinary run on one cache entry."""

import json
import statistics
from collections import Counter
from random import Random

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Store
from tests.support import cli, cli_json
from wenxin_x.data.examples import Example
from wenxin_x.data.folds import as_trained_on, assign_folds, cut_into_folds
from wenxin_x.dataset.options import open_dataset
from wenxin_x.families.base import family_named

QUICK = {"task": "classification", "model": "bow", "tokenizer": "raw", "max_steps": 6, "progress": False}
ROWS = [(f"{word} {number}", word) for number in range(15) for word in ("good", "bad")]


def folds_of(family, examples, count):
    return assign_folds(examples, family_named(family), count)


def test_each_label_is_spread_evenly_and_duplicates_stay_together():
    labels = ["a"] * 53 + ["b"] * 11 + ["rare"] * 2
    examples = [Example(f"text {number}", label) for number, label in enumerate(labels)]
    examples += [Example("TEXT  3 ", "a"), Example("text 3", "b")]
    folds = folds_of("classification", examples, 5)

    assert folds[3] == folds[-1] == folds[-2]
    for label in ("a", "b", "rare"):
        counts = np.bincount(folds[[each.target == label for each in examples]], minlength=5)
        assert np.ptp(counts) <= 1
    assert np.ptp(np.bincount(folds)) <= 1


def test_a_stored_run_finds_the_same_examples_in_every_release():
    examples = [Example(f"text {number}", "ab"[number % 3 == 0]) for number in range(12)]
    assert folds_of("classification", examples, 3).tolist() == [0, 0, 1, 2, 2, 2, 0, 1, 2, 1, 0, 1]


def test_a_rare_label_among_several_and_the_range_of_scores_reach_every_fold():
    random = Random(0)
    sets = [(*random.sample("abcdefgh", 3), *["rare"] * (number % 25 == 0)) for number in range(100)]
    folds = folds_of("multilabel", [Example(str(n), each) for n, each in enumerate(sets)], 4)
    assert sorted(folds[::25]) == [0, 1, 2, 3]

    scores = random.sample(range(100), 100)
    folds = folds_of("regression", [Example(str(score), float(score)) for score in scores], 4)
    assert (np.sort(folds[np.argsort(scores)].reshape(25, 4)) == [0, 1, 2, 3]).all()


@pytest.mark.parametrize(
    ("family", "example"),
    [
        ("reading", lambda n: Example(f"passage {n % 7}", (), f"question {n}")),
        ("embedding", lambda n: Example(f"query {n}", True, f"passage {n % 7}")),
    ],
)
def test_a_passage_is_never_on_both_sides(family, example):
    folds = folds_of(family, list(map(example, range(35))), 3).reshape(5, 7)
    assert (folds == folds[0]).all()
    assert set(folds[0]) == {0, 1, 2}


def contents(split):
    """Each example with its rows."""
    return Counter(
        (example, tuple(tuple(chunk.rows["input_ids"].row(row)) for row in rows))
        for chunk in split.chunks(7)
        for example, rows in chunk.rows_by_example()
    )


@pytest.mark.parametrize("family", ["classification", "tagging"])
def test_the_folds_hold_each_example_of_the_file_once_with_its_own_rows(family):
    words = [f"w{number}" for number in range(60)]
    tagged = [{"tokens": words[n : n + n % 9 + 1], "tags": ["O"] * (n % 9) + ["B-X"]} for n in range(40)]
    data = {"tagging": tagged, "classification": ROWS}[family]
    whole = open_dataset(family, data=data, model="cnn", tokenizer="raw", max_length=4)._prepare()
    everything = contents(whole.splits["train"]) + contents(whole.dev)
    folds = cut_into_folds(whole, 3)

    assert sum((contents(fold.dev) for fold in folds), Counter()) == everything
    for fold in folds:
        assert contents(fold.splits["train"]) + contents(fold.dev) == everything
        assert contents(as_trained_on(whole, fold.key).dev) == contents(fold.dev)
    assert (folds[0].dev.num_rows > folds[0].dev.num_examples) == (family == "tagging")


@pytest.mark.backend
def test_the_command_reports_the_mean_and_spread_of_ordinary_runs(tmp_path, backend_name):
    file, output = tmp_path / "rows.tsv", tmp_path / "cv"
    file.write_text("text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS))
    command = ["train", "--task", "classification", "--data", file, "--model", "bow", "--tokenizer", "raw"]
    command += ["--max-steps", 2, "--backend", backend_name, "--output", output, "--folds"]
    result = cli_json(*command, 3)

    assert len(Store().find(None)) == 1
    again = [wenxin_x.load(run["path"], backend=backend_name).evaluate() for run in result["runs"]]
    assert [each.examples for each in again] == [10, 10, 10]
    for name in ("accuracy", "loss"):
        scores = [each.metrics[name] for each in again]
        assert result["mean"][name] == pytest.approx(statistics.mean(scores), abs=1e-5)
        assert result["spread"][name] == pytest.approx(statistics.stdev(scores), abs=1e-5)
    assert (output / "fold-2" / "report.html").is_file()
    assert (
        f"{result['mean']['loss']:.4f}  {result['spread']['loss']:.4f}" in cli(*command, 3, "--resume").stdout
    )
    assert "already holds runs" in cli(*command, 3).stderr
    assert "differs in --folds" in cli(*command, 4, "--resume").stderr
    assert "train once more without --folds" in cli("evaluate", output).stderr


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("family", "model"),
    [
        *(
            (family, "cnn")
            for family in ("multilabel", "pair", "regression", "tagging", "spans", "embedding")
        ),
        ("relations", "cnn"),
        ("reading", "bert"),
        ("generation", "seq2seq"),
    ],
)
def test_every_family_can_be_folded(family, model, request, tmp_path, caplog):
    options = (
        {"model": request.getfixturevalue(model)} if model == "bert" else {"model": model, "tokenizer": "raw"}
    )
    run = wenxin_x.train(
        "sample", task=family, folds=2, max_steps=1, output=tmp_path / "cv", progress=False, **options
    )
    assert run.metrics["metric"] in run.metrics["spread"]
    assert "The run is not affected" not in caplog.text


@pytest.mark.paddle
def test_a_failed_fold_gives_no_mean_and_is_taken_again(tmp_path):
    class Failing(wenxin_x.Callback):
        def on_start(self, event):
            if event.path.name == "fold-1":
                raise MemoryError("no room")

    options = QUICK | {"output": tmp_path / "cv", "folds": 3}
    with pytest.raises(wenxin_x.TrainingError, match=r"1 of 3 folds failed.*no room"):
        wenxin_x.train(ROWS, callbacks=[Failing()], **options)
    first = (tmp_path / "cv/fold-0/metrics.json").read_text()
    runs = wenxin_x.train(ROWS, resume=True, **options).metrics["runs"]
    assert [run["state"] for run in runs] == ["finished"] * 3
    assert runs[0]["dev"] == json.loads(first)["dev"]


@pytest.mark.paddle
@pytest.mark.parametrize(("folds", "message"), [(1, "from 2"), (True, "from 2"), (31, "only 30 examples")])
def test_a_bad_number_of_folds_leaves_nothing_behind(tmp_path, folds, message):
    with pytest.raises(wenxin_x.WenxinXError, match=message):
        wenxin_x.train(ROWS, folds=folds, output=tmp_path / "cv", **QUICK)
    assert not (tmp_path / "cv").exists()
