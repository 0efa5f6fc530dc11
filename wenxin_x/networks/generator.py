"""What sequence-to-sequence networks share: teacher forcing, and the steps that a search takes."""

from abc import abstractmethod
from typing import Generic, TypeVar

import numpy as np

from datasets_cache import Ragged
from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch, Indices, Tokens
from wenxin_x.networks.ops import Memory, Ops
from wenxin_x.networks.primitives import Tensor

Past = TypeVar("Past")


class Generator(Network, Generic[Past]):
    """`Past` is what the decoder keeps of the tokens so far."""

    start_id: int
    can_smooth = True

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
        """Return [target tokens, vocabulary], each given the true tokens before it."""
        targets = batch.rows["target_ids"]
        shifted = np.roll(targets.values, 1)
        shifted[targets.offsets[:-1]] = self.start_id
        tokens = batch.tokens(Ragged(shifted, targets.offsets))
        ops.send_ahead(tokens.ids)
        logits, _ = self.decode(ops, tokens, *self.encode(ops, batch.inputs))
        return ops.take(logits, tokens.layout.real_cells) if batch.padded else logits

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(ops, logits, batch.rows["target_ids"].values)

    def loss_weight(self, batch: Batch) -> float:
        return len(batch.rows["target_ids"].values)
