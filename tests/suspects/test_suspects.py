"""`suspects` finds labels that were changed on purpose, and its table goes back into training."""

import json
from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array

import wenxin_x
from tests.support import cli, cli_json, read_lines
from tests.suspects.tables import read_csv, read_sheet, save
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.improve.suspects.heads import out_of_fold_chances

TOPICS = {"food": "bread soup rice", "sport": "tennis football golf", "music": "piano jazz opera"}
CHANGED = {4, 31, 77}
QUICK = {
    "model": "bow",
    "tokenizer": "raw",
    "epochs": 8,
    "learning_rate": 0.01,
    "folds": 2,
    "progress": False,
}


def text_on(topic, random):
    return " ".join(random.choices(TOPICS[topic].split(), k=6))


def rows_of(task):
    """Return 90 rows, of which `CHANGED` are wrong, and the right label of each."""
    random, names, rows, truth = Random(0), list(TOPICS), [], []
    for row in range(90):
        topic, other = names[row % 3], names[(row + 1) % 3]
        record, right, wrong = {"text": text_on(topic, random)}, topic, other
        if task == "pair":
            record["text_pair"] = text_on(topic if row % 2 else other, random)
            right, wrong = ("same", "other") if row % 2 else ("other", "same")
        elif task == "multilabel":
            record["text"] += f" {text_on(other, random)}" * (row % 2)
            right, wrong = sorted([topic, other][: 1 + row % 2]), [names[(row + 2) % 3]]
        elif task == "tagging":
            person, city = random.choice(["Anna", "Omar"]), random.choice(["Paris", "Oslo", "Lima"])
            record["text"] = f"{person} flew to {city} {text_on(topic, random)}"
            right, wrong = (["B-PER", "O", "O", tag, *"OOOOOO"] for tag in ("B-LOC", "B-PER"))
        rows.append(record | {"label": wrong if row in CHANGED else right})
        truth.append(right)
    return rows, truth


def test_the_heads_find_what_an_independent_classifier_finds():
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    random, rows = np.random.default_rng(0), np.arange(600)
    vectors = (random.normal(size=(6, 16))[rows % 6] + random.normal(size=(600, 16))).astype(np.float32)
    labels, folds = np.where(rows < 30, (rows + 1) % 6, rows % 6), rows % 5
    theirs = cross_val_predict(
        LogisticRegression(), vectors, labels, cv=PredefinedSplit(folds), method="predict_proba"
    )
    no_terms = csr_array((600, 0), dtype=np.float32)
    ours = out_of_fold_chances(vectors, no_terms, np.eye(6, dtype=bool)[labels], folds, exclusive=True)
    found = [np.sum(np.argsort(each[rows, labels])[:30] < 30) for each in (ours, theirs)]
    assert found[0] >= found[1] > 15
    np.testing.assert_allclose(ours.sum(axis=1), 1, atol=1e-5)


@pytest.mark.backend
@pytest.mark.parametrize("task", ["classification", "pair", "multilabel", "tagging"])
def test_light_heads_put_the_changed_rows_first(task, bert, backend_name):
    rows, truth = rows_of(task)
    found = wenxin_x.suspects(rows, task=task, model=bert, backend=backend_name, top=3)["suspects"]
    assert {each["row"] for each in found} == CHANGED
    for each in found:
        assert (each["label"], each["text"]) == (rows[each["row"]]["label"], rows[each["row"]]["text"])
        assert each["suggested"] == truth[each["row"]]


@pytest.mark.backend
@pytest.mark.parametrize(
    ("task", "options"), [("multilabel", {}), ("tagging", {"model": "cnn", "crf": True})]
)
def test_a_run_on_each_fold_finds_them_too(task, options, backend_name):
    rows, truth = rows_of(task)
    found = wenxin_x.suspects(rows, task=task, top=3, backend=backend_name, **QUICK | options)["suspects"]
    assert {each["row"]: each["suggested"] for each in found} == {row: truth[row] for row in CHANGED}


@pytest.mark.paddle
def test_a_pretrained_encoder_is_fine_tuned_on_sentences_of_several_windows(bert):
    rows, truth = rows_of("tagging")
    recipe = {"epochs": 6, "learning_rate": 0.005, "folds": 2, "max_length": 8, "progress": False}
    found = wenxin_x.suspects(rows, task="tagging", model=bert, fine_tune=True, top=3, **recipe)["suspects"]
    assert {each["row"]: each["suggested"] for each in found} == {row: truth[row] for row in CHANGED}


@pytest.mark.paddle
def test_a_chinese_workbook_is_judged_by_words_that_the_model_lacks(tmp_path, bert):
    random, words = Random(0), {"01": ["退款", "扣费", "账单"], "02": ["快递", "包裹", "破损"]}
    rows = [{"评论": "".join(random.choices(words[label], k=5)), "类别": label} for label in [*words] * 30]
    rows[7]["类别"] = "01"
    file, output = save(tmp_path / "数据.xlsx", rows, above=[["三月的工单"]]), tmp_path / "结果.xlsx"
    data = ["--task", "classification", "--data", file, "--text", "评论", "--label", "类别"]
    cli_json("suspects", *data, "--model", bert, "--output", output, "--resume")
    first = read_sheet(output)[0]
    assert [first[name] for name in ("row", "line", "label", "suggested")] == [7, 10, "01", "02"]
    audit = cli_json(
        "check",
        *data,
        "--dev-fraction",
        0,
        "--corrections",
        save(output, [first | {"correction": "接受"}]),
        "--tokenizer",
        "cn-char",
    )
    assert audit["splits"]["train"]["labels"] == {"01": 30, "02": 30}


@pytest.mark.paddle
def test_fine_tuning_resumes_after_a_kill_and_leaves_only_the_table(tmp_path):
    class Kill(wenxin_x.Callback):
        def on_start(self, event):
            if event.path.name == "fold-1":
                raise KeyboardInterrupt

    data, output = CLSBaseDataset(rows_of("classification")[0], "raw"), tmp_path / "found.jsonl"
    options = {**QUICK, "tokenizer": None, "output": output}
    with pytest.raises(KeyboardInterrupt):
        wenxin_x.suspects(data, callbacks=[Kill()], **options)
    with pytest.raises(ConfigError, match="--resume"):
        wenxin_x.suspects(data, **options)
    wenxin_x.suspects(data, resume=True, **options)
    assert {each["row"] for each in read_lines(output)[:3]} == CHANGED
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.paddle
def test_copies_of_a_wrong_row_do_not_vouch_for_each_other(bert):
    rows, _ = rows_of("classification")
    rows += [{"text": rows[4]["text"] + " " * copy, "label": rows[4]["label"]} for copy in range(9)]
    found = wenxin_x.suspects(rows, task="classification", model=bert)["suspects"]
    scores = [each["score"] for each in found if each["row"] == 4 or each["row"] >= 90]
    assert len(scores) == 10
    assert min(scores) == pytest.approx(max(scores), abs=1e-4)


@pytest.mark.paddle
def test_labels_that_cannot_be_learnt_are_warned_of(bert):
    random = Random(0)
    rows = [row | {"label": random.choice("aaab")} for row in rows_of("classification")[0]]
    with pytest.warns(WenxinXWarning, match="this ranking says little"):
        wenxin_x.suspects(rows, task="classification", model=bert)


@pytest.mark.paddle
@pytest.mark.parametrize("task", ["multilabel", "tagging"])
def test_a_model_that_has_learnt_no_labels_or_tags_is_warned_of(task):
    untrained = QUICK | {"model": "cnn", "epochs": 1, "learning_rate": 1e-9}
    with pytest.warns(WenxinXWarning, match="this ranking says little"):
        wenxin_x.suspects(rows_of(task)[0], task=task, **untrained)


@pytest.mark.paddle
@pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
def test_a_workbook_goes_from_suspects_to_training_and_round_again(tmp_path, bert):
    rows, truth = rows_of("classification")
    rows[0]["text"] = rows[0]["text"].replace(" ", "\n", 1)
    file, fixes, run = save(tmp_path / "data.csv", rows), tmp_path / "fixes.xlsx", tmp_path / "run"
    before, data = file.read_bytes(), ["--task", "classification", "--data", file]
    printed = cli_json("suspects", *data, "--model", bert, "--output", fixes)
    table = read_sheet(fixes)
    assert list(printed["suspects"][0]) == ["row", "line", "text", "label", "suggested", "score"]
    assert {(row["row"], row["line"]) for row in table} == {(row, row + 3) for row in CHANGED}
    assert [row["score"] for row in table] == sorted((row["score"] for row in table), reverse=True)
    assert printed["confused"] == [
        {"labels": ["music", "sport"], "count": 2, "counts": [2, 0]},
        {"labels": ["food", "music"], "count": 1, "counts": [1, 0]},
    ]

    decisions = {4: "(drop)", 31: "(accept)"}
    save(fixes, [row | {"correction": decisions.get(row["row"])} for row in table])
    training = ["train", *data, "--model", "bow", "--tokenizer", "raw", "--max-steps", 2, "--output", run]
    cli_json(*training, "--corrections", fixes)
    recorded = json.loads((run / "run.json").read_text())["data"]["corrections"]
    assert (recorded["changed"], recorded["dropped"], recorded["untouched"]) == (1, 1, 1)
    assert "has already finished" in cli(*training, "--resume").stderr
    model, copy = wenxin_x.load(run), save(tmp_path / "copy.csv", rows[1:])
    assert (model.evaluate(file).dropped, model.evaluate(copy).dropped) == (1, 0)

    again = cli("suspects", *data, "--model", bert, "--corrections", fixes, "--output", tmp_path / "2.csv")
    assert "1 suspects" in again.stdout
    second = read_csv(tmp_path / "2.csv")
    assert [(row["row"], row["correction"]) for row in second] == [
        ("77", ""),
        ("4", "(drop)"),
        ("31", "sport"),
    ]
    second[0]["correction"] = "accept"
    corrected = CLSBaseDataset(file, "raw", dev_fraction=0, corrections=save(tmp_path / "2.csv", second))
    labels = [each.target for each in corrected._prepare().splits["train"].all_examples()]
    assert labels == truth[:4] + truth[5:]

    fixes.unlink()
    with pytest.warns(WenxinXWarning, match="which is gone"):
        assert model.evaluate(file).examples == 90
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "data.csv", "--overwrite"], "is the input file"),
        (["--output", "fixes.csv", "--corrections", "fixes.csv", "--overwrite"], "is the input file"),
        (["--output", "fixes.csv"], "already exists"),
        (["--output", "new.parquet"], "use one of jsonl, csv, tsv, xlsx"),
        (["--output", "new.csv", "--epochs", 2], "add --fine-tune"),
        (["--output", "new.csv", "--folds", 1], "folds"),
        (["--output", "new.csv", "--task", "regression"], "suspects is for classification"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_is_loaded(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    files = [save(tmp_path / name, rows_of("classification")[0]) for name in ("data.csv", "fixes.csv")]
    before = [file.read_bytes() for file in files]
    result = cli("suspects", "--task", "classification", "--data", "data.csv", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [file.read_bytes() for file in sorted(tmp_path.iterdir())] == before
