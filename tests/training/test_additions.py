"""What a user adds to a run: callbacks, a loss, metrics, a schedule, frozen layers and label smoothing."""

import json
import math
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.support import cli, read_lines
from wenxin_x import Callback, ConfigError

pytestmark = pytest.mark.backend


class Recorder(Callback):
    def __init__(self, stop_at=None):
        self.seen, self.events, self._stop_at = [], [], stop_at

    def _note(self, moment, event):
        self.seen.append((moment, event.step))
        self.events.append(event)
        if (moment, event.step) == self._stop_at:
            event.stop()

    def on_start(self, event):
        self._note("start", event)

    def on_step(self, event):
        self._note("step", event)

    def on_evaluation(self, event):
        self._note("evaluation", event)

    def on_end(self, event):
        self._note("end", event)
        self.files = {path.name for path in event.path.iterdir()}


def steps(run, key="loss"):
    return [line[key] for line in read_lines(run.path / "steps.jsonl")]


def rewound(run, copy):
    return shutil.copytree(run.path, copy, ignore=shutil.ignore_patterns("metrics.json"))


def test_a_callback_sees_what_the_run_folder_records(train):
    recorder = Recorder()
    run = train("classification", "bow", max_steps=3, eval_every=2, callbacks=[recorder])
    assert recorder.seen == [
        ("start", 0),
        ("step", 1),
        ("step", 2),
        ("evaluation", 2),
        ("step", 3),
        ("evaluation", 3),
        ("end", 3),
    ]
    start, *taken, end = recorder.events
    assert (start.loss, start.path, end.metrics) == (None, run.path, run.metrics["dev"])
    assert [(each.loss, each.learning_rate) for each in taken if not each.metrics] == list(
        zip(steps(run), steps(run, "learning_rate"), strict=True)
    )
    assert [each.metrics for each in taken if each.metrics] == [
        each["metrics"] for each in run.metrics["evaluations"]
    ]
    assert {"metrics.json", "report.html", "model"} <= recorder.files


@pytest.mark.parametrize(
    ("moment", "step", "evaluated"), [("start", 0, [0]), ("step", 3, [2, 3]), ("evaluation", 2, [2])]
)
def test_stop_ends_a_run_that_is_whole(train, load, moment, step, evaluated):
    run = train("classification", "bow", max_steps=9, eval_every=2, callbacks=[Recorder((moment, step))])
    assert run.metrics["train"]["steps"] == len(steps(run)) == step
    assert [each["step"] for each in run.metrics["evaluations"]] == evaluated
    assert load(run.path).evaluate().metrics == pytest.approx(run.metrics["dev"])
    assert (run.path / "report.html").is_file()


def test_a_callbacks_error_reaches_the_caller_and_the_run_resumes(train, tmp_path):
    class Failing(Callback):
        def on_step(self, event):
            if event.step == 3:
                raise KeyError("mine")

    whole = train("classification", "bow", max_steps=4, output=tmp_path / "whole")
    with pytest.raises(KeyError, match="mine"):
        train("classification", "bow", max_steps=4, save_every=2, callbacks=[Failing()])
    recorder = Recorder()
    assert steps(train("classification", "bow", max_steps=4, resume=True, callbacks=[recorder])) == steps(
        whole
    )
    assert recorder.seen[:2] == [("start", 2), ("step", 3)]


def cross_entropy(ops, logits, batch):
    return ops.cross_entropy(logits, batch.rows["label"])


def test_a_loss_replaces_the_familys_in_training_alone(train, load, tmp_path):
    def run(name, **options):
        return train("classification", "bow", max_steps=4, output=tmp_path / name, **options)

    usual = run("usual")
    assert steps(run("same", loss=cross_entropy, accumulate=1)) == pytest.approx(steps(usual), abs=1e-6)
    # With its sign turned, the model gets worse, and the dev loss is still the family's.
    turned = run("turned", loss=lambda *given: cross_entropy(*given) * -1.0, save_every=2)
    assert steps(turned)[0] == pytest.approx(-steps(usual)[0])
    assert turned.metrics["dev"]["loss"] > usual.metrics["dev"]["loss"]
    assert load(turned.path).evaluate().metrics == pytest.approx(turned.metrics["dev"])
    rewound(turned, tmp_path / "again")
    with pytest.raises(ConfigError, match=r"loss was '<lambda> \(\w+\)' and is now None"):
        run("again", resume=True)


def test_a_resume_notices_other_values_in_the_loss_or_the_chosen_metric(train, tmp_path):
    def options(gain, score):
        metrics = {"mine": lambda *_: score}
        return {
            "loss": lambda *given: cross_entropy(*given) * gain,
            "metrics": metrics,
            "metric": "mine",
            "max_steps": 1,
        }

    again = {
        "output": rewound(train("classification", "bow", **options(1.0, 1)), tmp_path / "again"),
        "resume": True,
    }
    for changed, message in ((options(2.0, 1), "loss was"), (options(1.0, 2), "metric_function was")):
        with pytest.raises(ConfigError, match=message):
            train("classification", "bow", **changed, **again)
    train("classification", "bow", **options(1.0, 1), **again)


def test_a_metric_is_reported_and_can_pick_the_model(train):
    def errors(examples, predictions):
        return sum(one.target != other["label"] for one, other in zip(examples, predictions, strict=True))

    run = train(
        "classification", "bow", max_steps=20, eval_every=2, metrics={"errors": errors}, metric="errors"
    )
    history = [each["metrics"] for each in run.metrics["evaluations"]]
    assert [each["errors"] for each in history] == pytest.approx(
        [100 * (1 - each["accuracy"]) for each in history]
    )
    assert run.metrics["dev"]["errors"] == max(each["errors"] for each in history) > history[-1]["errors"]


class Misspelt(Callback):
    def on_evaluate(self, event):
        raise AssertionError("never called")


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("classification", {"callbacks": [Recorder]}, "instances of"),
        ("classification", {"callbacks": [Misspelt()]}, "Did you mean 'on_evaluation'"),
        ("classification", {"loss": "focal"}, "a function of"),
        ("classification", {"loss": cross_entropy, "label_smoothing": 0.1}, "give one"),
        ("classification", {"loss": cross_entropy, "class_weights": "balanced"}, "give one"),
        ("classification", {"metrics": ["f1"]}, "use metric="),
        ("classification", {"metrics": {"accuracy": len}}, "already has"),
        ("classification", {"schedule": "cosin"}, "Did you mean 'cosine'"),
        ("classification", {"freeze": "all"}, "embeddings, encoder, or"),
        ("classification", {"freeze": 1}, "no numbered layers"),
        ("classification", {"label_smoothing": 1.0}, "below 1"),
        ("regression", {"label_smoothing": 0.1}, "regression model has no label smoothing"),
        ("tagging", {"label_smoothing": 0.1, "crf": True}, "with its CRF"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_exists(train, tmp_path, task, options, message):
    with pytest.raises(ConfigError, match=message):
        train(task, "cnn", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": lambda *_: 1.0}, "no gradient"),
        (
            {"loss": lambda ops, *given: cross_entropy(ops, *given) * ops.from_numpy(np.ones(32))},
            r"shape \[32, 32\]",
        ),
        ({"metrics": {"mine": lambda *_: math.nan}}, "mine gave nan"),
    ],
)
def test_a_result_of_the_wrong_kind_is_named(train, options, message):
    with pytest.raises(ConfigError, match=message):
        train("classification", "bow", max_steps=1, **options)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("linear", [1, 0.75, 0.5, 0.25]), ("cosine", [1, 0.853553, 0.5, 0.146447]), ("constant", [1, 1, 1, 1])],
)
def test_a_schedule_follows_the_warm_up(backend_name, tmp_path, schedule, shares):
    data = "--task", "classification", "--data", "sample", "--model", "bow", "--tokenizer", "raw"
    rate = "--max-steps", 6, "--warmup", 0.34, "--learning-rate", 0.01, "--schedule", schedule
    assert cli("train", *data, *rate, "--backend", backend_name, "--output", tmp_path).exit_code == 0
    found = [line["learning_rate"] * 100 for line in read_lines(tmp_path / "steps.jsonl")]
    assert found == pytest.approx([0.5, 1, *shares], abs=1e-6)


@pytest.mark.parametrize(
    ("task", "freeze", "frozen"),
    [
        ("classification", "embeddings", ("encoder.embeddings.",)),
        ("classification", "1", ("encoder.embeddings.", "encoder.blocks.0.")),
        ("tagging", "encoder", ("encoder.",)),
        ("generation", "encoder", ("encoder.", "words.")),
    ],
)
def test_frozen_layers_stay_and_have_no_optimiser_state(train, bert, t5, tmp_path, task, freeze, frozen):
    options = {"max_steps": 3, "save_every": 1, "learning_rate": 0.01, "freeze": freeze, "max_length": 16}
    run = train(task, t5 if task == "generation" else bert, **options)
    before, after = (load_file(run.path / f"checkpoints/step-{n}/model.safetensors") for n in (2, 3))
    trained = {name for name in after if not name.startswith(frozen)}
    assert {name for name in after if (before[name] != after[name]).any()} == trained != set(after)
    assert set(load_file(run.path / "checkpoints/step-3/means.safetensors")) == trained

    shutil.rmtree(rewound(run, tmp_path / "again") / "checkpoints/step-3")
    again = options | {"output": tmp_path / "again", "resume": True}
    with pytest.raises(ConfigError, match="freeze was"):
        train(task, t5 if task == "generation" else bert, **again | {"freeze": None})
    assert steps(train(task, t5 if task == "generation" else bert, **again)) == steps(run)


def test_the_backward_pass_stops_above_frozen_layers(train, bert, backend_name, tmp_path, monkeypatch):
    """Every back end's GELU is counted as its gradient is computed."""
    passes = []
    if backend_name == "torch":
        from wenxin_x_torch.ops import TorchOps

        apply = TorchOps.apply

        def counted(ops, function, x):
            y = apply(ops, function, x)
            if function == "gelu" and y.requires_grad:
                y.register_hook(lambda _: passes.append(1))
            return y

        monkeypatch.setattr(TorchOps, "apply", counted)
    else:
        from wenxin_x.runtime.kernels import activations

        gelu = activations.gelu

        def counted(x):
            y, differentiate = gelu(x)
            return y, lambda above: passes.append(1) or differentiate(above)

        monkeypatch.setattr(activations, "gelu", counted)
    for freeze, expected in ((None, 2), (1, 1), ("encoder", 0)):
        passes.clear()
        recompute = backend_name == "paddle"
        train(
            "classification",
            bert,
            max_steps=1,
            freeze=freeze,
            recompute=recompute,
            output=tmp_path / str(freeze),
        )
        assert len(passes) == expected


def softmax_loss(logits, targets, smoothing, weights):
    """PyTorch's definition."""
    surprise = np.log(np.exp(logits).sum(1, keepdims=True)) - logits
    wanted = np.eye(logits.shape[1])[targets] * (1 - smoothing) + smoothing / logits.shape[1]
    return (surprise * wanted * weights).sum() / weights[targets].sum()


@pytest.mark.parametrize(
    ("task", "model", "options"),
    [
        ("classification", "bow", {}),
        ("classification", "bow", {"class_weights": {"positive": 3}}),
        ("multilabel", "bow", {}),
        ("tagging", "cnn", {}),
        ("generation", "seq2seq", {}),
    ],
)
def test_label_smoothing_gives_the_textbook_loss(train, tmp_path, task, model, options):
    seen = []

    def watch(ops, logits, batch):
        seen.append((ops.to_numpy(logits).astype(np.float64), batch.rows))
        return logits

    train(task, model, max_steps=1, loss=watch, output=tmp_path / "watched")
    [(logits, rows)] = seen
    if task == "multilabel":
        wanted = np.full(logits.shape, 0.15)
        wanted[np.repeat(np.arange(len(logits)), rows["label"].lengths), rows["label"].values] = 0.85
        expected = (np.logaddexp(0, logits) - wanted * logits).mean()
    else:
        targets = (
            rows["label"] if "label" in rows else rows["tags" if "tags" in rows else "target_ids"].values
        )
        expected = softmax_loss(
            logits, targets, 0.3, np.array([1, 3]) if options else np.ones(logits.shape[1])
        )
    run = train(task, model, max_steps=1, label_smoothing=0.3, **options)
    assert steps(run) == pytest.approx([expected], rel=1e-5)
    assert json.loads((run.path / "run.json").read_bytes())["settings"]["label_smoothing"] == 0.3


def test_the_version_is_the_installed_one():
    from importlib.metadata import version

    assert (
        cli("--version").stdout == f"wenxin-x {version('wenxin-x')}\n" == f"wenxin-x {wenxin_x.__version__}\n"
    )
