"""A card's recurrent kernels, CRF loss and position bias, run on a CPU against the plain forms."""

from functools import partial

import numpy as np
import pytest

from tests.backends import test_operations
from tests.backends.checks import (
    arrays,
    assert_all_close,
    check_operation,
    open_session,
    values_and_gradients,
)
from tests.backends.test_device_forms import WithOps
from wenxin_x.networks import Layout, Ops, sequences
from wenxin_x.runtime.backend import AdamW, Execution

pytestmark = pytest.mark.backend


def device_ops(name, tensors):
    if name == "mindspore":
        from wenxin_x_mindspore.device import DeviceOps

        return DeviceOps(tensors)
    if name == "torch":
        from wenxin_x_torch.gpu import GpuOps

        return GpuOps(tensors, "cpu")
    from wenxin_x_paddle.gpu import GpuOps

    return GpuOps(tensors)


@pytest.fixture
def device(backend_name):
    return WithOps(backend_name, partial(device_ops, backend_name))


@pytest.fixture
def check(device):
    return partial(check_operation, device)


@pytest.mark.parametrize("padded", [False, True], ids=["packed", "padded"])
@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
def test_the_kernels_give_the_textbooks_recurrences(check, padded, reverse):
    test_operations.test_recurrent(check, padded, reverse, resumed=padded == reverse)
    test_operations.test_gated_recurrent(check, padded, reverse)


def assert_as_plain(device, name, call, inputs, tolerance=2e-5):
    """`call(operation, *tensors)` uses the operation `name` of `Ops`."""
    found, expected = (
        values_and_gradients(*open_session(device, inputs), lambda ops, *x, form=form: call(form(ops), *x))
        for form in (lambda ops: getattr(ops, name), lambda ops: partial(getattr(Ops, name), ops))
    )
    for kind, one, other in zip(("output", "gradient"), found, expected, strict=True):
        assert_all_close(one, other, kind, tolerance)


def test_a_short_rows_last_state_survives_long_padding(device):
    def call(recurrent, x, *weights):
        return list(recurrent(x, Layout(np.array([2, 90])), weights)[1])

    assert_as_plain(device, "recurrent", call, arrays((92, 3), (3, 8), (2, 8), (8,)))


@pytest.mark.parametrize("learner", range(4), ids=["input", "input weight", "hidden weight", "bias"])
def test_the_kernel_trains_whatever_is_not_frozen(device, learner):
    def gradients(recurrent):
        session, read = open_session(device, arrays((5, 3), (3, 8), (2, 8), (8,)))
        session.configure(Execution(frozen=frozenset(f"input.{n}" for n in range(4) if n != learner)))
        session.start_training(AdamW())

        def loss(ops):
            x, *weights = read(ops)
            return ops.total(recurrent(ops, x, Layout(np.array([2, 3])), weights)[0])

        session.backward(loss, None)
        return session.gradients().values()

    assert_all_close(
        gradients(lambda ops, *given: ops.recurrent(*given)), gradients(Ops.recurrent), "gradient"
    )


@pytest.mark.parametrize(
    ("lengths", "size", "spreads"),
    [
        ([1], 3, (1, 1)),
        ([1, 1, 1], 3, (1, 1)),
        ([3, 1, 5, 2], 1, (1, 1)),
        ([3, 1, 5, 2], 4, (1, 1)),
        ([40, 7, 16], 9, (10, 10)),
    ],
    ids=["one token", "rows of one token", "one tag", "ragged", "sure of itself"],
)
def test_the_chain_of_matrices_gives_the_forward_algorithms_loss(device, lengths, size, spreads):
    layout, tags = Layout(np.array(lengths)), np.random.default_rng(0).integers(size, size=sum(lengths))
    inputs = map(np.multiply, arrays((sum(lengths), size), (size, size)), spreads)
    assert_as_plain(device, "chain_loss", lambda loss, *x: loss(*x, layout, tags), list(inputs), 1e-4)


def products(device, monkeypatch, length, size):
    """Return the shapes of the matrix products in an LSTM and a CRF's loss."""
    shapes, layout = [], Layout(np.array([length, length // 2]))
    tokens = int(layout.lengths.sum())
    session, read = open_session(device, arrays((tokens, size), (size, size), (size, 8), (2, 8), (8,)))

    def compute(ops):
        def matmul(*factors, original=ops.matmul):
            shapes.append(tuple((product := original(*factors)).shape))
            return product

        monkeypatch.setattr(ops, "matmul", matmul)
        x, transitions, *weights = read(ops)
        ops.recurrent(x, layout, weights)
        ops.chain_loss(x, transitions, layout, np.zeros(tokens, np.int64))

    session.run(compute)
    return shapes


def test_rows_sixteen_times_as_long_take_four_more_products(device, monkeypatch):
    assert len(products(device, monkeypatch, 128, 3)) == len(products(device, monkeypatch, 8, 3)) + 4


def test_many_tags_take_no_matrix_for_each_token(device, monkeypatch):
    assert max(map(np.prod, products(device, monkeypatch, 16, 1000))) < sequences._MOST_CHAIN_VALUES / 1000
