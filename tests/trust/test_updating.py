"""`train --model OLD_RUN` with other labels, other words, and rows that the old run has seen."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wenxin_x
from tests.support import cli_json
from tests.training.tiny_models import tiny_encoder
from tests.trust.tickets import OLD, WORDS, texts_of, tickets, train, unmoved
from wenxin_x.dataset.registry import dataset_class

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore:There is no dev file")]

NEXT = tickets(400) + tickets(100, ("fraud",), seed=1) + tickets(100, seed=2)
TEXTS = texts_of(tickets(60, tuple(WORDS), seed=9))
STORED = Path(__file__).parent / "version1"


def weights_of(run):
    return json.loads((run / "run.json").read_bytes())["weights"]


def splits_of(run):
    key = json.loads((run / "run.json").read_bytes())["data"]["key"]
    splits = wenxin_x.Dataset.from_cache(key)._prepared.splits
    return [{each.text for each in splits[name].all_examples()} for name in ("train", "dev")]


def scores_of(run, labels, texts=TEXTS, **options):
    return np.array(
        [[each["scores"][name] for name in labels] for each in wenxin_x.load(run, **options).predict(texts)]
    )


def assert_same_odds(new, old):
    np.testing.assert_allclose(np.log(new / new[:, :1]), np.log(old / old[:, :1]), atol=1e-4)


@pytest.mark.parametrize(
    "labels",
    ["billing,delivery,fraud,login", "login,delivery,billing", "login,billing", "fraud,login,billing"],
)
def test_the_labels_that_remain_score_as_they_did(router, tmp_path, labels):
    names = labels.split(",")
    run = unmoved([row for row in NEXT if row["label"] in names], tmp_path / "run", router, labels=labels)
    kept = [name for name in OLD if name in names]
    assert wenxin_x.load(run).labels == tuple(names)
    assert_same_odds(scores_of(run, kept), scores_of(router, kept))
    assert weights_of(run)["new"] == []
    assert weights_of(run)["continued"]["labels_removed"] == [name for name in OLD if name not in names]


def test_a_new_label_changes_no_answer_until_it_is_learnt_with_its_new_words(router, tmp_path):
    start = unmoved(NEXT, tmp_path / "start", router)
    before, after = ([each["label"] for each in wenxin_x.load(run).predict(TEXTS)] for run in (router, start))
    assert after == before
    assert weights_of(start)["continued"] == {
        "labels_added": ["fraud"],
        "labels_removed": [],
        "tokens_added": 4,
    }
    run = train(NEXT, tmp_path / "run", model=router)
    assert json.loads((run / "run.json").read_bytes())["settings"]["learning_rate"] == 2e-3
    assert wenxin_x.load(run).evaluate(tickets(100, tuple(WORDS), seed=5, vague=0)).metrics["accuracy"] > 0.95


def test_words_that_the_new_rows_lack_are_not_forgotten(router, tmp_path):
    run = unmoved(tickets(30, ("login", "fraud")), tmp_path / "run", router, labels=[*OLD, "fraud"])
    assert_same_odds(scores_of(run, OLD), scores_of(router, OLD))


def test_data_that_was_prepared_apart_is_matched_by_its_tokens(router, tmp_path):
    prepared = dataset_class("classification")(NEXT, "raw")()
    with pytest.warns(wenxin_x.WenxinXWarning, match=r"was trained on \d+ of the \d+ dev rows"):
        run = unmoved(prepared, tmp_path / "run", router, task=None)
    assert_same_odds(scores_of(run, OLD), scores_of(router, OLD))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tokenizer": "cn-char"}, "with the tokenizer raw"), ({"lora": 2}, "from scratch")],
)
def test_what_a_network_from_scratch_cannot_take_is_refused(router, tmp_path, options, message):
    with pytest.raises(wenxin_x.ConfigError, match=message):
        unmoved(NEXT, tmp_path / "run", router, **options)


def test_a_published_classifier_keeps_its_rows_under_lora(tmp_path):
    old = tiny_encoder(
        tmp_path / "old",
        labels=("LOGIN", "other", "BILLING"),
        architectures=["BertForSequenceClassification"],
    )
    run = unmoved(NEXT[::10], tmp_path / "run", old, lora=2)
    assert_same_odds(scores_of(run, ["login", "billing"]), scores_of(old, ["LOGIN", "BILLING"]))


def test_several_labels_keep_their_scores(sample_run, tmp_path):
    old, texts = sample_run("multilabel"), ["Ann wrote about jazz and rain.", "Bo asked about golf."]
    rows = [
        {"text": f"about {name} {n}", "labels": [name]}
        for name in ("art", "sport", "music")
        for n in range(4)
    ]
    run = unmoved(rows, tmp_path / "run", old, "multilabel")
    np.testing.assert_allclose(
        *(scores_of(each, ["music", "sport"], texts) for each in (run, old)), atol=1e-5
    )


@pytest.mark.parametrize("family", ["tagging", "spans", "relations"])
def test_entities_and_relations_keep_their_scores(sample_run, tmp_path, family):
    old, ends = (
        sample_run(family),
        ({"start": 0, "end": 3, "label": "AAA"}, {"start": 4, "end": 9, "label": "AAA"}),
    )
    labels = wenxin_x.load(old).labels
    if family == "tagging":  # in another order, and with its CRF
        rows, labels = [{"tokens": ["zip", "zap"], "tags": ["O", "B-LOC"]}], labels[::-1]
    else:
        links = {"relations": [{"subject": ends[0], "label": "AAB", "object": ends[1]}]}
        rows = [{"text": "zip zappy", "entities": list(ends), **(links if family == "relations" else {})}]
        labels = ("AAA", "AAB", *labels)
    run = unmoved(rows, tmp_path / "run", old, family, labels=labels, dev_fraction=0)
    texts = [each.text for each in dataset_class(family)("sample")._sources()["dev"]][:20]

    def sure_finds(folder):
        finds = (
            each
            for answer in wenxin_x.load(folder).predict(texts)
            for each in answer.get(family, answer["entities"])
        )
        return [(each["label"], each["score"]) for each in finds if each["label"] not in ("AAA", "AAB")]

    # Thresholds are chosen again, so those that both models give are compared.
    before, after = sure_finds(old), sure_finds(run)
    fewer, more = sorted((before, after), key=len)
    assert len(fewer) > 10
    assert all((label, pytest.approx(score, abs=1e-4)) in more for label, score in fewer)


def test_a_writer_extends_both_vocabularies(sample_run, tmp_path):
    old, texts = sample_run("generation"), ["two red dogs sleep here", "six cows eat today"]
    rows = [{"source": f"many cows {n}", "target": "viele Kühe"} for n in range(4)]
    run = unmoved(rows, tmp_path / "run", old, "generation", max_target_length=8)
    assert weights_of(run)["continued"] == {"tokens_added": 2, "target_tokens_added": 2}
    assert wenxin_x.load(run).predict(texts) == wenxin_x.load(old).predict(texts)


def test_dev_keeps_its_rows_and_gains_only_new_ones_for_generations(tmp_path):
    first = train(tickets(400), tmp_path / "first", max_steps=1)
    # The rows come back in another order and case, and some with other labels.
    again = [{"text": row["text"].upper(), "label": OLD[n % 3]} for n, row in enumerate(tickets(400))][::-1]
    second = unmoved(tickets(100, seed=1), tmp_path / "second", first)
    (trained, dev), (trained_next, _) = splits_of(first), splits_of(second)
    shutil.rmtree(first)
    third = unmoved(
        again + tickets(100, seed=1) + tickets(100, ("fraud",), seed=2), tmp_path / "third", second
    )
    held_out = set(map(str.lower, splits_of(third)[1]))
    assert held_out.isdisjoint(trained | trained_next)
    assert held_out >= dev
    assert (len(held_out), len(held_out & set(texts_of(tickets(100, ("fraud",), seed=2))))) == (60, 10)


def test_prepare_and_check_make_the_splits_that_train_will_use(router, tmp_path):
    pd.DataFrame(NEXT).to_csv(file := tmp_path / "next.csv", index=False)
    options = ("--task", "classification", "--data", file, "--model", router)
    key, audit = cli_json("prepare", *options)["key"], cli_json("check", *options)
    run = unmoved(file, tmp_path / "run", router)
    assert json.loads((run / "run.json").read_bytes())["data"]["key"] == key
    assert audit["splits"]["dev"]["examples"] == len(splits_of(run)[1])


def test_a_continued_run_resumes_on_the_same_split(router, tmp_path):
    run = unmoved(NEXT, tmp_path / "run", router)
    (run / "metrics.json").unlink()
    assert unmoved(NEXT, run, None, resume=True) == run
    assert (run / "metrics.json").is_file()


def test_runs_that_kept_no_record_are_found_in_the_cache_or_named(tmp_path, cache_dir):
    first = train(tickets(400), tmp_path / "first", max_steps=1)
    second = unmoved(tickets(100, seed=1), tmp_path / "second", first)
    for run in (first, second):
        (run / "rows.safetensors").unlink()
    rows = tickets(400) + tickets(100, seed=1)
    dev = splits_of(unmoved(rows, tmp_path / "third", second))[1]
    assert dev == splits_of(first)[1] | splits_of(second)[1]
    shutil.rmtree(cache_dir / "entries")
    with pytest.warns(wenxin_x.WenxinXWarning, match="first has no record of its rows"):
        fourth = unmoved(rows, tmp_path / "fourth", second)
    with pytest.warns(
        wenxin_x.WenxinXWarning, match="Not all the rows that .*fourth was trained on are known"
    ):
        unmoved(rows, tmp_path / "fifth", fourth)


def test_a_lost_ancestor_is_named(bert, tmp_path):
    first = unmoved(tickets(20), tmp_path / "first", bert)
    second = unmoved(tickets(20, seed=1), tmp_path / "second", first)
    (second / "rows.safetensors").unlink()
    shutil.rmtree(first)
    with pytest.warns(wenxin_x.WenxinXWarning, match="first, which is no longer there"):
        unmoved(tickets(20, seed=1), tmp_path / "third", second)


def test_with_no_unseen_rows_there_is_no_dev_split(tmp_path):
    old = train(tickets(50), tmp_path / "old", dev_fraction=0)
    with pytest.warns(wenxin_x.WenxinXWarning, match="too few rows that .* was not trained on"):
        run = unmoved(tickets(50), tmp_path / "run", old)
    assert "dev" not in json.loads((run / "metrics.json").read_bytes())


def test_the_record_of_version_1_is_read(tmp_path):
    rows = json.loads((STORED / "rows.json").read_bytes())
    run = unmoved(rows["train"] + rows["dev"], tmp_path / "run", STORED / "run")
    assert splits_of(run)[1] == set(texts_of(rows["dev"]))


def renamed(rows, **more):
    return [{"body": row["text"], "team": row["label"], **more} for row in rows]


def test_the_old_runs_columns_are_read_again_where_the_data_has_them(tmp_path, caplog):
    old = train(renamed(tickets(40)), tmp_path / "old", text="body", label="team")
    pd.DataFrame(renamed(tickets(40, tuple(WORDS)), category="x")).to_csv(file := tmp_path / "next.csv")
    with caplog.at_level("INFO", "wenxin_x"):
        new = unmoved(file, tmp_path / "new", old)
    assert "was trained with --text body --label team" in caplog.text
    assert set(wenxin_x.load(new).labels) == set(WORDS)
    assert wenxin_x.load(new).evaluate(file).examples == 40
    (new / "metrics.json").unlink()
    assert unmoved(file, new, None, resume=True) == new

    assert set(wenxin_x.load(unmoved(tickets(40), tmp_path / "plain", old)).labels) == set(OLD)
    rows = renamed(tickets(20), urgency="low") + renamed(tickets(20, seed=1), urgency="high")
    assert wenxin_x.load(unmoved(rows, tmp_path / "other", old, label="urgency")).labels == ("high", "low")


@pytest.mark.filterwarnings("error:.*does not separate labels")
def test_the_old_runs_label_separator_is_kept_where_the_data_uses_it(tmp_path):
    def rows(separator):
        return [{"text": row["text"], "labels": f"{row['label']}{separator}open"} for row in tickets(40)]

    old = train(rows(";"), tmp_path / "old", "multilabel", label_separator=";")
    for name, separator in {"same": ";", "usual": ","}.items():
        new = unmoved(rows(separator), tmp_path / name, old, "multilabel")
        assert set(wenxin_x.load(new).labels) == {*OLD, "open"}
