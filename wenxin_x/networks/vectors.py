"""One vector for each text, from any encoder: its tokens are pooled, and a few small layers may follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from wenxin_x.networks.base import Encoder
from wenxin_x.networks.batch import Batch, Layout
from wenxin_x.networks.layers import LayerNorm, Linear
from wenxin_x.networks.ops import MASKED, Ops
from wenxin_x.networks.params import Scope
from wenxin_x.networks.primitives import Function, Tensor

# "own" is the encoder's `sentences`. "weighted" counts the n-th token n times.
Pooling: TypeAlias = Literal["first", "max", "mean", "mean_sqrt", "weighted", "last", "own"]
SCOPE = "vectors"  # its parameters belong to the pretrained model, and not to a head


@dataclass(frozen=True, kw_only=True)
class VectorLayer:
    kind: Literal["dense", "norm", "unit"]  # a linear layer; a layer norm; scaling to length 1
    # Of a dense layer:
    width: int = 0
    bias: bool = True
    activation: Function | None = None
    residual: bool = False


@dataclass(frozen=True, kw_only=True)
class VectorConfig:
    """Stored with a model, so fields are only ever added. Its prompts are with its preprocessor."""

    pooling: tuple[Pooling, ...] = ("mean",)  # several are laid side by side
    layers: tuple[VectorLayer, ...] = ()
    kept_width: int | None = None  # only this many of the first values are kept
    similarity: str = "cosine"  # or "dot", "euclidean" or "manhattan": how its makers compare its vectors

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "VectorConfig":
        layers = tuple(VectorLayer(**each) for each in stored["layers"])
        return cls(**{**stored, "pooling": tuple(stored["pooling"]), "layers": layers})


def unit_length(ops: Ops, x: Tensor) -> Tensor:
    """Scale each row of [n, width] to length 1. A row of zeros stays so."""
    return x * ops.apply("rsqrt", ops.row_sums(x * x) + 1e-24)


class _Dense:
    def __init__(self, scope: Scope, inputs: int, config: VectorLayer) -> None:
        self.linear = Linear(scope / "linear", inputs, config.width, bias=config.bias)
        projected = config.residual and inputs != config.width
        self.residual = Linear(scope / "residual", inputs, config.width, bias=False) if projected else None
        self.config = config

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        y = self.linear(ops, x)
        y = ops.apply(self.config.activation, y) if self.config.activation else y
        return y + (self.residual(ops, x) if self.residual else x) if self.config.residual else y


class SentenceVectors:
    """Call it for [rows, width]. Make `encoder` with `pooled=False`."""

    def __init__(self, root: Scope, encoder: Encoder, config: VectorConfig) -> None:
        self.encoder, self.config = encoder, config
        self._layers: list[Callable[[Ops, Tensor], Tensor]] = []
        width = encoder.width * len(config.pooling)
        for number, layer in enumerate(config.layers):
            scope = root / SCOPE / number
            if layer.kind == "dense":
                self._layers.append(_Dense(scope, width, layer))
                width = layer.width
            else:
                norm = LayerNorm(scope / "norm", width, 1e-5) if layer.kind == "norm" else unit_length
                self._layers.append(norm)
        self.width = min(width, config.kept_width or width)

    def __call__(self, ops: Ops, batch: Batch) -> Tensor:
        x = ops.observe("pooling", self._pooled(ops, batch))
        for layer in self._layers:
            x = layer(ops, x)
        spare = x.shape[1] - self.width
        return ops.split(x, [self.width, spare], 1)[0] if spare else x

    def _pooled(self, ops: Ops, batch: Batch) -> Tensor:
        tokens, modes, counted = batch.inputs, self.config.pooling, None
        if modes == ("own",):
            return self.encoder.sentences(ops, tokens)
        if "prompt_mask" in batch.rows:
            in_prompt = batch.tokens(batch.rows["input_ids"], batch.rows["prompt_mask"]).segments
            counted = ops.column(in_prompt) * -1.0 + 1.0
        x = self.encoder.tokens(ops, tokens)
        parts = [_pool(ops, mode, x, tokens.layout, counted) for mode in modes]
        return parts[0] if len(parts) == 1 else ops.concat(parts, 1)


def _pool(ops: Ops, mode: Pooling, x: Tensor, layout: Layout, counted: Tensor | None) -> Tensor:
    """`counted` is [cells, 1]: 1 at a token that takes part, and 0 in a prompt that does not."""
    if mode == "last":
        return ops.last_tokens(x, layout)
    if counted is None:
        usual = {"first": ops.first_tokens, "max": ops.max_pool, "mean": ops.mean_pool}
        if mode in usual:
            return usual[mode](x, layout)
        counted = ops.column(layout.positions * 0 + 1)
    if mode == "max":
        return ops.max_pool(x + (counted - 1.0) * -MASKED, layout)
    if mode == "first":  # it counts, and the token before it does not
        steps = ops.from_numpy(np.array([[-1.0], [1.0], [0.0]]))
        return ops.sum_pool(x * ops.matmul(ops.neighbours(counted, layout, 3), steps), layout)
    weights = counted * ops.column(layout.positions + 1) if mode == "weighted" else counted
    inverse_root = ops.apply("rsqrt", ops.sum_pool(weights, layout))
    scaled = ops.sum_pool(x * weights, layout) * inverse_root
    return scaled if mode == "mean_sqrt" else scaled * inverse_root
