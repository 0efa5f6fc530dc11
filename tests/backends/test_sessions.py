"""Every back end takes the same optimiser step, and hands over its state without loss."""

import math
from functools import partial, reduce
from operator import add

import numpy as np
import pytest

from tests.backends import references
from tests.backends.checks import arrays, assert_all_close, open_session
from wenxin_x.networks.params import Param, normal
from wenxin_x.runtime.backend import AdamW, Execution

pytestmark = pytest.mark.backend

PARAMS = [
    Param("layer.weight", (5, 7), normal(1)),
    Param("layer.bias", (19,), normal(1)),
    Param("quick", (3, 3), normal(1), rate_scale=4.0),
    Param("rare", (2, 2), normal(1)),
]
# Large enough that each of these settings shows in the weights.
UNUSUAL = AdamW(beta1=0.8, beta2=0.95, epsilon=1e-2, weight_decay=0.3, clip_norm=2.0)


def starting_weights():
    return {param.name: param.initial_value(seed=0) for param in PARAMS}


def pulls(step, part):
    """The loss is the sum of pull * weight ** 2. Odd steps are clipped; only even ones reach `rare`."""
    used = PARAMS[:-1] if step % 2 else PARAMS
    values = arrays(*(param.shape for param in used), seed=[step, part])
    return {param: value * (3 if step % 2 else 0.01) for param, value in zip(used, values, strict=True)}


def loss(pulls, ops):
    terms = (ops.read(param) * ops.read(param) * ops.from_numpy(pull) for param, pull in pulls.items())
    return reduce(add, map(ops.total, terms))


def train(session, steps):
    for step in steps:
        session.backward(partial(loss, pulls(step, 0)), None)
        session.update(0.05 / step)


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value, err_msg=name, strict=True)


@pytest.mark.parametrize("settings", [AdamW(), UNUSUAL], ids=["usual", "unusual"])
@pytest.mark.parametrize("parts", [1, 3])
def test_steps_match_a_textbook_adamw(backend, settings, parts):
    session = backend.session(PARAMS, starting_weights())
    session.start_training(settings)
    reference = references.AdamW(
        settings, starting_weights(), decaying={"layer.weight", "quick", "rare"}, rate_scales={"quick": 4}
    )
    for step in range(1, 7):
        gradients = {param.name: np.zeros(param.shape) for param in PARAMS}
        for part in range(parts):
            expected = 0
            for param, pull in pulls(step, part).items():
                gradients[param.name] += 2 * pull * reference.weights[param.name]
                expected += np.sum(pull * reference.weights[param.name] ** 2)
            found = float(session.backward(partial(loss, pulls(step, part)), None))
            assert found == pytest.approx(expected, abs=1e-3)
        assert_all_close(session.gradients().values(), gradients.values(), f"step {step}, gradient")
        session.update(0.05 / step)
        reference.step(gradients, 0.05 / step)
        assert_all_close(session.weights().values(), reference.weights.values(), f"step {step}, weight")

    state = session.optimizer_state()
    assert state.steps == 6
    for param in PARAMS:
        np.testing.assert_allclose(state.means[param.name], reference.means[param.name], rtol=1e-4, atol=1e-7)
        np.testing.assert_allclose(state.variances[param.name], reference.variances[param.name], rtol=1e-4)


def test_weights_that_share_a_gradient_are_each_clipped_once(backend):
    session, read = open_session(backend, arrays((2, 4), (2, 4)))
    session.start_training(AdamW())
    session.backward(lambda ops: ops.total(add(*read(ops)) * 5.0), None)
    session.update(0.1)
    # Sixteen equal values with a norm of one, times 1 - beta1.
    assert_all_close(session.optimizer_state().means.values(), np.full((2, 2, 4), 0.025), "mean")


def test_clipping_counts_small_values_beside_a_large_one(backend):
    pull = np.full((2000, 500), 1e-3, np.float32)
    pull[0] = 1
    session, read = open_session(backend, [np.zeros_like(pull)])
    session.start_training(AdamW())
    session.backward(lambda ops: ops.total(read(ops)[0] * ops.from_numpy(pull)), None)
    session.update(0.1)
    (mean,) = session.optimizer_state().means.values()
    assert np.linalg.norm(np.float64(mean)) == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("settings", [AdamW(), UNUSUAL], ids=["usual", "unusual"])
def test_a_session_rebuilt_from_its_state_goes_on_bit_for_bit(backend, settings):
    whole = backend.session(PARAMS, starting_weights())
    whole.start_training(settings)
    train(whole, range(1, 6))
    weights, state = whole.weights(), whole.optimizer_state()
    train(whole, range(6, 10))

    # Twice: neither the later steps nor the first resumption may have changed what was saved.
    for _ in range(2):
        resumed = backend.session(PARAMS, weights)
        resumed.start_training(settings, state)
        assert_identical(resumed.optimizer_state().means, state.means)
        train(resumed, range(6, 10))
        assert_identical(resumed.weights(), whole.weights())
        found, expected = resumed.optimizer_state(), whole.optimizer_state()
        assert found.steps == expected.steps == 9
        assert_identical(found.means, expected.means)
        assert_identical(found.variances, expected.variances)


def test_frozen_weights_stay_and_do_not_count_towards_clipping(backend):
    frozen, without = (
        backend.session(PARAMS, starting_weights()),
        backend.session(PARAMS[1:], starting_weights()),
    )
    frozen.configure(Execution(frozen=frozenset({"layer.weight"})))
    for session, used in ((frozen, PARAMS), (without, PARAMS[1:])):
        session.start_training(UNUSUAL)
        session.backward(
            partial(loss, {each: pull * 99 for each, pull in pulls(2, 0).items() if each in used}), None
        )
        assert list(session.gradients()) == [param.name for param in PARAMS[1:]]
        session.update(0.1)
    assert_identical(frozen.weights(), starting_weights() | without.weights())
    assert_identical(frozen.optimizer_state().means, without.optimizer_state().means)


def test_clipping_can_be_turned_off(backend):
    session, read = open_session(backend, arrays((2, 4)))
    session.start_training(AdamW(clip_norm=math.inf))
    session.backward(lambda ops: ops.total(read(ops)[0] * 50.0), None)
    session.update(0.1)
    assert_all_close(session.optimizer_state().means.values(), np.full((1, 2, 4), 5), "mean")


def test_weights_may_be_transposed_or_read_only_and_are_never_written_to(backend):
    given = {name: np.asfortranarray(value) for name, value in starting_weights().items()}
    given["layer.bias"].flags.writeable = False
    session = backend.session(PARAMS, given)
    assert_identical(session.weights(), starting_weights())
    session.start_training(AdamW())
    train(session, [1])
    assert_identical(given, starting_weights())


def test_looking_at_a_session_does_not_change_its_training(backend):
    watched, plain = (backend.session(PARAMS, starting_weights()) for _ in range(2))
    for session in (watched, plain):
        session.start_training(AdamW())
        session.backward(partial(loss, pulls(2, 0)), None)
    watched.run(partial(loss, pulls(4, 0)))
    for copy in (*watched.gradients().values(), *watched.weights().values()):
        copy.fill(7)
    for session in (watched, plain):
        train(session, [2])
    assert_identical(watched.weights(), plain.weights())
