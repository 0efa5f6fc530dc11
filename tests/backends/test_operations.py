"""Every coarse operation gives its textbook form's values and gradients, packed and padded."""

import numpy as np
import pytest

from tests.backends import references
from tests.backends.checks import arrays, open_session
from tests.backends.references import rows_of
from wenxin_x.networks.batch import Layout
from wenxin_x.networks.ops import LstmState
from wenxin_x.runtime.backend import AdamW

pytestmark = pytest.mark.backend

LENGTHS, OTHER_LENGTHS = (2, 4, 1), (3, 1, 2)
HEADS, WIDTH, SCALE = 2, 4, 0.7


@pytest.fixture(params=[False, True], ids=["packed", "padded"])
def padded(request):
    return request.param


def cells(lengths, padded):
    return len(lengths) * max(lengths) if padded else sum(lengths)


def real_tokens(ops, x, lengths, padded):
    """What an operation leaves in padding is unspecified."""
    return ops.take(x, np.concatenate(rows_of(np.arange(x.shape[0]), lengths, padded)))


@pytest.mark.parametrize("rows", [1, 3])
def test_linear(check, rows):
    check(
        lambda ops, x, weight, bias: [ops.linear(x, weight, bias), ops.linear(x, weight)],
        lambda x, weight, bias: [x @ weight + bias, x @ weight],
        *arrays((rows, 4), (4, 2), (2,)),
    )


def test_row_sums_and_pick(check):
    rows, columns = np.array([[2, 0, 2]]), np.array([[1], [3]])
    check(
        lambda ops, x: [ops.row_sums(x), ops.pick(x, rows, columns)],
        lambda x: [x.sum(axis=1, keepdims=True), x[rows, columns, None]],
        *arrays((3, 4)),
    )


def test_residual_norm(check):
    check(
        lambda ops, *inputs: ops.residual_norm(*inputs, 1e-3, 0.5),
        lambda x, branch, scale, bias: references.layer_norm(x + branch, scale, bias, 1e-3),
        *arrays((3, 5), (3, 5), (5,), (5,)),
    )


def test_one_gradient_may_feed_a_kernel_and_other_uses(check):
    """A framework may add into a gradient that a kernel returned, or pass one gradient to two inputs."""

    def operation(ops, x, scale):
        normed = ops.residual_norm(x, x, scale, scale, 1e-3, 0.0)
        return ops.apply("gelu", normed) + normed + ops.apply("gelu", x) + x

    def reference(x, scale):
        normed, gelu = references.layer_norm(2 * x, scale, scale, 1e-3), references.FUNCTIONS["gelu"]
        return gelu(normed) + normed + gelu(x) + x

    check(operation, reference, *arrays((3, 5), (5,)))


def test_by_offset(check):
    # Two queries at places 2 and 3 of four keys, and a table that reaches from -1 to 1.
    rows = np.array([[0, 0, 1, 2], [0, 0, 0, 1]])
    check(lambda ops, table: ops.by_offset(table, 2, 4), lambda table: table.T[:, rows], *arrays((3, HEADS)))


def test_rms_norm(check):
    check(
        lambda ops, x, scale: ops.rms_norm(x, scale, 0.1),
        lambda x, scale: x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 0.1) * scale,
        *arrays((3, 5), (5,)),
    )


@pytest.mark.parametrize(
    ("pool", "reference"),
    [
        ("first_tokens", lambda row: row[0]),
        ("max_pool", lambda row: row.max(axis=0)),
        ("sum_pool", lambda row: row.sum(axis=0)),
        ("mean_pool", lambda row: row.mean(axis=0)),
    ],
)
def test_pools_ignore_padding(check, padded, pool, reference):
    check(
        lambda ops, x: getattr(ops, pool)(x, Layout(np.array(LENGTHS), padded)),
        lambda x: np.array([reference(row) for row in rows_of(x, LENGTHS, padded)]),
        *arrays((cells(LENGTHS, padded), WIDTH)),
    )


@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 1), (1, 2), (2, 2)])
def test_neighbours_stop_at_the_ends_of_a_row(check, padded, before, after):
    size = before + 1 + after

    def operation(ops, x):
        return real_tokens(ops, ops.neighbours(x, Layout(np.array(LENGTHS), padded), size), LENGTHS, padded)

    def reference(x):
        rows = [np.pad(row, ((before, after), (0, 0))) for row in rows_of(x, LENGTHS, padded)]
        return np.array([row[at : at + size].ravel() for row in rows for at in range(len(row) - size + 1)])

    check(operation, reference, *arrays((cells(LENGTHS, padded), 2)))


@pytest.mark.parametrize(
    ("query_lengths", "key_lengths", "causal"),
    [
        (LENGTHS, LENGTHS, False),
        (LENGTHS, LENGTHS, True),
        (LENGTHS, OTHER_LENGTHS, False),
        ((2, 2), (2, 2), False),
    ],
    ids=["self", "causal", "cross", "even"],
)
@pytest.mark.parametrize("biased", [False, True], ids=["unbiased", "biased"])
def test_attention(check, padded, query_lengths, key_lengths, causal, biased):
    def operation(ops, queries, keys, values, bias=None):
        memory = ops.memory(keys, values, Layout(np.array(key_lengths), padded), HEADS)
        layout = Layout(np.array(query_lengths), padded)
        mixed = ops.attention(queries, layout, memory, scale=SCALE, causal=causal, bias=bias)
        return real_tokens(ops, mixed, query_lengths, padded)

    def reference(queries, keys, values, bias=None):
        rows = (rows_of(*part, padded) for part in zip((queries, keys, values), lengths, strict=True))
        return references.attention(*rows, heads=HEADS, scale=SCALE, causal=causal, bias=bias)

    lengths = query_lengths, key_lengths, key_lengths
    shapes = [(cells(each, padded), WIDTH) for each in lengths]
    check(operation, reference, *arrays(*shapes, *[(HEADS, max(query_lengths), max(key_lengths))] * biased))


def test_an_extended_memory_holds_the_past_and_then_the_new_step(check):
    def operation(ops, queries, past_keys, past_values, keys, values, bias):
        past = ops.memory(past_keys, past_values, Layout.uniform(2, 3), HEADS)
        memory = ops.extend_memory(past, ops.memory(keys, values, Layout.uniform(2), HEADS))
        return ops.attention(queries, Layout.uniform(2), memory, scale=SCALE, bias=bias)

    def reference(queries, past_keys, past_values, keys, values, bias):
        keys, values = (
            np.concatenate([past.reshape(2, 3, WIDTH), new[:, None]], axis=1)
            for past, new in ((past_keys, keys), (past_values, values))
        )
        return references.attention(queries[:, None], keys, values, heads=HEADS, scale=SCALE, bias=bias)

    step, past = (2, WIDTH), (6, WIDTH)
    check(operation, reference, *arrays(step, past, past, step, step, (HEADS, 1, 4)))


@pytest.mark.parametrize("rows", [[1, 2, 1, 0], [2, 0]], ids=["repeated", "without-the-longest"])
def test_a_selected_memory_holds_the_chosen_rows(check, padded, rows):
    def operation(ops, queries, keys, values):
        memory = ops.memory(keys, values, Layout(np.array(LENGTHS), padded), HEADS)
        chosen = ops.select_memory(memory, np.array(rows))
        return ops.attention(queries, Layout.uniform(len(rows)), chosen, scale=SCALE)

    def reference(queries, *memory):
        keys, values = ([rows_of(part, LENGTHS, padded)[row] for row in rows] for part in memory)
        return references.attention(queries[:, None], keys, values, heads=HEADS, scale=SCALE)

    check(operation, reference, *arrays((len(rows), WIDTH), *[(cells(LENGTHS, padded), WIDTH)] * 2))


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
@pytest.mark.parametrize("resumed", [False, True], ids=["from-zero", "from-a-state"])
def test_recurrent(check, padded, reverse, resumed):
    state, way = (len(LENGTHS), 2), -1 if reverse else 1

    def operation(ops, x, *others):
        initial = LstmState(*others[3:]) if resumed else None
        layout = Layout(np.array(LENGTHS), padded)
        outputs, last = ops.recurrent(x, layout, others[:3], reverse=reverse, initial=initial)
        return [real_tokens(ops, outputs, LENGTHS, padded), *last]

    def reference(x, *others):
        starts = zip(rows_of(x, LENGTHS, padded), *(others[3:] or [np.zeros(state)] * 2), strict=True)
        results = [references.lstm(row[::way], *others[:3], *initial) for row, *initial in starts]
        outputs, hidden, cell = zip(*results, strict=True)
        return [np.vstack([row[::way] for row in outputs]), np.array(hidden), np.array(cell)]

    shapes = (cells(LENGTHS, padded), 3), (3, 8), (2, 8), (8,), *[state] * (2 * resumed)
    check(operation, reference, *arrays(*shapes))


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
def test_gated_recurrent(check, padded, reverse):
    way = -1 if reverse else 1

    def operation(ops, x, *weights):
        outputs = ops.gated_recurrent(x, Layout(np.array(LENGTHS), padded), weights, reverse=reverse)
        return real_tokens(ops, outputs, LENGTHS, padded)

    def reference(x, *weights):
        return np.vstack([references.gru(row[::way], *weights)[::way] for row in rows_of(x, LENGTHS, padded)])

    check(operation, reference, *arrays((cells(LENGTHS, padded), 3), (3, 6), (2, 6), (6,), (6,)))


def trained_once(backend, operation, x, seed):
    """Return the output of a training pass, and the gradient of its sum."""
    session, read = open_session(backend, [x])
    session.start_training(AdamW())
    seen = []

    def loss(ops):
        output = operation(ops, *read(ops))
        seen.append(ops.to_numpy(output))
        return ops.total(output)

    session.backward(loss, None if seed is None else np.random.default_rng(seed))
    return *seen, *session.gradients().values()


def drop_a_quarter(ops, x):
    return ops.dropout(x, 0.25)


def test_dropout_zeroes_its_share_and_scales_up_the_rest(backend):
    (x,) = arrays((101, 99))
    output, mask = trained_once(backend, drop_a_quarter, x, seed=0)
    np.testing.assert_allclose(np.unique(mask), [0, 4 / 3], rtol=1e-6)
    assert np.mean(mask == 0) == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(output, x * mask, rtol=1e-6)


def test_dropout_follows_the_generator_and_draws_anew_at_each_use(backend):
    def twice(ops, x):
        return ops.concat([drop_a_quarter(ops, x), drop_a_quarter(ops, x)], 0)

    first, again, other = (trained_once(backend, twice, np.ones((1, 99)), seed)[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (first[0] != first[1]).any()
    if backend.device == "cpu":  # where every back end must draw the same masks
        draws = np.random.default_rng(0).bit_generator.random_raw(25).view(np.uint16)[:99]
        np.testing.assert_array_equal(first[0] == 0, draws < 2**14)


def test_dropout_is_off_without_a_generator_and_outside_training(backend):
    ones = np.ones((9, 9))
    np.testing.assert_array_equal(trained_once(backend, drop_a_quarter, ones, seed=None)[0], ones)
    session, read = open_session(backend, [ones])
    session.start_training(AdamW())
    session.backward(lambda ops: ops.total(drop_a_quarter(ops, *read(ops))), np.random.default_rng(0))
    np.testing.assert_array_equal(
        session.run(lambda ops: ops.to_numpy(drop_a_quarter(ops, *read(ops)))), ones
    )


def test_attention_dropout_falls_on_the_probabilities(backend):
    def attend(ops, values):
        layout, zeros = Layout.uniform(1, 32), ops.from_numpy(np.zeros((32, 32)))
        return ops.attention(zeros, layout, ops.memory(zeros, values, layout, 1), scale=1.0, dropout=0.5)

    # Even probabilities times an identity matrix: the output is the probabilities themselves.
    output, gradient = trained_once(backend, attend, np.eye(32), seed=0)
    np.testing.assert_allclose(np.unique(output), [0, 2 / 32], rtol=1e-5)
    assert np.mean(output == 0) == pytest.approx(0.5, abs=0.06)
    np.testing.assert_allclose(gradient, output.T @ np.ones((32, 32)), rtol=1e-5)
