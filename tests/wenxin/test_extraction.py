"""`IEReader` and `ErnieFcIe`: the tags, the loss, the decoding, the metric and the result file."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.reports.pages import mistakes_of, open_report, rows_of
from tests.wenxin.configs import ids, predicting, training, write, write_config
from tests.wenxin.test_as_a_run import Interrupting
from tests.wenxin.test_models import losses
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.wenxin import open_reader, predict, train
from wenxin_x.wenxin.extraction.answers import token_overlap
from wenxin_x.wenxin.extraction.tags import choose_tags, find_spans, pair_spans

LABELS = {"O": 0, "I": 1, "B-生于@S": 2, "B-生于@O": 3, "B-has@S": 4, "B-has@O": 5}


def triple(predicate, subject, thing):
    return {"predicate": predicate, "subject": list(subject), "object": list(thing)}


def section(rows, folder="train", labels=LABELS, params=None, **keys):
    write(f"{folder}/part.json", [row if isinstance(row, str) else json.dumps(row) for row in rows])
    extra = {
        "vocab_path": "vocab.txt",
        "label_map_config": write_config(labels, f"{folder}_labels.json"),
        "num_labels": 6,
        "max_seq_len": 16,
        "do_lower_case": True,
        "tokenizer": "FullTokenizer",
    }
    config = {"data_path": folder, "batch_size": 8, "extra_params": extra | (params or {})}
    return {"type": "IEReader", "fields": [], "config": config | keys}


def opened(*arguments, **keys):
    return open_reader({"dataset_reader": {"train_reader": section(*arguments, **keys)}})


def tags_of(reader):
    return [[np.flatnonzero(token).tolist() for token in row] for batch in reader for row in batch[-1]]


def stories(count, seed=0):
    """The subject is "z a", and the letter after it says which predicate "好" is the object of."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        before, after = (" ".join(random.choice([*"bcd"], random.integers(1, 3))) for _ in "12")
        verb = random.choice([*"vw"])
        text, start = f"{before} z a {verb} {after}好", len(before) + 1
        found = triple({"v": "生于", "w": "has"}[verb], (start, start + 3), (len(text) - 1, len(text)))
        yield {"text": text, "spo_list": [found]}


def test_the_reader_yields_wenxins_eleven_arrays():
    both = [triple("生于", (0, 5), (6, 7)), triple("has", (0, 3), (4, 5))]
    rows = [{"text": "Cab 好 d", "spo_list": both}, {"text": "e", "spo_list": []}]
    reader = opened(rows, params={"need_generate_examples": True})
    [(arrays, texts)] = reader
    named = reader.convert_fields_to_dict(arrays)["text_a"]["id"]
    assert texts == ["Cab 好 d", "e"]
    order = "src_ids sent_ids pos_ids rel_pos_ids deep_ids task_ids mask_ids beg_ids end_ids seq_lens"
    assert list(named) == order.split()
    assert named["src_ids"].tolist() == [ids("[CLS] c ##a ##b 好 d [SEP]"), [*ids("[CLS] e [SEP]"), *[0] * 4]]
    assert named["beg_ids"][0].tolist() == [-1, 0, 0, 0, 4, 6, -1]
    assert named["end_ids"][0].tolist() == [-1, 2, 2, 2, 4, 6, -1]
    assert named["rel_pos_ids"][[0, 6], :, 0].tolist() == [[4, 5, 6, 7, 8, 8, 8], [0, 0, 0, 1, 2, 3, 4]]
    assert named["deep_ids"].shape == (2, 7, 1)
    # A row with no triple is all O, as its padding is.
    assert tags_of([arrays]) == [[[0], [2, 4], [1], [1], [1, 5], [3], [0]], [[0]] * 7]


@pytest.mark.parametrize(
    ("triples", "warning", "expected"),
    [
        ([triple("has", (-1, 2), (6, 7))], "no part of their text", [[0]] * 4),
        ([triple("has", (1, 4), (0, 2))], "inside a word", [[5], [1], [1], [0]]),
        ([triple("has", (3, 4), (7, 8))], "past max_seq_len", [[0], [0], [4], [0]]),
        (None, "no spo_list", [[0]] * 4),
    ],
)
def test_triples_that_cannot_be_learnt_are_named_on_a_build_and_on_a_hit(triples, warning, expected):
    for _ in range(2):
        with pytest.warns(WenxinXWarning, match=f"1 .*{warning}.*part.json:2"):
            found = tags_of(
                opened(["", {"text": "ca d e f", "spo_list": triples}], params={"max_seq_len": 6})
            )
        assert found == [[[0], *expected, [0]]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"text": "a"', "not valid JSON"),
        ('["a"]', "not an object"),
        ('{"text": "\\ud800"}', "surrogate"),
        ({"text": "a", "spo_list": {}}, "not a list"),
        ({"text": "a", "spo_list": [{"predicate": "has", "subject": "a"}]}, r"spo_list\[0\].subject"),
        ({"text": "a", "spo_list": [triple("likes", (0, 1), (0, 1))]}, "'likes' is not in label_map_config"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    with pytest.raises(DataError, match=f"part.json:2: .*{cause}.*\nFix: "):
        list(opened([*stories(1), row]))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (LABELS | {"O": 1, "I": 0}, "O cannot have the id 1"),
        (LABELS | {"B-has@S": 5, "B-has@O": 4}, "B-has@S cannot"),
        (LABELS | {"B-has@S": 2, "B-has@O": 3}, "cannot have the id 2"),
        ({"O": 0, "I": 1, "B-has@S": 2}, "B-has@O is missing"),
        (LABELS | {"B-x@S": 6, "B-x@O": 7}, "num_labels is 6"),
    ],
)
def test_a_label_map_that_would_decode_wrongly_is_refused(labels, cause):
    with pytest.raises(ConfigError, match=f"extra_params: .*{cause}"):
        opened(stories(1), labels=labels)


def test_an_empty_file_is_shown_the_layout():
    with pytest.raises(DataError, match=r"holds no row of JSON.\nFix: write each line as"):
        list(opened([""]))


def test_another_number_of_labels_than_the_maps_is_refused():
    with pytest.raises(ConfigError, match="differs from the num_labels of the reader's label map, 6"):
        train(training("ErnieFcIe", section(stories(1)), num_labels=12))


def test_evaluation_needs_trainings_label_map():
    swapped = LABELS | {"B-生于@S": 4, "B-生于@O": 5, "B-has@S": 2, "B-has@O": 3}
    with pytest.raises(ConfigError, match=r"dev_reader.config: its label map"):
        train(training("ErnieFcIe", section(stories(1)), section(stories(1), "dev", swapped)))


@pytest.mark.parametrize("shuffle", [False, True])
def test_in_tokens_bounds_the_padded_batch_and_keeps_every_row(shuffle):
    rows = [{"text": "a " * count, "spo_list": []} for count in (1, 2, 3, 14, 4, 1, 1)]
    keys = {"params": {"in_tokens": True}, "batch_size": 12, "epoch": 2, "shuffle": shuffle}
    lengths = [batch[9].tolist() for batch in opened(rows, **keys)]
    assert all(len(each) * max(each) <= 12 or len(each) == 1 for each in lengths)
    assert sorted(np.concatenate(lengths)) == sorted([3, 4, 5, 16, 6, 3, 3] * 2)
    assert (lengths == [[3, 4], [5], [16], [6, 3], [3]] * 2) != shuffle


def chances(*tokens):
    return np.array([[0.5 if tag in tags else 0.49 for tag in range(6)] for tags in tokens])


def test_a_token_in_doubt_goes_by_the_next():
    given = chances([0], [0, 2], [1], [0, 3], [0, 1, 4], [], [], [1], [0, 5])
    assert choose_tags(given) == [[0], [2], [1], [3], [0, 1], [], [1], [1], [0, 5]]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([[2], [1], [3], [0], [3], [1]], [((1, 3), (3, 4)), ((1, 3), (5, 7))]),
        ([[2], [2, 4], [3]], [((1, 2), (3, 4)), ((2, 3), (3, 4))]),
        ([[3], [2], [3], [0], [2], [3]], [((2, 3), (1, 2)), ((5, 6), (6, 7))]),
        ([[2], [1, 3], [1]], [((1, 4), (2, 4))]),
        ([[2], [5]], []),
    ],
)
def test_subjects_pair_with_objects(tags, expected):
    spans = find_spans([[2], *tags, [1]])
    assert [(a[:2], b[:2]) for a, b in pair_spans(spans, range(9))] == expected


def test_the_metric_counts_whole_tag_vectors():
    found = token_overlap([([[0], [2, 4], [1], [3], [0], [0]], [[0], [2], [1], [0, 1], [], [5]])])
    assert (found.correct, found.predicted, found.gold) == (1, 4, 3)


@pytest.mark.paddle
def test_an_extractor_learns_predicts_loads_and_exports():
    rows = list(stories(12, seed=1))
    config = training("ErnieFcIe", section(stories(160), epoch=8), section(rows, "dev"), num_labels=6)
    run = train(config, dropout=0.0)
    assert run.metrics["dev"]["f1"] == 1
    assert {row[0] for row in rows_of(open_report(run), "labels")} == {"生于@S", "生于@O", "has@S", "has@O"}

    # Whatever an input holds beside its text is not read.
    inputs = section([row | {"spo_list": "?"} for row in rows], "new")
    twin = predicting(inputs, run.metrics["inference_model"], label_map_config="new_labels.json")
    assert predict(twin)["static"]
    written = Path("output/predict_result.txt").read_text(encoding="utf-8")
    assert written == json.dumps([[row] for row in rows], indent=1, ensure_ascii=False)

    for folder in (run.path, wenxin_x.export(run.path, format="onnx", output="onnx").path):
        model = wenxin_x.load(folder)
        assert model.evaluate("dev").metrics == pytest.approx(run.metrics["dev"], abs=1e-5)
        [found], nothing = (each["relations"] for each in model.predict(["b Z  a v c好", ""]))
        assert (found["label"], nothing) == ("生于", [])
        assert (found["subject"]["text"], found["object"]["start"]) == ("Z  a", 10)
        assert 0.5 < found["score"] < 1
    model.predict_file("dev/part.json", "found.csv")
    assert f"z a [{rows[0]['spo_list'][0]['predicate']}] 好" in Path("found.csv").read_text("utf-8-sig")


@pytest.mark.paddle
def test_the_loss_is_of_the_real_tokens_and_the_static_output_is_flat():
    from paddle import inference

    both = section(stories(8))
    run = train(training("ErnieFcIe", both, both), max_steps=1, learning_rate=1e-9)
    folder = Path(run.metrics["inference_model"])
    [arrays] = open_reader({"dataset_reader": {"train_reader": both}})
    predictor = inference.create_predictor(
        inference.Config(str(folder / "wenxin.pdmodel"), str(folder / "wenxin.pdiparams"))
    )
    for name, array in zip(("text_a#src_ids", "text_a#sent_ids"), arrays, strict=False):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    found = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    mask, wanted = arrays[6].ravel(), arrays[-1].reshape(-1, 6)
    assert found.shape == wanted.shape
    assert not mask.all()
    by_token = -np.log(np.where(wanted, found, 1 - found)).mean(axis=1)
    assert run.metrics["dev"]["loss"] == pytest.approx((by_token * mask).mean(), abs=1e-5)
    assert mistakes_of(open_report(run))
    bias = load_file(folder / "model.safetensors")["head.fields.label.output.bias"]
    assert bias[0] > 0 > bias[1] > bias[2]


@pytest.mark.paddle
@pytest.mark.usefixtures("without_static_models")
def test_batches_of_tokens_resume_and_run_on_workers_and_as_a_static_graph():
    reader = section(stories(16), params={"in_tokens": True}, batch_size=40, epoch=2, shuffle=True)
    config = training("ErnieFcIe", reader, section(stories(4), "dev"))
    whole = train(config, dropout=0.0, output="whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, dropout=0.0, callbacks=[Interrupting()])
    train(config, dropout=0.0, resume=True)
    assert losses("out") == losses("whole")
    config["model"]["is_dygraph"] = 0
    shared = train(write_config(config), dropout=0.0, workers=2, output="shared")
    assert losses("shared") == pytest.approx(losses("whole"), abs=1e-4)
    assert shared.metrics["dev"] == pytest.approx(whole.metrics["dev"], abs=1e-4)
