"""What a step on the GPU's code path asks of the host, counted on a CPU as benchmarks/host_time.py does."""

import math
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.host_steps import CASES, Training, batch_of, network_of
from tests.backends import test_sessions
from tests.backends.test_sessions import PARAMS, UNUSUAL, loss, pulls, starting_weights, train
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.networks import Ops, Scope, normal
from wenxin_x.runtime.backend import Execution, open_backend
from wenxin_x.runtime.precision import LossScale, LossScaling
from wenxin_x.runtime.uploads import Uploads
from wenxin_x.training.stepper import share_of_loss

SMALL_BERT = CASES["bert"]._replace(body=CASES["bert"].body | {"layers": 3})


def test_arrays_of_a_batch_go_up_together_once_they_are_known_and_recurring_ones_stay():
    sent = []

    def send(array):
        sent.append(array)
        return array.copy()

    uploads = Uploads(send, lambda pack, start, shape: pack[start:][: math.prod(shape)].reshape(shape))
    counts = []
    for step in range(4):
        batch, before = batch_of(CASES["bert"]._replace(rows=6, longest=20), step), len(sent)
        uploads.expect(batch)
        ids, segments, layout = batch.inputs
        recurring, unforeseen = np.arange(99), ids * 3
        for array in (ids, segments, layout.grid, batch.rows["label"][:, None], recurring, unforeseen, ids):
            np.testing.assert_array_equal(uploads.tensor(array, np.int64), np.int64(array), strict=True)
        counts.append(len(sent) - before)
    assert counts == [6, 2, 2, 2]


def test_a_long_search_does_not_keep_all_that_it_uploaded():
    packs = []

    def send(array):
        packs.append(weakref.ref(pack := array.copy()))
        return pack

    uploads = Uploads(send, lambda pack, *_: pack)
    for step in range(200):
        uploads.tensor(np.full(2**15, step), np.int64)
    assert 0 < sum(each().nbytes for each in packs if each() is not None) <= 2**24


@pytest.fixture
def gpu_backend():
    open_backend("paddle", "cpu")
    from wenxin_x_paddle.session import GpuSession

    return SimpleNamespace(session=partial(GpuSession, device="cpu"))


@pytest.mark.paddle
@pytest.mark.parametrize(("scaling", "calls"), [(False, 10), (True, 20)])
def test_a_step_of_bert_uploads_once_never_waits_and_updates_in_a_few_calls(scaling, calls):
    training = Training(SMALL_BERT, loss_scaling=scaling)
    first, *_, counts = (training.counts_of_step() for _ in range(4))
    assert first["uploads"] > counts["uploads"] == 1
    assert counts["waits"] == 0
    assert 0 < counts["calls"] <= calls


@pytest.mark.paddle
@pytest.mark.parametrize("frozen", [(), ("encoder.blocks.0.attention.key.weight",)])
@pytest.mark.parametrize("way", ["joined", "watched", "switched off"])
def test_joined_projections_train_and_resume_as_the_cpus_separate_ones(gpu_backend, frozen, way):
    network = network_of(SMALL_BERT)

    def share(step, ops):
        ops.watcher = (lambda *_: None) if way == "watched" else None
        if way == "switched off":
            ops.self_attention = partial(Ops.self_attention, ops)
        return share_of_loss(network, batch_of(SMALL_BERT, step), 1, ops)

    def trained(backend):
        weights, state = {param.name: param.initial_value(0) * 5 for param in network.params}, None
        for step in range(2):
            session = backend.session(network.params, weights)
            session.configure(Execution(frozen=frozenset(frozen)))
            session.start_training(UNUSUAL, state)
            session.backward(partial(share, step), None)
            gradients = session.gradients()
            session.update(0.01)
            weights, state = session.weights(), session.optimizer_state()
        return weights, gradients, state.means, state.variances

    for found, expected in zip(trained(gpu_backend), trained(open_backend("paddle", "cpu")), strict=True):
        assert list(found) == list(expected)
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=2e-5, err_msg=name, strict=True)


@pytest.mark.paddle
def test_recomputation_meets_the_masks_of_a_plain_pass():
    plain, recomputed = (Training(SMALL_BERT, recompute=each) for each in (False, True))
    for training in (plain, recomputed):
        training.next_step()[0]()
    for name, gradient in plain.session.gradients().items():
        np.testing.assert_allclose(recomputed.session.gradients()[name], gradient, atol=1e-6, err_msg=name)


@pytest.mark.paddle
@pytest.mark.parametrize(
    "promise",
    [
        partial(test_sessions.test_steps_match_a_textbook_adamw, settings=UNUSUAL, parts=3),
        partial(test_sessions.test_a_session_rebuilt_from_its_state_goes_on_bit_for_bit, settings=UNUSUAL),
        test_sessions.test_weights_that_share_a_gradient_are_each_clipped_once,
        test_sessions.test_frozen_weights_stay_and_do_not_count_towards_clipping,
        test_sessions.test_clipping_can_be_turned_off,
        test_sessions.test_looking_at_a_session_does_not_change_its_training,
    ],
    ids=lambda promise: getattr(promise, "func", promise).__name__,
)
@pytest.mark.parametrize("most_values", [2**30, 64])
@pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")
def test_the_flat_optimiser_keeps_a_sessions_promises(gpu_backend, promise, most_values, monkeypatch):
    monkeypatch.setattr("wenxin_x_paddle.flat._MOST_VALUES", most_values)
    promise(gpu_backend)


@pytest.mark.parametrize(
    "name",
    [pytest.param("paddle", marks=pytest.mark.paddle), pytest.param("torch", marks=pytest.mark.reference)],
)
@pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")
def test_the_device_skips_the_steps_that_overflow_and_moves_the_scale_by_the_rule(name, request):
    backend = request.getfixturevalue("gpu_backend") if name == "paddle" else open_backend(name, "cpu")
    scaled, plain = (backend.session(PARAMS, starting_weights()) for _ in range(2))
    rule = LossScaling(init_loss_scaling=4.0, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    scaled.configure(Execution(loss_scaling=rule))
    for session in (scaled, plain):
        session.start_training(UNUSUAL)
    scale = scaled.loss_scale = LossScale(4.0, good_steps=1)
    for step, fault in enumerate([1, math.inf, math.nan, 1, math.inf, 1, 1, *[-math.inf] * 8, 1], 1):
        scaled.backward(partial(loss, {each: pull * fault for each, pull in pulls(step, 0).items()}), None)
        scaled.update(0.05 / step)
        train(plain, [step] * (fault == 1))
        scale = rule.after_step(scale, overflowed=fault != 1)
        assert scaled.loss_scale == scale
    found, expected = scaled.optimizer_state(), plain.optimizer_state()
    assert found.steps == expected.steps == 5
    for one, other in zip((scaled.weights(), *found[1:]), (plain.weights(), *expected[1:]), strict=True):
        for param in PARAMS:
            np.testing.assert_allclose(one[param.name], other[param.name], rtol=1e-5, atol=1e-7)


def replace_kernel(monkeypatch, change, *, everywhere=False):
    """Put `change` ahead of Paddle's AdamW kernel, for the flat optimiser alone unless `everywhere`."""
    from paddle import _C_ops
    from paddle.base.framework import EagerParamBase

    kernel = _C_ops.adamw_

    def changed(weights, gradients, rate, *others):
        flat = not isinstance(weights, EagerParamBase)
        return kernel(weights, gradients, change(rate) if flat or everywhere else rate, *others)

    monkeypatch.setattr(_C_ops, "adamw_", changed)


@pytest.mark.paddle
@pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")
def test_a_kernel_that_wants_the_rate_as_a_double_gets_one(gpu_backend, monkeypatch):
    def double_only(rate):
        if rate.element_size() != 8:
            raise ValueError("the rate is not a double")
        return rate.astype("float32")

    replace_kernel(monkeypatch, double_only)
    test_sessions.test_steps_match_a_textbook_adamw(gpu_backend, UNUSUAL, parts=1)


@pytest.mark.paddle
def test_a_wrong_fused_step_is_switched_off_and_a_wrong_plain_one_stops_the_run(gpu_backend, monkeypatch):
    replace_kernel(monkeypatch, lambda rate: rate * 1.01)
    with pytest.warns(WenxinXWarning, match="fused optimiser step disagrees .* switched off"):
        test_sessions.test_steps_match_a_textbook_adamw(gpu_backend, UNUSUAL, parts=1)
    replace_kernel(monkeypatch, lambda rate: rate * 0.0, everywhere=True)
    with pytest.raises(ConfigError, match=r"wrong AdamW step .*\nFix"):
        gpu_backend.session(PARAMS, starting_weights()).start_training(UNUSUAL)


@pytest.mark.paddle
def test_joined_weights_keep_their_layers_turn_in_fleets_exchange(gpu_backend):
    root = Scope()
    for width in (2, 4):
        layer = root / f"layer{width}"
        for scope in (*layer.side_by_side("query", "key", "value"), layer):
            scope.param("bias", (width,), normal(1))
    session = gpu_backend.session(root.params, {each.name: each.initial_value(0) for each in root.params})
    session.start_training(UNUSUAL)
    assert [each.shape[0] for each in session._shell.parameters()] == [6, 2, 12, 4]
