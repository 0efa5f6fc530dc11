import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from tests.metrics.scoring import scored
from wenxin_x.data.examples import Example
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.families.scoring import available_metrics, make_scorer


def classified(gold, probabilities, labels, **task):
    predictions = [
        {"label": labels[int(np.argmax(row))], "scores": dict(zip(labels, row, strict=True))}
        for row in probabilities
    ]
    scorer = scored("classification", gold, predictions, labels=labels, **task)
    return scorer, [prediction["label"] for prediction in predictions]


@pytest.mark.parametrize("seed", range(5))
def test_two_labels_equal_scikit_learn(seed):
    random = np.random.default_rng(seed)
    gold = random.integers(2, size=200)
    positive = np.round(0.3 * gold + 0.7 * random.random(200), 1)  # rounded, so that scores tie
    scorer, predicted = classified(list(map(str, gold)), np.stack([positive, 1 - positive], 1), ["1", "0"])
    predicted = list(map(int, predicted))
    assert scorer.result() == pytest.approx(
        {
            "accuracy": reference.accuracy_score(gold, predicted),
            "mcc": reference.matthews_corrcoef(gold, predicted),
            "macro_f1": reference.f1_score(gold, predicted, average="macro"),
            "f1": reference.f1_score(gold, predicted),
            "precision": reference.precision_score(gold, predicted),
            "recall": reference.recall_score(gold, predicted),
            "auc": reference.roc_auc_score(gold, positive),
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_many_labels_equal_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = ["差", "中", "好", "only predicted", "never seen"]
    numbers = random.integers(3, size=100)
    probabilities = (random.random((100, 5)) + 0.3 * np.eye(5)[numbers]) * [1, 1, 1, 1, 0]
    gold = [labels[number] for number in numbers]
    scorer, predicted = classified(gold, probabilities, labels)
    assert scorer.result() == pytest.approx(
        {
            "accuracy": reference.accuracy_score(gold, predicted),
            "mcc": reference.matthews_corrcoef(gold, predicted),
            "macro_f1": reference.f1_score(gold, predicted, average="macro"),
        }
    )


@pytest.mark.parametrize(
    ("positive", "other", "meanings"),
    [
        ("1", "0", {}),
        ("1", "-1", {}),
        ("2", "1", {}),
        ("10", "9", {}),
        ("True", "False", {}),
        ("Positive", "negative", {}),
        ("entailment", "not_entailment", {}),
        ("acceptable", "unacceptable", {}),
        ("abusive", "normal", {}),
        ("好", "差", {}),
        ("垃圾", "非垃圾", {}),
        ("0", "1", {"0": "entailment", "1": "not_entailment"}),
        ("dog", "cat", {}),
    ],
)
def test_the_positive_label_is_stated_and_ignores_label_order(positive, other, meanings):
    for labels in ([positive, other], [other, positive]):
        always_positive = [[float(label == positive) for label in labels]] * 2
        scorer, _ = classified([positive, other], always_positive, labels, label_meanings=meanings)
        assert scorer.result()["recall"] == 1
        assert f"take {positive!r}" in scorer.notes()[0]


def test_undefined_classification_scores_are_numbers_with_a_note():
    scorer, _ = classified(["1", "1"], [[0.1, 0.9], [0.2, 0.8]], ["0", "1"])
    assert (scorer.result()["mcc"], scorer.result()["auc"]) == (0, 0.5)
    assert "auc is undefined" in scorer.notes()[1]
    assert "Every prediction is '1'" in scorer.notes()[2]

    diverged, _ = classified(["0", "1"], [[math.nan] * 2] * 2, ["0", "1"])
    assert diverged.result()["auc"] == 0.5
    assert "not numbers" in diverged.notes()[1]


@pytest.mark.parametrize("seed", range(5))
def test_multilabel_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = np.array(list("abcde"))
    gold = random.random((60, 5)) < [0.5, 0.3, 0.1, 0, 0]
    predicted = gold ^ (random.random((60, 5)) < [0.2, 0.2, 0.2, 0.2, 0])
    scorer = scored(
        "multilabel",
        [tuple(labels[row]) for row in gold],
        [{"labels": list(labels[row])} for row in predicted],
        labels=list(labels),
    )
    assert scorer.result() == pytest.approx(
        {
            "f1": reference.f1_score(gold, predicted, average="micro"),
            "macro_f1": reference.f1_score(gold, predicted, average="macro", zero_division=0),
            "precision": reference.precision_score(gold, predicted, average="micro"),
            "recall": reference.recall_score(gold, predicted, average="micro"),
            "accuracy": reference.accuracy_score(gold, predicted),
        }
    )
    assert "1 of 5 labels" in scorer.notes()[1]


@pytest.mark.parametrize("seed", range(5))
def test_regression_equals_scipy(seed):
    random = np.random.default_rng(seed)
    gold = random.integers(6, size=80) / 1.0
    predicted = np.round(gold + random.normal(size=80), 1)
    scorer = scored("regression", gold, [{"score": value} for value in predicted])
    assert scorer.result() == pytest.approx(
        {"pearson": stats.pearsonr(gold, predicted)[0], "spearman": stats.spearmanr(gold, predicted)[0]}
    )
    assert scorer.notes() == []


@pytest.mark.parametrize(
    ("gold", "predicted", "reason"),
    [
        ([1.0], [2.0], "fewer than two"),
        ([1.0, 2.0, 3.0], [0.1, 0.1, 0.1], "every prediction is 0.1"),
        ([3.0, 3.0], [1.0, 2.0], "every target is 3"),
        ([1.0, 2.0], [1.0, math.nan], "not a finite number"),
    ],
)
def test_an_undefined_correlation_is_zero_with_a_note(gold, predicted, reason):
    scorer = scored("regression", gold, [{"score": value} for value in predicted])
    assert scorer.result() == {"pearson": 0, "spearman": 0}
    assert reason in scorer.notes()[0]


def test_the_tasks_metrics_come_first_where_they_apply():
    task = TaskInfo(name="t", family="pair", metrics=("f1", "mcc"))
    assert available_metrics(task, ["0", "1"])[:3] == ("f1", "mcc", "accuracy")
    assert available_metrics(task, ["0", "1", "2"]) == ("mcc", "accuracy", "macro_f1")


@pytest.mark.parametrize("family", FAMILIES.names())
def test_every_family_refuses_unlabelled_examples_and_scores_nothing_without_nan(family):
    scorer = make_scorer(TaskInfo(name="t", family=family, metrics=()), ["0", "1"])
    with pytest.raises(DataError, match=r"(?s)test\.tsv:7: .*no label.*Fix:"):
        scorer.add(Example("text", file="test.tsv", line=7), {})
    assert set(scorer.result().values()) in ({0}, {0, 0.5})


def test_scoring_labels_imports_no_slow_library():
    program = """
import sys
from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.scoring import make_scorer
scorer = make_scorer(TaskInfo(name="t", family="classification", metrics=()), ["0", "1"])
for label in "01":
    scorer.add(Example("", label), {"label": label, "scores": {"1": float(label)}})
print(scorer.result()["auc"], *sorted({"sklearn", "scipy", "nltk", "sacrebleu"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1.0"
