"""`tune`: its trials, its pruning, resuming, the weights it keeps and what it says of the winner."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from datasets_cache import Store
from tests.support import cli, cli_json
from wenxin_x.improve.trials import Trial
from wenxin_x.improve.tuning.choices import propose
from wenxin_x.improve.tuning.pruning import is_weak, next_finalist, ranks
from wenxin_x.improve.tuning.space import Range, own_space, usual_space
from wenxin_x.improve.tuning.verdict import gain
from wenxin_x.model_io.history import ROWS_FILE
from wenxin_x.running.api import plan_job

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")
trains = pytest.mark.paddle

# The rate is too low to learn at, so that there is something to find.
RECIPE = {"task": "classification", "model": "bow", "tokenizer": "raw", "epochs": 2, "batch_size": 8}
RECIPE |= {"learning_rate": 1e-5, "progress": False}
SEARCH = RECIPE | {"trials": 7, "space": {"learning_rate": (1e-4, 0.1), "dropout": [0.0, 0.3]}}
WEIGHTS = "model/model.safetensors"


def write_data(folder, header="text,label", between=","):
    random = Random(0)
    folder.mkdir()
    for split, rows in (("train", 72), ("dev", 60), ("test", 20)):
        lines = [
            f"{label}{random.randrange(4)} w{random.randrange(30)} w{random.randrange(30)}{between}{label}\n"
            for label in ("up", "down") * (rows // 2)
        ]
        (folder / f"{split}.csv").write_text("".join([f"{header}\n", *lines]), "utf-8")
    return str(folder)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("tuning") / "data")


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    return wenxin_x.tune(data, output=tmp_path_factory.mktemp("search"), **SEARCH)


def outcome(result):
    trials = [[each[name] for name in ("settings", "state", "dev")] for each in result["trials"]]
    return trials, result["best"]["number"], result["gain"], result["test"]


def steps_of(trial):
    return len(Path(trial["path"], "steps.jsonl").read_text().splitlines())


def weights_in(folder):
    files = (path for path in Path(folder).rglob("*.safetensors") if path.name != ROWS_FILE)
    return sorted(path.relative_to(folder).as_posix() for path in files)


@trains
def test_the_first_trial_is_the_default_recipe_and_the_winner_beats_it(unbroken, data, tmp_path):
    default, best = wenxin_x.train(data, output=tmp_path / "run", **RECIPE), unbroken["best"]
    first = json.loads(Path(unbroken["trials"][0]["path"], "metrics.json").read_text())
    assert first["evaluations"] == default.metrics["evaluations"]
    assert unbroken["gain"]["difference"] == best["metrics"]["accuracy"] - default.metrics["dev"]["accuracy"]
    assert not unbroken["gain"]["within_noise"]
    assert best["metrics"]["accuracy"] == max(each["metrics"]["accuracy"] for each in unbroken["trials"])
    # It was stopped and taken up again, which leaves no trace in its model.
    again = wenxin_x.train(data, output=tmp_path / "again", **RECIPE | best["settings"])
    np.testing.assert_equal(*(load_file(Path(each, WEIGHTS)) for each in (again.path, best["path"])))


@trains
def test_weak_trials_stop_early_and_only_the_winner_has_weights_and_test_scores(unbroken, data):
    folder, best = Path(unbroken["path"]), unbroken["best"]
    steps = {(each["state"], steps_of(each)) for each in unbroken["trials"]}
    assert {("finished", 18), ("pruned", 2)} <= steps <= {("finished", 18), ("pruned", 2), ("pruned", 6)}
    assert [each["number"] for each in unbroken["trials"] if each["state"] == "finished"] == [
        0,
        best["number"],
    ]
    assert weights_in(folder) == [f"trial-{best['number']}/model/model.safetensors"]
    assert [each["number"] for each in unbroken["trials"] if each["test"]] == [best["number"]]
    model = wenxin_x.load(best["path"])
    assert unbroken["test"] == model.evaluate(f"{data}/test.csv").metrics
    assert best["path"] in cli("evaluate", folder).stderr
    assert "keeps only its best" in cli("evaluate", folder / "trial-0").stderr


class Killed(BaseException):
    pass


class Killer(wenxin_x.Callback):
    """Copies the folder as a kill would leave it, at each (trial, moment, step)."""

    def __init__(self, copy, *when):
        self.copy, self.when = copy, when

    def look(self, moment, event):
        if (event.path.name, moment, event.step) == self.when:
            shutil.copytree(event.path.parent, self.copy)
            raise Killed

    def on_step(self, event):
        self.look("step", event)

    def on_end(self, event):
        self.look("end", event)


@trains
def test_a_search_that_is_killed_again_and_again_ends_as_an_unbroken_one(unbroken, data, tmp_path):
    pruned = next(each for each in reversed(unbroken["trials"]) if each["state"] == "pruned")
    last = f"trial-{pruned['number']}"
    kills = [("trial-0", "step", 3), ("trial-1", "step", 5), (last, "end", steps_of(pruned))]
    kills += [(f"trial-{unbroken['best']['number']}", *when) for when in (("step", 7), ("end", 18))]
    folder, options = tmp_path / "search", SEARCH | {"save_every": 2}
    for number, when in enumerate(kills):
        with pytest.raises(Killed):
            wenxin_x.tune(
                data,
                output=folder,
                resume=number > 0,
                callbacks=[Killer(tmp_path / str(number), *when)],
                **options,
            )
        folder = tmp_path / str(number)
        if when[0] == last:  # as if the kill had come between its last checkpoint and its metrics
            (folder / last / "metrics.json").unlink()
    mine = [folder / "notes.txt", folder / "trial-0/model/mine.safetensors"]
    for path in mine:
        path.write_text("mine")

    result = wenxin_x.tune(data, output=folder, resume=True, **options)
    assert outcome(result) == outcome(unbroken)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert set(weights_in(folder)) == {*weights_in(unbroken["path"]), "trial-0/model/mine.safetensors"}
    assert len(Store().find(None)) == 1


@trains
def test_resuming_an_ended_search_scores_nothing_again_and_refuses_a_change(unbroken, data, tmp_path):
    folder = shutil.copytree(unbroken["path"], tmp_path / "moved")
    (folder / weights_in(folder)[0]).write_bytes(b"so any scoring would fail")
    assert outcome(wenxin_x.tune(data, output=folder, resume=True, **SEARCH)) == outcome(unbroken)
    for change, name in (({"space": ["dropout=0..0.5"]}, "--space"), ({"seed": 1}, "--seed")):
        with pytest.raises(wenxin_x.ConfigError, match=f"differs in {name}"):
            wenxin_x.tune(data, output=folder, resume=True, **SEARCH | change)
    with pytest.raises(wenxin_x.ConfigError, match="was made by `tune`"):
        wenxin_x.train(data, output=folder, resume=True, folds=2, **RECIPE)


@trains
def test_a_stored_search_goes_on_where_it_stopped(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("search_version2"), tmp_path / "search")
    state = json.loads((folder / "sweep.json").read_text())
    last = state["runs"].pop()
    (folder / "sweep.json").write_text(json.dumps(state))
    shutil.rmtree(folder / "trial-3")

    space = ["learning_rate=1e-6,0.01,1e30"]
    result = wenxin_x.tune(str(folder / "data"), output=folder, resume=True, space=space, **RECIPE)
    assert [result["trials"][3][name] for name in ("settings", "state")] == [last["settings"], "pruned"]
    assert result["best"]["number"] == 2
    assert wenxin_x.load(result["best"]["path"]).predict(["up1 w3 w4"])[0]["label"] == "up"


@pytest.mark.backend
def test_the_printed_command_trains_the_winner_again(tmp_path, monkeypatch, backend_name):
    monkeypatch.chdir(tmp_path)
    text = "-Ann's $HOME `text` 好"
    data = write_data(tmp_path / 'it\'s "my" data', f"{text}\x1flabel", "\x1f")
    given = ["--task", "classification", "--data", data, "--text", text, "--delimiter", "\x1f", "--header"]
    given += ["--model", "bow", "--tokenizer", "raw", "--max-length", 2, "--epochs", 1, "--batch-size", 8]
    given += ["--learning-rate", 1e-6, "--class-weights", "up=2", "--backend", backend_name]
    given += ["--space", "learning-rate=0.02..0.05", "--trials", 2, "--output", "search"]
    best = cli_json("tune", *given)["best"]
    printed = cli("tune", *given, "--resume").stdout
    assert best["number"] == 1
    assert "noise of the dev split" in printed

    # A real shell splits the line.
    script = 'wenxin-x() { printf "%s\\0" "$@"; }\n' + printed.splitlines()[-1]
    words = (
        subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")
    )
    again = cli_json(*words[:-1])
    assert again["evaluations"] == json.loads(Path(best["path"], "metrics.json").read_text())["evaluations"]
    assert len(again["evaluations"]) == 9
    weights = (Path(path, WEIGHTS) for path in (again["path"], best["path"]))
    np.testing.assert_equal(*map(load_file, weights))


@trains
def test_a_failed_trial_is_survived_and_a_small_grid_is_tried_once(data, tmp_path):
    result = wenxin_x.tune(data, output=tmp_path / "search", space=["learning_rate=1e30,0.01"], **RECIPE)
    states = {each["settings"]["learning_rate"]: each["state"] for each in result["trials"]}
    assert (len(result["trials"]), states) == (3, {1e-5: "finished", 1e30: "failed", 0.01: "finished"})
    assert result["best"]["settings"]["learning_rate"] == 0.01


@trains
def test_a_budget_in_minutes_gives_up_the_running_trial_but_never_the_first(data, tmp_path, monkeypatch):
    now = [0.0]

    class Slow(wenxin_x.Callback):
        def on_step(self, event):
            now[0] += 60

    monkeypatch.setattr(
        "wenxin_x.improve.tuning.search.time", type("Clock", (), {"monotonic": lambda: now[0]})
    )
    options = RECIPE | {"output": tmp_path / "search", "callbacks": [Slow()]}
    assert [each["state"] for each in wenxin_x.tune(data, minutes=1, **options)["trials"]] == ["finished"]
    result = wenxin_x.tune(data, minutes=21, resume=True, **options)
    assert [each["state"] for each in result["trials"]] == ["finished", "interrupted"]
    assert (result["best"]["number"], result["gain"]) == (0, None)
    assert weights_in(result["path"]) == ["trial-0/model/model.safetensors"]


@trains
def test_a_trial_that_keeps_killing_the_process_is_given_up(data, tmp_path):
    folder, options = tmp_path / "search", RECIPE | {"space": ["dropout=0.1,0.3"], "max_steps": 2}
    for number in range(3):
        killer = Killer(tmp_path / str(number), "trial-1", "step", 1)
        with pytest.raises(Killed):
            wenxin_x.tune(data, output=folder, resume=number > 0, callbacks=killer, **options)
        folder = killer.copy
    trials = wenxin_x.tune(data, output=folder, resume=True, **options)["trials"]
    assert [each["state"] == "failed" for each in trials] == [False, True, False]
    assert "died 3 times" in trials[1]["error"]


@trains
def test_the_usual_ranges_follow_the_model_the_family_and_what_is_given(bert):
    def space(task, model, data="sample", **given):
        tokenizer = {"tokenizer": "raw"} if isinstance(model, str) else {}
        return usual_space(plan_job(data, task=task, model=model, **tokenizer, **given), given)

    scratch, pretrained = space("classification", "cnn"), space("regression", bert, weight_decay=0.0)
    assert list(scratch) == ["learning_rate", "weight_decay", "dropout", "label_smoothing"]
    assert list(pretrained) == ["learning_rate", "epochs"]
    assert pretrained["learning_rate"].low < 2e-5 < scratch["learning_rate"].low < 2e-3
    assert "label_smoothing" not in space("tagging", "bilstm-crf")
    uneven = [(f"text {number}", "ab"[number % 6 == 0]) for number in range(30)]
    assert space("classification", "bow", uneven)["class_weights"] == [None, "balanced"]


@trains
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": ["learning_rat=1,2"]}, "Did you mean 'learning_rate'"),
        ({"space": ["max_length=32,64"]}, "cannot be searched"),
        ({"space": ["dropout=0.5..0.1"]}, "LOW..HIGH"),
        ({"space": ["epochs=1.5..3"]}, "LOW..HIGH"),
        ({"space": ["dropout=0..1"]}, "dropout is 1.0"),
        ({"space": ["schedule=linear,steep"]}, "Unknown schedule"),
        ({"space": "dropout"}, "once for each setting"),
        ({"trials": 0}, "trials is 0"),
        ({"minutes": -1}, "minutes is -1"),
        ({"dev_fraction": 0}, "has none"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(data, tmp_path, options, message):
    with pytest.raises(wenxin_x.ConfigError, match=message):
        wenxin_x.tune(f"{data}/train.csv", output=tmp_path / "search", **RECIPE | options)
    assert not (tmp_path / "search").exists()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert '".[tune]"' in cli("tune", "--task", "classification", "--data", "sample").stderr


def test_a_space_may_be_typed_or_given_as_python():
    typed = own_space(["learning-rate=1e-5..1e-3", "epochs=2..6", "freeze=none,2,encoder", "crf=true,false"])
    given = {
        "learning_rate": (1e-5, 1e-3),
        "epochs": (2, 6),
        "freeze": [None, 2, "encoder"],
        "crf": [True, False],
    }
    assert typed == own_space(given) == given
    assert isinstance(typed["epochs"], Range)


def trial(number, state="finished", **fields):
    return Trial(number=number, path="", **{"settings": {}, "state": state, "metric": "f1", **fields})


def test_the_sampler_closes_in_on_good_settings():
    space, trials = {"learning_rate": Range(1e-6, 1.0)}, []
    for number in range(30):
        settings = propose(space, trials, seed=0)
        trials.append(
            trial(number, settings=settings, dev={"f1": -abs(math.log10(settings["learning_rate"]) + 5)})
        )
    # Random draws would be 2.2 powers of ten away on average.
    assert np.mean([each.dev["f1"] for each in trials[10:]]) > -1.3


def test_a_trial_is_set_only_against_others_at_the_same_point():
    by_epoch = trial(0, curve=[[1 / 3, 0.8, 0], [2 / 3, 0.9, 0], [1, 0.9, 0]])
    assert not is_weak([[1 / 9, 0.5, 0]], [by_epoch])
    assert is_weak([[1 / 9, 0.5, 0], [1 / 3, 0.7, 0]], [by_epoch])
    assert not is_weak([[1 / 9, 0.5, 0], [1 / 3, 0.85, 0]], [by_epoch])
    assert not is_weak([[1 / 3, 0.85, 0], [2 / 3, 0.1, 0]], [by_epoch])


def stopped(number, *scores):
    """A trial that was stopped after as many ninths of its steps as it has scores."""
    return trial(number, "pruned", curve=[[ninth / 9, score, 0] for ninth, score in enumerate(scores, 1)])


def test_the_best_trial_that_passed_every_check_is_trained_in_full():
    default = trial(0, curve=[[1 / 3, 0.6, 0], [1, 0.9, 0]], dev={"f1": 0.9})
    trials = [default, stopped(1, 0.3, 0.4, 0.5), stopped(2, 0.1), trial(3, "failed")]
    assert next_finalist(trials) is None

    trials += [stopped(4, 0.4, 0.8, 0.7), stopped(5, 0.5, 0.6, 0.85), stopped(6, 0.5, 0.6, 0.85)]
    assert ranks(trials) == [3, 2, 1, 0, 4, 5, 5]
    for outcome, then in (("failed", 6), ("pruned", 5), ("finished", None)):
        trials[5].state = outcome
        assert getattr(next_finalist(trials), "number", None) == then


def test_a_weak_trial_is_taken_up_if_none_has_finished():
    trials = [trial(0, "failed"), stopped(1, 0.5), stopped(2, 0.1), trial(3, "failed")]
    assert next_finalist(trials).number == 1
    trials[1].state = "failed"
    assert next_finalist(trials).number == 2


@pytest.mark.parametrize(
    ("fixed", "broken", "rivals"), [(30, 10, 1), (30, 14, 1), (30, 14, 11), (5, 0, 11), (60, 20, 11)]
)
def test_the_noise_agrees_with_mcnemars_test(fixed, broken, rivals):
    from scipy.stats import chi2

    rows = 200
    before, after = np.ones((2, rows))
    before[:fixed], after[fixed : fixed + broken] = 0, 0
    draws = np.random.default_rng(0).integers(rows, size=(500, rows))
    default, best = (
        trial(0, dev={"accuracy": each.mean()}, resamples={"accuracy": each[draws].mean(axis=1).tolist()})
        for each in (before, after)
    )
    found = gain(best, default, rivals, rows)
    critical = chi2.isf(0.05 / rivals, 1)
    assert found["noise"] == pytest.approx(math.sqrt(critical * (fixed + broken)) / rows, rel=0.1)
    assert found["within_noise"] == ((fixed - broken) ** 2 / (fixed + broken) <= critical)


@pytest.mark.paddle
def test_calibrating_the_winner_on_dev_allows_for_every_trial(tmp_path):
    search = Path(__file__).with_name("search_version2")
    result = wenxin_x.tune(str(search / "data"), output=tmp_path / "search", trials=3, **RECIPE)
    reports = (Path(trial["path"], "metrics.json") for trial in result["trials"])
    counts = [len(json.loads(each.read_text())["evaluations"]) for each in reports]
    notes = wenxin_x.calibrate(result["best"]["path"], accuracy=0.6).notes
    assert f"chose the model among {sum(counts)}," in " ".join(notes)
