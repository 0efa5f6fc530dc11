"""Networks that write text: what a search asks of them, and what those with an encoder share."""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from datasets_cache import Ragged
from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch, Indices, Layout, Tokens
from wenxin_x.networks.habits import Habits
from wenxin_x.networks.ops import Memory, Ops
from wenxin_x.networks.params import Weights
from wenxin_x.networks.primitives import Tensor

Past = TypeVar("Past")


class LiveRows(ABC):
    """What a network keeps of the texts that it is writing. Finished rows are dropped, and cost nothing."""

    most_tokens = math.inf  # that all rows together should come to hold

    @abstractmethod
    def step(self, ops: Ops, rows: Indices, ids: Indices, joining: Tokens | None) -> Weights:
        """Return the next token's logits: for each of `rows` followed by its id, then for each new prompt.

        `rows` number those of the last step. They may be left out, repeated and reordered.
        """


class Writer(Network):
    """Its logits are [target tokens, vocabulary], each given the true tokens before it."""

    can_smooth = True
    continues = False  # its text follows the prompt in one row, and new rows may join a search at any step
    habits = Habits()

    @abstractmethod
    def live_rows(self) -> LiveRows: ...

    def lead(self, prompt: Indices) -> Indices:
        """Return the ids that come before its text in the same row."""
        return prompt

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(ops, logits, batch.rows["target_ids"].values)

    def loss_weight(self, batch: Batch) -> float:
        return len(batch.rows["target_ids"].values)


class Generator(Writer, Generic[Past]):
    """An encoder and a decoder. `Past` is what the decoder keeps of the tokens so far."""

    start_id: int

    @abstractmethod
    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], Past]:
        """Return what the decoder attends to, and its state before the first token."""

    @abstractmethod
    def decode(self, ops: Ops, tokens: Tokens, source: list[Memory], past: Past) -> tuple[Tensor, Past]:
        """Return [cells, vocabulary] for whole targets, or for one more token in each row."""

    @abstractmethod
    def select_past(self, ops: Ops, past: Past, rows: Indices) -> Past:
        """Keep, repeat or reorder rows."""

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        targets = batch.rows["target_ids"]
        shifted = np.roll(targets.values, 1)
        shifted[targets.offsets[:-1]] = self.start_id
        tokens = batch.tokens(Ragged(shifted, targets.offsets))
        ops.send_ahead(tokens.ids)
        logits, _ = self.decode(ops, tokens, *self.encode(ops, batch.inputs))
        return ops.take(logits, tokens.layout.real_cells) if batch.padded else logits

    def live_rows(self) -> LiveRows:
        return _Decoded(self)

    def lead(self, prompt: Indices) -> Indices:
        return np.array([self.start_id])


class _Decoded(LiveRows, Generic[Past]):
    def __init__(self, network: Generator[Past]) -> None:
        self._network = network

    def step(self, ops: Ops, rows: Indices, ids: Indices, joining: Tokens | None) -> Weights:
        network = self._network
        if joining is not None:
            self._source, self._past = network.encode(ops, joining)
            self._owners: Indices = np.arange(joining.layout.rows)  # the input that each row decodes
            ids = np.full(joining.layout.rows, network.start_id)
        else:
            if not np.array_equal(rows, np.arange(len(self._owners))):
                self._past = network.select_past(ops, self._past, rows)
            if not np.array_equal(self._owners[rows], self._owners):
                self._source = [ops.select_memory(memory, rows) for memory in self._source]
            self._owners = self._owners[rows]
        tokens = Tokens(ids, np.zeros_like(ids), Layout.uniform(len(ids)))
        logits, self._past = network.decode(ops, tokens, self._source, self._past)
        return ops.to_numpy(logits)
