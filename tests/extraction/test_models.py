"""`spans` and `relations` learn, choose their thresholds on dev, and answer in the user's own offsets."""

import json
import shutil
from pathlib import Path

import pytest

import wenxin_x
from tests.exporting.answers import approximately
from tests.support import read_lines
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.families.base import family_named

pytestmark = pytest.mark.backend

SENTENCE = "Anna Chen founded and runs the Bank of Paris."
TRIPLES = {
    ("Anna Chen", "founded", "Bank of Paris"),
    ("Anna Chen", "works_for", "Bank of Paris"),
    ("Bank of Paris", "based_in", "Paris"),
}
PEOPLE, TOWNS = ("张三", "李四", "王五", "赵六", "孙七"), ("北京", "上海", "广州", "天津")


def triples(prediction):
    return {
        (each["subject"]["text"], each["label"], each["object"]["text"]) for each in prediction["relations"]
    }


@pytest.fixture(scope="module")
def quick(backend_name):
    return {"backend": backend_name, "progress": False, "learning_rate": 1e-2, "eval_every": 1000}


@pytest.fixture(scope="module")
def recipe(quick, bert):
    return quick | {"task": "relations", "model": bert, "max_steps": 70, "save_every": 66, "max_length": 48}


@pytest.fixture(scope="module")
def run(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("relations")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WENXIN_X_CACHE", str(folder / "cache"))
        return wenxin_x.train("sample", output=folder / "run", **recipe)


@pytest.fixture(scope="module")
def model(run, backend_name):
    return wenxin_x.load(run.path, backend=backend_name)


def test_it_finds_nested_entities_and_several_relations_of_one_pair(run, model):
    assert run.metrics["dev"]["f1"] > 0.9
    [prediction] = model.predict([SENTENCE])
    assert [(each["start"], each["end"], each["label"]) for each in prediction["entities"]] == [
        (0, 9, "PER"),
        (31, 44, "ORG"),
        (39, 44, "LOC"),
    ]
    assert triples(prediction) == TRIPLES
    for relation in prediction["relations"]:
        assert relation["subject"] in prediction["entities"]
        assert 0 < relation["score"] <= relation["subject"]["score"] * relation["object"]["score"] <= 1


def test_evaluate_gives_the_runs_own_dev_score_with_its_thresholds(run, model):
    result = model.evaluate("sample")
    assert result.metrics == pytest.approx(run.metrics["dev"])
    assert result.fitted == run.metrics["fitted"]
    assert set(result.fitted) == {"relation_threshold", "entity_threshold", "overlap_threshold"}


def test_a_resumed_run_ends_with_the_same_scores_and_thresholds(run, recipe, tmp_path):
    stopped = Path(shutil.copytree(run.path, tmp_path / "run"))
    (stopped / "metrics.json").unlink()
    shutil.rmtree(stopped / "model")
    resumed = wenxin_x.train("sample", output=stopped, resume=True, **recipe)
    assert resumed.metrics["dev"] == pytest.approx(run.metrics["dev"], abs=1e-5)
    assert resumed.metrics["fitted"] == run.metrics["fitted"]


def test_what_cannot_be_found_counts_against_recall(model):
    gold = [
        *map(list, TRIPLES),
        ["Ann", "founded", "Bank of Paris"],
        ["Anna Chen", "robbed", "Bank of Paris"],
    ]
    metrics = model.evaluate([{"text": SENTENCE, "triples": gold}]).metrics
    assert (metrics["precision"], metrics["recall"]) == (1, 3 / 5)


def test_type_pairs_that_train_lacks_are_never_predicted(model):
    texts = ["Paris founded and runs the Anna.", "Bank of Tokyo of Museum of Paris met London on Monday."]
    texts.append("Anna joined the David on Monday the Berlin hired Peter from Sarah of Bank of Paris.")
    found = {
        (each["subject"]["label"], each["label"], each["object"]["label"])
        for prediction in model.predict(texts)
        for each in prediction["relations"]
    }
    assert found
    assert found <= {
        ("PER", "founded", "ORG"),
        ("PER", "works_for", "ORG"),
        ("PER", "lives_in", "LOC"),
        ("ORG", "based_in", "LOC"),
    }


def test_a_long_text_is_answered_whole_and_once_from_strings_without_types(quick, tmp_path):
    def row(person, town, before=""):
        return {"text": f"{before}{person}住在{town}。", "triples": [[person, "住址", town]]}

    rows = [row(person, town, "😀听说，" * (n % 4)) for n, person in enumerate(PEOPLE) for town in TOWNS]
    options = {"model": "cnn", "tokenizer": "cn-char", "max_steps": 30, "max_length": 16, "dev_fraction": 0}
    trained = wenxin_x.train(rows, task="relations", output=tmp_path / "run", **quick, **options)
    model = wenxin_x.load(trained.path, backend=quick["backend"], doc_stride=5)

    parts = [row(person, town, "😀听说，" * 4) for person, town in zip(PEOPLE, TOWNS, strict=False)]
    text = "".join(each["text"] for each in parts * 2)
    [prediction] = model.predict([text])
    assert model.labels == ("住址",)
    assert triples(prediction) == {tuple(each["triples"][0]) for each in parts}
    assert len(prediction["relations"]) == 4
    assert [text[each["start"] : each["end"]] for each in prediction["entities"]] == 2 * [
        string for each in parts for string in each["triples"][0][::2]
    ]


def test_a_span_may_have_two_types_and_the_threshold_suits_dev(quick, tmp_path):
    def row(*marked):
        places = {"shared": [(0, 3, "gene"), (0, 3, "protein")], "rare": [(12, 17, "cell")]}
        return {
            "text": "IL2 acts in yeast",
            "entities": [
                dict(zip(("start", "end", "label"), at, strict=True))
                for each in marked
                for at in places[each]
            ],
        }

    # Train marks the last word a quarter of the time, so only a lower threshold than 0.5 finds it.
    data = {"train": [row("shared")] * 6 + [row("shared", "rare")] * 2, "dev": [row("shared", "rare")]}
    options = {"model": "cnn", "tokenizer": "raw", "max_steps": 30, "dropout": 0.0}
    trained = wenxin_x.train(data, task="spans", output=tmp_path / "run", **quick, **options)
    [prediction] = wenxin_x.load(trained.path, backend=quick["backend"]).predict(["IL2 acts in yeast"])

    assert [(each["text"], each["label"]) for each in prediction["entities"]] == [
        ("IL2", "gene"),
        ("IL2", "protein"),
        ("yeast", "cell"),
    ]
    assert trained.metrics["fitted"]["entity_threshold"] <= prediction["entities"][2]["score"] < 0.5


@pytest.mark.parametrize(("mistakes", "threshold"), [(1, 0.5), (10, 0.65)])
def test_the_entity_threshold_moves_only_for_more_than_chance(mistakes, threshold):
    def entity(start, score):
        return {"start": start, "end": start + 1, "label": "X", "text": "a", "score": score}

    [example] = dataset_class("spans")([{"text": "a a", "entities": [entity(0, 1)]}])._sources()["train"]
    drafts = [
        (example, {"entities": [entity(0, 0.99), *[entity(2, 0.62)] * (row < mistakes)]})
        for row in range(100)
    ]
    task = TaskInfo(name="spans", family="spans", metrics=("f1",))
    assert family_named("spans").fit(task, ["X"], drafts)["entity_threshold"] == threshold


def test_a_users_loss_is_given_each_table_of_decisions(run, recipe, tmp_path):
    def doubled(ops, logits, batch):
        return ops.apply("softplus", logits * ops.from_numpy(1 - 2 * batch.rows["targets"])) * 2.0

    own = wenxin_x.train("sample", output=tmp_path / "run", loss=doubled, **recipe | {"max_steps": 1})
    usual, ours = (read_lines(each.path / "steps.jsonl")[0]["loss"] for each in (run, own))
    assert ours == pytest.approx(2 * usual, rel=1e-4)


def test_data_with_no_relation_is_refused(quick, tmp_path):
    rows = [{"text": "Ann sang", "entities": [{"start": 0, "end": 3, "label": "PER"}], "relations": []}]
    with pytest.raises(wenxin_x.DataError, match=r"(?s)has a relation.*--task spans"):
        wenxin_x.train(rows, task="relations", model="cnn", tokenizer="raw", output=tmp_path / "run", **quick)


@pytest.mark.paddle
@pytest.mark.parametrize("format", ["onnx", "paddle"])
def test_an_export_keeps_the_thresholds_and_the_answers(run, model, tmp_path, format):
    exported = wenxin_x.load(wenxin_x.export(run.path, format=format, output=tmp_path / "export").path)
    texts = [SENTENCE, "", f"{SENTENCE} " * 3]
    assert exported.predict(texts) == approximately(model.predict(texts))
    result = exported.evaluate("sample")
    assert result.fitted == run.metrics["fitted"]
    assert result.metrics == pytest.approx(run.metrics["dev"], abs=1e-3)


def test_a_model_of_the_first_format_predicts_as_it_did(backend_name):
    stored = Path(__file__).with_name("version1")
    expected = json.loads((stored / "expected.json").read_bytes())
    model = wenxin_x.load(stored / "model", backend=backend_name)
    assert model.predict(expected["texts"]) == approximately(expected["predictions"])
    assert (
        model.evaluate([{"text": SENTENCE, "triples": list(map(list, TRIPLES))}]).fitted == expected["fitted"]
    )
