"""Loss scaling, recomputation, frozen weights and the GPU's step, as far as a CPU can run them."""

import json
import os
import shutil
import signal
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.fleet.runs import after_step, losses
from tests.support import read_lines
from wenxin_x.networks.params import Scope, normal
from wenxin_x.runtime.backend import AdamW, Execution, open_backend
from wenxin_x.runtime.precision import LossScale, LossScaling
from wenxin_x.runtime.team import Team
from wenxin_x.training.start import open_session
from wenxin_x.training.stepper import Stepper

pytestmark = pytest.mark.paddle


@pytest.fixture
def use_gpu_session(monkeypatch):
    """Return a switch that puts the GPU's session, with its fused optimiser, on the CPU."""
    open_backend("paddle", "cpu")
    from wenxin_x_paddle import session

    return lambda: monkeypatch.setattr(session, "PaddleSession", session.GpuSession)


def state(run, step):
    return json.loads((run / f"checkpoints/step-{step}/state.json").read_text())


@pytest.mark.parametrize("seed", range(4))
def test_the_scale_follows_paddles_own_rule(seed):
    open_backend("paddle", "cpu")
    import paddle

    random = np.random.default_rng(seed)
    rule = 3, int(random.integers(1, 3)), 2.0, 0.8
    scaling = LossScaling(incr_every_n_steps=3, decr_every_n_nan_or_inf=rule[1], decr_ratio=0.8)
    ours = LossScale(4.0)
    theirs = [paddle.to_tensor([4.0]), paddle.zeros([1], "int32"), paddle.zeros([1], "int32")]
    for overflowed in (random.random(60) < 0.45).tolist():
        ours = scaling.after_step(ours, overflowed=overflowed)
        paddle._C_ops.update_loss_scaling_(
            [paddle.ones([1])], paddle.to_tensor([overflowed]), *theirs, *rule, False
        )
        assert ours == pytest.approx([each.item() for each in theirs], rel=1e-5)


@pytest.mark.parametrize("gpu_session", [False, True])
def test_a_scale_forced_down_to_64_is_saved_and_resumed(train, monkeypatch, use_gpu_session, gpu_session):
    if gpu_session:
        use_gpu_session()
    # The first two steps really overflow float32; three good ones then double the scale.
    scaling = {"init_loss_scaling": 2.0**126, "decr_ratio": 2.0**-120, "decr_every_n_nan_or_inf": 2}
    options = {"loss_scaling": scaling | {"incr_every_n_steps": 3}, "save_every": 6}
    unbroken = train("unbroken", **options)
    with monkeypatch.context() as patch:
        after_step(patch, 3, lambda _: os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            train("run", **options | {"save_every": 3})
    run = train("run", resume=True, **options)

    assert state(run, 3)["loss_scale"] == {"value": 64, "good_steps": 1, "bad_steps": 0}
    assert state(run, 3)["optimizer_steps"] == 1
    assert state(run, 6)["loss_scale"] == {"value": 128, "good_steps": 1, "bad_steps": 0}
    assert read_lines(run / "steps.jsonl") == read_lines(unbroken / "steps.jsonl")
    np.testing.assert_equal(
        *(load_file(each / "checkpoints/step-6/model.safetensors") for each in (run, unbroken))
    )


def test_scaling_that_never_overflows_changes_nothing(train):
    assert losses(train("scaled", loss_scaling={})) == pytest.approx(losses(train("plain")), abs=1e-6)


def test_the_gpus_step_equals_the_cpus_and_resumes_it(train, use_gpu_session, tmp_path):
    # The CRF's transitions have a rate of their own, and biases no decay.
    options = {"dropout": 0.0, "weight_decay": 5.0, "save_every": 3, "learning_rate": 0.01}
    expected = train("cpu", "tagging", "bilstm-crf", **options)
    shutil.copytree(expected, tmp_path / "resumed", ignore=shutil.ignore_patterns("metrics.json", "step-6"))
    use_gpu_session()
    for name in ("fresh", "resumed"):
        run = train(name, "tagging", "bilstm-crf", resume=name == "resumed", **options)
        assert losses(run) == pytest.approx(losses(expected), rel=1e-4)


def test_the_gpus_loop_prefetches_and_reads_losses_only_now_and_then(train, use_gpu_session, monkeypatch):
    threads, reads, work = set(), [], Stepper._work
    monkeypatch.setattr(
        Stepper, "_work", lambda *both: threads.add(threading.current_thread()) or work(*both)
    )
    monkeypatch.setattr(Team, "total", lambda _, values: reads.append(values) or values)
    use_gpu_session()
    run = train("run", max_steps=40, eval_every=100, save_every=20)
    assert threading.main_thread() not in threads
    assert [len(values) for values in reads if isinstance(values[0], float)] == [16, 4, 16, 4]
    assert [line["step"] for line in read_lines(run / "steps.jsonl")] == list(range(1, 41))


@pytest.mark.parametrize("task", ["classification", "generation"])
def test_recomputation_replays_dropout(train, bert, t5, monkeypatch, task):
    from wenxin_x.networks.layers import Attention

    def counted(attend):
        return lambda *given, **named: calls.append(0) or attend(*given, **named)

    calls = []
    for name in ("__call__", "among"):
        monkeypatch.setattr(Attention, name, counted(getattr(Attention, name)))
    options = {"model": t5 if task == "generation" else bert, "dropout": 0.3, "metric": "loss"}
    plain, usual_calls = train("plain", task, **options), len(calls)
    recomputed = train("recomputed", task, recompute=True, **options)
    assert losses(recomputed) == pytest.approx(losses(plain), abs=1e-5)
    assert len(calls) >= 2 * usual_calls + 6


@pytest.mark.parametrize("recompute", [False, True])
def test_frozen_weights_stay_and_those_above_them_learn(recompute):
    scope = Scope()
    below, above = (scope.param(name, (3, 3), normal(1.0)) for name in ("below", "above"))
    weights = {param.name: param.initial_value(0) for param in scope.params}
    execution = Execution(frozen=frozenset(["below"]), recompute=recompute)
    session, _ = open_session(open_backend("paddle", "cpu"), scope.params, weights, AdamW(), execution)

    def loss(ops):
        return ops.total(ops.recomputed(lambda x: ops.linear(x, ops.read(above)), ops.read(below) * 2.0))

    session.backward(loss, None)
    np.testing.assert_allclose(
        session.gradients()["above"][:, 0], 2 * weights["below"].sum(axis=0), rtol=1e-5
    )
    session.update(0.1)
    np.testing.assert_equal(session.weights()["below"], weights["below"])
    assert (session.weights()["above"] != weights["above"]).all()
    assert list(session.optimizer_state().means) == ["above"]
