"""A network that continues its prompt as one graph, which reads a whole prompt or one more token.

It takes `input_ids` and `position_ids` of the new tokens, `state_*` with the keys and values so far, and an
`attention_mask` over both. It gives the `logits` after each row's last token, and a `next_state_*` for each
state. Rows are padded on the left. A state starts as one masked key, because oneDNN fails on empty tensors.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wenxin_x.graphs.nodes import ANY, Node
from wenxin_x.graphs.padded import PaddedLayout, PaddedOps
from wenxin_x.graphs.tracing import Arrays, Graph, Runner, graph_input, tracing
from wenxin_x.networks import Attention, Batch, Indices, Layout, Memory, Ops, Scope, Tokens, Weights, Writer
from wenxin_x.networks.continuer import Continuer, learnt_ids, whole_rows
from wenxin_x.networks.generator import LiveRows
from wenxin_x.networks.ops import MASKED

_IDS, _POSITIONS, _MASK = "input_ids", "position_ids", "attention_mask"


def trace_continuer(network: Continuer, recorder: PaddedOps | None = None) -> Graph:
    inputs: dict[str, Any] = {
        name: graph_input(name, (ANY, ANY), integer=True) for name in (_IDS, _POSITIONS, _MASK)
    }
    states: list[Node] = []
    with tracing(recorder) as ops:
        rows, count = inputs[_IDS].shape
        zeros = ops.largest(inputs[_IDS]) * 0
        layout: Any = PaddedLayout(zeros + count, count, full=True)
        mask = Node("to_float", (inputs[_MASK],), (ANY, ANY))
        bias = ops.reshape((mask - 1) * -MASKED, (rows, 1, 1, -1))

        def attend(_: Ops, layer: Attention, x: Any, rotation: Any) -> Any:
            names = [f"state_{len(states) + part}" for part in range(2)]
            for name in names:
                inputs[name] = graph_input(name, (ANY, layer.key_heads, ANY, layer.head_width), integer=False)
            longest = inputs[names[0]].shape[2]
            earlier: Any = PaddedLayout(zeros + longest, longest, full=True)
            past = Memory(inputs[names[0]], inputs[names[1]], earlier, layer.key_heads)
            memory: Any = ops.extend_memory(past, layer.remember(ops, x, layout, rotation))
            states.extend(memory[:2])
            return layer(ops, x, layout, memory, causal=True, bias=bias, rotation=rotation)

        flat: list[Any] = [ops.reshape(inputs[name], (-1,)) for name in (_IDS, _POSITIONS)]
        last = ops.last_tokens(network.states(ops, flat[0], flat[1], attend), layout)
        logits = network.scores(ops, last)
    return Graph.between(
        inputs, {"logits": logits} | {f"next_state_{n}": each for n, each in enumerate(states)}
    )


class _Past(NamedTuple):
    lengths: Indices  # each row's tokens, which are the last of its keys
    states: Arrays

    @property
    def keys(self) -> int:
        return int(self.states["state_0"].shape[2])


def _stacked(parts: Sequence[_Past]) -> _Past:
    """Pad to the longest row, and keep one masked key before it."""
    lengths = np.concatenate([part.lengths for part in parts])
    keys = int(lengths.max()) + 1

    def fitted(state: Weights) -> Weights:
        return np.pad(state[:, :, -keys:], [(0, 0), (0, 0), (max(keys - state.shape[2], 0), 0), (0, 0)])

    return _Past(
        lengths, {name: np.concatenate([fitted(p.states[name]) for p in parts]) for name in parts[0].states}
    )


class _GraphRows(LiveRows):
    def __init__(self, network: Continuer, run: Runner) -> None:
        shapes = [
            (1, layer.key_heads, 1, layer.head_width) for layer in network.attention_layers for _ in "kv"
        ]
        blank = {f"state_{number}": np.zeros(shape, np.float32) for number, shape in enumerate(shapes)}
        self._run, self._blank = run, _Past(np.zeros(1, np.int64), blank)
        self._past = self._blank
        self.most_tokens = network.live_rows().most_tokens / 2  # a step holds the old states and the new

    def _read(self, past: _Past, ids: Indices) -> tuple[Weights, _Past]:
        count = ids.shape[1]
        mask = np.arange(past.keys + count) >= past.keys - past.lengths[:, None]
        given = {_IDS: ids, _POSITIONS: past.lengths[:, None] + np.arange(count), _MASK: mask}
        outputs = self._run({name: array.astype(np.int64) for name, array in given.items()} | past.states)
        return outputs["logits"], _Past(
            past.lengths + count, {name: outputs[f"next_{name}"] for name in past.states}
        )

    def step(self, ops: Ops, rows: Indices, ids: Indices, joining: Tokens | None) -> Weights:
        past, results = self._past, []
        if len(rows):
            if not np.array_equal(rows, np.arange(len(past.lengths))):
                past = _stacked(
                    [_Past(past.lengths[rows], {name: each[rows] for name, each in past.states.items()})]
                )
            results.append(self._read(past, ids[:, None]))
        # One at a time, since padding short prompts to a long one would cost its square for each.
        for prompt in np.split(joining.ids, joining.layout.starts[1:]) if joining else ():
            results.append(self._read(self._blank, prompt[None]))
        self._past = _stacked([past for _, past in results]) if results[1:] else results[0][1]
        return np.concatenate([logits for logits, _ in results])


class GraphContinuer(Writer):
    """The saved graph, as a network that the search can run on `HostOps`."""

    continues = True

    def __init__(self, network: Continuer, run: Runner) -> None:
        super().__init__(Scope())
        self._network, self._run = network, run

    def live_rows(self) -> LiveRows:
        return _GraphRows(self._network, self._run)

    def _forced(self, ops: Ops, batch: Batch) -> Iterator[tuple[Indices, Any]]:
        """Read the true tokens a step at a time. Yield the numbers of the learnt ones, and their logits."""
        ids, learnt = whole_rows(batch.rows)
        firsts, numbers = learnt.padded(0).argmax(axis=1), learnt.values.cumsum() - 1
        cells, ends = ids.offsets[:-1] + firsts, ids.offsets[1:]
        opening = np.concatenate([ids.row(row)[:first] for row, first in enumerate(firsts)])
        live = self.live_rows()
        logits = live.step(ops, cells[:0], cells[:0], Tokens(opening, opening * 0, Layout(firsts)))
        while True:
            wanted = learnt.values[cells] > 0
            yield numbers[cells[wanted]], logits[wanted]
            if not len(rows := np.flatnonzero(cells + 1 < ends)):
                return
            logits = live.step(ops, rows, ids.values[cells[rows]], None)
            cells, ends = cells[rows] + 1, ends[rows]

    def logits(self, ops: Ops, batch: Batch) -> Any:
        numbers, logits = map(np.concatenate, zip(*self._forced(ops, batch), strict=True))
        return logits[np.argsort(numbers)]

    def batch_loss(self, ops: Ops, batch: Batch) -> Any:
        targets, steps = learnt_ids(batch.rows).values, self._forced(ops, batch)
        losses: Any = [self.cross_entropy(ops, logits, targets[numbers]) for numbers, logits in steps]
        return np.sum(losses)

    def loss_weight(self, batch: Batch) -> float:
        return self._network.loss_weight(batch)
