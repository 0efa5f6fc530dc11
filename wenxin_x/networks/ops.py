"""Coarse operations. Each has a plain form here, which a back end may replace with a fused kernel."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import loops
from wenxin_x.networks.attention import AttentionOps
from wenxin_x.networks.batch import Batch, Indices, Layout
from wenxin_x.networks.loops import LstmState as LstmState
from wenxin_x.networks.memory import Memory as Memory
from wenxin_x.networks.memory import Projections as Projections
from wenxin_x.networks.memory import Stored as Stored
from wenxin_x.networks.primitives import Function, Tensor
from wenxin_x.networks.tiles import MASKED as MASKED

if TYPE_CHECKING:
    from wenxin_x.networks.layers import BlockTail, Linear


class Rotation(NamedTuple):
    """Each is [cells, 1, head width]. The sine of a pair's first value is negated."""

    cosines: Tensor
    sines: Tensor
    interleaved: bool


class DropoutMask(NamedTuple):
    """A value is kept, and multiplied by `gain`, where its draw is at least `least`."""

    draws: NDArray[np.uint16]
    least: np.uint16
    gain: np.float32


def _shares(layout: Layout) -> NDArray[Any]:
    return layout.real[:, None, :] / layout.lengths[:, None, None]


def _around(layout: Layout, size: int) -> Indices:
    """[cells, size]: the cells around each, and one past the last cell where its row has none."""
    cells, shifts = len(layout.cell_rows), np.arange(size) - (size - 1) // 2
    places = layout.positions[:, None] + shifts
    inside = (places >= 0) & (places < layout.lengths[layout.cell_rows, None])
    return np.where(inside, np.arange(cells)[:, None] + shifts, cells)


class Ops(AttentionOps):
    # Set for one pass by a comparison, which records each layer's output.
    watcher: Callable[[str, Tensor], None] | None = None
    # Set by the session for training passes that trade time for memory.
    recomputer: Callable[..., Tensor] | None = None

    def expect(self, batch: Batch) -> None:
        """Called before a pass over `batch`, so that a device can be sent its arrays all at once."""

    def for_steps(self) -> "Ops":
        """Return those for the steps of a `Continuer`'s search. Their tensors may be of another kind."""
        return self

    def send_ahead(self, *arrays: Indices) -> None:
        """Name indices that the pass will use, so that a device can be sent them together."""

    def derive(self, layout: Layout, recipe: Callable[..., NDArray[Any]], *options: Hashable) -> NDArray[Any]:
        """Return `recipe(layout, *options)`, which a device may be sent with each later batch."""
        return recipe(layout, *options)

    def recomputed(self, layer: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Return `layer(*inputs)`, which may run again in the backward pass in place of being stored.

        Apart from parameters, the layer may use no tensor that has a gradient but `inputs`.
        """
        return layer(*inputs) if self.recomputer is None else self.recomputer(layer, *inputs)

    def sum_in_turn(self, terms: Sequence[Callable[..., Tensor]], *inputs: Tensor) -> Tensor:
        """Return the sum of the scalars `term(*inputs)`, which may use no other tensor that has a gradient.

        A back end differentiates each term at once, so that it never holds the activations of two.
        """
        first, *others = (term(*inputs) for term in terms)
        return sum(others, first)

    def observe(self, name: str, x: Tensor) -> Tensor:
        """Show a layer's output to the watcher, if there is one, and return it unchanged."""
        if self.watcher is not None:
            self.watcher(name, x)
        return x

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """[n, in] to [n, out]; weight is [in, out] on every back end."""
        product = self.matmul(x, weight)
        return product if bias is None else product + bias

    def adapted_linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scale: float
    ) -> Tensor:
        """As `linear` with `weight + scale * down @ up`, where `weight` and `bias` are frozen."""
        return self.linear(x, weight, bias) + self.linear(self.linear(x, down) * scale, up)

    def dropout_mask(self, shape: Sequence[int], rate: float) -> DropoutMask | None:
        if self.random is None or rate == 0:
            return None
        # Raw 16-bit draws cost a fraction of what the frameworks' CPU generators do.
        size = int(np.prod(shape))
        draws = self.random.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
        least = np.uint16(min(round(rate * 65536), 65535))
        return DropoutMask(draws.reshape(shape), least, np.float32(1 / (1 - rate)))

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        if self.random is None or (mask := self.dropout_mask(x.shape, rate)) is None:
            return x
        factors = (mask.draws >= mask.least).astype(np.float32)
        factors *= mask.gain
        return x * self.from_numpy(factors)

    def residual_norm(
        self, x: Tensor, branch: Tensor, scale: Tensor, bias: Tensor, epsilon: float, dropout: float
    ) -> Tensor:
        return self.layer_norm(x + self.dropout(branch, dropout), scale, bias, epsilon)

    def finish_block(self, tail: "BlockTail", x: Tensor, attended: Tensor) -> Tensor:
        """Run `tail`, whose layers a back end may fuse."""
        return tail(self, x, attended)

    def project(self, layers: Sequence["Linear"], x: Tensor) -> Sequence[Tensor]:
        """Run layers on the same input. A back end may make one product of them."""
        return [layer(self, x) for layer in layers]

    def row_sums(self, x: Tensor) -> Tensor:
        """[n, width] to [n, 1]."""
        return self.matmul(x, self.from_numpy(np.ones((x.shape[1], 1))))

    def column(self, numbers: Indices) -> Tensor:
        """[n] whole numbers, such as a layout's positions, to a constant of [n, 1]."""
        return self.from_numpy(numbers[:, None])

    def pick(self, x: Tensor, rows: Indices, columns: Indices) -> Tensor:
        """Return `x[rows, columns]`, with a last axis of one."""
        return self.take(self.reshape(x, (-1, 1)), rows * x.shape[1] + columns)

    def rms_norm(self, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
        inverse = self.apply("rsqrt", self.row_sums(x * x) * (1 / x.shape[1]) + epsilon)
        return x * self.matmul(inverse, self.reshape(scale, (1, -1)))

    def gated(self, function: Function, gate: Tensor, values: Tensor) -> Tensor:
        return self.apply(function, gate) * values

    def rotate(self, x: Tensor, rotation: Rotation) -> Tensor:
        """Turn each pair of values in every head of [cells, heads * width] by its cell's angle."""
        width = rotation.cosines.shape[2]
        apart, by_head = 1 if rotation.interleaved else width // 2, (-1, x.shape[1] // width, width)
        first, second = self.split(self.reshape(x, (-1, 2 * apart)), [apart, apart], 1)
        partners = self.reshape(self.concat([second, first], 1), by_head)
        turned = self.reshape(x, by_head) * rotation.cosines + partners * rotation.sines
        return self.reshape(turned, (-1, x.shape[1]))

    def first_tokens(self, x: Tensor, layout: Layout) -> Tensor:
        return self.take(x, layout.starts)

    def last_tokens(self, x: Tensor, layout: Layout) -> Tensor:
        return self.take(x, layout.starts + layout.lengths - 1)

    def max_pool(self, x: Tensor, layout: Layout) -> Tensor:
        return self.largest(self.take(x, layout.grid))

    def mean_pool(self, x: Tensor, layout: Layout) -> Tensor:
        shares = self.from_numpy(self.derive(layout, _shares))
        return self.reshape(self.matmul(shares, self.take(x, layout.grid)), (layout.rows, -1))

    def sum_pool(self, x: Tensor, layout: Layout) -> Tensor:
        real = self.from_numpy(layout.real[:, None, :])
        return self.reshape(self.matmul(real, self.take(x, layout.grid)), (layout.rows, -1))

    def neighbours(self, x: Tensor, layout: Layout, size: int) -> Tensor:
        """[cells, width] to [cells, size * width]: the tokens around each, and zeros past a row's ends."""
        cells, width = x.shape
        with_zeros = self.concat([x, self.from_numpy(np.zeros((1, width)))], 0)
        return self.reshape(self.take(with_zeros, self.derive(layout, _around, size)), (cells, size * width))

    recurrent = loops.recurrent
    gated_recurrent = loops.gated_recurrent
    chain_loss = loops.chain_loss
