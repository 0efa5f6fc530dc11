"""DuReader 2.0: passages chosen without the answer, yes-or-no questions, and its own scores."""

import json
import random
import signal
from pathlib import Path

import pytest
from nltk.translate.bleu_score import corpus_bleu

import wenxin_x
from tests.files.reading import json_lines, rows, sources
from tests.metrics.scoring import scored
from tests.support import read_lines
from tests.training.tiny_models import tiny_encoder
from wenxin_x import DataError, WenxinXWarning
from wenxin_x.data.audit import audit
from wenxin_x.data.examples import Answer
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.dataset.reading_comprehension import DuReaderDataset
from wenxin_x.families.reading.yes_no import CHOICES

GOLD = "answers yesno_answers entity_answers answer_docs answer_spans fake_answers match_scores"
GOLD_FIELDS = {*GOLD.split(), "segmented_answers", "is_selected", "most_related_para"}
pytestmark = pytest.mark.filterwarnings("ignore:.*(the official one has|There is no dev file)")

EVIDENCE = {"Yes": "y ", "No": "n ", "Depends": "d "}


def write(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json_lines(*records), encoding="utf-8")
    return path


def without_gold(value):
    if isinstance(value, dict):
        return {key: without_gold(item) for key, item in value.items() if key not in GOLD_FIELDS}
    return list(map(without_gold, value)) if isinstance(value, list) else value


def questions(count, seed=0):
    """The answer is in either document. In every second question, its letter gives the verdict."""
    draw = random.Random(seed)
    for number in range(count):
        verdict = draw.choice(list(EVIDENCE))
        answer = f"< {EVIDENCE[verdict] * 2}>"
        documents = [
            {"is_selected": True, "paragraphs": [f"{'a ' * draw.randint(1, 3)}{answer} b"]},
            {"is_selected": False, "paragraphs": ["b a"]},
        ]
        record = {"question_id": number, "question": answer, "question_type": "ENTITY", "answers": [answer]}
        if number % 2:
            record |= {"question_type": "YES_NO", "yesno_answers": [verdict]}
        yield record | {"documents": draw.sample(documents, 2)}


def test_no_gold_field_decides_a_real_passage(real_data, tmp_path):
    records = list(map(json.loads, (real_data / "dureader" / "search.dev.json").read_bytes().splitlines()))
    blind = write(tmp_path / "search.test.json", map(without_gold, records))
    inputs = {row.id: row.text for row in read_inputs(blind, DuReaderDataset()._task_info())}
    assert len(inputs) == 100
    assert inputs == {row.id: row.text for row in rows("dureader", tmp_path, "test")}
    dev = [row for row in rows("dureader", real_data / "dureader", "dev") if hasattr(row, "text")]
    assert [row.text for row in dev] == [inputs[row.id] for row in dev]


def test_the_question_chooses_the_paragraphs_and_the_documents(tmp_path):
    filler = [f"第{number}段。" + "无关的话" * 100 for number in range(6)]
    wanted = {"is_selected": False, "paragraphs": [*filler, "煮饭要先洗米。", *filler]}
    others = [{"is_selected": True, "most_related_para": 0, "paragraphs": [each]} for each in "甲乙丙丁戊"]
    record = {"question": "怎么煮饭", "documents": [*others, wanted], "answers": ["戊"], "answer_docs": [4]}
    path = write(tmp_path / "search.train.json", [record])
    (trained,), (dev,) = sources("dureader", path, dev=path).values()
    assert trained.text == "甲\n乙\n丙\n丁\n戊"
    assert dev.text.startswith("甲\n乙\n丙\n丁\n第")
    assert "煮饭要先洗米。" in dev.text
    assert len(dev.text) < 1500


def test_questions_that_are_held_out_of_train_see_all_their_documents(tmp_path):
    path = write(tmp_path / "search.train.json", questions(20))
    assert all(row.text.count("b") == 2 for row in rows("dureader", path))
    assert all(row.text.count("b") == 1 for row in rows("dureader", path, dev_fraction=0))
    with pytest.warns(WenxinXWarning, match="scores are too high"):
        DuReaderDataset(path, "raw")()


def test_a_verdict_is_learnt_even_with_no_span(tmp_path):
    record = list(questions(2))[1] | {
        "answers": ["不行", "难说", "不能"],
        "yesno_answers": ["No", "Depends", "No"],
    }
    splits = DuReaderDataset(write(tmp_path / "search.train.json", [record]), "raw", dev_fraction=0)()
    [(_, found)] = splits._prepared.splits["train"].chunks()
    assert found["token_start"].row(0)[found["start_position"][0]] == CHOICES.index("否")
    assert found["start_position"][1] == 0


def test_free_dev_answers_are_counted_and_are_no_finding(tmp_path):
    write(tmp_path / "search.train.json", questions(2))
    write(
        tmp_path / "search.dev.json", [next(questions(1)) | {"question": "q", "answers": ["its own words"]}]
    )
    found = audit(DuReaderDataset(tmp_path, "raw")()._prepared)
    assert (found["splits"]["dev"]["unreachable_answers"], found["findings"]) == (1, [])


@pytest.mark.parametrize("documents", [None, ["a"], [{"paragraphs": "a"}], [{"paragraphs": [1]}], [{}]])
def test_another_shape_is_named(tmp_path, documents):
    path = write(tmp_path / "in.json", [*questions(1), {"question": "q", "documents": documents}])
    with pytest.raises(DataError, match=r"in.json:2: not in DuReader's layout.\nFix: "):
        list(read_inputs(path, DuReaderDataset()._task_info()))


def scores(references, answers):
    targets = [tuple(Answer(text, -1) for text in each) for each in references]
    return scored(
        "reading", targets, [{"answer": each} for each in answers], answer_scoring="dureader"
    ).result()


def test_the_scores_equal_those_of_the_code_that_dureaders_script_calls():
    """The figures are pycocoevalcap 1.2's, on the characters with spaces between them."""
    references = [["先洗米，然后 加水煮熟", "洗米再煮"], ["Wi-Fi 6 更快"], ["不可以。"]]
    found = scores(references, ["洗米然后加水煮", "wi-Fi 6更快一些", ""])
    assert (found["bleu_4"], found["rouge_l"]) == pytest.approx((0.6709983234, 0.5430989119))


def test_bleu_equals_nltks():
    draw = random.Random(0)
    texts = ["".join(draw.choices("明天下雨。", k=draw.randint(4, 30))) for _ in range(120)]
    references, answers = list(zip(texts[:40], texts[40:80], strict=True)), [each[:12] for each in texts[80:]]
    assert scores(references, answers)["bleu_4"] == pytest.approx(corpus_bleu(references, answers))


@pytest.mark.paddle
def test_a_model_answers_a_test_file_with_spans_and_verdicts(tmp_path):
    records = list(questions(12, seed=1))
    write(tmp_path / "data" / "search.train.json", questions(48))
    write(tmp_path / "data" / "search.dev.json", records)
    test = write(tmp_path / "data" / "search.test.json", map(without_gold, records))
    recipe = {
        "epochs": 20,
        "learning_rate": 5e-3,
        "dropout": 0.0,
        "metric": "yes_no_accuracy",
        "eval_every": 500,
    }
    bert = tiny_encoder(tmp_path / "bert")
    run = wenxin_x.train(test.parent, task="dureader", model=bert, output=tmp_path / "run", **recipe)
    model = wenxin_x.load(run.path)
    assert set(model.evaluate().metrics.values()) == {1}

    model.predict_file(test, tmp_path / "found.jsonl")
    found = read_lines(tmp_path / "found.jsonl")
    assert [(each["id"], [each["answer"]], each.get("yes_no")) for each in found] == [
        (each["question_id"], each["answers"], each.get("yesno_answers", [None])[0]) for each in records
    ]
    assert model.predict(records) == found
    with pytest.raises(DataError, match=r"all 12 row\(s\) were dropped, as faulty or as having no answer"):
        model.evaluate(test)
    assert model._predictor.decoding.max_answer_tokens == 200
    assert wenxin_x.load(run.path, max_answer_tokens=30)._predictor.decoding.max_answer_tokens == 30


class AsReleased(DuReaderDataset):
    name, metrics, answer_scoring = "dureader", ("f1", "exact_match"), "dureader_robust"


def test_a_released_model_gets_the_passages_that_it_knows(tmp_path):
    path = write(tmp_path / "in.json", questions(2))
    passages = [
        "\n".join(each["paragraphs"])
        for row in questions(2)
        for each in row["documents"]
        if each["is_selected"]
    ]
    assert [row.text for row in read_inputs(path, AsReleased()._task_info())] == passages


class Interrupting(wenxin_x.Callback):
    def on_step(self, event):
        if event.step == 1:
            signal.raise_signal(signal.SIGINT)


@pytest.mark.paddle
def test_a_run_on_the_released_reading_resumes_and_a_new_run_reads_again(tmp_path, bert):
    for split in ("train", "dev"):
        folder = write(tmp_path / "data" / f"search.{split}.json", questions(4)).parent
    earlier = AsReleased(folder, bert, max_length=512, truncation_strategy=True)
    recipe = {"model": bert, "max_steps": 2, "output": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        wenxin_x.train(earlier, callbacks=[Interrupting()], **recipe)
    assert DuReaderDataset(folder, bert, max_length=512)().key != earlier().key
    with pytest.warns(WenxinXWarning, match="began with an earlier release"):
        run = wenxin_x.train(folder, task="dureader", resume=True, **recipe)
    assert list(run.metrics["dev"]) == ["f1", "exact_match"]
    assert json.loads(Path(run.path, "run.json").read_bytes())["data"]["key"] == earlier().key
