"""`train --few-shot`, on tiny random encoders, whose mean vectors tell texts apart by their words."""

import json
import logging
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.support import cli, read_lines
from tests.training.tiny_models import tiny_encoder
from wenxin_x.data.language import ENGLISH_SENTENCE_MODEL, MULTILINGUAL_SENTENCE_MODEL
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.dataset.few_shot import for_few_shot

TOPICS = {
    "food": ("bread", "soup", "rice", "cheese"),
    "sport": ("tennis", "football", "swimming", "golf"),
    "music": ("piano", "jazz", "opera", "guitar"),
}
NEW_TEXTS = [" ".join(reversed(words)) for words in TOPICS.values()]
UNMOVED = {"max_steps": 1, "learning_rate": 1e-12}  # the model is then its start


def rows(shots=3, labels=tuple(TOPICS)):
    """Each text lacks one of its topic's words."""
    return [
        {"text": " ".join(np.delete(words, shot % 4)), "label": label}
        for label, words in zip(labels, TOPICS.values(), strict=True)
        for shot in range(shots)
    ]


@pytest.fixture
def few(train, bert):
    def run(data, task="classification", model=bert, **options):
        return train(task, model, data, few_shot=True, **options)

    return run


@pytest.fixture(scope="module")
def trained(bert, backend_name, tmp_path_factory):
    """The run, and the keywords that made it."""
    keywords = {"data": rows(), "task": "classification", "model": bert, "backend": backend_name}
    keywords |= {"few_shot": True, "epochs": 2, "save_every": 2, "learning_rate": 1e-3, "progress": False}
    return wenxin_x.train(output=tmp_path_factory.mktemp("few") / "run", **keywords), keywords


@pytest.mark.backend
def test_it_trains_on_every_row_and_says_that_nothing_was_scored(trained, load):
    run, _ = trained
    assert list(json.loads((run.path / "run.json").read_bytes())["data"]["splits"]) == ["train"]
    assert "dev" not in run.metrics
    assert "nothing was scored" in (run.path / "report.html").read_text("utf-8")
    assert [each["label"] for each in load(run.path).predict(NEW_TEXTS)] == list(TOPICS)


@pytest.mark.backend
def test_a_resumed_run_equals_an_unbroken_one(trained, tmp_path):
    run, keywords = trained
    copy = shutil.copytree(run.path, tmp_path / "copy")
    (copy / "metrics.json").unlink()
    shutil.rmtree(copy / "checkpoints/step-4")
    shutil.rmtree(copy / "model")
    wenxin_x.train(output=copy, resume=True, **keywords)
    assert read_lines(copy / "steps.jsonl") == read_lines(run.path / "steps.jsonl")
    ours, theirs = (load_file(each / "model/model.safetensors") for each in (copy, run.path))
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (("0", "1", "2"), ()),
        (("LABEL_0", "LABEL_1", "LABEL_2"), ()),
        (("class A", "class B", "class C"), ()),
        (("bread_and_soup", "golfOrTennis", "7"), ("bread and soup", "golf or tennis")),
    ],
)
def test_the_head_starts_at_the_means_of_the_rows_and_of_names_that_are_words(few, load, bert, labels, names):
    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    data, encoder = rows(labels=labels), load(bert)
    examples = [*((row["text"], row["label"]) for row in data), *zip(names, labels, strict=False)]
    vectors, owners = unit(encoder.embed([text for text, _ in examples])), np.array([b for _, b in examples])
    means = unit(np.stack([vectors[owners == label].mean(axis=0) for label in labels]))
    cosines = unit(encoder.embed(NEW_TEXTS)) @ means.T
    distance = (1 - vectors @ vectors.T)[~np.eye(len(vectors), dtype=bool)].mean()
    odds = np.exp(16 * (cosines - 1) / distance)

    found = load(few(data, **UNMOVED).path).predict(NEW_TEXTS)
    scores = [[each["scores"][label] for label in labels] for each in found]
    np.testing.assert_allclose(np.log(scores), np.log(odds / odds.sum(axis=1, keepdims=True)), atol=2e-3)


@pytest.mark.backend
def test_multilabel_starts_with_thresholds_that_give_one_label_or_two(few, load):
    single = [row | {"label": [row["label"]]} for row in rows(4)]
    pairs = zip(single, single[4:] + single[:4], strict=True)
    double = [{"text": f"{a['text']} {b['text']}", "label": a["label"] + b["label"]} for a, b in pairs]
    run = few(single + double, "multilabel", labels=[*TOPICS, "9"], **UNMOVED)
    found = load(run.path).predict([*NEW_TEXTS, f"{NEW_TEXTS[0]} {NEW_TEXTS[2]}"])
    assert [each["labels"] for each in found] == [["food"], ["sport"], ["music"], ["food", "music"]]


@pytest.mark.paddle
@pytest.mark.filterwarnings("error:train has nearly as many labels")
def test_one_row_a_label_is_enough_though_without_the_flag_they_look_like_ids(few, train, load, bert):
    data = [
        {"text": f"{letter} {letter}", "label": str(n)} for n, letter in enumerate("abcdefghijklmnopqrstuv")
    ]
    found = load(few(data, max_steps=2).path).predict([row["text"] for row in data])
    assert [each["label"] for each in found] == [row["label"] for row in data]
    with pytest.raises(wenxin_x.DataError, match=r"(?s)its own label.*--few-shot"):
        train("classification", bert, data, output=None)


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore:.*only this row has the label")
def test_with_hundreds_of_rows_a_rare_label_still_has_its_mean(few, load):
    data = [row for n, row in enumerate(rows(400, "012")) if n <= 800]
    assert [each["label"] for each in load(few(data, **UNMOVED).path).predict(NEW_TEXTS)] == list("012")


@pytest.mark.paddle
def test_a_data_set_object_is_left_as_it_was_and_a_dev_split_is_used(bert, tmp_path):
    dataset = CLSBaseDataset({"train": rows(), "dev": rows(4)[3::4]})
    run = wenxin_x.train(dataset, model=bert, few_shot=True, lora=2, epochs=1, output=tmp_path / "run")
    assert run.metrics["dev"]["accuracy"] == 1
    assert dataset._settings.tokenizer is None


@pytest.mark.paddle
def test_a_sentence_models_own_pooling_and_prompt_are_kept(few, load, tmp_path):
    folder = tiny_encoder(tmp_path / "model")
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.models.{n}"} for path, n in modules],
        "1_Pooling/config.json": {"pooling_mode_max_tokens": True, "include_prompt": False},
        "config_sentence_transformers.json": {"prompts": {"Classification": "asked about "}},
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    vectors = load(few(rows(), model=folder, **UNMOVED).path).embed(NEW_TEXTS)
    np.testing.assert_allclose(vectors, load(folder).embed(NEW_TEXTS, prompt="Classification"), atol=1e-5)


@pytest.mark.paddle
def test_it_exports_as_a_graph_and_refuses_hf(trained, tmp_path):
    run, _ = trained
    done = wenxin_x.export(run.path, format="onnx", output=tmp_path / "onnx")
    assert [each["label"] for each in wenxin_x.load(done.path).predict(NEW_TEXTS)] == list(TOPICS)
    with pytest.raises(wenxin_x.ConfigError, match=r"(?s)few-shot classifier.*--format onnx"):
        wenxin_x.export(run.path, format="hf", output=tmp_path / "hf")


@pytest.mark.paddle
def test_the_command_suggests_the_flag_and_with_it_says_what_was_not_scored(bert, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("\n".join(["text,label", *(f"{row['text']},{row['label']}" for row in rows(4))]))
    command = "train", "--task", "classification", "--model", bert, "--max-steps", 1
    assert "--few-shot" in cli(*command, "--data", table, "--output", tmp_path / "a").stderr
    assert "--few-shot" not in cli(*command, "--data", "sample", "--output", tmp_path / "b").stderr
    result = cli(*command, "--data", table, "--few-shot", "--output", tmp_path / "c")
    assert "Nothing was scored" in result.stdout
    assert "held out" not in result.stderr


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("Where is my new card? It has not come.", ENGLISH_SENTENCE_MODEL),
        ("我的新卡在哪里", MULTILINGUAL_SENTENCE_MODEL),
        ("Waar is mijn nieuwe kaart? Hij kwam vandaag weer niet met de post.", MULTILINGUAL_SENTENCE_MODEL),
        ("Где моя карта? Where is it?", MULTILINGUAL_SENTENCE_MODEL),
    ],
)
def test_the_model_suits_the_language_and_is_named(caplog, text, model):
    dataset = CLSBaseDataset([{"text": text, "label": label} for label in "ab"])
    with caplog.at_level(logging.INFO, "wenxin_x"):
        assert for_few_shot(dataset, None, None)[1] == model
    assert model in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "pair"}, "is for classification and multilabel"),
        ({"model": "cnn"}, "trains from scratch"),
        ({"tokenizer": "raw"}, "own tokenizer"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(wenxin_x.ConfigError, match=message):
        wenxin_x.train(
            "sample", few_shot=True, output=tmp_path / "run", **{"task": "classification"} | options
        )
    assert not (tmp_path / "run").exists()
