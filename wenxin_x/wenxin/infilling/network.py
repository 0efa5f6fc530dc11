"""The network: one encoder reads the source, then the target in a content stream and a query stream.

The source never sees the target, so it is encoded first and kept as keys and values. Each target token is
paired with the [MASK] that predicts the next one. Training takes all pairs at once, and a search one pair.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.architectures.bert.network import Block
from wenxin_x.data.rows import Rows
from wenxin_x.networks import (
    Batch,
    Embedding,
    Generator,
    Indices,
    LayerNorm,
    Layout,
    Memory,
    Ops,
    Tensor,
    Tokens,
)
from wenxin_x.networks.ops import MASKED
from wenxin_x.networks.params import constant
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.infilling.drawing import draw_infilling
from wenxin_x.wenxin.infilling.keys import ROLES
from wenxin_x.wenxin.infilling.limits import segment_ids
from wenxin_x.wenxin.infilling.noise import NOISY, PREDICTED, with_noise
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.registry import register

_HEAD_EPSILON = 1e-5


@register
class ErnieInfillingGeneration(WenxinNetwork, Generator[list[Memory]]):
    uses_ernie, own_design = True, staticmethod(draw_infilling)
    pretrained_head: ClassVar[Mapping[str, str]] = {
        "head.transform": "cls.predictions.transform.dense",
        "head.norm": "cls.predictions.transform.LayerNorm",
        "head.output": "cls.predictions",
    }

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        settings, width, outputs = self.settings, self.ernie.width, design.heads[0].outputs
        self.start_id, self._dialog = settings["start_id"], settings["task_type"] == "dialog"

        def table(name: str, size: int) -> Embedding:
            return Embedding(self._scope / name, size, width, self._head_init)

        if self._dialog:
            self.roles = table("roles", settings["role_type_size"])
            self.turns = table("turns", settings["turn_type_size"])
        # Most encoders have fewer segment types than the sources and the target need.
        lacking = 0 if self._dialog else segment_ids(settings) - self.ernie.config.segments
        self.more_segments = table("segments", lacking) if lacking > 0 else None
        self.transform = self.linear("transform", width, width)
        self.norm = LayerNorm(self._scope / "norm", width, _HEAD_EPSILON)
        output = self._scope / "output"
        self.own_output = (
            None if settings["weight_sharing"] else output.param("weight", (width, outputs), self._head_init)
        )
        self.output_bias = output.param("bias", (outputs,), constant(0))

    def with_noise(self, rows: Rows, seed: Sequence[int]) -> Rows:
        return with_noise(rows, seed, self.settings)

    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], list[Memory]]:
        layout, blocks = source.layout, self.ernie.blocks
        continuous = self.settings["continuous_position"]
        positions = layout.positions if continuous else layout.places_in_runs(source.segments)
        x = self._embed(ops, source.ids, positions, source.segments)
        memories = [blocks[0].attention.remember(ops, x, layout)]
        # The target needs only keys and values, so the last block is not run on the source.
        for block, following in pairwise(blocks):
            x = _attend(ops, block, x, layout, memories[-1], None)
            memories.append(following.attention.remember(ops, x, layout))
        return memories, []

    def decode(
        self, ops: Ops, tokens: Tokens, source: list[Memory], past: list[Memory]
    ) -> tuple[Tensor, list[Memory]]:
        layout, width = tokens.layout, self.ernie.width
        positions = self._positions(layout, source, past)
        streams = [
            self._embed_target(ops, tokens.ids, positions),
            self._embed_target(ops, tokens.ids * 0 + self.settings["mask_id"], positions + 1),
        ]
        pairs, bias, seen = layout.repeated(2), self._two_stream_bias(ops, layout, source, past), []
        for number, block in enumerate(self.ernie.blocks):
            content, query = (_remember(ops, block, x, layout) for x in streams)
            seen.append(ops.extend_memory(past[number], content) if past else content)
            memory = ops.extend_memory(ops.extend_memory(seen[-1], query), source[number])
            x = _attend(ops, block, ops.reshape(ops.concat(streams, 1), (-1, width)), pairs, memory, bias)
            streams = [*ops.split(ops.reshape(x, (-1, 2 * width)), [width, width], 1)]
        return self._scores(ops, streams[1]), seen

    def select_past(self, ops: Ops, past: list[Memory], rows: Indices) -> list[Memory]:
        return [ops.select_memory(memory, rows) for memory in past]

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return a row for each of `target_ids`. Without noise, they are the logits that a search sees."""
        if PREDICTED in batch.rows:
            return self._one_stream(ops, batch)
        read = batch.rows.get(NOISY, batch.rows["target_ids"])
        return super().logits(ops, Batch({**batch.rows, "target_ids": read}, batch.padded))

    def _one_stream(self, ops: Ops, batch: Batch) -> Tensor:
        """The content stream alone, which predicts the tokens that noise has hidden where they stand."""
        noisy, source = batch.rows[NOISY], self.encode(ops, batch.inputs)[0]
        starts = noisy.offsets[:-1]
        tokens = batch.tokens(
            Ragged.from_lengths(np.insert(noisy.values, starts, self.start_id), noisy.lengths + 1)
        )
        layout = tokens.layout
        x = self._embed_target(ops, tokens.ids, self._positions(layout, source, []))
        bias = self._bias(ops, np.tri(layout.longest, dtype=bool), source)
        for block, memory in zip(self.ernie.blocks, source, strict=True):
            x = _attend(
                ops, block, x, layout, ops.extend_memory(_remember(ops, block, x, layout), memory), bias
            )
        predicted = np.insert(batch.rows[PREDICTED].values, starts, False)
        return self._scores(ops, ops.take(x, layout.real_cells[predicted]))

    def _positions(self, layout: Layout, source: list[Memory], past: list[Memory]) -> Indices:
        first = source[0].layout.lengths * int(self.settings["continuous_position"])
        if past:
            first = first + past[0].layout.tokens
        if layout.longest == 1:
            return first
        # Padding stays at its row's last position, which the table is sure to have.
        return first[layout.cell_rows] + np.minimum(layout.positions, layout.lengths[layout.cell_rows] - 1)

    def _two_stream_bias(self, ops: Ops, layout: Layout, source: list[Memory], past: list[Memory]) -> Tensor:
        """The queries alternate between the streams. The keys are the content, the masks, and the source."""
        size, heads = layout.longest, self.ernie.config.heads
        if size > 1:
            seen = np.zeros((size, 2, 2 * size), bool)
            seen[:, :, :size] = np.tri(size, dtype=bool)[:, None]
            seen[:, 1, size:] = np.eye(size, dtype=bool)
            return self._bias(ops, seen.reshape(2 * size, -1), source)
        # One pair only hides the mask from its token. Tables of offsets let a saved graph take any length.
        causal = ops.from_numpy(np.repeat([[0], [0], [MASKED]], heads, axis=1))
        target = ops.by_offset(causal, 2, (past[0].layout.longest if past else 0) + 2)
        unmasked = ops.by_offset(ops.from_numpy(np.zeros((1, heads))), 2, source[0].layout.longest)
        return ops.concat([target, unmasked], 2)

    def _bias(self, ops: Ops, seen: NDArray[np.bool_], source: list[Memory]) -> Tensor:
        """`seen` is [queries, the target's keys]; every query also sees the whole source."""
        bias = np.pad(np.where(seen, 0, MASKED), [(0, 0), (0, source[0].layout.longest)])
        return ops.from_numpy(np.repeat(bias[None], self.ernie.config.heads, axis=0))

    def _embed_target(self, ops: Ops, ids: Indices, positions: Indices) -> Tensor:
        return self._embed(
            ops, ids, positions, ids * 0 + (0 if self._dialog else self.settings["tgt_type_id"])
        )

    def _embed(self, ops: Ops, ids: Indices, positions: Indices, segments: Indices) -> Tensor:
        tables = self.ernie.embeddings
        assert tables.positions, "ERNIE learns its positions"
        x = (
            tables.words(ops, ids)
            + tables.positions(ops, positions)
            + ops.take(self._segments(ops), segments)
        )
        return ops.dropout(tables.norm(ops, x), self.ernie.config.dropout)

    def _segments(self, ops: Ops) -> Tensor:
        """Return a vector for each segment id. A dialogue's ids stand for a turn and a role."""
        if self._dialog:
            turns, roles = np.divmod(np.arange(segment_ids(self.settings)), ROLES)
            return self.turns(ops, turns) + self.roles(
                ops, roles.clip(max=self.settings["role_type_size"] - 1)
            )
        tables = [
            ops.read(each.table) for each in (self.ernie.embeddings.segments, self.more_segments) if each
        ]
        return tables[0] if len(tables) == 1 else ops.concat(tables, 0)

    def _scores(self, ops: Ops, x: Tensor) -> Tensor:
        x = self.norm(ops, ops.apply(self.ernie.config.activation, self.transform(ops, x)))
        if self.own_output:
            return ops.linear(x, ops.read(self.own_output), ops.read(self.output_bias))
        words = ops.read(self.ernie.embeddings.words.table)
        return ops.matmul(x, words, transpose_right=True) + ops.read(self.output_bias)


def _remember(ops: Ops, block: Block, x: Tensor, layout: Layout) -> Memory:
    """Pad a target's keys to one length, so that one mask serves all rows. It hides the padding too."""
    if layout.longest > 1:
        even = Layout(np.full(layout.rows, layout.longest), layout.padded)
        x, layout = ops.take(x, layout.grid.ravel()), even
    return block.attention.remember(ops, x, layout)


def _attend(ops: Ops, block: Block, x: Tensor, layout: Layout, memory: Memory, bias: Tensor | None) -> Tensor:
    def layer(x: Tensor, keys: Any, values: Any) -> Tensor:
        return block.attend(ops, x, layout, memory._replace(keys=keys, values=values), bias)

    return ops.recomputed(layer, x, memory.keys, memory.values)
