"""Every primitive gives NumPy's values, and gradients that match finite differences."""

import operator
from functools import partial
from typing import get_args

import numpy as np
import pytest

from tests.backends import references
from tests.backends.checks import arrays, open_session
from wenxin_x.networks.ops import MASKED
from wenxin_x.networks.primitives import Function
from wenxin_x.runtime.backend import AdamW

pytestmark = pytest.mark.backend


@pytest.mark.parametrize("combine", [operator.add, operator.sub, operator.mul])
@pytest.mark.parametrize("shape", [(2, 3, 4), (4,), (3, 1), (3, 4)])
def test_arithmetic_broadcasts_as_in_numpy(check, combine, shape):
    def both(x, y):
        return [combine(x, y), combine(y, x), combine(x, 0.3), combine(x, x)]

    check(lambda _, x, y: both(x, y), both, *arrays((2, 3, 4), shape))


@pytest.mark.parametrize(
    "array",
    [
        np.array([[True, False]]),
        np.arange(6).reshape(2, 3).T,
        np.linspace(0, 1, 6)[::-2],
        np.broadcast_to(np.float32(2), (2, 3)),
        np.frombuffer(np.float32([1, 2]).tobytes(), np.float32),
    ],
    ids=["bool", "transposed", "reversed", "broadcast", "read-only"],
)
@pytest.mark.filterwarnings("error")
def test_any_array_becomes_a_float32_constant(check, array):
    check(lambda ops, x: x * ops.from_numpy(array), lambda x: x * array, *arrays(array.shape))


def test_to_numpy_returns_a_copy(backend):
    session, read = open_session(backend, [np.ones((2, 2))])
    session.run(lambda ops: ops.to_numpy(*read(ops))).fill(7)
    np.testing.assert_array_equal(session.weights()["input.0"], 1)


def test_reshape_accepts_numpy_sizes_and_a_free_one(check):
    check(lambda ops, x: ops.reshape(x, (np.int64(3), -1)), lambda x: x.reshape(3, 8), *arrays((2, 3, 4)))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("order", [(0,), (0, 1, 0)])
def test_concat(check, axis, order):
    check(
        lambda ops, *parts: ops.concat([parts[number] for number in order], axis),
        lambda *parts: np.concatenate([parts[number] for number in order], axis),
        *arrays((2, 3, 2), (2, 3, 2)),
    )


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("sizes", [[4], [2, 2], [1, 2, 1]])
def test_split(check, axis, sizes):
    cuts = np.cumsum(sizes)[:-1]
    check(lambda ops, x: ops.split(x, sizes, axis), lambda x: np.split(x, cuts, axis), *arrays((4, 4)))


def test_an_unused_part_of_a_split_gets_no_gradient(check):
    check(lambda ops, x: ops.split(x, [1, 3], 1)[1], lambda x: x[:, 1:], *arrays((2, 4)))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    "indices",
    [np.array([4, 0, 4, 4]), np.uint16([[[1, 0], [1, 3]]]), np.int32([[0, 1], [2, 0], [4, 4]]).T],
    ids=["repeated", "three-axes", "transposed"],
)
def test_take(check, indices, width):
    check(lambda ops, x: ops.take(x, indices), lambda x: x[indices], *arrays((5, width)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("before", [(), (2,), (2, 3)])
@pytest.mark.parametrize(("rows", "columns"), [(2, 4), (1, 1)])
def test_matmul(check, before, transposed, rows, columns):
    check(
        lambda ops, left, right: ops.matmul(left, right, transpose_right=transposed),
        lambda left, right: left @ (right.swapaxes(-1, -2) if transposed else right),
        *arrays((*before, rows, 3), (*before, columns, 3) if transposed else (*before, 3, columns)),
    )


@pytest.mark.parametrize("function", get_args(Function))
def test_functions_hold_from_tiny_to_huge_inputs(check, function):
    x = np.concatenate([np.linspace(0.01, 6, 37), [9, 15, 30, 100, 1000]])
    if function not in ("log", "rsqrt"):
        x = np.concatenate([-x, x[x < 3] if function == "exp" else x])
    check(lambda ops, x: ops.apply(function, x), references.FUNCTIONS[function], x[None])


@pytest.mark.parametrize("shape", [(3, 1), (3, 21), (2, 2, 3, 5)])
@pytest.mark.parametrize("offset", [0, 200])
def test_softmax(check, shape, offset):
    (x,) = arrays(shape)
    check(lambda ops, x: ops.softmax(x), lambda x: np.exp(references.log_softmax(x)), x + offset)


def test_a_softmax_over_one_value_does_not_spoil_later_gradients(check):
    # A framework may reuse what it built for the first input of a rank, so no other test has five axes.
    for x in arrays((1, 1, 1, 2, 1), (1, 1, 1, 2, 3)):
        check(lambda ops, x: ops.softmax(x), lambda x: np.exp(references.log_softmax(x)), x)


def test_total(check):
    check(lambda ops, x: ops.total(x), np.sum, *arrays((2, 3, 4)))


@pytest.mark.parametrize("count", [1, 4])
def test_largest(check, count):
    check(lambda ops, x: ops.largest(x), lambda x: x.max(axis=1), *arrays((3, count, 5)))


def test_only_one_of_tied_largest_values_gets_the_gradient(backend):
    x = np.array([[[2, 0], [2, 0], [1, 0]], [[-3, 1], [-1, 5], [-1, 5]]])
    session, read = open_session(backend, [x])
    session.start_training(AdamW())
    session.backward(lambda ops: ops.total(ops.largest(*read(ops))), None)
    (gradient,) = session.gradients().values()
    np.testing.assert_array_equal(np.sort(gradient, axis=1), [[[0, 0], [0, 0], [1, 1]]] * 2)
    np.testing.assert_array_equal((gradient * x).sum(axis=1), x.max(axis=1))


@pytest.mark.parametrize("epsilon", [1e-12, 1e-3])
@pytest.mark.parametrize(("rows", "offset"), [(1, 0), (3, 0), (3, 30)])
def test_layer_norm(check, epsilon, rows, offset):
    reference = partial(references.layer_norm, epsilon=epsilon)
    x, scale, bias = arrays((rows, 6), (6,), (6,))
    check(lambda ops, *inputs: ops.layer_norm(*inputs, epsilon), reference, x + offset, scale, bias)


def test_layer_norm_of_a_constant_still_trains_its_scale_and_bias(check):
    x = np.array([[1.0, -1.0], [-3.0, 3.0]])
    check(
        lambda ops, scale, bias: ops.layer_norm(ops.from_numpy(x), scale, bias, 1e-12),
        lambda scale, bias: np.sign(x) * scale + bias,
        *arrays((2,), (2,)),
    )


@pytest.mark.parametrize("spread", [1, 20, 200])
def test_cross_entropy_holds_for_confident_mistakes_and_masked_classes(check, spread):
    targets, mask = np.int32([2, 0, 1, 1]), np.array([0, 0, 0, MASKED])
    (logits,) = arrays((4, 4))
    check(
        lambda ops, logits: ops.cross_entropy(logits + ops.from_numpy(mask), targets),
        lambda logits: -references.log_softmax(logits[:, :3])[np.arange(4), targets, None],
        logits * spread,
    )
