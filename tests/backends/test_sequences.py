"""A card's recurrent kernels, CRF loss and indices, run on a CPU against the plain forms."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from datasets_cache import Ragged
from tests.backends import test_operations
from tests.backends.checks import (
    arrays,
    assert_all_close,
    check_operation,
    open_session,
    values_and_gradients,
)
from tests.backends.test_device_forms import WithOps
from tests.training.test_networks import CONFIGS, ROWS, build_network, ragged
from wenxin_x.networks import Batch, Layout, Ops, sequences
from wenxin_x.runtime.backend import AdamW, Execution
from wenxin_x.training.stepper import share_of_loss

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


def started(backend, network):
    random = np.random.default_rng(0)
    weights = {param.name: random.normal(0, 0.5, param.shape).astype(np.float32) for param in network.params}
    session = backend.session(network.params, weights)
    session.start_training(AdamW())
    return session


@pytest.mark.parametrize("padded", [False, True], ids=["packed", "padded"])
@pytest.mark.parametrize("name", ["bilstm-crf", "seq2seq", "t5"])
def test_a_network_has_the_same_loss_and_gradients_on_a_card(backend, device, name, padded):
    network, results = build_network(CONFIGS[name]), []
    for session in started(device, network), started(backend, network):
        loss = session.backward(partial(share_of_loss, network, Batch(ROWS, padded), 10), None)
        results.append([np.float32(float(loss)), *session.gradients().values()])
    assert_all_close(*results, "loss or gradient")


def fresh_rows(seed, longest):
    """No two batches share their ids or lengths. Some tokens start no word, as with a subword tokenizer."""
    random = np.random.default_rng(seed)
    texts = {
        name: random.permutation([longest, *random.integers(2, longest, 3)]) for name in ROWS if "ids" in name
    }
    rows = {name: ragged([seed, n], lengths) for n, (name, lengths) in enumerate(texts.items())}
    ids, positions = rows["input_ids"], Layout(texts["input_ids"]).positions
    return rows | {
        "token_type_ids": Ragged(ids.values % 2, ids.offsets),
        "word_index": Ragged(np.where(ids.values % 4, positions, -1), ids.offsets),
        "tags": Ragged(ids.values % 3, ids.offsets),
        "label": random.integers(3, size=4),
        "start_position": random.integers(ids.lengths),
        "end_position": random.integers(ids.lengths),
    }


def uploads_of_a_step(device, name, longest, monkeypatch):
    """Return each transfer's bytes in the third step, and its rows."""
    import paddle

    network, sizes = build_network(CONFIGS[name]), []
    session, to_tensor = started(device, network), paddle.to_tensor
    monkeypatch.setattr(
        paddle, "to_tensor", lambda x, **named: sizes.append(x.nbytes) or to_tensor(x, **named)
    )
    for step in range(3):
        sizes.clear()
        rows = fresh_rows(step, longest)
        session.backward(partial(share_of_loss, network, Batch(rows), 1), np.random.default_rng(step))
    return sizes, rows


@pytest.mark.paddle
@pytest.mark.parametrize("name", CONFIGS)
def test_every_network_sends_a_batch_in_three_uploads(device, monkeypatch, name):
    assert 1 <= len(uploads_of_a_step(device, name, 16, monkeypatch)[0]) <= 3


@pytest.mark.paddle
def test_a_crf_with_many_tags_takes_no_more_uploads(device, monkeypatch):
    monkeypatch.setitem(CONFIGS, "many tags", replace(CONFIGS["bilstm-crf"], outputs=1000))
    assert len(uploads_of_a_step(device, "many tags", 16, monkeypatch)[0]) <= 3


@pytest.mark.paddle
def test_t5_uploads_little_but_its_token_ids(device, monkeypatch):
    sizes, rows = uploads_of_a_step(device, "t5", 100, monkeypatch)
    ids = 8 * (len(rows["input_ids"].values) + 2 * len(rows["target_ids"].values))  # targets are read too
    assert ids <= sum(sizes) < 1.1 * ids


@pytest.mark.paddle
def test_paddles_kernel_is_given_flat_weights_and_no_lengths(device, monkeypatch):
    """Otherwise, on a card, it would copy the weights and wait to read the lengths."""
    import paddle

    calls, kernel = [], paddle._C_ops.rnn
    monkeypatch.setattr(paddle._C_ops, "rnn", lambda *given: calls.append(given) or kernel(*given))
    session, read = open_session(device, arrays((5, 3), (3, 8), (2, 8), (8,)))
    session.run(lambda ops: ops.recurrent(read(ops)[0], Layout(np.array([2, 3])), read(ops)[1:]))
    ((_, _, weights, lengths, *_),) = calls
    assert lengths is None
    assert np.diff([each.data_ptr() for each in weights]).tolist() == [4 * 8 * 4, 4 * 8 * 2, 4 * 8]
