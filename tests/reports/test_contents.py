"""What report.html says is what the kept model does, by scikit-learn's and seqeval's count."""

import random
from collections import Counter

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn import metrics

import wenxin_x
from tests.reports.pages import mistakes_of, open_report, read_table, rows_of, text_of, write_table
from tests.training.tiny_models import tiny_encoder
from wenxin_x.dataset.registry import dataset_class

pytestmark = pytest.mark.paddle


def numbers(cells):
    return [float(cell or 0) for cell in cells]


def scores_of(page):
    return {name: (float(model), baseline) for name, model, baseline in rows_of(page, "scores")}


@pytest.fixture(scope="module")
def scored(reviews, reviews_run):
    texts, expected = zip(*read_table(reviews / "dev.csv"), strict=True)
    predictions = wenxin_x.load(reviews_run.path).predict(texts)
    return texts, expected, [each["label"] for each in predictions], predictions


def test_label_scores_and_the_confusion_matrix_equal_scikit_learns(reviews_run, scored):
    _, expected, predicted, _ = scored
    page = open_report(reviews_run)
    rows = rows_of(page, "labels")
    labels = [row[0] for row in rows]
    assert set(labels) == set(expected)

    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        expected, predicted, labels=labels
    )
    reference = np.column_stack([support, list(map(predicted.count, labels)), precision, recall, f1])
    np.testing.assert_allclose([numbers(row[1:6]) for row in rows], reference, atol=6e-4)
    matrix = [numbers(row[1:]) for row in rows_of(page, "confusion")]
    assert matrix == metrics.confusion_matrix(expected, predicted, labels=labels).tolist()


def test_the_baseline_is_the_majority_of_train_and_not_of_dev(reviews_run, scored):
    expected, page = scored[1], open_report(reviews_run)
    assert Counter(expected).most_common(1)[0][0] == "好评"
    always = ["差评"] * len(expected)
    scores = scores_of(page)
    assert scores["accuracy"][1] == f"{metrics.accuracy_score(expected, always):.4f}"
    assert scores["macro_f1"][1] == f"{metrics.f1_score(expected, always, average='macro'):.4f}"
    assert "always answers “差评”" in text_of(page)
    assert not page.xpath("//*[@id='no-better' or @id='sample-notice']")


def test_the_most_confident_mistakes_point_at_their_lines(reviews, reviews_run, scored):
    texts, expected, predicted, predictions = scored
    wrong = {
        f"{reviews / 'dev.csv'}:{row + 2}": (row, max(predictions[row]["scores"].values()))
        for row in range(len(texts))
        if expected[row] != predicted[row]
    }
    shown = mistakes_of(open_report(reviews_run))
    assert len(wrong) > len(shown) == 30
    for source, *cells, confidence in shown:
        row, chance = wrong[source]
        assert cells == [[texts[row]], [expected[row]], [predicted[row]]]
        assert confidence == pytest.approx(chance, abs=6e-4)
    highest = sorted((chance for _, chance in wrong.values()), reverse=True)[:30]
    assert [mistake[-1] for mistake in shown] == pytest.approx(highest, abs=6e-4)


def test_every_row_read_is_used_or_dropped(reviews, reviews_run):
    page = open_report(reviews_run)
    assert rows_of(page, "rows") == [["train", "301", "300", "1", "0"], ["dev", "300", "300", "0", "0"]]
    assert f"{reviews / 'train.csv'}:302" in text_of(page.find_class("dropped")[0])


def test_with_many_labels_the_matrix_shows_the_confused_ones(many_labels_run):
    page = open_report(many_labels_run)
    labels, matrix = rows_of(page, "labels"), rows_of(page, "confusion")
    assert len(labels) == 130
    assert {row[0] for row in labels[:4]} == {"类别0", "类别1", "类别2", "类别3"}
    assert [row[:5] for row in matrix[:3]] == [
        ["类别0", "1", "9", "", ""],
        ["类别1", "", "1", "8", ""],
        ["类别2", "", "", "1", "7"],
    ]
    assert (len(matrix), matrix[-1]) == (21, ["110 others", *[""] * 21])
    assert rows_of(page, "pairs")[0] == ["类别0", "类别1", "9", "90%"]


@pytest.fixture
def sample(train, tmp_path):
    """Train briefly on a generated sample; return the page, and the dev examples with their predictions."""

    def run(family, model="bow", **options):
        run = train("sample", tmp_path / "run", family, model, **options)
        page = open_report(run)
        assert page.get_element_by_id("sample-notice") is not None
        assert len(page.xpath("//figure")) >= 2
        examples = list(dataset_class(family)("sample")._sources()["dev"])
        inputs = [{"text": each.text, "text_pair": each.text_pair} for each in examples]
        return page, examples, wenxin_x.load(run.path).predict(inputs), run.metrics["dev"]

    return run


def line_of(mistake):
    return int(mistake[0].rpartition(":")[2])


def test_multilabel(sample):
    page, examples, predictions, _ = sample("multilabel", max_steps=12)
    rows = rows_of(page, "labels")
    assert {row[0] for row in rows} == {label for each in examples for label in each.target}
    for label, *cells in rows:
        expected = [label in each.target for each in examples]
        predicted = [label in each["labels"] for each in predictions]
        f1 = metrics.f1_score(expected, predicted, zero_division=0)
        assert numbers([*cells[:2], cells[4]]) == pytest.approx([sum(expected), sum(predicted), f1], abs=6e-4)
    worst = mistakes_of(page)[0]
    assert sorted(examples[line_of(worst) - 1].target) == worst[2] != worst[3]


def test_regression(sample):
    page, examples, predictions, _ = sample("regression")
    expected, predicted = (
        np.array([each.target for each in examples]),
        [each["score"] for each in predictions],
    )
    mean = np.mean([each.target for each in dataset_class("regression")("sample")._sources()["train"]])
    for name, error in (("mae", metrics.mean_absolute_error), ("rmse", metrics.root_mean_squared_error)):
        reference = [error(expected, answers) for answers in (predicted, np.full(len(expected), mean))]
        assert numbers(scores_of(page)[name]) == pytest.approx(reference, abs=1e-4)
    assert mistakes_of(page)[0][-1] == pytest.approx(np.abs(expected - predicted).max(), rel=1e-3)
    assert len(page.xpath("//circle[@class='dots']")) == len(examples)


def test_tagging(sample):
    page, examples, predictions, _ = sample("tagging", "cnn", learning_rate=3e-3, max_steps=8)
    expected, predicted = [list(each.target) for each in examples], [each["tags"] for each in predictions]
    reference = classification_report(expected, predicted, output_dict=True, zero_division=0)
    rows = rows_of(page, "labels")
    assert {row[0] for row in rows} == {name for name in reference if "avg" not in name}
    confusion = rows_of(page, "confusion")[: len(rows)]
    for (kind, support, _, *cells), line in zip(rows, confusion, strict=True):
        wanted = [reference[kind][name] for name in ("support", "precision", "recall", "f1-score")]
        assert numbers([support, *cells[:3]]) == pytest.approx(wanted, abs=6e-4)
        assert sum(numbers(line[1:])) == int(support)
    assert mistakes_of(page)
    for mistake in mistakes_of(page):
        assert expected[line_of(mistake) - 1] != predicted[line_of(mistake) - 1]
    assert page.xpath("//mark")


def test_reading(sample, tmp_path):
    page, examples, predictions, dev = sample("reading", tiny_encoder(tmp_path / "bert"), learning_rate=5e-3)
    counts = numbers(row[1] for row in rows_of(page, "outcomes"))
    assert (counts[0], sum(counts)) == (round(100 * dev["exact_match"]), 100)
    worst = mistakes_of(page)[0]
    example = examples[line_of(worst) - 1]
    assert worst[1:3] == ([example.text_pair, example.text], [example.target[0].text])
    assert worst[3] == [predictions[line_of(worst) - 1]["answer"]]
    assert page.xpath("//mark")[0].text == example.target[0].text


def test_generation(sample):
    page, examples, predictions, _ = sample("generation", "seq2seq", max_target_length=10, max_steps=12)
    assert "copies its input" in text_of(page)
    shown = mistakes_of(page)
    assert [mistake[-1] for mistake in shown] == sorted(mistake[-1] for mistake in shown)
    row = line_of(shown[-1]) - 1
    assert shown[-1][1:4] == ([examples[row].text], list(examples[row].target), [predictions[row]["output"]])


def test_ranking(train, tmp_path):
    draw = random.Random(0)
    triples = [[" ".join(draw.choices("abcdefghijkl", k=4)) for _ in "abc"] for _ in range(200)]
    (tmp_path / "triples.csv").write_text("\n".join(map(",".join, [("query", "better", "worse"), *triples])))
    columns = {"text": "query", "text_pair": "better", "text_negative": "worse"}
    run = train(tmp_path / "triples.csv", tmp_path / "run", "pair", **columns)

    page = open_report(run)
    assert scores_of(page)["auc"][1] == "0.5000"
    assert rows_of(page, "rows")[1][0] == "dev held out from train"
    worst = mistakes_of(page)[0]
    query, better, worse = worst[1]
    assert worst[1] == triples[line_of(worst) - 2]
    first, second = wenxin_x.load(run.path).predict([(query, better), (query, worse)])
    assert second["scores"]["1"] - first["scores"]["1"] == pytest.approx(worst[-1], abs=6e-4)


def test_a_model_that_learnt_nothing_is_called_so(train, tmp_path):
    write_table(tmp_path / "train.csv", [(f"same {number}", "ab"[number % 5 == 0]) for number in range(50)])
    write_table(tmp_path / "dev.csv", [(f"other x{number}", "ab"[number % 5 == 0]) for number in range(10)])
    page = open_report(train(tmp_path, tmp_path / "run", max_steps=10))
    assert "no better than the baseline" in text_of(page.get_element_by_id("no-better"))


def test_a_run_without_dev_still_has_its_loss_curve(train, tmp_path):
    write_table(tmp_path / "only.csv", [(f"text {number}", "ab"[number % 2]) for number in range(20)])
    page = open_report(train(tmp_path / "only.csv", tmp_path / "run", dev_fraction=0))
    assert "nothing was scored" in text_of(page)
    assert [len(points.split()) for points in page.xpath("//polyline/@points")] == [4]
