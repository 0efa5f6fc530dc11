"""Traces a network into ONNX Runtime's fused operators, with its large weights in int8.

That engine's own quantiser gives all the activations of a batch one scale, so that an answer depends on its
neighbours, and one large value spoils them all. Here each token has its own.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.graphs.nodes import Node, constant
from wenxin_x.graphs.padded import PaddedOps
from wenxin_x.networks import Function, Weights
from wenxin_x.networks.ops import MASKED
from wenxin_x.networks.tiles import Sight

_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_FLOAT, _INT32 = 1, 6  # TensorProto's data types
_NARROWEST, _FEWEST = 16, 1024  # a narrower or smaller matrix is not worth its error
_BLOCK = 128
_TINY = np.float32(1e-30)  # the scale of zeros


def _native(op: str, dims: Sequence[int], *inputs: Node | None, domain: str = "", **attributes: Any) -> Node:
    """An ONNX operator. An optional input that is left out is None."""
    given = [each is not None for each in inputs]
    options = {"op": op, "domain": domain, "attributes": attributes, "given": given}
    return Node("native", tuple(each for each in inputs if each is not None), tuple(dims), options=options)


def _stored(value: NDArray[Any], *stands_for: str) -> Node:
    return Node("constant", (), value.shape, options={"value": value, "weights": stands_for})


def _rounded(values: Weights, largest: Weights) -> tuple[NDArray[np.int8], Weights]:
    """Return whole numbers in which `largest` is 127, and their scales."""
    scales = np.maximum(largest / np.float32(127), _TINY)
    return np.rint(values / scales).astype(np.int8, order="C"), scales


def _without_overflow(weight: Weights) -> Weights:
    """Return what 127 stands for in each column of [in, out].

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. They fit whatever the
    activations are, if the two weights add up to no more than 128.
    """
    pairs = np.abs(weight[0:-1:2] + weight[1::2])
    largest: Weights = np.maximum(np.abs(weight).max(axis=0), pairs.max(axis=0))
    return largest


class Int8Ops(PaddedOps):
    def __init__(
        self, weights: Mapping[str, Weights], may_round: Callable[[str], bool], *, blocks: bool
    ) -> None:
        """With `blocks`, each run of a token's values has a scale of its own, which withstands outliers."""
        self._weights, self._may_round, self._blocks = weights, may_round, blocks
        # Each is made once, however many layers use it.
        self._table, self._tokens = cache(self._rounded_table), cache(self._rounded_tokens)
        self._matrix = cache(self._in_blocks if blocks else self._by_column)

    def _large(self, x: Node) -> bool:
        if x.op != "weight" or len(x.dims) != 2 or not self._may_round(x.options["name"]):
            return False
        return min(x.dims) >= _NARROWEST and x.dims[0] * x.dims[1] >= _FEWEST

    def _rounded_table(self, name: str) -> tuple[Node, Node]:
        table = self._weights[name]
        values, scales = _rounded(table, np.abs(table).max(axis=1, keepdims=True))
        return _stored(values, name), _stored(scales)

    def take(self, x: Any, indices: Any) -> Node:
        if not self._large(x):
            return super().take(x, indices)
        values, scales = (PaddedOps.take(self, each, indices) for each in self._table(x.options["name"]))
        return _native("Cast", values.dims, values, to=_FLOAT) * scales

    def _by_column(self, name: str, transposed: bool) -> tuple[Node, Node]:
        weight = self._weights[name].T if transposed else self._weights[name]
        values, scales = _rounded(weight, _without_overflow(weight))
        return _stored(values, name), _stored(scales)

    def _in_blocks(self, name: str, transposed: bool) -> tuple[Node, Node]:
        weight = self._weights[name] if transposed else self._weights[name].T
        size = _block_size(weight.shape[1])
        blocks = np.pad(weight, [(0, 0), (0, -weight.shape[1] % size)]).reshape(len(weight), -1, size)
        values, scales = _rounded(blocks, np.abs(blocks).max(axis=2, keepdims=True))
        return _stored(values.view(np.uint8) ^ np.uint8(128), name), _stored(scales[:, :, 0])

    def _rounded_tokens(self, x: Node) -> tuple[Node, Node]:
        """Return `x` as bytes around 128, and each row's scale."""
        top, bottom = (_native(op, (x.dims[0], 1), x, axes=[1]) for op in ("ReduceMax", "ReduceMin"))
        scales = (top.combine("maximum", bottom * -1) * (1 / 127)).combine("maximum", _TINY)
        middle = _stored(np.array(128, np.uint8))
        return _native(
            "QuantizeLinear", x.dims, x.combine("divide", scales), constant(np.array(1)), middle
        ), scales

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> Node:
        return self._product(left, right, None, transpose_right)

    def linear(self, x: Any, weight: Any, bias: Any = None) -> Node:
        return self._product(x, weight, bias, False)

    def _product(self, x: Node, weight: Node, bias: Node | None, transposed: bool) -> Node:
        product = super().matmul(x, weight, transpose_right=transposed)
        if len(x.dims) == 2 and self._large(weight):
            values, scales = self._matrix(weight.options["name"], transposed)
            if self._blocks:
                sizes = {"K": weight.dims[transposed], "N": product.dims[1], "block_size": values.dims[2]}
                inputs: tuple[Node | None, ...] = x, values, scales, None, None, bias
                return _native(
                    "MatMulNBits", product.dims, *inputs, domain=_RUNTIME, bits=8, accuracy_level=4, **sizes
                )
            tokens, of_rows = self._tokens(x)
            inputs = tokens, values, constant(np.array(1)), scales, tokens.inputs[2], None
            product = _native("MatMulIntegerToFloat", product.dims, *inputs, domain=_RUNTIME) * of_rows
        return product if bias is None else product + bias

    def apply(self, function: Function, x: Any) -> Node:
        if function == "gelu":
            return _native("BiasGelu" if _is_biased(x) else "Gelu", x.dims, *_unbiased(x), domain=_RUNTIME)
        if function == "gelu_tanh":
            return _native("FastGelu", x.dims, *_unbiased(x), domain=_RUNTIME)
        return super().apply(function, x)

    def residual_norm(
        self, x: Any, branch: Any, scale: Any, bias: Any, epsilon: float, dropout: float
    ) -> Node:
        product, *its_bias = _unbiased(branch)
        inputs = product, x, scale, bias, *its_bias
        return _native("SkipLayerNormalization", x.dims, *inputs, domain=_RUNTIME, epsilon=float(epsilon))

    def _attend(self, queries: Any, layout: Any, memory: Any, sight: Sight, bias: Any, rate: float) -> Node:
        heads, width, keys = queries.dims[1], queries.dims[3], memory.layout
        if sight.limited or bias is not None or heads != memory.heads or keys.full:
            return super()._attend(queries, layout, memory, sight, bias, rate)
        # ONNX Runtime cancels this against the transpose that arranged them by head.
        by_place = queries.then("transpose", (queries.dims[at] for at in (0, 2, 1, 3)), axes=(0, 2, 1, 3))
        by_row = self.reshape(by_place, (layout.rows, layout.longest, heads * width))
        inputs = by_row, memory.keys, memory.values, None, _native("Cast", (), keys.inside, to=_INT32)
        settings = {"num_heads": heads, "scale": 1.0, "mask_filter_value": MASKED}
        return self._cells(_native("MultiHeadAttention", by_row.dims, *inputs, domain=_RUNTIME, **settings))


def _block_size(inputs: int) -> int:
    return next((size for size in (_BLOCK, 64) if inputs % size == 0), 32)


def _is_biased(x: Node) -> bool:
    return x.op == "add" and x.inputs[1].op == "weight" and x.inputs[1].dims == x.dims[-1:]


def _unbiased(x: Node) -> Sequence[Node]:
    """Return a linear layer's product and bias, for an operator that adds them itself; or else `x`."""
    return x.inputs if _is_biased(x) else [x]
