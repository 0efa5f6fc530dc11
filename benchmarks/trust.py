"""Trains on BANKING77 without one intent, adds it, and tests a calibration on random halves of test.

    WENXIN_X_DATA=folder python benchmarks/trust.py --model cnn

It prints a line of JSON for each of the three parts.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import wenxin_x
from wenxin_x.dataset.registry import dataset_class


def show(part, **figures):
    print(json.dumps({"part": part, **figures}), flush=True)


def rows_of(split):
    return [
        {"text": each.text, "label": each.target} for each in dataset_class("banking77")()._sources()[split]
    ]


def log_odds(run, texts, labels):
    """Return [texts, labels]. Centring takes out the share that goes to any other label."""
    logs = np.log([[each["scores"][name] for name in labels] for each in wenxin_x.load(run).predict(texts)])
    return logs - logs.mean(axis=1, keepdims=True)


def compare_start(old, start, test):
    texts, labels = [row["text"] for row in test], wenxin_x.load(old).labels
    before, after = (log_odds(run, texts, labels) for run in (old, start))
    same = np.argsort(-before, kind="stable") == np.argsort(-after, kind="stable")
    show(
        "before the first step",
        rows=len(test),
        same_best=int(same[:, 0].sum()),
        same_ranking=int(same.all(axis=1).sum()),
        largest_gap_in_log_odds=float(np.abs(before - after).max()),
    )


def compare_end(old, new, test):
    model = wenxin_x.load(new)
    result = model.evaluate(test, against=old)
    against = result.against
    show(
        "after training",
        old_accuracy=against["metrics"]["accuracy"],
        new_accuracy=result.metrics["accuracy"],
        interval=against["interval"],
        worse_rows=len(against["worse_rows"]),
        better_rows=against["better_rows"],
        notes_on_dev=model.evaluate(against=old).against["notes"],
    )


def calibrate_on_halves(run, test, target, halves):
    outcomes = []
    for seed in range(halves):
        order = np.random.RandomState(seed).permutation(len(test))
        fitted, other = ([test[row] for row in half] for half in np.array_split(order, 2))
        found = wenxin_x.calibrate(run, accuracy=target, data=fitted)
        answers = wenxin_x.load(run).predict([row["text"] for row in other])
        sure = np.array([each["confident"] for each in answers])
        right = np.array([each["label"] == row["label"] for each, row in zip(answers, other, strict=True)])
        # A half with no confident answer has kept no promise.
        outcomes.append((right[sure].mean() if sure.any() else 0.0, sure.mean(), found.temperature))
    columns = zip(("accuracy", "coverage", "temperature"), np.transpose(outcomes), strict=True)
    show(
        "calibration",
        target=target,
        halves=halves,
        held=sum(bool(accuracy >= target) for accuracy, *_ in outcomes),
        **{
            name: {each.__name__: round(float(each(values)), 4) for each in (np.min, np.mean, np.max)}
            for name, values in columns
        },
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--epochs", type=int, default=3, help="of each of the two runs")
    parser.add_argument("--accuracy", type=float, default=0.95)
    parser.add_argument("--halves", type=int, default=20)
    parser.add_argument("--settings", type=json.loads, default={}, help="more keywords of train, as JSON")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    given = parser.parse_args()

    rows, test = rows_of("train"), rows_of("test")
    added = min(row["label"] for row in rows)  # the first by name, so that every other label moves
    with tempfile.TemporaryDirectory() as scratch:

        def train(name, data, model, **options):
            options = {"epochs": given.epochs, "progress": False} | given.settings | options
            output = Path(given.keep or scratch, name)
            return wenxin_x.train(data, task="classification", model=model, output=output, **options).path

        old = train("old", [row for row in rows if row["label"] != added], given.model)
        # A step this small is lost in rounding, so the run saves the weights that it started from.
        compare_start(old, train("start", rows, old, max_steps=1, learning_rate=1e-20), test)
        new = train("new", rows, old)
        compare_end(old, new, test)
        calibrate_on_halves(new, test, given.accuracy, given.halves)


if __name__ == "__main__":
    main()
