"""What an embedding run learns from, and that the way it is computed changes nothing."""

import json
import shutil

import numpy as np
import pytest
from scipy.special import logsumexp

import wenxin_x
from tests.support import read_lines
from wenxin_x.training.stepper import Stepper

pytestmark = pytest.mark.backend

PAIRS = [("Anna", "film"), ("David", "meal"), ("Maria", "room was bad"), ("Peter", "book"), ("Laura", "day")]


@pytest.fixture
def train(backend_name, bert, tmp_path):
    """Return a run, and the loss of each of its steps."""

    def run(rows, columns=("query", "answer", "negative"), name="run", **options):
        data = [dict(zip(columns, row, strict=False)) for row in rows]
        usual = {
            "max_steps": 1,
            "dropout": 0.0,
            "dev_fraction": 0,
            "backend": backend_name,
            "progress": False,
        }
        done = wenxin_x.train(data, task="embedding", model=bert, output=tmp_path / name, **usual | options)
        return done, [line["loss"] for line in read_lines(done.path / "steps.jsonl")]

    return run


@pytest.fixture(scope="module")
def cosines(backend_name, bert):
    model = wenxin_x.load(bert, backend=backend_name)

    def between(query, texts):
        first, *others = (each / np.linalg.norm(each) for each in model.embed([query, *texts]))
        return np.array(others) @ first

    return between


def loss_of(cosines, *choices):
    """Each choice is a query, its answer, and its negatives."""
    scores = [20 * cosines(query, texts) for query, *texts in choices]
    return pytest.approx(np.mean([logsumexp(each) - each[0] for each in scores]), abs=1e-4)


def test_no_duplicate_and_no_other_right_answer_is_a_negative(train, cosines):
    rows = [
        ("Anna", "film", "day"),
        ("Anna", "meal", "day"),
        ("David", "film", "meal"),
        ("Peter", "book", "Anna"),
    ]
    assert train(rows)[1] == [
        loss_of(
            cosines,
            ("Anna", "film", "book", "day"),
            ("Anna", "meal", "book", "day"),
            ("David", "film", "meal", "book", "day", "Anna"),
            ("Peter", "book", "film", "meal", "day", "Anna"),
        )
    ]


@pytest.mark.paddle
def test_evaluate_puts_the_given_prompts_before_the_texts(bert):
    def scores(query="", answer="", **prompts):
        rows = [{"query": query + asked, "answer": answer + found} for asked, found in PAIRS]
        return model.evaluate(rows, **prompts).metrics

    model = wenxin_x.load(bert)
    prompts = {"query_prompt": "the film was good ", "document_prompt": "bad day "}
    assert scores(**prompts) == scores(*prompts.values()) != scores()


def test_nor_is_a_right_answer_that_only_a_row_outside_the_batch_names(train):
    rows = [(query, answer) for query in ("Anna", "David", "Maria") for answer in ("film", "meal", "room")]
    assert train(rows, batch_size=3, max_steps=3)[1] == [0, 0, 0]


def test_a_labelled_text_is_drawn_to_its_own_label_alone(train, cosines):
    rows = [("film", "a"), ("meal", "a"), ("room", "b"), ("book", "b")]
    first, second = ("film", "meal"), ("room", "book")
    choices = [
        (*own[::turn], *other) for own, other in ((first, second), (second, first)) for turn in (1, -1)
    ]
    assert train(rows, ("text", "label"))[1] == [loss_of(cosines, *choices)]


def test_mining_adds_the_starting_models_nearest_wrong_answers(train, cosines):
    rows = [*PAIRS, ("Anna", "book")]
    answers = {answer for _, answer in rows}
    expected = []
    for query, answer in rows:
        wrong = sorted(answers - {each for asked, each in rows if asked == query})
        nearest = np.take(wrong, np.argsort(-cosines(query, wrong))[:2])
        scores = 20 * cosines(query, [answer, *nearest])
        expected.append(logsumexp(scores) - scores[0])
    _, losses = train(rows, batch_size=1, max_steps=6, hard_negatives=2, learning_rate=1e-12)
    assert sorted(losses) == pytest.approx(sorted(expected), abs=1e-4)


def test_accumulation_gives_the_gradient_of_the_whole_batch(train, monkeypatch):
    gradients = []
    monkeypatch.setattr(Stepper, "_update", lambda self, *_: gradients.append(self.session.gradients()))
    losses = [train(PAIRS, name=f"run{parts}", accumulate=parts)[1] for parts in (1, 4)]
    assert losses[1] == pytest.approx(losses[0], abs=1e-5)
    assert max(np.abs(each).max() for each in gradients[0].values()) > 0.1
    for name, whole in gradients[0].items():
        np.testing.assert_allclose(gradients[1][name], whole, atol=2e-5, err_msg=name)


def test_with_dropout_every_part_sees_the_same_vectors(train, monkeypatch):
    values, backward = [], Stepper._backward
    monkeypatch.setattr(
        Stepper, "_backward", lambda *given: values.append(float(backward(*given))) or values[-1]
    )
    train(PAIRS, accumulate=3, dropout=0.3)
    assert values == pytest.approx([values[0]] * 3, abs=1e-5)


def test_a_resumed_run_mines_the_same_negatives_and_keeps_its_first_score(train, tmp_path):
    dev = [{"query": query, "answer": answer} for query, answer in PAIRS]
    options = {"max_steps": 4, "batch_size": 2, "hard_negatives": 1, "learning_rate": 1e-2, "dropout": 0.1}
    options |= {"dev": dev, "save_every": 2, "accumulate": 2}
    whole, losses = train(PAIRS, **options)
    stopped = shutil.copytree(whole.path, tmp_path / "stopped")
    (stopped / "metrics.json").unlink()
    shutil.rmtree(stopped / "checkpoints/step-4")
    resumed, again = train(PAIRS, name="stopped", resume=True, **options)
    assert again == pytest.approx(losses, abs=1e-5)
    assert [each["step"] for each in resumed.metrics["evaluations"]] == [0, 3, 4]
    assert resumed.metrics["before"] == whole.metrics["evaluations"][0]["metrics"]
    assert json.loads((stopped / "run.json").read_bytes())["settings"]["hard_negatives"] == 1


@pytest.mark.parametrize(
    ("rows", "columns", "cause"),
    [
        ([("a", "x"), ("b", "x")], ("query", "answer"), "same second text"),
        ([("a", "x"), ("b", "y")], ("text", "label"), "no two texts share a label"),
        ([("a", "x", 0), ("b", "y", 0)], ("query", "answer", "label"), "do not match"),
    ],
)
def test_data_that_can_teach_nothing_is_refused(train, rows, columns, cause):
    with pytest.raises(wenxin_x.DataError, match=f"(?s){cause}.*Fix:"):
        train(rows, columns)
