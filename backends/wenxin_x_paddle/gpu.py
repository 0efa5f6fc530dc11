"""The operations on a CUDA card, for Paddle 2.6 and 3. None but `to_numpy` waits for the device.

Mixed precision is Paddle's `auto_cast` at level O1, which the session puts around the forward pass.
Everything here but flash attention also runs on a CPU, where it is tested.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import _C_ops
from paddle.nn.functional.flash_attention import flash_attn_unpadded

from wenxin_x.networks import Indices, Layout, Memory, Weights
from wenxin_x.networks.ops import Projections, Rotation
from wenxin_x.networks.tiles import Sight
from wenxin_x.runtime.uploads import UploadingOps, Uploads
from wenxin_x_paddle.direct import DirectOps, as_type
from wenxin_x_paddle.flat import view

_HALVES = paddle.float16, paddle.bfloat16


def flash_head_widths(capability: tuple[int, int], *, paddle_major: int, cuda_major: int) -> range:
    """Return the head widths for which Paddle's FlashAttention-2 has both passes on a card."""
    # The library accepts 9.0 in every version, but PyPI's 2.6.2 holds code for 8.0 and 8.6 alone.
    hopper = capability == (9, 0) and paddle_major >= 3 and cuda_major >= 12
    # Only some of these cards have a backward pass from 200 to 256, and no supported checkpoint needs it.
    return range(8, 193, 8) if capability[0] == 8 or hopper else range(0)


def _built_with_flash() -> bool:
    library = Path(paddle.__file__).parent / "libs" / "libflashattn.so"
    return library.exists() and not paddle.is_compiled_with_rocm()


def _bounds(layout: Layout) -> Indices:
    return np.append(layout.starts, len(layout.cell_rows))


class GpuOps(UploadingOps, DirectOps):
    def __init__(self, parameters: Mapping[str, paddle.Tensor]) -> None:
        """Works on Paddle's current device."""
        super().__init__(parameters)
        self._place = paddle.zeros([1]).place
        self._on_card = self._place.is_gpu_place()
        self._staging = paddle.CUDAPinnedPlace() if self._on_card else paddle.CPUPlace()
        self.uploads: Uploads[paddle.Tensor] = Uploads(self._send, view)
        self._flash_widths = range(0)
        if self._on_card and _built_with_flash():
            self._flash_widths = flash_head_widths(
                paddle.device.cuda.get_device_capability(),
                paddle_major=int(paddle.version.major),
                cuda_major=int(paddle.version.cuda().split(".")[0]),
            )

    def hardware(self) -> str:
        card = paddle.device.cuda.get_device_name() if self._on_card else "no card"
        return f"{card}, {'with' if self._flash_widths else 'without'} flash attention"

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> paddle.Tensor:
        return self.uploads.tensor(array, dtype)

    def _send(self, array: NDArray[Any]) -> paddle.Tensor:
        # Straight from NumPy, the copy would wait for all queued work. From a pinned tensor it joins the
        # queue, and Paddle keeps that tensor until it is done.
        staged = paddle.to_tensor(array, place=self._staging)
        return staged._copy_to(self._place, False)  # what `cuda(blocking=False)` calls

    def to_numpy(self, x: paddle.Tensor) -> Weights:
        return super().to_numpy(as_type(x, paddle.float32))  # bf16 would arrive as its bits

    def rotate(self, x: paddle.Tensor, rotation: Rotation) -> paddle.Tensor:
        """The result keeps the type of `x`, which decides whether flash attention can take it."""
        return as_type(super().rotate(self._float32(x), rotation), x.dtype)

    # A memory that flash attention could take stays packed, as [cells, heads * width], until something
    # needs the plain form.

    def _suits_flash(self, x: paddle.Tensor, heads: int) -> bool:
        return x.shape[1] // heads in self._flash_widths and x.dtype in _HALVES

    def memory(self, keys: paddle.Tensor, values: paddle.Tensor, layout: Layout, heads: int) -> Memory:
        keys = as_type(keys, values.dtype)  # a norm may have made them float32
        if layout.padded or not self._suits_flash(keys, heads):
            return super().memory(keys, values, layout, heads)
        return Memory(keys, values, layout, heads, layout.starts)

    def _plain(self, memory: Memory) -> Memory:
        if memory.starts is None:
            return memory
        return super().memory(memory.keys, memory.values, memory.layout, memory.heads)

    def extend_memory(self, past: Memory, new: Memory) -> Memory:
        return super().extend_memory(self._plain(past), self._plain(new))

    def select_memory(self, memory: Memory, rows: Indices) -> Memory:
        return super().select_memory(self._plain(memory), rows)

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
        causal, reach = Sight.of(layout, memory.layout, causal, reach)
        if (
            memory.starts is not None
            and reach is None  # Paddle does not offer the kernel's windows
            and not layout.padded
            and bias is None  # the kernel's mask has no gradient
            # Versions of the kernel differ in where they put the diagonal of a mask that is not square.
            and (not causal or np.array_equal(layout.lengths, memory.layout.lengths))
        ):
            return self._flash(queries, layout, memory, scale, causal, dropout)
        return super().attention(
            queries,
            layout,
            self._plain(memory),
            scale=scale,
            causal=causal,
            reach=reach,
            bias=bias,
            dropout=dropout,
        )

    def self_attention(
        self,
        x: paddle.Tensor,
        layout: Layout,
        projections: Projections,
        *,
        scale: float,
        bias: paddle.Tensor | None = None,
        dropout: float = 0.0,
    ) -> paddle.Tensor:
        projected: paddle.Tensor = self._projected(x, projections)
        heads = projections.heads
        if bias is None and not layout.padded and self._suits_flash(projected, 3 * heads):
            queries, keys, values = _C_ops.split_with_num(projected, 3, 1)
            memory = self.memory(keys, values, layout, heads)
            return self.attention(queries, layout, memory, scale=scale, dropout=dropout)

        def sources() -> paddle.Tensor:
            cells = self.reshape(self._grid(layout), (layout.rows, 1, -1))
            return cells * (3 * heads) + self.reshape(self._count(3 * heads), (3, 1, heads, 1))

        # One gather pads and transposes all three, to [3, rows, heads, longest, width].
        table = self.reshape(projected, (-1, projected.shape[1] // (3 * heads)))
        queries, keys, values = _C_ops.unbind(
            self._gather(table, layout.derived(("thirds", heads), sources)), 0
        )
        queries = queries if scale == 1 else _C_ops.scale(queries, float(scale), 0.0, True)
        return self._attend(queries, layout, Memory(keys, values, layout, heads), Sight(), bias, dropout)

    def _flash(
        self, queries: paddle.Tensor, layout: Layout, memory: Memory, scale: float, causal: bool, rate: float
    ) -> paddle.Tensor:
        dropout = {}
        if self.random is not None and rate > 0:
            # The kernel reads its seed and offset on the host.
            seed = paddle.to_tensor(np.array([self._seed(self.random), 0], np.int64), place="cpu")
            dropout = {"dropout": float(rate), "fixed_seed_offset": seed}
        parts: list[paddle.Tensor] = [queries, memory.keys, memory.values]
        width, group = parts[1].shape[1] // memory.heads, queries.shape[1] // parts[1].shape[1]
        if group > 1:  # not every version of the kernel takes grouped keys
            parts[1:] = [self.concat([self.reshape(each, (-1, width))] * group, 1) for each in parts[1:]]
        inputs = [as_type(each, parts[1].dtype).reshape([-1, memory.heads * group, width]) for each in parts]
        if not all(each.stop_gradient for each in inputs):
            for each in inputs:  # an older backward pass writes all three gradients, wanted or not
                each.stop_gradient = False
        mixed, _ = flash_attn_unpadded(
            *inputs,
            cu_seqlens_q=self._bounds(layout),
            cu_seqlens_k=self._bounds(memory.layout),
            max_seqlen_q=layout.longest,
            max_seqlen_k=memory.layout.longest,
            scale=float(scale),
            causal=causal,
            **dropout,
        )
        return self.reshape(mixed, queries.shape)

    def _bounds(self, layout: Layout) -> paddle.Tensor:
        return self.uploads.of(layout, _bounds, np.int32)
