"""`distill`: what a student learns from, for each family, and that its run is an ordinary one."""

import itertools
import json
import shutil
import signal
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import expit, logit, rel_entr, softmax

import wenxin_x
from datasets_cache import Store
from tests.files.workbooks import xlsx
from tests.improve.teachers import FROM_SCRATCH, QUIET, examples, inputs, losses, rows, teach
from tests.reports.pages import open_report, rows_of
from tests.reports.test_language import english_in
from tests.support import cli, cli_json
from tests.training.tiny_models import tiny_encoder, tiny_modernbert
from wenxin_x import ConfigError, DataError
from wenxin_x.graphs.host import HostOps
from wenxin_x.networks import Layout, Scope
from wenxin_x.networks.crf import Crf

RELEASED = Path(__file__).parents[1] / "released" / "version1"
# One step over all the rows, which leaves the student as it started.
STILL = {"max_steps": 1, "batch_size": 999, "learning_rate": 1e-12, "dropout": 0.0}
CLASSIFIER = {"architectures": ["BertForSequenceClassification"], "labels": ["POSITIVE", "NEGATIVE"]}
paddle = pytest.mark.paddle


@pytest.fixture(scope="module")
def teacher_of(tmp_path_factory, backend_name):
    def trained(family):
        folder = tmp_path_factory.mktemp("teacher") / family
        return teach(folder, family, crf=family == "tagging", backend=backend_name)

    return cache(trained)


@pytest.fixture
def distill(tmp_path, backend_name):
    """By default the first 12 rows are labelled, and dev is the sample's first 30."""
    numbers = itertools.count()

    def run(teacher, family="classification", data=None, **options):
        usual = {"output": tmp_path / f"run{next(numbers)}", "backend": backend_name, **QUIET}
        if data is None:
            data, usual["dev"] = rows(family, 0, 12), rows(family, 0, 30, "dev")
        usual |= {} if {"model", "layers"} & options.keys() else FROM_SCRATCH
        return wenxin_x.distill(teacher, data, task=family, **usual | options)

    return run


@pytest.fixture
def load(backend_name):
    return partial(wenxin_x.load, backend=backend_name, device="cpu")


def scores(model, texts, labels):
    return np.array([[each["scores"][label] for label in labels] for each in model.predict(texts)])


def stored_inputs():
    return sum(len(entry.table("outputs")) for entry in Store().find("teacher-outputs"))


@pytest.mark.backend
def test_the_loss_is_hintons_with_labels_matched_by_name(distill, tmp_path, load):
    teacher = tiny_encoder(tmp_path / "teacher", **CLASSIFIER)
    run = distill(
        teacher, unlabelled=inputs("classification", 12, 20), temperature=3, soft_weight=0.7, **STILL
    )
    texts, gold = inputs("classification", 0, 20), [each.target for each in examples("classification")[:12]]
    theirs = scores(load(teacher), texts, ["NEGATIVE", "POSITIVE"])
    own = scores(load(run.path), texts, ["negative", "positive"])
    targets = [*(int(label == "positive") for label in gold), *theirs[12:].argmax(axis=1)]
    soft = rel_entr(softmax(np.log(theirs) / 3, axis=1), softmax(np.log(own) / 3, axis=1)).sum(axis=1).mean()
    hard = -np.log(own[np.arange(20), targets]).mean()
    assert losses(run) == pytest.approx([0.7 * 9 * soft + 0.3 * hard], rel=1e-4)


def multilabel_loss(teacher, student, texts):
    theirs, own = (expit(logit(scores(each, texts, student.labels)) / 2) for each in (teacher, student))
    return 4 * (rel_entr(theirs, own) + rel_entr(1 - theirs, 1 - own)).mean()


def regression_loss(teacher, student, texts):
    theirs, own = (np.array([each["score"] for each in model.predict(texts)]) for model in (teacher, student))
    return np.square(theirs - own).mean()


def embedding_loss(teacher, student, pairs):
    vectors = (model.embed([text for pair in pairs for text in pair]) for model in (teacher, student))
    theirs, own = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in vectors)
    return 200 * np.square(theirs @ theirs.T - own @ own.T).mean()


@pytest.mark.backend
@pytest.mark.parametrize(
    ("family", "reference"),
    [("multilabel", multilabel_loss), ("regression", regression_loss), ("embedding", embedding_loss)],
)
def test_each_familys_soft_loss_is_the_documented_one(distill, teacher_of, bert, load, family, reference):
    """The teacher reads words, the student pieces, and their vectors differ in width."""
    teacher = teacher_of(family)
    run = distill(teacher, family, model=bert, unlabelled=inputs(family, 12, 20), soft_weight=1, **STILL)
    expected = reference(load(teacher), load(run.path), inputs(family, 0, 20))
    assert losses(run) == pytest.approx([expected], rel=1e-3)
    evaluated = load(teacher).evaluate(rows(family, 0, 30, "dev")).metrics
    evaluated.pop("loss", None)
    assert run.metrics["distillation"]["teacher"]["metrics"] == pytest.approx(evaluated, abs=1e-5)


@paddle
@pytest.mark.parametrize(
    ("family", "metric", "student"),
    [
        ("pair", "accuracy", {}),
        # Its words are several tokens, and its sentences several windows.
        ("tagging", "f1", {"tokenizer": "cn-char", "model": "cnn", "crf": True, "max_length": 24}),
    ],
)
def test_unlabelled_text_carries_what_the_teacher_knows(distill, teacher_of, family, metric, student):
    options = {"max_steps": 30, "learning_rate": 5e-3, "eval_every": 99, **student}
    alone = distill(teacher_of(family), family, soft_weight=0, **options | {"max_steps": 10})
    taught = distill(teacher_of(family), family, unlabelled=inputs(family, 12), soft_weight=1, **options)
    assert taught.metrics["dev"][metric] > alone.metrics["dev"][metric]
    assert taught.metrics["dev"][metric] > taught.metrics["distillation"]["teacher"]["metrics"][metric] - 0.2


@paddle
def test_single_texts_bring_a_students_vectors_to_its_teachers(distill, teacher_of):
    """The sample's ranking is perfect without a teacher, so this compares the vectors of unseen texts."""
    teacher, texts = teacher_of("embedding"), [text for pair in inputs("embedding", 12, 99) for text in pair]
    options = {"max_steps": 20, "learning_rate": 5e-3, "eval_every": 99, "hard_negatives": 1, "accumulate": 2}
    alone = distill(teacher, "embedding", soft_weight=0, **options | {"max_steps": 5})
    taught = distill(teacher, "embedding", unlabelled=texts, **options)
    unseen, theirs = inputs("embedding", 0, 30, "dev"), wenxin_x.load(teacher)
    far, near = (embedding_loss(theirs, wenxin_x.load(run.path), unseen) for run in (alone, taught))
    assert near < far / 2


@pytest.mark.backend
def test_a_taggers_soft_loss_is_by_word_across_tokenizers(distill, teacher_of, bert, load):
    """The teacher has a CRF and reads words. The student has none, and reads pieces."""
    teacher, data = teacher_of("tagging"), rows("tagging", 0, 12)
    run = distill(teacher, "tagging", model=bert, labels=load(teacher).labels, soft_weight=1, **STILL)
    chances = []
    for model in (load(teacher), load(run.path)):
        predictor = replace(model._predictor, network=model._predictor.network.but(teaches=True))
        drafts = predictor.drafts(predictor.preprocessor.encode(examples("tagging")[:12])).predictions
        chances.append(softmax(np.concatenate([each["log_chances"] for each in drafts]) / 2, axis=1))
    assert len(chances[0]) == sum(len(row["tokens"]) for row in data)
    assert losses(run) == pytest.approx([4 * rel_entr(*chances).sum(axis=1).mean()], rel=1e-3)


def test_a_crf_teaches_each_tags_probability_over_all_sequences():
    random, crf = np.random.default_rng(0), Crf(Scope() / "crf", 3)
    moves, edges, emissions = (random.normal(size=(size, 3)).astype(np.float32) for size in (3, 2, 5))
    ops = HostOps({crf.transitions.name: moves, crf.edges.name: edges})
    expected = np.zeros((5, 3))
    for words in (np.arange(1), np.arange(1, 5)):
        for tags in map(np.array, itertools.product(range(3), repeat=len(words))):
            score = emissions[words, tags].sum() + moves[tags[:-1], tags[1:]].sum()
            expected[words, tags] += np.exp(score + edges[0, tags[0]] + edges[1, tags[-1]])
    found = np.exp(crf.marginals(ops, emissions, Layout(np.array([1, 4]))))
    assert found == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=1e-5)


@paddle
def test_a_score_on_another_scale_is_moved_to_the_datas(distill, teacher_of):
    def moved(part):
        return [row | {"label": 100 + 10 * row["label"]} for row in part]

    data, dev = moved(rows("regression", 0, 40)), moved(rows("regression", 0, 9, "dev"))
    run = distill(teacher_of("regression"), "regression", data, dev=dev, soft_weight=1, **STILL)
    # The student starts near 0, so its error is the size of its targets.
    assert losses(run) == pytest.approx([np.mean([row["label"] ** 2 for row in data])], rel=0.05)


@paddle
def test_triples_are_taught_as_two_pairs(distill):
    teacher, table = RELEASED / "models" / "towers", RELEASED / "sources" / "triples.tsv"
    more = [("A new text.", "The meal was dull.")]
    run = distill(teacher, "pair", table, dev_fraction=0, unlabelled=more, soft_weight=1, **STILL)
    triples = [line.split("\t") for line in table.read_text().splitlines()[1:]]
    pairs = [(text, other) for text, *others in [*triples, [*more[0], triples[0][1]]] for other in others]
    theirs, own = (scores(wenxin_x.load(each), pairs, ["1"]) for each in (teacher, run.path))
    assert losses(run) == pytest.approx([2 * np.square(2 * (theirs - own)).mean()], rel=1e-3)


@paddle
@pytest.mark.parametrize("make", [tiny_encoder, tiny_modernbert])
def test_a_student_may_be_its_teacher_with_fewer_layers(distill, tmp_path, make):
    teacher = make(tmp_path / "teacher", num_hidden_layers=5, **CLASSIFIER)
    whole, cut = (distill(teacher, layers=count, soft_weight=1, **STILL) for count in (5, 3))
    # With all its layers, and its head turned to the data's order of labels, it is the teacher.
    assert losses(whole) == pytest.approx([0], abs=1e-5)
    assert losses(cut)[0] > 1e-4
    five, three = (load_file(each.path / "model" / "model.safetensors") for each in (whole, cut))
    assert len(three) < len(five)
    for name, value in three.items():
        source = name.replace("blocks.2.", "blocks.4.").replace("blocks.1.", "blocks.2.")
        assert value == pytest.approx(five[source], abs=1e-7), name
    sides = cut.metrics["distillation"]
    for side, weights in (("teacher", five), ("student", three)):
        assert sides[side]["parameters"] == sum(each.size for each in weights.values())


@paddle
def test_a_cut_tagger_keeps_its_teachers_crf(distill, bert, tmp_path):
    teacher = teach(tmp_path / "teacher", "tagging", model=bert, tokenizer=None, crf=True, max_steps=5)
    labels = wenxin_x.load(teacher).labels[::-1]
    run = distill(teacher, "tagging", layers=2, labels=labels, augment=1, **STILL)
    texts = inputs("tagging", 0, 9, "dev")
    theirs, own = (
        [each["tags"] for each in wenxin_x.load(path).predict(texts)] for path in (teacher, run.path)
    )
    assert wenxin_x.load(run.path).labels == labels
    assert own == theirs


@paddle
def test_a_student_may_start_from_a_run_and_keeps_its_words(distill, teacher_of):
    first = distill(teacher_of("classification"), **STILL)
    again = distill(teacher_of("classification"), model=first.path, unlabelled=["Novel words " * 30], **STILL)
    old, new = (
        json.loads((run.path / "model/tokenizer_settings.json").read_bytes())["tokens"]
        for run in (first, again)
    )
    assert (new[: len(old)], sorted(new[len(old) :])) == (old, ["Novel", "words"])


@paddle
def test_the_teachers_file_is_read_with_its_columns_and_corrections(distill, tmp_path):
    texts = [f"{word} number {number}" for number in range(10) for word in ("late", "broken")]
    table = [["问题描述", "问题类型"], *([text, text.split()[0]] for text in texts * 5)]
    book = xlsx(tmp_path / "tickets.xlsx", notes=[["about"], ["nothing"]], tickets=table)
    (fixes := tmp_path / "fixes.csv").write_text("text,label\nlate number 0,broken\n")
    reading = {"text": "问题描述", "label": "问题类型", "corrections": fixes, **FROM_SCRATCH, **QUIET}
    teacher = wenxin_x.train(book, task="classification", max_steps=1, output=tmp_path / "teacher", **reading)
    with pytest.warns(wenxin_x.WenxinXWarning, match="has those texts more than once"):
        student = distill(teacher.path, data=book, max_steps=1)
    assert wenxin_x.load(student.path)._saved.task.reading["corrections"]["changed"] == 5

    longer = xlsx(tmp_path / "longer.xlsx", tickets=[*table, ["late again", "late"]])
    with pytest.warns(wenxin_x.WenxinXWarning, match="trained with --corrections .*fixes.csv"):
        distill(teacher.path, data=longer, max_steps=1)
    again = {"model": teacher.path, "max_steps": 1, "output": tmp_path / "again", **QUIET}
    with pytest.warns(wenxin_x.WenxinXWarning, match="trained with --corrections .*fixes.csv"):
        wenxin_x.train(longer, task="classification", **again)


@paddle
def test_dev_rows_that_the_teacher_was_trained_on_are_reported(distill, teacher_of):
    with pytest.warns(wenxin_x.WenxinXWarning, match="was trained on 9 of the 9 dev rows"):
        distill(teacher_of("classification"), dev=rows("classification", 20, 29), max_steps=1)


@paddle
def test_held_out_text_stays_out_and_is_counted(distill, teacher_of):
    train = [
        {"text": f"{word} film {n}", "label": word} for n in range(5) for word in ("negative", "positive")
    ]
    dev = [{"text": "Only in dev", "label": "negative"}, {"text": "film 0", "label": "positive"}, train[9]]
    data = {"train": train, "dev": dev, "test": [{"text": "secret test"}]}
    unlabelled = ["only  in DEV", "secret test", "negative film 1", "novel words", "Novel words", " "]
    run = distill(teacher_of("classification"), data=data, unlabelled=unlabelled, augment=40, max_steps=1)
    counts = run.metrics["distillation"]["rows"]
    assert counts["unlabelled"] == {"used": 1, "in_dev_or_test": 2, "repeated": 2, "empty": 1}
    assert sum(counts["augmented"].values()) == 40 * 11
    # All those of the row that dev shares, and each that has lost the first word of "... film 0".
    assert 40 < counts["augmented"]["in_dev_or_test"] < 80
    [entry] = Store().find("student-rows")
    table, words = entry.table("rows"), json.loads((run.path / "model/tokenizer_settings.json").read_bytes())
    ids = table.take(np.arange(10, len(table)))["input_ids"]
    taught = [" ".join(words["tokens"][each] for each in ids.row(row)) for row in range(len(ids))]
    assert len(taught) == 1 + counts["augmented"]["used"]
    assert {"novel words", "negative film", "<unk> film 3"} < set(taught)
    assert "film 0" not in taught
    assert {"only", "Only", "secret"}.isdisjoint(words["tokens"])


@paddle
def test_the_teacher_runs_once_for_each_text_and_set_of_weights(distill, tmp_path):
    teacher, step = tiny_encoder(tmp_path / "teacher", **CLASSIFIER), {"max_steps": 1}
    first = distill(teacher, unlabelled=inputs("classification", 12, 20), **step)
    assert stored_inputs() == 12 + 30 + 8
    moved = teacher.rename(tmp_path / "moved")
    distill(moved, model="bow", tokenizer="cn-char", unlabelled=inputs("classification", 15, 25), **step)
    assert stored_inputs() == 12 + 30 + 13

    for entry in Store().find("teacher-outputs"):
        [path] = entry.table("outputs").shard_paths
        path.write_bytes(bytes(path.stat().st_size))
    del entry
    again = distill(moved, unlabelled=inputs("classification", 12, 20), **step)
    assert (
        again.metrics["distillation"]["teacher"]["metrics"]
        == first.metrics["distillation"]["teacher"]["metrics"]
    )
    before = stored_inputs()
    distill(tiny_encoder(moved, initializer_range=0.2, **CLASSIFIER), **step)
    assert stored_inputs() == before + 12 + 30


@paddle
def test_calibrating_a_teacher_changes_nothing_that_it_teaches(distill, teacher_of, tmp_path):
    teacher = shutil.copytree(teacher_of("classification"), tmp_path / "teacher")
    wenxin_x.calibrate(
        teacher, task="classification", data=rows("classification", 0, 60, "dev"), accuracy=0.6
    )
    run = distill(teacher, soft_weight=1, temperature=1, **STILL)
    texts, labels = inputs("classification", 0, 12), ["negative", "positive"]
    own, plain = (
        scores(wenxin_x.load(each, calibrated=False), texts, labels) for each in (run.path, teacher)
    )
    assert scores(wenxin_x.load(teacher), texts, labels) != pytest.approx(plain, abs=1e-4)
    assert losses(run) == pytest.approx([rel_entr(plain, own).sum(axis=1).mean()], rel=1e-3)


@paddle
@pytest.mark.parametrize("kept", ["teacher-outputs", "student-rows"])
def test_version_1_entries_are_still_used(distill, cache_dir, kept):
    shutil.copytree(Path(__file__).parent / "distill_version1", cache_dir, dirs_exist_ok=True)
    for path in (cache_dir / "entries").glob("student-rows-*") if kept == "teacher-outputs" else ():
        shutil.rmtree(path)
    keys = {entry.key for entry in Store().find(kept)}
    teacher, table = RELEASED / "models" / "multilabel", RELEASED / "sources" / "topics.tsv"
    run = distill(
        teacher, "multilabel", table, dev_fraction=0, unlabelled=["Soup again."], soft_weight=1, **STILL
    )
    assert {entry.key for entry in Store().find(kept)} == keys != set()
    texts = [line.split("\t")[0] for line in table.read_text().splitlines()[1:]] + ["Soup again."]
    expected = multilabel_loss(wenxin_x.load(teacher), wenxin_x.load(run.path), texts)
    assert losses(run) == pytest.approx([expected], rel=1e-3)


class Interrupting(wenxin_x.Callback):
    def on_step(self, event):
        if event.step == 2:
            signal.raise_signal(signal.SIGINT)


@paddle
def test_resuming_and_workers_give_the_same_run(distill, teacher_of, tmp_path):
    teacher, more = teacher_of("tagging"), inputs("tagging", 12, 30)
    options = {"unlabelled": more, "augment": 1, "max_steps": 4, "batch_size": 7, "dropout": 0.0}
    whole, options["output"] = distill(teacher, "tagging", **options), tmp_path / "stopped"
    with pytest.raises(KeyboardInterrupt):
        distill(teacher, "tagging", callbacks=[Interrupting()], **options)
    for change, name in (
        ({"unlabelled": more[::-1]}, "model_labelled_texts"),
        ({"temperature": 1}, "temperature"),
    ):
        with pytest.raises(ConfigError, match=f"cannot be resumed: {name} was"):
            distill(teacher, "tagging", resume=True, **options | change)
    shared = distill(teacher, "tagging", resume=True, workers=2, **options)
    assert losses(shared) == pytest.approx(losses(whole), rel=1e-4)
    assert shared.metrics["distillation"]["student"]["examples_per_second"] > 0


@paddle
def test_the_command_takes_an_export_and_a_table_and_reports_both_models(teacher_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wenxin_x.export(teacher_of("classification"), format="onnx", output="shipped")
    Path("more.csv").write_bytes("编号,意见\r\n1,很好 great\r\n2,<b>awful\r\n".encode("gbk"))
    command = ["distill", "shipped", "--data", "sample", "--model", "bow", "--tokenizer", "raw"]
    command += ["--max-steps", 2, "--unlabelled", "more.csv", "--output", "run"]
    refused = cli(*command)
    assert (refused.exit_code, "--unlabelled-encoding" in refused.stderr) == (2, True)
    command += ["--unlabelled-encoding", "gbk", "--unlabelled-text", "意见"]
    printed = cli(*command).stdout
    sides = cli_json(*command, "--resume")["distillation"]
    assert "400 labelled and 2 model-labelled rows" in printed
    assert sides["student"]["metrics"] == pytest.approx(wenxin_x.load("run").evaluate().metrics)
    run = wenxin_x.Run(Path("run"), {})
    shown = {row[0]: row[1:3] for row in rows_of(open_report(run), "side-by-side")}
    both = sides["teacher"], sides["student"]
    assert shown["dev accuracy"] == [f"{each['metrics']['accuracy']:.4f}" for each in both]
    assert shown["parameters"] == [f"{each['parameters']:,}" for each in both]
    assert shown["examples a second"] == [f"{each['examples_per_second']:,.1f}" for each in both]
    assert all(cell in printed for name, cells in shown.items() if name != "Model" for cell in cells)
    cli_json(*command, "--resume", "--report-language", "zh")
    assert english_in(open_report(run)) == []


@paddle
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "No student is named"),
        ({"layers": 3}, "has 2 layers"),
        ({"layers": 1, "lora": 2}, "LoRA"),
        ({"layers": 1, "model": "bow"}, "trains from scratch"),
        ({"soft_weight": 2}, "from 0 to 1"),
        ({"augmnet": 2}, "Did you mean 'augment'"),
        ({"family": "tagging"}, "The teacher does classification"),
        ({"family": "reading", "layers": 1}, "distill is for"),
        ({"family": "embedding", "temperature": 2}, "has none"),
        ({"label_map": {"POSITIVE": "glad"}}, "'positive' matches none"),
        ({"unlabelled": [("one", "two")]}, "has two texts"),
        ({"unlabelled": [" "]}, "no new text"),
        ({"unlabelled": "absent.txt"}, "no such file"),
    ],
)
def test_a_mistake_is_refused_before_the_teacher_runs(distill, tmp_path, options, message):
    with pytest.raises((ConfigError, DataError), match=f"(?s){message}.*Fix: |Fix: .*{message}"):
        distill(tiny_encoder(tmp_path / "teacher", **CLASSIFIER), **options)
    assert (stored_inputs(), list(tmp_path.glob("run*"))) == (0, [])


@paddle
@pytest.mark.parametrize("family", ["classification", "tagging", "embedding"])
def test_without_data_the_student_learns_from_the_teachers_own_rows(tmp_path, bert, family):
    file, usual = tmp_path / "rows.jsonl", {"max_steps": 1, **QUIET}
    file.write_text("\n".join(map(json.dumps, rows(family, 0, 40))), encoding="utf-8")
    teacher = wenxin_x.train(file, task=family, model=bert, output=tmp_path / "teacher", **usual).path
    usual |= {"unlabelled": inputs(family, 40, 50), **FROM_SCRATCH}
    named = wenxin_x.distill(teacher, file, output=tmp_path / "named", **usual)
    file.unlink()
    own = wenxin_x.distill(teacher, output=tmp_path / "own", **usual)
    assert (losses(own), own.metrics["dev"]) == (losses(named), named.metrics["dev"])
    assert own.metrics["distillation"]["rows"] == named.metrics["distillation"]["rows"]
    with pytest.raises(ConfigError, match="--data"):  # it would have no file to apply to
        wenxin_x.distill(teacher, label="other", output=tmp_path / "refused", **usual)
