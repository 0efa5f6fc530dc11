"""Recurrences and a CRF's loss without a loop over a row's tokens, whose every call a card would wait for.

They do more arithmetic than the plain forms in `loops.py`, which counts on a CPU.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.device import DeviceForms
from wenxin_x.networks.ops import LstmState
from wenxin_x.networks.primitives import Tensor

Cell: TypeAlias = Literal["LSTM", "GRU"]

_SATURATING = 1e4  # a sigmoid of this is exactly one
_MOST_CHAIN_VALUES = 2**24  # 64 MiB of matrices, of which a pass holds about six copies


class SequenceOps(DeviceForms):
    """All of this is computed in float32."""

    cells: tuple[Cell, ...] = ("LSTM", "GRU")  # those that `_run_cell` has a kernel for

    @abstractmethod
    def _normalised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return [n, width] with each row divided by its sum, and the sums, [n, 1], which are constants."""

    @abstractmethod
    def _run_cell(
        self,
        cell: Cell,
        steps: Tensor,
        states: Sequence[Tensor],
        weights: Tensor,
        shapes: Sequence[tuple[int, ...]],
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Run [longest, rows, in] from [1, rows, width] states; return every output and the last states.

        `weights` is flat, as cuDNN wants it: input [gates, in], hidden [gates, width] and a bias for each,
        which are the four `shapes`.
        """

    # The kernels are not told the rows' lengths: Paddle's would wait for the card to read them, and
    # MindSpore's takes none. Padding follows a row's tokens in either direction, so it changes no output.

    def _scan(
        self, cell: Cell, steps: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        parts = [*map(self.transposed, weights[:2]), *weights[2:]]
        flat = self.concat([self.reshape(part, (-1,)) for part in parts], 0)
        states = [self.reshape(state, (1, *state.shape)) for state in states]
        outputs, last = self._run_cell(cell, steps, states, flat, [tuple(part.shape) for part in parts])
        return self.reshape(outputs, (-1, outputs.shape[2])), last

    def recurrent(
        self,
        x: Tensor,
        layout: Layout,
        weights: tuple[Tensor, Tensor, Tensor],
        *,
        reverse: bool = False,
        initial: LstmState | None = None,
    ) -> tuple[Tensor, LstmState]:
        if "LSTM" not in self.cells or layout.longest == 1:  # one step does not repay laying out the weights
            return super().recurrent(x, layout, weights, reverse=reverse, initial=initial)
        width = weights[1].shape[0]
        x, inward, onward, bias, *states = map(self._float32, (x, *weights, *(initial or ())))
        with self._without_autocast():
            # One more input marks padding. It shuts the input gate and opens the forget gate, which carries
            # each row's last cell state to the last step.
            padding = self.transposed(self._float32(1 - self._real(layout)))
            steps = self.take(x, self.derive(layout, _read_at_steps, reverse))
            holding = self.from_numpy(np.repeat([[-_SATURATING, _SATURATING, 0, 0]], width, 1))
            outputs, (_, cell) = self._scan(
                "LSTM",
                self.concat([steps, self.reshape(padding, (*padding.shape, 1))], 2),
                states or [self._filled((layout.rows, width), 0) for _ in range(2)],
                [self.concat([inward, holding], 0), onward, bias, self._filled(bias.shape, 0)],
            )
        last = LstmState(
            self.take(outputs, self.derive(layout, _last_steps)), self.reshape(cell, (-1, width))
        )
        return self.take(outputs, self.derive(layout, _steps_of_cells, reverse)), last

    def gated_recurrent(
        self,
        x: Tensor,
        layout: Layout,
        weights: tuple[Tensor, Tensor, Tensor, Tensor],
        *,
        reverse: bool = False,
        reset_first: bool = False,
    ) -> Tensor:
        if "GRU" not in self.cells or reset_first:  # cuDNN has no such cell
            return super().gated_recurrent(x, layout, weights, reverse=reverse, reset_first=reset_first)
        with self._without_autocast():
            steps = self.take(self._float32(x), self.derive(layout, _read_at_steps, reverse))
            zeros = self._filled((layout.rows, weights[1].shape[0]), 0)
            outputs, _ = self._scan("GRU", steps, [zeros], [*map(self._float32, weights)])
        return self.take(outputs, self.derive(layout, _steps_of_cells, reverse))

    def chain_loss(self, emissions: Tensor, transitions: Tensor, layout: Layout, tags: Indices) -> Tensor:
        """Multiply a [from, to] matrix for each token, in pairs, until one is left.

        A row's first matrix is the same from every tag, so it forgets the row before: the whole batch is one
        chain, whose sum is the product of the rows' partition functions.
        """
        tokens, size = emissions.shape
        if tokens * size * size > _MOST_CHAIN_VALUES:
            return super().chain_loss(emissions, transitions, layout, tags)
        emissions = self._float32(emissions)
        with self._without_autocast():
            odds = self.reshape(self.apply("exp", self._float32(transitions)), (1, -1))
            moves = self.take(self.concat([self._filled(odds.shape, 1), odds], 0), np.sign(layout.positions))
            chances = self.reshape(self.softmax(emissions), (-1, 1, size))
            chain = self.reshape(moves, (-1, size, size)) * chances
            neutral, scales = self._filled((1, size, size), 1 / size), []
            while chain.shape[0] > 1:
                if chain.shape[0] % 2:
                    chain = self.concat([chain, neutral], 0)
                pairs = self.split(self.reshape(chain, (-1, 2 * size, size)), [size, size], 1)
                products, sums = self._normalised(self.reshape(self.matmul(*pairs), (-1, size * size)))
                chain = self.reshape(products, (-1, size, size))
                scales.append(sums)
            factors = self.concat([*scales, self.reshape(self.total(chain), (1, 1)) * (1 / size)], 0)
            # The softmax took each token's log-sum-exp out of the chain, and the cross-entropy has it.
            return self.total(self.apply("log", factors)) + self.total(self.cross_entropy(emissions, tags))


def _read_at_steps(layout: Layout, reverse: bool) -> Indices:
    """[longest, rows]: the cell that each row reads at each step. Padding reads the first again."""
    steps = np.arange(layout.longest)[:, None] * layout.real.T
    return layout.starts + (layout.lengths - 1 - steps if reverse else steps)


def _steps_of_cells(layout: Layout, reverse: bool) -> Indices:
    """[cells]: where in [longest, rows] each is read."""
    to_come = np.maximum(layout.lengths[layout.cell_rows] - 1 - layout.positions, 0)
    return (to_come if reverse else layout.positions) * layout.rows + layout.cell_rows


def _last_steps(layout: Layout) -> Indices:
    return (layout.lengths - 1) * layout.rows + np.arange(layout.rows)
