"""From a network's own code to a graph that takes padded ids, any number of rows and any length."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.rows import Rows
from wenxin_x.graphs.nodes import ANY, Dims, Node, constant, in_order, untraceable
from wenxin_x.graphs.padded import PaddedLayout, PaddedOps
from wenxin_x.networks import Batch, Tokens

Arrays: TypeAlias = dict[str, NDArray[Any]]
Runner: TypeAlias = Callable[[Arrays], Arrays]  # a saved graph, from its inputs to its outputs by name


class Graph(NamedTuple):
    nodes: list[Node]  # each after its inputs
    inputs: dict[str, Node]
    outputs: dict[str, Node]

    @classmethod
    def between(cls, inputs: Mapping[str, Node], outputs: Mapping[str, Any]) -> "Graph":
        return cls(in_order([*inputs.values(), *outputs.values()]), dict(inputs), dict(outputs))

    def weight_names(self) -> list[str]:
        names = [node.options["name"] for node in self.nodes if node.op == "weight"]
        names += [name for node in self.nodes for name in node.options.get("weights", ())]
        return list(dict.fromkeys(names))

    def to_json(self) -> dict[str, Any]:
        """For handing the graph to another process; it is never stored."""
        number = {node: place for place, node in enumerate(self.nodes)}
        nodes = []
        for node in self.nodes:
            options = {"value": node.options["value"].tolist()} if node.op == "constant" else node.options
            nodes.append((node.op, [number[each] for each in node.inputs], node.dims, node.integer, options))
        ends = [{name: number[node] for name, node in end.items()} for end in (self.inputs, self.outputs)]
        return {"nodes": nodes, "ends": ends}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Graph":
        nodes: list[Node] = []
        for op, inputs, dims, integer, options in content["nodes"]:
            node = Node(op, tuple(nodes[place] for place in inputs), tuple(dims), integer, options)
            nodes.append(constant(options["value"], integer=integer) if op == "constant" else node)
        return cls(nodes, *({name: nodes[place] for name, place in end.items()} for end in content["ends"]))


def graph_input(name: str, dims: Dims, *, integer: bool) -> Node:
    return Node("input", (), dims, integer, {"name": name})


@dataclass(frozen=True)
class Feed:
    """A graph's inputs, all int64 [rows, longest] and padded on the right.

    `columns` gives the batch column of each input, in order; None declares an input that nothing reads.
    `masks` gives, for further inputs, the column whose tokens they mark with 1. A column with no mask
    ends at its last id that is not `pad_id`.
    """

    columns: Mapping[str, str | None]
    pad_id: int = 0
    masks: Mapping[str, str] = field(default_factory=dict)

    def arrays(self, rows: Rows) -> Arrays:
        """Return the inputs for a batch. One whose column is absent is zeros, shaped as the one before."""
        arrays: list[NDArray[Any]] = []
        for column in self.columns.values():
            if column is not None and column in rows:
                arrays.append(
                    rows[column].padded(0 if column.endswith(("type_ids", "_mask")) else self.pad_id)
                )
            else:
                arrays.append(np.zeros_like(arrays[-1]))
        for column in self.masks.values():
            lengths = rows[column].lengths
            arrays.append(np.arange(lengths.max()) < lengths[:, None])
        names = [*self.columns, *self.masks]
        return {name: array.astype(np.int64) for name, array in zip(names, arrays, strict=True)}

    def traced(self) -> tuple[dict[str, Node], Batch]:
        """Return the input nodes, and a batch made of them."""
        inputs = {name: graph_input(name, (ANY, ANY), integer=True) for name in [*self.columns, *self.masks]}
        rows = {column: inputs[name] for name, column in self.columns.items() if column}
        layouts = {ids: PaddedLayout.of(ids, self.pad_id) for ids in rows.values()}
        layouts |= {rows[column]: PaddedLayout.of(inputs[name], 0) for name, column in self.masks.items()}
        return inputs, _TracedBatch(rows, True, layouts)


@dataclass(frozen=True, eq=False)
class _TracedBatch(Batch):
    layouts: Mapping[Node, Any] = field(default_factory=dict)

    def tokens(self, ids: Any, segments: Any = None) -> Tokens:
        flat: list[Any] = [
            PaddedOps().reshape(grid, (-1,)) for grid in (ids, ids * 0 if segments is None else segments)
        ]
        return Tokens(flat[0], flat[1], self.layouts[ids])


@contextmanager
def tracing(ops: PaddedOps | None = None) -> Iterator[PaddedOps]:
    try:
        yield ops or PaddedOps()
    except (AttributeError, TypeError) as error:
        raise untraceable(f"it treats a graph's values as arrays ({error})") from error


def trace(
    forward: Callable[[PaddedOps, Batch], Mapping[str, Any]], feed: Feed, recorder: PaddedOps | None = None
) -> Graph:
    """`forward` returns the graph's outputs by name."""
    inputs, batch = feed.traced()
    with tracing(recorder) as ops:
        return Graph.between(inputs, forward(ops, batch))
