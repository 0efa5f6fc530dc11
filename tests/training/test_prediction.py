"""Prediction and evaluation of a saved model."""

import json

import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

import wenxin_x
from tests.support import TINY_BERT, cli, cli_json, read_lines, with_peak_memory
from tests.training.tiny_models import tiny_encoder
from wenxin_x.families.reading.network import SpanFinder

pytestmark = pytest.mark.backend


@pytest.fixture(scope="module")
def reviews(backend_name, bert, tmp_path_factory):
    options = {
        "task": "classification",
        "model": bert,
        "max_steps": 60,
        "learning_rate": 5e-3,
        "max_length": 24,
    }
    return wenxin_x.train(
        "sample", backend=backend_name, output=tmp_path_factory.mktemp("run"), **options
    ).path


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("reader"), architectures=["BertForQuestionAnswering"])


def test_predictions_on_real_cola_reproduce_the_dev_score(backend_name, real_data, tmp_path):
    run, backend = tmp_path / "run", ("--backend", backend_name)
    options = [
        "--model",
        TINY_BERT,
        "--max-steps",
        60,
        "--learning-rate",
        1e-3,
        "--class-weights",
        "balanced",
    ]
    score = cli_json(
        "train", "--task", "cola", "--data", real_data / "cola", *options, *backend, "--output", run
    )
    rows = [line.split("\t") for line in (real_data / "cola/dev.tsv").read_text("utf-8").split("\n")]
    (tmp_path / "plain.txt").write_text("".join(row[3] + "\n" for row in rows), "utf-8")

    for source in (real_data / "cola/dev.tsv", tmp_path / "plain.txt"):
        output = tmp_path / f"{source.stem}.jsonl"
        assert cli_json("predict", run, "--input", source, "--output", output, *backend)["examples"] == 1043
        labels = [line["label"] for line in read_lines(output)]
        assert set(labels) == {"0", "1"}
        assert matthews_corrcoef([row[1] for row in rows], labels) == pytest.approx(score["dev"]["mcc"])
    whole_file = cli_json("evaluate", run, "--data", real_data / "cola/dev.tsv", *backend)
    assert (whole_file["examples"], whole_file["metrics"]) == (1043, pytest.approx(score["dev"]))


def test_each_input_gets_one_line_in_order_with_its_id(load, reviews, tmp_path):
    texts = ["The film was very good.", "", "\u3000", "The room was very bad. " * 20, "a\u2028b"]
    rows = [{"id": f"00{number}\u2028", "text": text} for number, text in enumerate(texts)]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    counts = load(reviews).predict_file(tmp_path / "in.jsonl", tmp_path / "out.jsonl")

    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    assert counts == {"examples": 5, "empty": 2, "truncated": 1}
    assert [line["id"] for line in lines] == [row["id"] for row in rows]
    assert [line.get("empty", False) for line in lines] == [False, True, True, False, False]
    assert (lines[0]["label"], lines[3]["label"], lines[3]["truncated"]) == ("positive", "negative", True)


def test_no_result_depends_on_batch_neighbours(load, reviews):
    texts = ["good", "The meal was really awful and very dull.", "We went on Friday."]
    model = load(reviews)
    for text, together in zip(texts, model.predict(texts), strict=True):
        assert model.predict([text])[0]["scores"] == pytest.approx(together["scores"], abs=1e-6)


@pytest.mark.parametrize("inputs", ["one text", [("two", "texts")], [None], [{"sentence": "good"}]], ids=str)
def test_inputs_of_the_wrong_shape_are_refused(load, reviews, inputs):
    with pytest.raises(wenxin_x.DataError, match="Fix:"):
        load(reviews).predict(inputs)


def test_a_failed_prediction_leaves_no_file(load, reviews, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "good"}\n' * 1500 + "{broken\n")
    with pytest.raises(wenxin_x.DataError, match=r"in\.jsonl:1501"):
        load(reviews).predict_file(tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


def test_entities_are_offsets_into_the_original_text_at_any_length(train, load, bert):
    run = train(
        "tagging", bert, max_steps=150, learning_rate=5e-3, max_length=8, doc_stride=2, eval_every=150
    )
    text = "😀\u200b  " + "Maria  flew to\tTokyo on Monday. " * 30
    [prediction] = load(run.path).predict([text])
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in prediction["entities"])
    cities = [entity["start"] for entity in prediction["entities"] if entity["label"] == "LOC"]
    assert cities[-30:] == [place for place in range(len(text)) if text.startswith("Tokyo", place)]
    assert len(prediction["tags"]) == len(prediction["words"])


def test_the_batch_size_bounds_the_windows_of_a_huge_passage(load, reader, monkeypatch):
    sizes, logits = [], SpanFinder.logits
    monkeypatch.setattr(SpanFinder, "logits", lambda *call: sizes.append(len(call[2])) or logits(*call))
    passage = "The talk was held in Berlin on Thursday. " * 5000
    [prediction] = load(reader, batch_size=8, max_length=128, doc_stride=90).predict([(passage, "Where?")])
    assert (max(sizes), sum(sizes) > 400) == (8, True)
    assert passage[prediction["start"] : prediction["end"]] == prediction["answer"] != ""


def test_python_memory_does_not_grow_with_the_number_of_inputs(load, reader, tmp_path):
    model = load(reader)

    def peak(questions):
        line = json.dumps({"context": "It was held in Paris.", "question": "Where?"})
        (tmp_path / "in.jsonl").write_text(f"{line}\n" * questions)
        files = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
        counts, most = with_peak_memory(model.predict_file, *files, overwrite=True)
        assert counts["examples"] == questions
        return most

    peak(10)  # imports
    assert peak(6200) < 1.2 * peak(2100)


def test_a_foreign_models_labels_match_by_name_or_by_a_given_map(backend_name, tmp_path):
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\n" + "good\t1\n" * 3 + "good\t0\n")

    def evaluate(labels, *options):
        folder = tiny_encoder(
            tmp_path / labels[0], labels=labels, architectures=["BertForSequenceClassification"]
        )
        return cli(
            "evaluate",
            folder,
            "--task",
            "sst2",
            "--data",
            tmp_path / "dev.tsv",
            "--backend",
            backend_name,
            "--json",
            *options,
        )

    def accuracy(*arguments):
        return json.loads(evaluate(*arguments).stdout)["metrics"]["accuracy"]

    usual, swapped = accuracy(["NEGATIVE", "POSITIVE"]), accuracy(["Positive", "Negative"])
    assert sorted([usual, swapped]) == [0.25, 0.75]
    unnamed = evaluate(["LABEL_0", "LABEL_1"])
    assert (unnamed.exit_code, "--label-map" in unnamed.stderr) == (2, True)
    assert accuracy(["LABEL_0", "LABEL_1"], "--label-map", "LABEL_0=1,LABEL_1=0") == swapped


def test_a_data_frame_is_scored_but_never_taken_for_its_column_names(load, reviews):
    frame = pd.DataFrame({"text": ["The film was very good.", "The room was very bad."]})
    model = load(reviews)
    assert model.evaluate(frame.assign(label=["positive", "negative"])).examples == 2
    assert model.predict(frame) == model.predict(frame.to_dict("records")) == model.predict(frame["text"])


@pytest.mark.filterwarnings("ignore:.*the official one has")
def test_a_built_in_set_is_scored_on_the_columns_that_training_chose(train, load, tmp_path):
    for split in ("train", "val"):
        (tmp_path / f"{split}.en").write_text("a red dog runs\nthe cat sleeps\n" * 2)
        (tmp_path / f"{split}.de").write_text("ein roter Hund rennt\ndie Katze schlummert\n" * 2)
    run = train("multi30k", "seq2seq", tmp_path, text="de", label="en", max_steps=3, max_length=8)
    model = load(run.path)
    for task in (None, "multi30k"):
        assert model.evaluate(tmp_path, task=task).metrics == pytest.approx(run.metrics["dev"], abs=1e-5)


def test_only_a_ranking_model_is_scored_on_triples(train, load):
    model = load(train("pair", "bow", max_steps=1).path)
    with pytest.raises(wenxin_x.DataError, match="has no label"):
        model.evaluate([{"query": "a cat", "positive": "the cat", "negative": "a bus"}])
