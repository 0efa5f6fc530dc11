"""Every network learns its sample, is saved, loads again and predicts."""

import random

import pytest

from tests.support import TINY_BERT, read_lines

pytestmark = pytest.mark.backend

PRAISE, COMPLAINT = "The film was really great.", "The meal was very bad."
PASSAGE = "It was held in Paris. The day was Monday. The show was quite dull. Anna Smith gave a talk."
# For each family: the metric and what it must reach, then an input and a part of its prediction.
EXPECTED = {
    "classification": ("accuracy", 0.95, COMPLAINT, {"label": "negative"}),
    "multilabel": ("macro_f1", 0.9, "Anna wrote about jazz and soup.", {"labels": ["food", "music"]}),
    "pair": ("accuracy", 0.7, (PRAISE, COMPLAINT), {"label": "0"}),
    "regression": ("pearson", 0.9, (PRAISE, COMPLAINT), {"score": pytest.approx(3, abs=1)}),
    "tagging": (
        "f1",
        0.9,
        "In New York we met Anna.",
        {"tags": ["O", "B-LOC", "I-LOC", "O", "O", "B-PER", "O"]},
    ),
    "reading": (
        "exact_match",
        0.8,
        (PASSAGE, "Where was the talk?"),
        {"answer": "Paris", "start": 15, "end": 20},
    ),
    "generation": ("bleu", 80, "two red cats play here", {"output": "zwei rote Katzen spielen hier"}),
}
NETWORKS = [
    *(("classification", model, {}) for model in ("bert", "bow", "cnn", "lstm")),
    ("classification", "bow", {"class_weights": "balanced"}),
    ("multilabel", TINY_BERT, {"learning_rate": 2e-3}),
    ("multilabel", "cnn", {}),
    ("pair", "bert", {"max_steps": 150, "dropout": 0.0}),
    ("pair", "bert", {"separate_pair": True}),
    ("pair", "bow", {}),
    ("regression", "bert", {"max_steps": 250, "dropout": 0.0}),
    ("regression", "cnn", {}),
    ("tagging", "bert", {}),
    ("tagging", "bert", {"crf": True}),
    ("tagging", "bilstm-crf", {}),
    ("reading", "bert", {"max_steps": 200}),
    ("generation", "seq2seq", {}),
    ("generation", "t5", {"max_steps": 120, "learning_rate": 1e-2, "dropout": 0.0}),
]


@pytest.mark.parametrize(("family", "model", "options"), NETWORKS, ids=str)
def test_a_network_learns_its_sample(train, load, request, family, model, options):
    metric, least, example, expected = EXPECTED[family]
    if model in ("bert", "t5"):
        model = request.getfixturevalue(model)
    settings = {"max_steps": 60, "eval_every": 1000, "learning_rate": 5e-3, "batch_size": 16} | options
    run = train(family, model, **settings)

    assert run.metrics["dev"][metric] >= least
    assert "generated sample" in run.metrics["data"]
    assert [line["step"] for line in read_lines(run.path / "steps.jsonl")] == list(
        range(1, settings["max_steps"] + 1)
    )
    loaded = load(run.path)
    assert loaded.evaluate().metrics == pytest.approx(run.metrics["dev"])
    [prediction] = loaded.predict([example])
    assert {key: prediction[key] for key in expected} == expected
    if family == "generation":
        assert load(run.path, beams=3).predict([example]) == [prediction]


@pytest.mark.parametrize("labelled_dev", [False, True])
def test_towers_learn_to_rank_from_triples(train, load, tmp_path, labelled_dev):
    draw = random.Random(0)
    topics = [[f"{topic}{number}" for number in range(6)] for topic in "abcde"]
    triples = []
    for _ in range(400):
        own, other = draw.sample(topics, 2)
        triples.append([" ".join(draw.sample(words, 2)) for words in (own, own, other)])
    data = tmp_path / "data"
    data.mkdir()
    (data / "train.tsv").write_text(
        "query\tpositive\tunrelated\n" + "".join("\t".join(row) + "\n" for row in triples[50:])
    )
    if labelled_dev:
        pairs = "".join(
            f"{query}\t{better}\t1\n{query}\t{worse}\t0\n" for query, better, worse in triples[:50]
        )
        (data / "dev.tsv").write_text("text_a\ttext_b\tlabel\n" + pairs)

    run = train("pair", "bow", data, max_steps=60, learning_rate=5e-3, dropout=0.0, text_negative="unrelated")
    assert run.metrics["dev"]["auc"] > 0.95
    near, far = load(run.path).predict([("a1 a2", "a3 a4"), ("a1 a2", "c3 c4")])
    assert near["scores"]["1"] > far["scores"]["1"]


def test_a_reader_trained_on_unanswerable_questions_may_decline(train, load, bert):
    rows = []
    for name in ("Anna", "David", "Maria", "Peter") * 10:
        passage = f"{name} gave a talk."
        rows.append(
            {"context": passage, "question": "Who spoke?", "answers": [{"text": name, "answer_start": 0}]}
        )
        rows.append({"context": passage, "question": "When was it?", "answers": []})
    run = train("reading", bert, {"train": rows, "dev": rows[:8]}, max_steps=60, learning_rate=5e-3)

    questions = [
        {"context": "Maria gave a talk.", "question": text} for text in ("Who spoke?", "When was it?")
    ]
    assert [each["answer"] for each in load(run.path).predict(questions)] == ["Maria", ""]
    assert [bool(each["answer"]) for each in load(run.path, no_answer=False).predict(questions)] == [True] * 2
