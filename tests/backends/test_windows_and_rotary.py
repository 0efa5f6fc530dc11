"""Grouped keys, sliding windows, tiles, rotary positions and gates, against their textbook forms."""

import numpy as np
import pytest

from tests.backends import references
from tests.backends.checks import arrays, assert_all_close, open_session, values_and_gradients
from wenxin_x.networks import Layout, tiles
from wenxin_x.networks.rotary import Rotary

pytestmark = pytest.mark.backend

HEADS, WIDTH, SCALE = 4, 2, 0.7


def textbook(queries, keys, values, own, others, causal, reach):
    """One query at a time, over just the keys that it sees. Every head has its own copy of its keys."""
    keys, values = (
        np.repeat(each.reshape(len(each), -1, WIDTH), HEADS * WIDTH // each.shape[1], 1)
        for each in (keys, values)
    )
    outputs, queries = [], iter(queries.reshape(-1, HEADS, WIDTH))
    for count, length, first in zip(own, others, np.cumsum([0, *others]), strict=False):
        for place in range(length - count, length):
            ahead = np.arange(length) - place
            seen = first + np.flatnonzero(
                (abs(ahead) <= (reach or length)) & (ahead <= (0 if causal else length))
            )
            scores = np.einsum("hw,khw->hk", next(queries), keys[seen]) * SCALE
            outputs.append(
                np.einsum("hk,khw->hw", np.exp(references.log_softmax(scores)), values[seen]).ravel()
            )
    return np.array(outputs)


def attend(own, others, causal, reach):
    def operation(ops, queries, keys, values):
        memory = ops.memory(keys, values, Layout(np.array(others)), keys.shape[1] // WIDTH)
        return ops.attention(queries, Layout(np.array(own)), memory, scale=SCALE, causal=causal, reach=reach)

    return operation


def inputs(own, others, key_heads):
    return arrays((sum(own), HEADS * WIDTH), *[(sum(others), key_heads * WIDTH)] * 2)


@pytest.mark.parametrize(
    ("own", "others", "key_heads", "causal", "reach"),
    [
        ((5, 1, 3), (5, 1, 3), 4, False, 1),
        ((5, 2), (5, 2), 2, True, 2),
        ((2, 3), (6, 4), 1, True, None),
        ((1, 1), (6, 2), 2, True, 2),
    ],
    ids=["window", "causal-window", "after-a-ragged-past", "one-step"],
)
def test_a_query_sees_the_keys_within_its_reach(check, own, others, key_heads, causal, reach):
    case = own, others, causal, reach
    check(attend(*case), lambda *given: textbook(*given, *case), *inputs(own, others, key_heads))


@pytest.mark.parametrize(("causal", "reach"), [(False, None), (False, 40), (True, None), (True, 150)])
def test_long_rows_go_in_tiles_and_give_the_same(backend, monkeypatch, causal, reach):
    monkeypatch.setattr(tiles, "_MOST_SCORES", 10**5)  # for several passes
    case = (520, 3, 70), (530, 3, 70), causal, reach
    given = inputs(*case[:2], key_heads=2)
    values, gradients = values_and_gradients(*open_session(backend, given), attend(*case))
    exact = [each.astype(np.float64) for each in given]
    assert_all_close(values, [textbook(*exact, *case)], "output")
    # Differences along one direction, since there are too many values to move each.
    ways, (shares,) = arrays(*(each.shape for each in given), seed=2), arrays(values[0].shape, seed=1)
    ahead, behind = (
        textbook(
            *(each + step * way.astype(np.float64) for each, way in zip(exact, ways, strict=True)), *case
        )
        for step in (1e-6, -1e-6)
    )
    slope = sum(np.sum(gradient * way) for gradient, way in zip(gradients, ways, strict=True))
    assert slope == pytest.approx(np.sum((ahead - behind) * shares) / 2e-6, abs=2e-3)


@pytest.mark.parametrize("interleaved", [False, True], ids=["halves", "interleaved"])
def test_rotation_multiplies_each_pair_by_a_complex_number(check, interleaved):
    positions = Layout(np.array([2, 1])).positions_after(Layout(np.array([0, 4096])))
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :2], np.s_[..., 2:])

    def operation(ops, x):
        return ops.rotate(x, Rotary({"rope_theta": 64.0}, 4, interleaved=interleaved)(ops, positions))

    def reference(x):
        x = x.reshape(3, -1, 4).copy()
        turned = (x[first] + 1j * x[second]) * np.exp(1j * np.outer([0, 1, 4096], [1, 1 / 8]))[:, None]
        x[first], x[second] = turned.real, turned.imag
        return x.reshape(3, -1)

    check(operation, reference, *arrays((3, 12)))


@pytest.mark.parametrize("function", ["gelu", "silu", "relu"])
def test_a_gate_multiplies_its_values(check, function):
    gate, values = arrays((3, 7), (3, 7))
    check(
        lambda ops, *given: ops.gated(function, *given),
        lambda gate, values: references.FUNCTIONS[function](gate) * values,
        gate * 4,
        values,
    )
