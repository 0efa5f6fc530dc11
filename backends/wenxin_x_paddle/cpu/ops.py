"""Chooses a kernel for each operation that has one, and the plain form where that cannot apply."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Function, Indices, Layout, Memory, Ops
from wenxin_x.networks.layers import BlockTail
from wenxin_x.networks.ops import Rotation, Stored
from wenxin_x.networks.tiles import LONGEST_WHOLE, Sight, Tiles
from wenxin_x.runtime.kernels import activations, cached, norms, rotary
from wenxin_x.runtime.kernels.compiler import Differentiable
from wenxin_x_paddle.cpu import libraries, products
from wenxin_x_paddle.cpu.attention import Plan, attention
from wenxin_x_paddle.cpu.memories import extended
from wenxin_x_paddle.cpu.stepping import StepOps
from wenxin_x_paddle.cpu.tensors import apply_kernel, as_tensor, needs_gradient, view
from wenxin_x_paddle.ops import PaddleOps

_WORTH_A_KERNEL = 1_000_000  # multiplications; a smaller product is quicker without the call into Python


class CpuOps(PaddleOps):
    def __init__(
        self, parameters: Mapping[str, paddle.Tensor], *, bfloat16: bool = False, fixed: bool = False
    ) -> None:
        """With `bfloat16`, the linear layers of a training pass round their factors; all else is float32.

        If the weights are `fixed`, every pass rounds, and each weight is rounded only once.
        """
        super().__init__(parameters)
        if bfloat16 and not products.has_bfloat16():
            raise ConfigError(
                "This processor or Paddle build cannot multiply in bf16.\nFix: use --precision fp32."
            )
        self._bfloat16, self._fixed = bfloat16, fixed
        self._steps: StepOps | None = None
        self._rounded = {
            id(tensor): cache(partial(products.as_bfloat16, view(tensor)))
            for tensor in (parameters.values() if bfloat16 and fixed else ())
        }

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> paddle.Tensor:
        return as_tensor(np.ascontiguousarray(array, dtype), copy=True)

    def for_steps(self) -> Ops:
        if libraries.float32_gemm is None:
            return self
        if self._steps is None or not self._fixed:  # an optimiser may have moved the weights since
            self._steps = StepOps(self, self._parameters, self._rounded, fixed=self._fixed)
        return self._steps

    def _multiplier(
        self,
        x: paddle.Tensor,
        weight: paddle.Tensor,
        bias: paddle.Tensor | None,
        *,
        transposed: bool = False,
        training: bool = False,
    ) -> Callable[..., Differentiable]:
        """Return the kernel of every product with a weight, trained or frozen."""
        wanted = needs_gradient(x), needs_gradient(weight), bias is not None and needs_gradient(bias)
        bfloat16 = self._bfloat16 and (self._fixed or training or any(wanted))
        rounded = self._rounded[id(weight)]() if id(weight) in self._rounded else None
        return partial(
            products.linear, transposed=transposed, bfloat16=bfloat16, wanted=wanted, rounded=rounded
        )

    def linear(
        self, x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor | None = None
    ) -> paddle.Tensor:
        if libraries.float32_gemm is None:
            return super().linear(x, weight, bias)
        return apply_kernel(self._multiplier(x, weight, bias), x, weight, bias)

    def adapted_linear(
        self,
        x: paddle.Tensor,
        weight: paddle.Tensor,
        bias: paddle.Tensor | None,
        down: paddle.Tensor,
        up: paddle.Tensor,
        scale: float,
    ) -> paddle.Tensor:
        if libraries.float32_gemm is None:
            return super().adapted_linear(x, weight, bias, down, up, scale)
        frozen = self._multiplier(x, weight, bias, training=needs_gradient(down))
        return apply_kernel(partial(products.adapted, frozen=frozen, scale=scale), x, down, up, weight, bias)

    def matmul(
        self, left: paddle.Tensor, right: paddle.Tensor, *, transpose_right: bool = False
    ) -> paddle.Tensor:
        (rows, *others), right_shape = left.shape, right.shape
        small = rows * right_shape[0] * right_shape[1] < _WORTH_A_KERNEL
        if libraries.float32_gemm is None or len(others) > 1 or small:
            return super().matmul(left, right, transpose_right=transpose_right)
        return apply_kernel(self._multiplier(left, right, None, transposed=transpose_right), left, right)

    def apply(self, function: Function, x: paddle.Tensor) -> paddle.Tensor:
        if function == "gelu" and x.ndim == 2:
            return apply_kernel(activations.gelu, x)
        return super().apply(function, x)

    def gated(self, function: Function, gate: paddle.Tensor, values: paddle.Tensor) -> paddle.Tensor:
        if function in activations.GATES:
            return apply_kernel(partial(activations.gated, function=function), gate, values)
        return super().gated(function, gate, values)

    def rotate(self, x: paddle.Tensor, rotation: Rotation) -> paddle.Tensor:
        cosines, sines = map(view, rotation[:2])
        return apply_kernel(
            partial(rotary.rotate, cosines=cosines, sines=sines, interleaved=rotation.interleaved), x
        )

    def layer_norm(
        self, x: paddle.Tensor, scale: paddle.Tensor, bias: paddle.Tensor, epsilon: float
    ) -> paddle.Tensor:
        return apply_kernel(partial(norms.layer_norm, epsilon=epsilon), x, scale, bias)

    def rms_norm(self, x: paddle.Tensor, scale: paddle.Tensor, epsilon: float) -> paddle.Tensor:
        return apply_kernel(partial(norms.layer_norm, epsilon=epsilon), x, scale)

    def residual_norm(
        self,
        x: paddle.Tensor,
        branch: paddle.Tensor,
        scale: paddle.Tensor,
        bias: paddle.Tensor,
        epsilon: float,
        dropout: float,
    ) -> paddle.Tensor:
        kernel = partial(norms.layer_norm, epsilon=epsilon, mask=self.dropout_mask(branch.shape, dropout))
        return apply_kernel(kernel, x, scale, bias, branch)

    def finish_block(self, tail: BlockTail, x: paddle.Tensor, attended: paddle.Tensor) -> paddle.Tensor:
        """Without gradients the block's widest array is made once, and passed over once."""
        expand = tail.expand
        plain = paddle.is_grad_enabled() or self.watcher or expand.adapter or libraries.float32_gemm is None
        if plain or tail.activation != "gelu" or expand.bias is None:
            return super().finish_block(tail, x, attended)
        x = tail.attention_norm.of_sum(self, x, attended, tail.dropout)
        inner = self.linear(x, self.read(expand.weight))
        activations.gelu_in_place(view(inner), view(self.read(expand.bias)))
        return tail.output_norm.of_sum(self, x, tail.contract(self, inner), tail.dropout)

    def cross_entropy(self, logits: paddle.Tensor, targets: Indices) -> paddle.Tensor:
        return apply_kernel(partial(activations.cross_entropy, targets=targets.astype(np.int64)), logits)

    def largest(self, x: paddle.Tensor) -> paddle.Tensor:
        rows, count, width = x.shape
        winners = np.arange(rows)[:, None] * count + view(x).argmax(axis=1)
        return self.reshape(self.pick(self.reshape(x, (-1, width)), winners, np.arange(width)), (rows, width))

    # A packed memory keeps its keys and values as they come, and `starts` says where each row's are.

    def memory(self, keys: paddle.Tensor, values: paddle.Tensor, layout: Layout, heads: int) -> Memory:
        if libraries.float32_gemm is None or layout.padded:
            return super().memory(keys, values, layout, heads)
        return Memory(keys, values, layout, heads, layout.starts)

    def extend_memory(self, past: Memory, new: Memory) -> Memory:
        if past.starts is None or new.starts is None:
            return super().extend_memory(past, new)
        layout = Layout(past.layout.lengths + new.layout.lengths)
        in_order = new.starts is new.layout.starts and new.layout.real.all()
        if in_order and not needs_gradient(*past[:2], *new[:2]):
            kernel = partial(extended, starts=past.starts.astype(np.int64), length=past.layout.longest)
            keys, values = (apply_kernel(kernel, *pair) for pair in zip(past[:2], new[:2], strict=True))
            return self.memory(keys, values, layout, past.heads)
        earlier = past.starts[:, None] + np.arange(past.layout.longest)
        later = past.keys.shape[0] + new.starts[:, None] + np.arange(new.layout.longest)
        cells = np.hstack([earlier, later])[layout.real]
        keys, values = (
            self.take(self.concat(pair, 0), cells) for pair in zip(past[:2], new[:2], strict=True)
        )
        return self.memory(keys, values, layout, past.heads)

    def put(self, x: paddle.Tensor, places: Indices, rows: paddle.Tensor) -> paddle.Tensor:
        view(x)[places] = view(rows)
        return x

    def cached_attention(
        self, queries: paddle.Tensor, layout: Layout, stored: Stored, *, scale: float, reach: int | None
    ) -> paddle.Tensor:
        if layout.longest > cached.MOST_QUERIES:
            return super().cached_attention(queries, layout, stored, scale=scale, reach=reach)
        kernel = partial(cached.cached_attention, layout=layout, stored=stored, scale=scale, reach=reach)
        return apply_kernel(kernel, queries, stored.keys, stored.values)

    def select_memory(self, memory: Memory, rows: Indices) -> Memory:
        if memory.starts is None:
            return super().select_memory(memory, rows)
        layout, starts = Layout(memory.layout.lengths[rows]), memory.starts[rows]
        if not needs_gradient(memory.keys, memory.values):
            return memory._replace(layout=layout, starts=starts)
        cells = starts[layout.cell_rows] + layout.positions
        return self.memory(
            self.take(memory.keys, cells), self.take(memory.values, cells), layout, memory.heads
        )

    def attention(
        self,
        queries: paddle.Tensor,
        layout: Layout,
        memory: Memory,
        *,
        scale: float,
        causal: bool = False,
        reach: int | None = None,
        bias: paddle.Tensor | None = None,
        dropout: float = 0.0,
    ) -> paddle.Tensor:
        if memory.starts is None:
            return super().attention(
                queries, layout, memory, scale=scale, causal=causal, reach=reach, bias=bias, dropout=dropout
            )
        keys, starts = memory.layout, memory.starts
        sight, heads = (
            Sight.of(layout, keys, causal, reach),
            memory.heads * queries.shape[1] // memory.keys.shape[1],
        )
        # Tiles skip what no query sees. With dropout they must be the plain form's, to draw the same.
        skipping = sight.limited and not (self.random and dropout)
        whole = bias is not None or not (layout.longest > LONGEST_WHOLE or skipping)
        tiles = keys.derived(
            ("tiles", sight, whole, layout.padded, layout.lengths.tobytes()),
            lambda: Tiles.cut(layout, keys, sight, whole=whole),
        )
        plan = Plan.of(tiles, layout.starts, starts, sight)
        inputs = [queries, memory.keys, memory.values, *([] if bias is None else [bias])]
        kernel = partial(
            attention,
            plan=plan,
            heads=heads,
            scale=scale,
            mask=self.dropout_mask((len(tiles.rows), heads, plan.most_queries, plan.most_keys), dropout),
            differentiable=needs_gradient(*inputs),
        )
        return apply_kernel(kernel, *inputs)
