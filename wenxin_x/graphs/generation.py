"""A generator as two graphs: the encoder, and one step of the decoder with its cached state.

The encoder gives `source_*` and `state_*`. The decoder takes those and `decoder_input_ids`, and gives
`logits` and a `next_state_*` for each state. Every array's first axis is the row.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x.graphs.nodes import ANY, Node
from wenxin_x.graphs.padded import PaddedLayout, PaddedOps
from wenxin_x.graphs.tracing import Arrays, Feed, Graph, Runner, graph_input, tracing
from wenxin_x.networks import Batch, Generator, Indices, Layout, Memory, Ops, Scope, Tokens

_TOKEN, _LENGTHS = "decoder_input_ids", "source_lengths"


def trace_generator(
    network: Generator[Any], feed: Feed, recorder: PaddedOps | None = None
) -> tuple[Graph, Graph]:
    inputs, batch = feed.traced()
    with tracing(recorder) as ops:
        source, first_past = network.encode(ops, batch.inputs)
        encoded: dict[str, Any] = {_LENGTHS: batch.inputs.layout.lengths, **_named("source", source)}

        step = {_TOKEN: graph_input(_TOKEN, (ANY, 1), integer=True)}
        lengths = step[_LENGTHS] = graph_input(_LENGTHS, (ANY,), integer=True)
        ids: Any = ops.reshape(step[_TOKEN], (-1,))
        tokens = Tokens(ids, ids * 0, _any(PaddedLayout(lengths, 1).one_a_row()))
        source_in = _as_inputs("source", source, step, lambda longest: PaddedLayout(lengths, longest))
        # A decoder that attends to its own past starts with none, so only a step shows that state's form.
        _, past = network.decode(ops, tokens, source_in, first_past)
        # It is given one masked key to begin with, because oneDNN fails on empty tensors.
        encoded |= _named("state", first_past) or {
            name: ops.slice(_any(source[0].keys), 2, 0, 1) for name in _named("state", past)
        }
        past_in = _as_inputs(
            "state",
            past,
            step,
            lambda longest: PaddedLayout(lengths * 0 + longest, longest, placeholder=True),
        )
        logits, past = network.decode(ops, tokens, source_in, past_in)
    return Graph.between(inputs, encoded), Graph.between(
        step, {"logits": logits, **_named("next_state", past)}
    )


def _any(value: object) -> Any:
    """Nodes and padded layouts stand in for the types that networks are written against."""
    return value


def _leaves(state: Any) -> Iterator[Node]:
    for part in state:
        yield from _any(part[:2]) if isinstance(part, Memory) else [part]


def _named(stem: str, state: Any) -> dict[str, Node]:
    return {f"{stem}_{number}": node for number, node in enumerate(_leaves(state))}


def _as_inputs(stem: str, state: Any, inputs: dict[str, Node], layout: Callable[[Node], Any]) -> Any:
    """Return `state`, a sequence of tensors or memories, made of new nodes that are added to `inputs`."""
    new = {}
    for name, node in _named(stem, state).items():
        dims = (ANY, node.dims[1], ANY, node.dims[3]) if len(node.dims) == 4 else (ANY, *node.dims[1:])
        new[name] = graph_input(name, dims, integer=False)
    inputs |= new
    nodes = iter(new.values())
    parts: list[Any] = []
    for part in state:
        first = next(nodes)
        is_memory = isinstance(part, Memory)
        parts.append(Memory(first, next(nodes), layout(first.shape[2]), part.heads) if is_memory else first)
    return parts if isinstance(state, list) else type(state)(*parts)


class GraphGenerator(Generator[Arrays]):
    """The two saved graphs, as a network that the searches can run on `HostOps`."""

    def __init__(self, start_id: int, feed: Feed, encoder: Runner, decoder: Runner) -> None:
        super().__init__(Scope())
        self.start_id, self._feed, self._encoder, self._decoder = start_id, feed, encoder, decoder

    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], Arrays]:
        layout = source.layout
        rows = {
            column: Ragged.from_lengths(cells[layout.real_cells], layout.lengths)
            for column, cells in (("input_ids", source.ids), ("token_type_ids", source.segments))
        }
        arrays = self._encoder(self._feed.arrays(rows))
        del arrays[_LENGTHS]
        past = {name: arrays.pop(name) for name in list(arrays) if name.startswith("state_")}
        parts: list[Any] = [arrays[f"source_{number}"] for number in range(len(arrays))]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [Memory(keys, values, layout, keys.shape[1]) for keys, values in pairs], past

    def decode(self, ops: Ops, tokens: Tokens, source: list[Memory], past: Arrays) -> tuple[Any, Arrays]:
        """Take one token in each row."""
        whole = {_TOKEN: tokens.ids[:, None], _LENGTHS: source[0].layout.lengths}
        inputs = {name: array.astype(np.int64) for name, array in whole.items()}
        outputs = self._decoder(inputs | _any(_named("source", source)) | past)
        return outputs["logits"], {name: outputs[f"next_{name}"] for name in past}

    def select_past(self, ops: Ops, past: Arrays, rows: Indices) -> Arrays:
        return {name: state[rows] for name, state in past.items()}

    def logits(self, ops: Ops, batch: Batch) -> Any:
        targets = batch.rows["target_ids"]
        source, past = self.encode(ops, batch.inputs)
        grid, steps = targets.padded(self.start_id), []
        for ids in [np.full(len(grid), self.start_id), *grid.T[:-1]]:
            logits, past = self.decode(ops, Tokens(ids, ids * 0, Layout.uniform(len(ids))), source, past)
            steps.append(logits)
        return np.stack(steps, axis=1)[Layout(targets.lengths).real]
