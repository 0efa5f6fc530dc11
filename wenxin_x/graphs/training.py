"""Training through a compiled graph.

Each pass records the network's ordinary packed operations. The indices, masks and dropout draws that they
make on the host become the graph's inputs, so one compiled program serves batches of every shape, and
its loss and gradients are those of the dynamic pass.
"""

import operator
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from wenxin_x.errors import WenxinXWarning
from wenxin_x.graphs.nodes import ANY, Node, Recorder, in_order
from wenxin_x.graphs.paddle_files import Compiled, paddle_graphs
from wenxin_x.networks import Batch, Network, Ops, Param
from wenxin_x.networks.ops import LstmState

AnyNetwork = TypeVar("AnyNetwork", bound=Network)

_MOST_PROGRAMS = 32  # a network that loops over a batch in Python would compile for ever
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_Step = tuple[str, tuple[int, ...], tuple[tuple[str, Any], ...]]  # operation, earlier values, options


def with_static_forward(network: AnyNetwork) -> AnyNetwork:
    """Return a copy whose `logits` runs through Paddle's `to_static`. Recurrent layers stay dynamic."""
    programs: dict[Hashable, Compiled] = {}

    def logits(ops: Ops, batch: Batch) -> Any:
        if ops.recomputer and not programs:
            message = "Recomputation is ignored: a static graph keeps its activations."
            warnings.warn(message, WenxinXWarning, stacklevel=1)
        recorder = _Pass(ops, programs)
        # A fresh batch, because layouts keep the masks that are made for them.
        return recorder.compute(network.logits(recorder, replace(batch)))[0]

    return network.but(logits=logits)


class _Pass(Recorder):
    def __init__(self, ops: Ops, programs: dict[Hashable, Compiled]) -> None:
        self._ops, self._programs, self.random = ops, programs, ops.random
        self._live: dict[Node, Any] = {}

    def _known(self, tensor: Any, *, varying_rows: bool = True) -> Node:
        node = Node("live", (), tuple(tensor.shape), options={"varying_rows": varying_rows})
        self._live[node] = tensor
        return node

    def read(self, param: Param) -> Node:
        return self._known(self._ops.read(param), varying_rows=False)

    def compute(self, *wanted: Any) -> list[Any]:
        """Return real tensors, from one program for whatever has not been computed yet."""
        missing = [node for node in wanted if node not in self._live]
        if missing:
            nodes = in_order(missing, self._live)
            given = [node for node in nodes if node in self._live or (node.op == "constant" and node.dims)]
            rest = sorted(set(nodes) - set(given), key=lambda node: node.serial)
            number = {node: place for place, node in enumerate([*given, *rest])}
            steps = tuple(
                (node.op, tuple(map(number.__getitem__, node.inputs)), _fixed(node)) for node in rest
            )
            results = self._run(steps, given, tuple(map(number.__getitem__, missing)))
            self._live.update(zip(missing, results, strict=True))
        return [self._live[node] for node in wanted]

    def _run(self, steps: tuple[_Step, ...], given: list[Node], outputs: tuple[int, ...]) -> Sequence[Any]:
        values = [self._live[node] if node in self._live else node.options["value"] for node in given]
        shapes = tuple(self._varying(node) for node in given)
        key, replay = (steps, shapes, outputs), partial(_replay, steps, outputs)
        if key not in self._programs:
            if len(self._programs) == _MOST_PROGRAMS:
                message = "This network's operations change with each batch, so some run as a dynamic graph."
                warnings.warn(message, WenxinXWarning, stacklevel=1)
                pairs = zip(given, values, strict=True)
                ops = self._ops
                return replay(
                    ops, [v if n.integer or n in self._live else ops.from_numpy(v) for n, v in pairs]
                )
            self._programs[key] = paddle_graphs().to_static(replay, shapes)
        return self._programs[key](values)

    def _varying(self, node: Node) -> tuple[int, ...]:
        if node not in self._live:
            return (ANY,) * len(node.dims)
        return (ANY, *node.dims[1:]) if node.dims and node.options.get("varying_rows", True) else node.dims

    # These run on the real back end, between two programs.

    def to_numpy(self, x: Any) -> Any:
        return self._ops.to_numpy(*self.compute(x))

    def total(self, x: Any) -> Node:
        return self._known(self._ops.total(*self.compute(x)))

    def cross_entropy(self, logits: Any, targets: Any) -> Node:
        return self._known(self._ops.cross_entropy(self.compute(logits)[0], targets))

    def recurrent(
        self, x: Any, layout: Any, weights: Any, *, reverse: bool = False, initial: Any = None
    ) -> tuple[Node, LstmState]:
        x, *start = self.compute(x, *(initial or ()))
        weights = tuple(self.compute(*weights))
        outputs, last = self._ops.recurrent(
            x, layout, weights, reverse=reverse, initial=LstmState(*start) if start else None
        )
        return self._known(outputs), LstmState(*map(self._known, last))

    def gated_recurrent(
        self, x: Any, layout: Any, weights: Any, *, reverse: bool = False, reset_first: bool = False
    ) -> Node:
        x, weights = self.compute(x)[0], tuple(self.compute(*weights))
        return self._known(
            self._ops.gated_recurrent(x, layout, weights, reverse=reverse, reset_first=reset_first)
        )


def _fixed(node: Node) -> tuple[tuple[str, Any], ...]:
    """Return the options in a form that stays the same from batch to batch."""
    options: Mapping[str, Any] = node.options
    if node.op == "constant":
        options = {"value": options["value"].item()}
    elif node.op == "reshape":
        options = {"shape": (-1, *node.dims[1:])}
    return tuple(options.items())


def _replay(steps: Sequence[_Step], outputs: Sequence[int], ops: Ops, given: Sequence[Any]) -> list[Any]:
    values = list(given)
    for op, inputs, options in steps:
        values.append(_perform(ops, op, [values[place] for place in inputs], dict(options)))
    return [values[place] for place in outputs]


def _perform(ops: Ops, op: str, inputs: list[Any], options: dict[str, Any]) -> Any:
    match op:
        case "constant":
            return options["value"]
        case "concat":
            return ops.concat(inputs, **options)
        case "transpose":
            return ops.transposed(*inputs)
        case "apply":
            return ops.apply(options["function"], *inputs)
        case "slice":
            return inputs[0][(slice(None),) * options["axis"] + (slice(options["start"], options["stop"]),)]
    function: Callable[..., Any] = _ARITHMETIC.get(op) or getattr(ops, op)
    return function(*inputs, **options)
