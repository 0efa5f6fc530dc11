"""Networks that write by continuing their prompt: the loss on replies, and the steps of a search."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.rows import Rows, take_rows
from wenxin_x.networks.batch import Batch, Indices, Layout, Tokens
from wenxin_x.networks.cache import KeyValueCache
from wenxin_x.networks.generator import LiveRows, Writer
from wenxin_x.networks.layers import Attention
from wenxin_x.networks.ops import Ops, Rotation
from wenxin_x.networks.params import Param, Weights
from wenxin_x.networks.primitives import Tensor

# Gives a layer's output for its input. It decides which keys there are: the rows' own, or a cache's too.
Attend: TypeAlias = Callable[[Ops, Attention, Tensor, Rotation], Tensor]

MOST_LOGITS = 2**24  # that the loss holds at once: 64 MB
_CACHE_BYTES = 2**32  # rows wait while those that run could outgrow this


def within_rows(layout: Layout) -> Attend:
    def attend(ops: Ops, layer: Attention, x: Tensor, rotation: Rotation) -> Tensor:
        memory = layer.remember(ops, x, layout, rotation)
        return layer(ops, x, layout, memory, causal=True, rotation=rotation)

    return attend


def whole_rows(rows: Rows) -> tuple[Ragged, Ragged]:
    """Return each prompt with its reply, and 1 at each of those tokens that is learnt."""
    prompts, replies = rows["input_ids"], rows["target_ids"]
    ends, lengths = np.repeat(prompts.offsets[1:], replies.lengths), prompts.lengths + replies.lengths
    earlier = rows["earlier_replies"].values if "earlier_replies" in rows else np.zeros_like(prompts.values)
    return (
        Ragged.from_lengths(np.insert(prompts.values, ends, replies.values), lengths),
        Ragged.from_lengths(np.insert(earlier, ends, 1), lengths),
    )


def learnt_ids(rows: Rows) -> Ragged:
    """Return the tokens of each row's replies, the earlier ones included."""
    if "earlier_replies" not in rows:
        return Ragged(rows["target_ids"].values, rows["target_ids"].offsets)
    ids, learnt = whole_rows(rows)
    return Ragged(ids.values[learnt.values > 0], np.append(0, learnt.values.cumsum())[ids.offsets])


def _pieces(rows: Rows, most: int) -> Iterator[Batch]:
    """Yield batches of at most so many target tokens. Only a row that has more by itself is parted."""
    targets, start = learnt_ids(rows), 0
    others = {name: column for name, column in rows.items() if name != "earlier_replies"}
    while start < len(targets.values):
        first, last = np.searchsorted(targets.offsets, [start, start + most], side="right") - 1
        stop = targets.offsets[last] if last > first else start + most
        own = np.arange(first, max(last, first + 1))
        offsets = targets.offsets[first : own[-1] + 2].clip(start, stop) - start
        yield Batch({**take_rows(others, own), "target_ids": Ragged(targets.values[start:stop], offsets)})
        start = stop


class Continuer(Writer):
    """Its logits are those of every reply in a row, the earlier ones included, and of no other token."""

    continues = True
    output_table: Param  # [vocabulary, width]
    attention_layers: list[Attention]

    @abstractmethod
    def states(self, ops: Ops, ids: Indices, positions: Indices, attend: Attend) -> Tensor:
        """Return [cells, width], which `output_table` turns into the next token's logits."""

    def scores(self, ops: Ops, states: Tensor) -> Tensor:
        return ops.matmul(states, ops.read(self.output_table), transpose_right=True)

    def _reply_states(self, ops: Ops, batch: Batch) -> Tensor:
        ids, learnt = whole_rows(batch.rows)
        # A token is predicted at the one before it, so a row's last is never read.
        read = Ragged.from_lengths(np.delete(ids.values, ids.offsets[1:] - 1), ids.lengths - 1)
        tokens = batch.tokens(read)
        cells = tokens.layout.real_cells[np.delete(learnt.values, ids.offsets[:-1]) > 0]
        ops.send_ahead(tokens.ids, cells)
        return ops.take(
            self.states(ops, tokens.ids, tokens.layout.positions, within_rows(tokens.layout)), cells
        )

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        return self.scores(ops, self._reply_states(ops, batch))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(ops, logits, learnt_ids(batch.rows).values)

    def loss_weight(self, batch: Batch) -> float:
        return len(learnt_ids(batch.rows).values)

    def batch_loss(self, ops: Ops, batch: Batch) -> Tensor:
        """The logits are many times the size of all else, so they are made for a few tokens at a time."""

        def piece_loss(piece: Batch, start: int, states: Tensor, table: Tensor) -> Tensor:
            own = ops.take(states, start + np.arange(len(piece.rows["target_ids"].values)))
            return self.loss(ops, ops.observe("logits", ops.matmul(own, table, transpose_right=True)), piece)

        terms, start = [], 0
        for piece in _pieces(batch.rows, max(1, MOST_LOGITS // self.output_table.shape[0])):
            terms.append(partial(piece_loss, piece, start))
            start += len(piece.rows["target_ids"].values)
        return ops.sum_in_turn(terms, self._reply_states(ops, batch), ops.read(self.output_table))

    def live_rows(self) -> LiveRows:
        return _Continued(self)


class _Continued(LiveRows):
    def __init__(self, network: Continuer) -> None:
        self._network, self._cache = network, KeyValueCache()
        self._ops: Ops | None = None
        token_bytes = sum(8 * layer.key_heads * layer.head_width for layer in network.attention_layers)
        self.most_tokens = _CACHE_BYTES // token_bytes

    def step(self, ops: Ops, rows: Indices, ids: Indices, joining: Tokens | None) -> Weights:
        ops = self._ops = self._ops or ops.for_steps()
        new = self._cache.extend(rows, ids, joining)
        states = self._network.states(ops, new.ids, new.positions, new.attend)
        last = states if new.layout.longest == 1 else ops.last_tokens(states, new.layout)
        return ops.to_numpy(self._network.scores(ops, last))
