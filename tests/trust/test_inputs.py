"""`predict` and the server take rows as the training data had them."""

import pytest

import wenxin_x
from tests.trust.tickets import tickets, train

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore:There is no dev file")]


@pytest.mark.parametrize("columns", [{"text": "body"}, {"text": "question", "text_pair": "reply"}])
def test_an_input_may_name_its_texts_as_the_training_file_did(tmp_path, columns):
    rows = [
        dict(zip(columns.values(), row["text"].split(" ", 1), strict=False), label=row["label"])
        for row in tickets(40)
    ]
    task = "pair" if "text_pair" in columns else "classification"
    model = wenxin_x.load(train(rows, tmp_path / "run", task, **columns))
    usual = [{role: row[name] for role, name in columns.items()} for row in rows]
    assert model.predict(rows) == model.predict(usual)


def test_a_tagger_takes_the_lists_of_words_that_it_was_trained_on(sample_run):
    rows = [{"id": 7, "tokens": ["Ann", "left", "New York"]}, {"id": 8, "tokens": []}]
    answers = wenxin_x.load(sample_run("tagging")).predict(rows)
    assert [{"id": each["id"], "tokens": each["words"]} for each in answers] == rows
