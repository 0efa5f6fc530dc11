"""The operations of a search's step, on NumPy arrays that share the weights' memory.

A step makes hundreds of small calls, and wrapping each result in a tensor would take longer than they do.
"""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import paddle

from wenxin_x.graphs.host import HostOps
from wenxin_x.networks import Function, Indices, Layout, Ops
from wenxin_x.networks.ops import Rotation, Stored
from wenxin_x.runtime.kernels import activations, cached, norms, rotary
from wenxin_x.runtime.kernels.compiler import Floats
from wenxin_x_paddle.cpu import few_rows, libraries, products
from wenxin_x_paddle.cpu.tensors import as_tensor, view

_MOST_HALVED_BYTES = 2**31  # a larger model has no memory to spare for more copies
_FEWEST_HALVED = 2**16  # weights; fewer stay in the processor's cache anyway


class ArrayOps(HostOps):
    """The kernels that serve in any precision."""

    def to_numpy(self, x: Any) -> Any:
        return x

    def rms_norm(self, x: Any, scale: Any, epsilon: float) -> Any:
        return norms.rms_norm(x, scale, epsilon)

    def rotate(self, x: Any, rotation: Rotation) -> Any:
        cosines, sines, interleaved = cast(Any, rotation)
        return rotary.rotate(x, cosines=cosines, sines=sines, interleaved=interleaved)[0]

    def gated(self, function: Function, gate: Any, values: Any) -> Any:
        if function in activations.GATES:
            return activations.gated(gate, values, function=function)[0]
        return super().gated(function, gate, values)

    def put(self, x: Any, places: Indices, rows: Any) -> Any:
        x[places] = rows
        return x


class StepOps(ArrayOps):
    def __init__(
        self, whole: Ops, parameters: Mapping[str, paddle.Tensor], rounded: Mapping[int, Any], *, fixed: bool
    ) -> None:
        """`rounded` gives a tensor's bfloat16 copy by its id, if products are to be made in bfloat16."""
        super().__init__({name: view(tensor) for name, tensor in parameters.items()})
        self._whole, self._halves = whole, dict[int, few_rows.Halves | None]()
        self._rounded = {
            id(self._weights[name]): rounded[id(each)] for name, each in parameters.items() if rounded
        }
        self._spare_bytes = _MOST_HALVED_BYTES if fixed and libraries.has_openmp else 0

    def _halved(self, weight: Floats, *, transposed: bool) -> few_rows.Halves | None:
        if id(weight) not in self._halves:
            halves, size = None, weight.nbytes // 2
            if weight.size >= _FEWEST_HALVED and size <= self._spare_bytes:
                halves = few_rows.halves_of(weight, transposed=transposed, may_round=bool(self._rounded))
                self._spare_bytes -= 0 if halves is None else size
            self._halves[id(weight)] = halves
        return self._halves[id(weight)]

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> Any:
        """`right` is a weight."""
        few = len(left) <= few_rows.MOST_ROWS
        if few and (halves := self._halved(right, transposed=transpose_right)) is not None:
            return few_rows.product(left, halves)
        rounded = self._rounded[id(right)]() if self._rounded else None
        return products.linear(
            left, right, transposed=transpose_right, bfloat16=rounded is not None, rounded=rounded
        )[0]

    def cached_attention(
        self, queries: Any, layout: Layout, stored: Any, *, scale: float, reach: int | None
    ) -> Any:
        if layout.longest <= cached.MOST_QUERIES:
            how: dict[str, Any] = {"layout": layout, "stored": stored, "scale": scale, "reach": reach}
            return cached.cached_attention(queries, stored.keys, stored.values, **how)[0]
        tensors = Stored(*(as_tensor(np.ascontiguousarray(part)) for part in stored[:2]), *stored[2:])
        return view(
            self._whole.cached_attention(as_tensor(queries), layout, tensors, scale=scale, reach=reach)
        )
