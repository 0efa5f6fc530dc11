"""`evaluate`'s tables equal scikit-learn's and seqeval's, and entities and answers carry probabilities."""

import itertools
import json

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn import metrics

import wenxin_x
from tests.reports.pages import read_table
from tests.support import cli, cli_json
from wenxin_x.data.examples import Example
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.extend import Ragged
from wenxin_x.families.base import Decoding
from wenxin_x.families.reading.network import read_answer
from wenxin_x.families.tagging.network import crf_choices, tagged_words
from wenxin_x.families.tagging.schemes import TagScheme
from wenxin_x.graphs.host import HostOps
from wenxin_x.networks import Layout, Scope
from wenxin_x.networks.crf import Crf


def assert_equals_report(classes, report):
    assert classes.keys() == {name for name in report if "avg" not in name and name != "accuracy"}
    for name, row in classes.items():
        theirs = [report[name][key] for key in ("precision", "recall", "f1-score", "support")]
        assert [row[key] for key in ("precision", "recall", "f1", "support")] == pytest.approx(theirs)


def on_sample(train, tmp_path, family, model, **options):
    loaded = wenxin_x.load(train("sample", tmp_path / "run", family, model, **options).path)
    examples = list(dataset_class(family)("sample")._sources()["dev"])
    return loaded, [list(each.target) for each in examples], loaded.predict([each.text for each in examples])


@pytest.mark.paddle
def test_evaluate_scores_each_class(reviews, reviews_run):
    texts, expected = zip(*read_table(dev := reviews / "dev.csv"), strict=True)
    model = wenxin_x.load(reviews_run.path)
    predicted, classes = [each["label"] for each in model.predict(texts)], model.evaluate(dev).classes
    assert_equals_report(classes, metrics.classification_report(expected, predicted, output_dict=True))
    assert cli_json("evaluate", reviews_run.path, "--data", dev)["classes"] == classes
    *shares, support = classes["好评"].values()
    line = ["好评", *(f"{share:.4f}" for share in shares), str(support)]
    assert line in map(str.split, cli("evaluate", reviews_run.path, "--data", dev).stdout.splitlines())


@pytest.mark.paddle
def test_evaluate_scores_each_label_and_each_threshold(train, tmp_path):
    model, targets, predictions = on_sample(train, tmp_path, "multilabel", "bow", max_steps=8)
    result = model.evaluate()
    expected = np.array([[label in target for label in model.labels] for target in targets])
    chances = np.array([list(each["scores"].values()) for each in predictions])
    options = {"target_names": model.labels, "output_dict": True, "zero_division": 0}
    assert_equals_report(result.classes, metrics.classification_report(expected, chances > 0.5, **options))
    assert len({row["f1"] for row in result.thresholds}) > 3
    for row in result.thresholds:
        taken = chances > row["threshold"]
        report = metrics.classification_report(expected, taken, **options)
        theirs = [*list(report["micro avg"].values())[:3], report["macro avg"]["f1-score"]]
        assert list(row.values())[1:] == pytest.approx([*theirs, metrics.accuracy_score(expected, taken)])
    assert "\nthreshold  precision" in cli("evaluate", tmp_path / "run").stdout


@pytest.mark.paddle
@pytest.mark.parametrize("crf", [False, True])
def test_evaluate_scores_each_entity_type_and_entities_carry_a_score(train, tmp_path, crf):
    options = {"learning_rate": 3e-3, "max_steps": 10, "crf": crf, "max_length": 6, "doc_stride": 3}
    model, expected, predictions = on_sample(train, tmp_path, "tagging", "cnn", **options)
    predicted = [each["tags"] for each in predictions]
    report = classification_report(expected, predicted, output_dict=True, zero_division=0)
    assert_equals_report(model.evaluate().classes, report)
    scores = {entity["score"] for each in json.loads(json.dumps(predictions)) for entity in each["entities"]}
    assert len(scores) > 10
    assert all(0 < score < 1 for score in scores)


def test_an_entitys_score_under_a_crf_is_the_sum_over_all_sequences():
    draw, labels, lengths = np.random.default_rng(3), ("O", "B-X", "I-X"), [4, 1, 6, 3]
    moves, edges = draw.normal(size=(3, 3)) + np.diag([0, 0, 1.5]), draw.normal(size=(2, 3))
    emissions, crf = draw.normal([-1.5, 0, 0], size=(sum(lengths), 3)), Crf(Scope(), 3)
    ops = HostOps({crf.transitions.name: moves, crf.edges.name: edges})
    choices, ends, widths = (
        crf_choices(crf, ops, emissions, Layout(np.array(lengths))),
        np.cumsum(lengths),
        [],
    )
    for own, scores in zip(np.split(choices, ends[:-1]), np.split(emissions, ends[:-1]), strict=True):
        size = len(own)
        paths = np.array(list(itertools.product(range(3), repeat=size)))
        logs = scores[np.arange(size), paths].sum(1) + moves[paths[:, :-1], paths[:, 1:]].sum(1)
        odds = np.exp(logs + edges[0, paths[:, 0]] + edges[1, paths[:, -1]])
        example = Example("x" * size, words=tuple((place, place + 1) for place in range(size)))
        tags = [labels[tag] for tag in own["tag"]]
        for entity in tagged_words(example, tags, own, TagScheme(labels))["entities"]:
            span = slice(entity["start"], entity["end"])
            agree = (paths[:, span] == own["tag"][span]).all(axis=1)
            assert entity["score"] == pytest.approx(odds[agree].sum() / odds.sum(), rel=1e-5)
            widths.append(span.stop - span.start)
    assert max(widths) > 1


def test_an_answers_score_is_its_probability_in_its_own_window():
    rows = {
        "token_start": Ragged.from_lists([[-1, 0, 2], [-1, 2, 4]]),
        "token_end": Ragged.from_lists([[-1, 1, 3], [-1, 3, 5]]),
    }

    def answer(second_window, **decoding):
        outputs = np.log([[[0.8, 0.8], [0.1, 0.1], [0.1, 0.1]], second_window])
        found = read_answer(Example("a b c"), range(2), outputs, rows, Decoding(**decoding))
        return found["answer"], round(found["score"], 6)

    assert answer([[0.1, 0.2], [0.6, 0.1], [0.3, 0.7]]) == ("b c", 0.42)
    assert answer([[0.7, 0.6], [0.2, 0.1], [0.1, 0.3]], no_answer=True) == ("", 0.42)
