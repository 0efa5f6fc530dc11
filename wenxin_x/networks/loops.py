"""The plain forms of the operations of `Ops` that go along a row token by token. They skip padding."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.primitives import Tensor

if TYPE_CHECKING:
    from wenxin_x.networks.ops import Ops


class LstmState(NamedTuple):
    hidden: Tensor  # [rows, width]
    cell: Tensor


def _running(ops: "Ops", x: Tensor, count: int) -> Tensor:
    """Drop the rows that have ended, which are the last."""
    return x if x.shape[0] == count else ops.split(x, [count, x.shape[0] - count], 0)[0]


def recurrent(
    ops: "Ops",
    x: Tensor,
    layout: Layout,
    weights: tuple[Tensor, Tensor, Tensor],
    *,
    reverse: bool = False,
    initial: LstmState | None = None,
) -> tuple[Tensor, LstmState]:
    """Run an LSTM along each row; return every output, [cells, width], and each row's last state.

    `weights` are input [in, 4 * width], hidden [width, 4 * width] and bias, each with its gates in the
    order input, forget, cell, output.
    """
    input_weight, hidden_weight, bias = weights
    width = hidden_weight.shape[0]
    order = layout.time_order(reverse=reverse)
    if initial is None:
        hidden = cell = ops.from_numpy(np.zeros((layout.rows, width)))
    else:
        hidden, cell = (ops.take(part, order.rows) for part in initial)
    states = []
    for gates in ops.split(ops.linear(ops.take(x, order.cells), input_weight, bias), order.counts, 0):
        hidden, cell = (_running(ops, part, gates.shape[0]) for part in (hidden, cell))
        admit, keep, new, show = ops.split(gates + ops.matmul(hidden, hidden_weight), [width] * 4, 1)
        cell = ops.apply("sigmoid", keep) * cell + ops.apply("sigmoid", admit) * ops.apply("tanh", new)
        hidden = ops.apply("sigmoid", show) * ops.apply("tanh", cell)
        states.append((hidden, cell))
    outputs, cells = (ops.concat(parts, 0) for parts in zip(*states, strict=True))
    step_of_cell = np.zeros(x.shape[0], np.int64)
    step_of_cell[order.cells] = np.arange(len(order.cells))
    last = step_of_cell[layout.starts if reverse else layout.starts + layout.lengths - 1]
    return ops.take(outputs, step_of_cell), LstmState(ops.take(outputs, last), ops.take(cells, last))


def gated_recurrent(
    ops: "Ops",
    x: Tensor,
    layout: Layout,
    weights: tuple[Tensor, Tensor, Tensor, Tensor],
    *,
    reverse: bool = False,
    reset_first: bool = False,
) -> Tensor:
    """Run a GRU along each row; return every output, [cells, width].

    `weights` are input [in, 3 * width], hidden [width, 3 * width] and a bias for each, with the gates in
    the order reset, update, new. With `reset_first`, the reset gate acts on the state before its product.
    """
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    width = hidden_weight.shape[0]
    order = layout.time_order(reverse=reverse)
    hidden, outputs = ops.from_numpy(np.zeros((layout.rows, width))), []
    inputs = ops.linear(ops.take(x, order.cells), input_weight, input_bias)
    for gates in ops.split(inputs, order.counts, 0):
        hidden = _running(ops, hidden, gates.shape[0])
        reset, update, new = ops.split(gates, [width] * 3, 1)
        recalled = ops.split(ops.linear(hidden, hidden_weight, hidden_bias), [width] * 3, 1)
        kept = ops.apply("sigmoid", reset + recalled[0])
        if reset_first:
            past = ops.split(ops.linear(kept * hidden, hidden_weight, hidden_bias), [width] * 3, 1)[2]
        else:
            past = kept * recalled[2]
        new = ops.apply("tanh", new + past)
        hidden = new + ops.apply("sigmoid", update + recalled[1]) * (hidden - new)
        outputs.append(hidden)
    step_of_cell = np.zeros(x.shape[0], np.int64)
    step_of_cell[order.cells] = np.arange(len(order.cells))
    return ops.take(ops.concat(outputs, 0), step_of_cell)


def chain_loss(ops: "Ops", emissions: Tensor, transitions: Tensor, layout: Layout, tags: Indices) -> Tensor:
    """Return the sum of the rows' log partition functions under a CRF, less the emissions of `tags`.

    `emissions` is [tokens, tags], packed, and `transitions` is [from, to].
    """
    # The forward algorithm, normalised at each step: a row's log partition is then the sum of its steps'
    # log-sum-exps, and the step itself is one matrix product.
    order, odds = layout.time_order(), ops.apply("exp", transitions)
    targets = tags[order.cells]
    chosen = np.arange(len(tags)) * odds.shape[0] + targets
    ops.send_ahead(order.cells, targets, chosen)
    ordered = ops.take(emissions, order.cells)
    steps: list[Tensor] = []
    for scores in ops.split(ordered, order.counts, 0):
        if steps:
            before = ops.softmax(_running(ops, steps[-1], scores.shape[0]))
            scores = scores + ops.apply("log", ops.matmul(before, odds))
        steps.append(scores)
    scores = ops.concat(steps, 0)
    carried = ops.take(ops.reshape(scores - ordered, (-1, 1)), chosen)
    return ops.total(ops.cross_entropy(scores, targets) + carried)
