"""The operations that some back end fuses, held against their plain forms in float64."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.graphs.host import HostOps
from wenxin_x.networks import Function, Layout, Ops, Tensor
from wenxin_x.networks.ops import Projections, Stored
from wenxin_x.networks.rotary import Rotary

# A row of one token, and one that crosses the 128-token blocks of flash attention.
_LENGTHS, _OTHER_LENGTHS, _SINGLE = (5, 130, 1, 24), (17, 2, 40, 1), (1, 1, 1, 1)
_SHORT = 3, 1, 4
_HEADS, _WIDTH = 2, 128
_CELLS, _ROW = (sum(_LENGTHS), _WIDTH), (_WIDTH,)
_PROBES, _STEP = 3, 1e-7


def projected(ops: Ops, x: Tensor) -> Tensor:
    """Leave `x` as it is but for the precision, which a linear layer decides and attention follows."""
    return ops.linear(x, ops.from_numpy(np.eye(x.shape[1])))


def _layout(lengths: Sequence[int] = _LENGTHS) -> Layout:
    return Layout(np.array(lengths))


def _attend(
    ops: Ops, *inputs: Tensor, queries: Sequence[int] = _LENGTHS, heads: int = _HEADS, **sight: Any
) -> Tensor:
    asked, keys, values = (projected(ops, each) for each in inputs[:3])
    memory, bias = ops.memory(keys, values, _layout(), heads), inputs[3] if inputs[3:] else None
    return ops.attention(asked, _layout(queries), memory, scale=0.11, bias=bias, **sight)


def _rotate(ops: Ops, x: Tensor) -> Tensor:
    rotation = Rotary({"rope_theta": 1e4}, _WIDTH // _HEADS)(ops, _layout().positions)
    return ops.rotate(projected(ops, x), rotation)


def _among(ops: Ops, x: Tensor, *others: Tensor) -> Tensor:
    # The keys share the queries' bias: their own would have no gradient, and so no relative error.
    projections = Projections([each * 0.1 for each in others[:3]], [others[3], others[3], others[4]], _HEADS)
    return ops.self_attention(x, _layout(), projections, scale=0.11)


def _decode(ops: Ops, queries: Tensor, past: Tensor, new: Tensor) -> Tensor:
    past, new = projected(ops, past), projected(ops, new)
    memory = ops.extend_memory(
        ops.memory(past, past * 2.0, Layout.uniform(4, 6), _HEADS),
        ops.memory(new, new * 2.0, Layout.uniform(4), _HEADS),
    )
    chosen = ops.select_memory(memory, np.array([2, 0, 2, 3]))
    return ops.attention(projected(ops, queries), Layout.uniform(4), chosen, scale=0.11)


def _step(ops: Ops, queries: Tensor, past: Tensor, new: Tensor) -> Tensor:
    """A chat model's step: new keys go to scattered places, and two rows share their beginning."""
    places, seen = np.array([9, 2, 6]), np.array([0, 1, 4, 9, 2, 0, 1, 6])
    keys, values = (ops.put(projected(ops, past * by), places, projected(ops, new * by)) for by in (1.0, 2.0))
    stored = Stored(keys, values, seen, _layout((5, 3)), 1)
    return ops.cached_attention(projected(ops, queries), _layout((2, 1)), stored, scale=0.11, reach=None)


def _lstm(ops: Ops, x: Tensor, inward: Tensor, onward: Tensor, bias: Tensor) -> Tensor:
    """As in a sequence-to-sequence network, a second pass starts from the first one's last state."""
    weights = inward * 0.2, onward * 0.2, bias
    first, last = ops.recurrent(projected(ops, x), _layout(_SHORT), weights, reverse=True)
    return ops.concat([first, *last, ops.recurrent(x, _layout(_SHORT), weights, initial=last)[0]], 0)


def _gru(ops: Ops, x: Tensor, inward: Tensor, onward: Tensor, *biases: Tensor) -> Tensor:
    weights = inward * 0.2, onward * 0.2, biases[0], biases[1]
    return ops.gated_recurrent(projected(ops, x), _layout(_SHORT), weights)


def _crf(ops: Ops, emissions: Tensor, transitions: Tensor) -> Tensor:
    tags = np.arange(emissions.shape[0]) % transitions.shape[0]
    return ops.reshape(ops.chain_loss(emissions, transitions, _layout((4, 1, 6)), tags), (1, 1))


def _frozen(ops: Ops, x: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Under LoRA the gradient crosses layers whose own weights need none, which takes other kernels."""
    random = np.random.default_rng(0)
    weight, bias, scale = (
        ops.from_numpy(random.normal(size=shape)) for shape in ((_WIDTH, _WIDTH), _ROW, _ROW)
    )
    normed = ops.layer_norm(ops.adapted_linear(x, weight, bias, down, up, 0.25), scale, bias, 1e-12)
    return ops.rms_norm(normed, scale, 1e-6)


def _rows_of(width: int) -> list[tuple[int, ...]]:
    return [(9, width), (width,), (width,)]


class _Exact(HostOps):
    """Computes in the precision of its inputs."""

    def apply(self, function: Function, x: Any) -> Any:
        if function == "gelu":
            return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
        return super().apply(function, x)


@dataclass(frozen=True)
class Operation:
    compute: Callable[..., Tensor]  # of the ops and one tensor for each shape
    shapes: Sequence[tuple[int, ...]]

    def exactly(self, inputs: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        return np.asarray(self.compute(_Exact({}), *(each.astype(np.float64) for each in inputs)))

    def gradient_error(
        self, inputs: Sequence[NDArray[Any]], shares: NDArray[Any], place: int, gradient: NDArray[Any]
    ) -> float:
        """Estimate the relative error of the gradient of `sum(shares * output)` by input number `place`.

        Along a random direction, the slope is off by about the norm of the gradient's error.
        """
        directions = np.random.default_rng(place).standard_normal((_PROBES, *gradient.shape))

        def moved(by: NDArray[np.float64]) -> NDArray[np.float64]:
            return self.exactly([*inputs[:place], inputs[place] + by, *inputs[place + 1 :]])

        slopes = np.array([np.sum(shares * (moved(way) - moved(-way))) for way in directions * _STEP])
        slopes /= 2 * _STEP
        found = directions.reshape(_PROBES, -1) @ gradient.ravel()
        size = max(np.linalg.norm(slopes), np.linalg.norm(gradient) * math.sqrt(_PROBES))
        return float(np.linalg.norm(found - slopes) / size)


OPERATIONS = {
    "linear": Operation(lambda ops, *inputs: ops.linear(*inputs), [_CELLS, (_WIDTH, 72), (72,)]),
    "tied output": Operation(
        lambda ops, x, table: ops.matmul(x, table, transpose_right=True), [_CELLS, (99, _WIDTH)]
    ),
    "embedding": Operation(lambda ops, table: ops.take(table, np.arange(300) ** 2 % 160), [_CELLS]),
    "gelu": Operation(lambda ops, x: ops.apply("gelu", projected(ops, x * 2.0)), [(20, _WIDTH)]),
    "gelu_tanh": Operation(lambda ops, x: ops.apply("gelu_tanh", projected(ops, x * 2.0)), [_CELLS]),
    "tanh": Operation(lambda ops, x: ops.apply("tanh", projected(ops, x)), [_CELLS]),
    "layer norm": Operation(lambda ops, *inputs: ops.layer_norm(*inputs, 1e-12), [_CELLS, _ROW, _ROW]),
    "residual norm": Operation(
        lambda ops, x, branch, *others: ops.residual_norm(x, projected(ops, branch), *others, 1e-12, 0.0),
        [_CELLS, _CELLS, _ROW, _ROW],
    ),
    "rms norm": Operation(lambda ops, x, scale: ops.rms_norm(x * 300.0, scale, 1e-6), [_CELLS, _ROW]),
    "frozen layers": Operation(_frozen, [(20, _WIDTH), (_WIDTH, 8), (8, _WIDTH)]),
    "max pool": Operation(lambda ops, x: ops.max_pool(x, _layout()), [_CELLS]),
    "cross-entropy": Operation(
        lambda ops, x: ops.cross_entropy(projected(ops, x * 3.0), np.arange(_CELLS[0]) % _WIDTH), [_CELLS]
    ),
    "attention": Operation(_attend, [_CELLS] * 3),
    "narrow-head attention": Operation(partial(_attend, heads=4), [_CELLS] * 3),
    "causal attention": Operation(partial(_attend, causal=True), [_CELLS] * 3),
    "grouped attention": Operation(
        partial(_attend, heads=1, causal=True), [_CELLS, *[(_CELLS[0], _WIDTH // 2)] * 2]
    ),
    "window attention": Operation(partial(_attend, reach=9), [_CELLS] * 3),
    "rotation": Operation(_rotate, [_CELLS]),
    "silu gate": Operation(
        lambda ops, gate, x: ops.gated("silu", projected(ops, gate * 2.0), projected(ops, x)), [_CELLS] * 2
    ),
    "cross attention": Operation(
        partial(_attend, queries=_OTHER_LENGTHS), [(sum(_OTHER_LENGTHS), _WIDTH), _CELLS, _CELLS]
    ),
    "first-token attention": Operation(partial(_attend, queries=_SINGLE), [(4, _WIDTH), _CELLS, _CELLS]),
    "biased attention": Operation(_attend, [*[_CELLS] * 3, (_HEADS, max(_LENGTHS), max(_LENGTHS))]),
    "self-attention": Operation(_among, [_CELLS, *[(_WIDTH, _WIDTH)] * 3, _ROW, _ROW]),
    "cached attention": Operation(_decode, [(4, _WIDTH), (24, _WIDTH), (4, _WIDTH)]),
    "lstm": Operation(_lstm, [(8, 16), (16, 64), (16, 64), (64,)]),
    "gru": Operation(_gru, [(8, 16), (16, 48), (16, 48), (48,), (48,)]),
    "crf": Operation(_crf, [(11, 5), (5, 5)]),
    "position bias": Operation(lambda ops, table: ops.by_offset(table, 6, 9), [(7, _HEADS)]),
    # On a card, Paddle takes other kernels for these shapes: a regression head's, and those of BERT's norms.
    "one-output linear": Operation(lambda ops, *inputs: ops.linear(*inputs), [_CELLS, (_WIDTH, 1), (1,)]),
    "base-width norm": Operation(lambda ops, *inputs: ops.layer_norm(*inputs, 1e-12), _rows_of(768)),
    "large-width norm": Operation(lambda ops, *inputs: ops.layer_norm(*inputs, 1e-12), _rows_of(1024)),
}
WITHOUT_GRADIENT = {"key store": Operation(_step, [(3, _WIDTH), (12, _WIDTH // 2), (3, _WIDTH // 2)])}
