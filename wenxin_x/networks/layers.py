"""Small layers. They hold parameter handles and never a tensor."""

from typing import NamedTuple

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.ops import LstmState, Memory, Ops, Projections, Rotation
from wenxin_x.networks.params import Init, Param, Scope, Weights, constant, glorot
from wenxin_x.networks.primitives import Function, Tensor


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
    def __init__(self, scope: Scope, width: int, epsilon: float, *, bias: bool = True) -> None:
        self.scale = scope.param("scale", (width,), constant(1))
        self.bias = scope.param("bias", (width,), constant(0)) if bias else None
        self.name, self.epsilon = scope.name, epsilon

    def read(self, ops: Ops) -> tuple[Tensor, Tensor]:
        scale = ops.read(self.scale)
        return scale, ops.read(self.bias) if self.bias else scale * 0.0  # zeros, made on the device

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        return ops.observe(self.name, ops.layer_norm(x, *self.read(ops), self.epsilon))

    def of_sum(self, ops: Ops, x: Tensor, branch: Tensor, dropout: float) -> Tensor:
        """Normalise `x` plus what dropout leaves of `branch`."""
        return ops.observe(self.name, ops.residual_norm(x, branch, *self.read(ops), self.epsilon, dropout))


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
        key_heads: int | None = None,
        output_bias: bool | None = None,
        head_norm: float | None = None,
        reach: int | None = None,
    ) -> None:
        """With `joined`, a card may train the three projections as one. That suits only `among`.

        Runs of heads share each of `key_heads`. `head_norm` is the epsilon of an RMS norm on every head of
        the queries and keys. `reach` is as in `Ops.attention`.
        """
        self.heads, self.key_heads, self.head_width = heads, key_heads or heads, head_width
        self.reach, self._usual = reach, self.key_heads == heads and head_norm is None and reach is None
        names = "query", "key", "value"
        scopes = scope.side_by_side(*names) if joined and self._usual else [scope / name for name in names]
        self.query, self.key, self.value = (
            Linear(each, width, count * head_width, init, bias=bias)
            for each, count in zip(scopes, (heads, self.key_heads, self.key_heads), strict=True)
        )
        output_bias = bias if output_bias is None else output_bias
        self.output = Linear(scope / "output", heads * head_width, width, init, bias=output_bias)
        self.query_norm, self.key_norm = (
            None if head_norm is None else RmsNorm(scope / name, head_width, head_norm)
            for name in ("query_norm", "key_norm")
        )
        self.dropout, self.mix_name = dropout, (scope / "mix").name
        self.scale = head_width**-0.5 if scaled else 1.0

    def _placed(self, ops: Ops, x: Tensor, norm: RmsNorm | None, rotation: Rotation | None) -> Tensor:
        if norm:
            x = ops.reshape(norm(ops, ops.reshape(x, (-1, self.head_width))), (-1, x.shape[1]))
        return x if rotation is None else ops.rotate(x, rotation)

    def project(self, ops: Ops, x: Tensor, rotation: Rotation | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries, keys and values, for a caller that keeps the keys itself."""
        queries, keys, values = ops.project((self.query, self.key, self.value), x)
        queries = self._placed(ops, queries, self.query_norm, rotation)
        return queries, self._placed(ops, keys, self.key_norm, rotation), values

    def remember(self, ops: Ops, x: Tensor, layout: Layout, rotation: Rotation | None = None) -> Memory:
        keys = self._placed(ops, self.key(ops, x), self.key_norm, rotation)
        return ops.memory(keys, self.value(ops, x), layout, self.key_heads)

    def __call__(
        self,
        ops: Ops,
        x: Tensor,
        layout: Layout,
        memory: Memory,
        *,
        causal: bool = False,
        bias: Tensor | None = None,
        rotation: Rotation | None = None,
    ) -> Tensor:
        mixed = ops.attention(
            self._placed(ops, self.query(ops, x), self.query_norm, rotation),
            layout,
            memory,
            scale=self.scale,
            causal=causal,
            reach=self.reach,
            bias=bias,
            dropout=self.dropout,
        )
        return self.output(ops, ops.observe(self.mix_name, mixed))

    def among(self, ops: Ops, x: Tensor, layout: Layout, bias: Tensor | None = None) -> Tensor:
        """Let the tokens of `x` attend to one another. A card then makes all three projections at once."""
        layers = self.query, self.key, self.value
        # These cases need each projection by itself.
        if not self._usual or ops.watcher is not None or any(each.adapter for each in layers):
            return self(ops, x, layout, self.remember(ops, x, layout), bias=bias)
        weights, biases = [each.weight for each in layers], [each.bias for each in layers if each.bias]
        projections = Projections(ops.read_parts(weights), ops.read_parts(biases), self.heads)
        mixed = ops.self_attention(x, layout, projections, scale=self.scale, bias=bias, dropout=self.dropout)
        return self.output(ops, mixed)


class BlockTail(NamedTuple):
    """All that follows attention in a post-norm block. It treats each token by itself."""

    attention_norm: LayerNorm
    expand: Linear
    activation: Function
    contract: Linear
    output_norm: LayerNorm
    dropout: float
    activation_name: str

    def __call__(self, ops: Ops, x: Tensor, attended: Tensor) -> Tensor:
        x = self.attention_norm.of_sum(ops, x, attended, self.dropout)
        inner = ops.observe(self.activation_name, ops.apply(self.activation, self.expand(ops, x)))
        return self.output_norm.of_sum(ops, x, self.contract(ops, inner), self.dropout)


class GatedFeedForward:
    def __init__(
        self,
        scope: Scope,
        width: int,
        inner_width: int,
        init: Init,
        *,
        activation: Function,
        bias: bool = False,
        dropout: float = 0.0,
        one_matrix: bool = False,
    ) -> None:
        """With `one_matrix`, the first half of `expand` is the gate, as some checkpoints store it."""
        self.gate = None if one_matrix else Linear(scope / "gate", width, inner_width, init, bias=bias)
        self.expand = Linear(scope / "expand", width, inner_width * (1 + one_matrix), init, bias=bias)
        self.contract = Linear(scope / "contract", inner_width, width, init, bias=bias)
        self.activation, self.dropout, self.inner_name = activation, dropout, (scope / "gated").name

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        if self.gate:
            gate, values = ops.project((self.gate, self.expand), x)
        else:
            both = self.expand(ops, x)
            gate, values = ops.split(both, [both.shape[1] // 2] * 2, 1)
        inner = ops.observe(self.inner_name, ops.gated(self.activation, gate, values))
        return self.contract(ops, ops.dropout(inner, self.dropout))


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
