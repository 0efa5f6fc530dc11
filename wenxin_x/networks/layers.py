"""Small layers. They hold parameter handles and never a tensor."""

from typing import NamedTuple

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.ops import LstmState, Memory, Ops, Projections
from wenxin_x.networks.params import Init, Param, Scope, Weights, constant, glorot
from wenxin_x.networks.primitives import Tensor


class Adapter(NamedTuple):
    """LoRA's change to a frozen weight, which is `scale * down @ up`."""

    down: Param  # [in, rank]
    up: Param  # [rank, out]
    scale: float


class Linear:
    # Set by LoRA once the network is built. Code that reads `weight` itself must then call the layer instead.
    adapter: Adapter | None = None

    def __init__(
        self, scope: Scope, inputs: int, outputs: int, init: Init = glorot, *, bias: bool = True
    ) -> None:
        self.weight = scope.param("weight", (inputs, outputs), init)
        self.bias = scope.param("bias", (outputs,), constant(0)) if bias else None
        self.name = scope.name
        scope.linears.append(self)

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        weight, bias = ops.read(self.weight), ops.read(self.bias) if self.bias else None
        if self.adapter is None:
            return ops.observe(self.name, ops.linear(x, weight, bias))
        down, up, scale = self.adapter
        return ops.observe(
            self.name, ops.adapted_linear(x, weight, bias, ops.read(down), ops.read(up), scale)
        )


class Embedding:
    def __init__(self, scope: Scope, size: int, width: int, init: Init) -> None:
        self.table = scope.param("table", (size, width), init)
        self.name = scope.name

    def __call__(self, ops: Ops, ids: Indices) -> Tensor:
        return ops.observe(self.name, ops.take(ops.read(self.table), ids))


class LayerNorm:
    def __init__(self, scope: Scope, width: int, epsilon: float) -> None:
        self.scale = scope.param("scale", (width,), constant(1))
        self.bias = scope.param("bias", (width,), constant(0))
        self.name, self.epsilon = scope.name, epsilon

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        normed = ops.layer_norm(x, ops.read(self.scale), ops.read(self.bias), self.epsilon)
        return ops.observe(self.name, normed)

    def of_sum(self, ops: Ops, x: Tensor, branch: Tensor, dropout: float) -> Tensor:
        """Normalise `x` plus what dropout leaves of `branch`."""
        scale, bias = ops.read(self.scale), ops.read(self.bias)
        return ops.observe(self.name, ops.residual_norm(x, branch, scale, bias, self.epsilon, dropout))


class RmsNorm:
    def __init__(self, scope: Scope, width: int, epsilon: float) -> None:
        self.scale = scope.param("scale", (width,), constant(1))
        self.name, self.epsilon = scope.name, epsilon

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        return ops.observe(self.name, ops.rms_norm(x, ops.read(self.scale), self.epsilon))


class Attention:
    """Multi-head attention in two halves, so that a decoder can keep what it has projected."""

    def __init__(
        self,
        scope: Scope,
        width: int,
        init: Init,
        *,
        heads: int,
        head_width: int,
        dropout: float,
        bias: bool = True,
        scaled: bool = True,
        joined: bool = False,
    ) -> None:
        """With `joined`, a card may train the three projections as one. That suits only `among`."""
        names = "query", "key", "value"
        self.query, self.key, self.value = (
            Linear(each, width, heads * head_width, init, bias=bias)
            for each in (scope.side_by_side(*names) if joined else [scope / name for name in names])
        )
        self.output = Linear(scope / "output", heads * head_width, width, init, bias=bias)
        self.heads, self.dropout, self.mix_name = heads, dropout, (scope / "mix").name
        self.scale = head_width**-0.5 if scaled else 1.0

    def remember(self, ops: Ops, x: Tensor, layout: Layout) -> Memory:
        return ops.memory(self.key(ops, x), self.value(ops, x), layout, self.heads)

    def __call__(
        self,
        ops: Ops,
        x: Tensor,
        layout: Layout,
        memory: Memory,
        *,
        causal: bool = False,
        bias: Tensor | None = None,
    ) -> Tensor:
        mixed = ops.attention(
            self.query(ops, x),
            layout,
            memory,
            scale=self.scale,
            causal=causal,
            bias=bias,
            dropout=self.dropout,
        )
        return self.output(ops, ops.observe(self.mix_name, mixed))

    def among(self, ops: Ops, x: Tensor, layout: Layout, bias: Tensor | None = None) -> Tensor:
        """Let the tokens of `x` attend to one another. A card then makes all three projections at once."""
        layers = self.query, self.key, self.value
        if ops.watcher is not None or any(each.adapter for each in layers):  # these need each projection
            return self(ops, x, layout, self.remember(ops, x, layout), bias=bias)
        weights, biases = [each.weight for each in layers], [each.bias for each in layers if each.bias]
        projections = Projections(ops.read_parts(weights), ops.read_parts(biases), self.heads)
        mixed = ops.self_attention(x, layout, projections, scale=self.scale, bias=bias, dropout=self.dropout)
        return self.output(ops, mixed)


def _open_forget_gate(_: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    return np.repeat(np.array([0, 1, 0, 0], np.float32), shape[0] // 4)


class Lstm:
    def __init__(self, scope: Scope, inputs: int, width: int, *, reverse: bool = False) -> None:
        self.input_weight = scope.param("input_weight", (inputs, 4 * width), glorot)
        self.hidden_weight = scope.param("hidden_weight", (width, 4 * width), glorot)
        self.bias = scope.param("bias", (4 * width,), _open_forget_gate)
        self.name, self.reverse = scope.name, reverse

    def __call__(
        self, ops: Ops, x: Tensor, layout: Layout, initial: LstmState | None = None
    ) -> tuple[Tensor, LstmState]:
        weights = ops.read(self.input_weight), ops.read(self.hidden_weight), ops.read(self.bias)
        outputs, last = ops.recurrent(x, layout, weights, reverse=self.reverse, initial=initial)
        return ops.observe(self.name, outputs), last


class BiLstm:
    """Two LSTMs of half the width each, side by side."""

    def __init__(self, scope: Scope, inputs: int, width: int) -> None:
        self.forward = Lstm(scope / "forward", inputs, width // 2)
        self.backward = Lstm(scope / "backward", inputs, width // 2, reverse=True)

    def __call__(self, ops: Ops, x: Tensor, layout: Layout) -> tuple[Tensor, LstmState]:
        ahead, ahead_last = self.forward(ops, x, layout)
        behind, behind_last = self.backward(ops, x, layout)
        last = LstmState(*(ops.concat(pair, 1) for pair in zip(ahead_last, behind_last, strict=True)))
        return ops.concat([ahead, behind], 1), last
