"""Prediction in int8. Tensors are NumPy arrays, and Paddle lends only its threads and a few operations."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wenxin_x.errors import WenxinXWarning
from wenxin_x.networks import Function, Indices, LayerNorm, Layout, Linear, Memory, Ops, Param, Weights
from wenxin_x.networks.layers import BlockTail
from wenxin_x.networks.ops import Projections
from wenxin_x.networks.vectors import SCOPE
from wenxin_x.runtime.backend import Result
from wenxin_x.runtime.kernels.int8 import products, rows
from wenxin_x.runtime.kernels.int8.attention import Keys, attention
from wenxin_x.runtime.kernels.int8.weights import Packed, pack, places_of, side_by_side
from wenxin_x_paddle.cpu.ops import CpuOps
from wenxin_x_paddle.cpu.products import linear
from wenxin_x_paddle.cpu.stepping import ArrayOps
from wenxin_x_paddle.cpu.tensors import as_tensor, view

_SMALLEST_TABLE = 2**20  # values; tables of positions and segments stay as they are
_SMALLEST_GAIN = 2**20  # weights that are multiplied; a smaller network spends its time elsewhere


class Matrix(np.lib.mixins.NDArrayOperatorsMixin):
    """A weight in bytes. To an operation that knows nothing of that, it is the array which it stands for."""

    def __init__(self, weight: Weights, *, table: bool, fine: bool = False) -> None:
        """A table is packed transposed: each token has its own scale, and the output layer can share it."""
        self.packed = pack(weight.T if table else weight, fine=fine or table)
        self.table, self.shape = table, weight.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Weights:
        return np.ascontiguousarray(self.packed.unpacked().T if self.table else self.packed.unpacked(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(each) if isinstance(each, Matrix) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def as_stored(param: Param, weight: Weights, *, fine: bool = False) -> Matrix | Weights:
    """The layers that give the answer stay in float32. They are few, and nothing averages their error out."""
    if len(param.shape) == 2 and not param.name.startswith(("head.", f"{SCOPE}.")):
        if param.name.endswith("weight"):
            return Matrix(weight, table=False, fine=fine)
        if param.name.endswith("table") and weight.size >= _SMALLEST_TABLE:
            return Matrix(weight, table=True)
    return np.array(weight, np.float32, order="C")


def _packed(weight: Any, *, transposed: bool = False) -> Packed | None:
    return weight.packed if isinstance(weight, Matrix) and weight.table == transposed else None


def _tensor(x: Any) -> Any:
    return as_tensor(np.ascontiguousarray(x))


def _converted(memory: Memory, convert: Callable[[Any], Any]) -> Memory:
    return memory._replace(keys=convert(memory.keys), values=convert(memory.values))


class Int8Ops(ArrayOps):
    def __init__(self, weights: Mapping[str, Any], coarsest: float = products.COARSEST) -> None:
        super().__init__(weights)
        self._coarsest, self._product = coarsest, partial(products.product, coarsest=coarsest)
        self._paddle = CpuOps({})
        self._joined: dict[tuple[int, ...], tuple[Packed, Weights]] = {}
        self._together: dict[Sequence[Linear], tuple[Packed, Weights, list[slice]] | None] = {}

    def split(self, x: Any, sizes: Sequence[int], axis: int) -> Sequence[Any]:
        return list(map(np.ascontiguousarray, super().split(x, sizes, axis)))  # as the kernels want them

    def take(self, x: Any, indices: Indices) -> Any:
        packed = _packed(x, transposed=True)
        return packed.take_columns(indices) if packed else np.take(x, indices, axis=0)

    def linear(self, x: Any, weight: Any, bias: Any = None) -> Any:
        packed = _packed(weight)
        return self._product(x, packed, bias) if packed else super().linear(x, weight, bias)

    def project(self, layers: Sequence[Linear], x: Any) -> Sequence[Any]:
        if (key := tuple(layers)) not in self._together:
            self._together[key] = self._join_layers(layers)
        if self.watcher or not (together := self._together[key]):
            return super().project(layers, x)
        whole = self._product(x, *together[:2])
        return [np.ascontiguousarray(whole[:, own]) for own in together[2]]

    def _join_layers(self, layers: Sequence[Linear]) -> tuple[Packed, Weights, list[slice]] | None:
        parts = [
            packed for each in layers if not each.adapter and (packed := _packed(self.read(each.weight)))
        ]
        if len(parts) < len(layers):
            return None
        return *self._join(parts, [each.bias and self.read(each.bias) for each in layers]), places_of(parts)

    def _join(self, parts: Sequence[Packed], biases: Sequence[Any]) -> tuple[Packed, Weights]:
        if (key := tuple(map(id, parts))) not in self._joined:
            packed = side_by_side(parts)
            joined = np.zeros(packed.shape[1], np.float32)
            for own, bias in zip(places_of(parts), biases, strict=False):
                joined[own] = 0 if bias is None else bias
            self._joined[key] = packed, joined
        return self._joined[key]

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> Any:
        # NumPy's own products would start a second set of threads.
        if left.ndim > 2:
            return view(self._paddle.matmul(_tensor(left), _tensor(right), transpose_right=transpose_right))
        if packed := _packed(right, transposed=transpose_right):
            return self._product(left, packed)
        return linear(np.ascontiguousarray(left), np.ascontiguousarray(right), transposed=transpose_right)[0]

    def apply(self, function: Function, x: Any) -> Any:
        return rows.activated(x, function) if function in rows.ACTIVATIONS else super().apply(function, x)

    def layer_norm(self, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        return products.layer_norm(x, products.Norm(scale, bias, epsilon))

    def residual_norm(
        self, x: Any, branch: Any, scale: Any, bias: Any, epsilon: float, dropout: float
    ) -> Any:
        return products.layer_norm(x, products.Norm(scale, bias, epsilon), branch)

    def finish_block(self, tail: BlockTail, x: Any, attended: Any) -> Any:
        def norm(layer: LayerNorm) -> products.Norm:
            scale, bias = layer.read(self)
            return products.Norm(np.asarray(scale), np.asarray(bias), layer.epsilon)

        def weights(layer: Linear) -> tuple[Any, Any]:
            packed = None if layer.adapter else _packed(self.read(layer.weight))
            return packed, layer.bias and self.read(layer.bias)

        expand, contract = weights(tail.expand), weights(tail.contract)
        if self.watcher or not (expand[0] and contract[0] and tail.activation in rows.ACTIVATIONS):
            return super().finish_block(tail, x, attended)
        norms = norm(tail.attention_norm), norm(tail.output_norm)
        return products.block_tail(x, attended, norms, expand, tail.activation, contract, self._coarsest)

    def row_sums(self, x: Any) -> Any:
        return x.sum(axis=1, keepdims=True)

    def sum_pool(self, x: Any, layout: Layout) -> Any:
        return rows.sums(x, layout.starts, layout.lengths)

    def mean_pool(self, x: Any, layout: Layout) -> Any:
        return self.sum_pool(x, layout) / layout.lengths[:, None].astype(np.float32)

    # A memory is packed, as in `CpuOps`.

    def memory(self, keys: Any, values: Any, layout: Layout, heads: int) -> Memory:
        return Memory(keys, values, layout, heads, layout.starts)

    def extend_memory(self, past: Memory, new: Memory) -> Memory:
        return _converted(
            self._paddle.extend_memory(_converted(past, _tensor), _converted(new, _tensor)), view
        )

    def select_memory(self, memory: Memory, rows: Indices) -> Memory:
        return _converted(self._paddle.select_memory(_converted(memory, _tensor), rows), view)

    def attention(
        self, queries: Any, layout: Layout, memory: Any, *, dropout: float = 0.0, **how: Any
    ) -> Any:
        return attention(queries, layout, Keys(*memory), **how)

    def cached_attention(
        self, queries: Any, layout: Layout, stored: Any, *, scale: float, reach: int | None
    ) -> Any:
        keys = Keys(
            stored.keys, stored.values, stored.layout, stored.heads, stored.layout.starts, stored.places
        )
        return attention(queries, layout, keys, scale=scale, causal=True, reach=reach)

    def relative_attention(
        self, projected: Any, layout: Layout, heads: int, tables: Any, *, scale: float, dropout: float = 0.0
    ) -> Any:
        queries, keys, values = projected
        return attention(
            queries, layout, Keys(keys, values, layout, heads, layout.starts), scale=scale, tables=tables
        )

    def self_attention(
        self,
        x: Any,
        layout: Layout,
        projections: Projections,
        *,
        scale: float,
        bias: Any = None,
        dropout: float = 0.0,
    ) -> Any:
        parts = [packed for each in projections.weights if (packed := _packed(each))]
        if len(parts) != 3:
            return super().self_attention(x, layout, projections, scale=scale, bias=bias)
        all_three = self._product(x, *self._join(parts, projections.biases))
        keys = Keys(all_three, all_three, layout, projections.heads, layout.starts)
        return attention(all_three, layout, keys, scale=scale, bias=bias, joined_width=parts[0].shape[1])


class Int8Session:
    """It only predicts. Each weight is rounded as it is read, so the model is never whole in float32."""

    asynchronous = False

    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], *, fine: bool) -> None:
        largest_first = sorted(params, key=lambda param: -math.prod(param.shape))  # while memory is free
        self._weights = {
            param.name: as_stored(param, weights[param.name], fine=fine) for param in largest_first
        }
        self._ops = Int8Ops(self._weights, 0.0 if fine else products.COARSEST)
        if sum(math.prod(each.shape) for each in self._weights.values() if _packed(each)) < _SMALLEST_GAIN:
            warnings.warn(
                "This model's layers are so small that int8 gains little or no speed.\n"
                "Fix: leave out --precision int8.",
                WenxinXWarning,
                stacklevel=2,
            )

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        with np.errstate(all="ignore"):  # as in a framework, NaN spreads in silence, and is found at the end
            return compute(self._ops)

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        return {name: np.array(self._weights[name]) for name in (self._weights if names is None else names)}
