"""A server answers as `predict` and `search` do, for every kind of model."""

import json
import tomllib

import pytest

import wenxin_x
from tests.extending.conftest import EXAMPLES
from tests.serving.servers import (
    CALIBRATED,
    ONNX_TAGGER,
    RECORDED,
    RELATIONS,
    RELEASED,
    TESTS,
    VECTORS,
    Pauses,
    error_of,
    nearly,
    serving,
)
from tests.training.tiny_models import tiny_encoder
from wenxin_x.inference.predictor import Predictor

TEXTS = ["Anna Chen runs the Bank of Paris.", "", {"id": 7, "text": "😀 我在上海"}, "Tokyo " * 300]
PAIRS = [["a b", "c"], {"id": "x", "text": "d", "text_pair": "e f"}]


def check_answers(clients, path, inputs, **options):
    model = wenxin_x.load(path, **options)
    with serving(path, **options) as server:
        assert server.predict(inputs) == nearly(model.predict(inputs))
        apart = clients.map(server.predict, [[each] for each in inputs])
        assert list(apart) == nearly([model.predict([each]) for each in inputs])
        assert server.predict([]) == []


@pytest.mark.parametrize(
    ("path", "inputs"),
    [
        pytest.param(ONNX_TAGGER, TEXTS, id="onnx"),
        pytest.param(TESTS / "exporting/int8_version1/onnx", TEXTS, id="onnx-int8"),
        pytest.param(RELATIONS, TEXTS, id="relations", marks=pytest.mark.backend),
        *(
            pytest.param(path, inputs, id=path.name, marks=pytest.mark.paddle)
            for path, inputs in [
                *(
                    (RELEASED / name, RECORDED[name]["inputs"])
                    for name in ("multilabel", "regression", "towers", "reading", "t5")
                ),
                (VECTORS, [*TEXTS, *PAIRS]),
                (TESTS / "exporting/version1/paddle", ["two red dogs", "three cats sleep"]),
                (TESTS / "wenxin/infilling_version1", PAIRS),
            ]
        ),
    ],
)
def test_the_answers_are_those_of_predict(clients, backend_name, path, inputs):
    check_answers(clients, path, inputs, backend=backend_name)


@pytest.mark.backend
def test_a_calibrated_model_says_whether_it_is_confident(backend_name):
    expected = json.loads((CALIBRATED.parent / "expected.json").read_bytes())
    assert {each["confident"] for each in expected.values()} == {True, False}
    with serving(CALIBRATED, backend=backend_name) as server:
        assert server.predict([*expected]) == nearly([*expected.values()])


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore:This cpu has no instructions", "ignore:This model's layers are so small")
def test_an_answer_in_int8_does_not_depend_on_its_batch(clients, monkeypatch):
    path, requests = TESTS / "exporting/version1/hf", [[each] for each in TEXTS]
    expected = list(map(wenxin_x.load(path, precision="int8").predict, requests))
    assert expected != nearly(list(map(wenxin_x.load(path).predict, requests)))
    with serving(path, precision="int8") as server:
        batches = Pauses(monkeypatch, Predictor, "run")
        answers = clients.map(server.predict, requests)
        server.await_queue(len(requests))
        batches.allow()
        assert list(answers) == nearly(expected)
    assert len(batches.calls) < len(requests)


@pytest.mark.paddle
def test_a_plug_ins_family_is_served(clients, tmp_path, monkeypatch):
    source = EXAMPLES / "multiple_choice"
    [(group, entries)] = tomllib.loads((source / "pyproject.toml").read_text())["project"][
        "entry-points"
    ].items()
    (record := tmp_path / "choice-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: choice\nVersion: 1\n")
    (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *map("=".join, entries.items())]))
    for folder in (source, tmp_path):
        monkeypatch.syspath_prepend(folder)
    rows = [{"question": f"Which is {n}", "choices": ["a", "b", str(n)], "answer": str(n)} for n in range(20)]
    how = {"task": "multiple-choice", "model": "bow", "tokenizer": "raw", "max_steps": 1, "progress": False}
    check_answers(clients, wenxin_x.train(rows, output=tmp_path / "run", **how).path, rows[:3])


@pytest.mark.paddle
def test_a_lone_text_is_not_read_as_a_pair_because_of_its_neighbours(clients, tmp_path, monkeypatch):
    path = tiny_encoder(tmp_path, labels=("a", "b", "c"), architectures=["BertForSequenceClassification"])
    requests = [["first"], ["good film"], [["good", "film"]], ["good film", ["bad", "meal"]], ["bad"]]
    model = wenxin_x.load(path, top_k=2)
    expected = list(map(model.predict, requests))
    assert expected[1][0] != nearly(expected[3][0])
    with serving(path, top_k=2) as server:
        rows = [{"remark": "good film", "text": "other"}]
        assert server.predict(rows, text="remark") == nearly(expected[1])
        batches = Pauses(monkeypatch, Predictor, "run")
        answers = clients.map(server.predict, requests)
        server.await_queue(len(requests))
        batches.allow()
        assert list(answers) == nearly(expected)


@pytest.mark.paddle
def test_searches_are_those_of_search(tmp_path):
    corpus = tmp_path / "faq.csv"
    corpus.write_text("id,body\nq1,Anna was in Paris\nq2,David met Maria\nq3,Monday in Tokyo\n")
    model, queries = wenxin_x.load(VECTORS), [{"id": 1, "text": "Who was in Tokyo?"}, {"id": 2, "text": " "}]
    with serving(VECTORS, corpus=corpus, top_k=2) as server:
        found = server.post("/search", json={"query": "Paris"}).json()
        assert len(found["hits"]) == 2
        assert found == nearly(model.search("Paris", corpus, top_k=2))
        found = server.post("/search", json={"queries": queries, "top_k": 3}).json()
        assert found == {"results": nearly(model.search(queries, corpus, top_k=3))}
        for bad in ({}, {"query": "a", "queries": []}, {"query": "a", "top_k": 10**9}, {"queries": [3]}):
            error_of(server.post("/search", json=bad), 400)
