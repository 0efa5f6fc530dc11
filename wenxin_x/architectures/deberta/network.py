"""DeBERTa: BERT's layers, whose attention compares each token with the other's distance as well."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wenxin_x.architectures.bert.network import Block, Embeddings, TransformerConfig, TransformerEncoder
from wenxin_x.networks import (
    Embedding,
    Indices,
    LayerNorm,
    Layout,
    Linear,
    Ops,
    Scope,
    Tensor,
    Tokens,
    normal,
)


@dataclass(frozen=True, kw_only=True)
class DebertaConfig(TransformerConfig):
    kind: str = "deberta"
    absolute: bool = False  # positions are added to the embeddings, as in BERT
    relative: bool = True
    max_distance: int = 512
    buckets: int = 256  # on either side; 0 gives each distance a vector of its own
    distance_norm: bool = True
    terms: tuple[str, ...] = ("p2c", "c2p")  # c2p: a query meets a distance; p2c: a key does
    shared_projections: bool = True  # distances go through the tokens' query and key layers
    pooler_dropout: float = 0.0


def _table_rows(config: DebertaConfig) -> Indices:
    """Return the table's row for each key-minus-query offset, as far out as the rows still change."""
    span = config.buckets or config.max_distance
    steps = np.arange(4 * config.max_distance + 1)
    if config.buckets:
        # Past half the buckets, they widen logarithmically. The edges are float32's, as in training.
        near = config.buckets // 2
        ratios = np.append(np.maximum(steps, near), config.max_distance - 1).astype(np.float32) / np.float32(
            near
        )
        logs = np.log(ratios)
        steps = np.where(steps > near, np.ceil(logs[:-1] / logs[-1] * np.float32(near - 1)) + near, steps)
    steps = np.minimum(steps, span).astype(np.int64)
    steps = steps[: np.argmax(steps == steps[-1]) + 1]
    return np.minimum(span + np.concatenate([steps[::-1], -steps[1:]]), 2 * span - 1)


class _Block(Block):
    def __init__(self, scope: Scope, config: DebertaConfig) -> None:
        super().__init__(scope, config)
        self.attention.scale *= (1 + len(config.terms)) ** -0.5

        def projection(term: str, name: str, shared: Linear) -> Linear | None:
            if not config.relative or term not in config.terms:
                return None
            if config.shared_projections:
                return shared
            return Linear(
                scope / "attention" / name, config.width, config.width, normal(config.init_deviation)
            )

        self.for_queries = projection("c2p", "distance_key", self.attention.key)
        self.for_keys = projection("p2c", "distance_query", self.attention.query)

    def with_distances(
        self, ops: Ops, layout: Layout, by_offset: Indices, x: Tensor, distances: Tensor
    ) -> Tensor:
        """`by_offset` has the row of `distances` for each offset."""
        attention, distances = self.attention, ops.dropout(distances, self.config.dropout)
        for_queries, for_keys = (
            ops.take(layer(ops, distances), by_offset) if layer else None
            for layer in (self.for_queries, self.for_keys)
        )
        mixed = ops.relative_attention(
            (attention.query(ops, x), attention.key(ops, x), attention.value(ops, x)),
            layout,
            attention.heads,
            (for_queries, for_keys),
            scale=attention.scale,
            dropout=attention.dropout,
        )
        return self._finish(ops, x, attention.output(ops, ops.observe(attention.mix_name, mixed)))


class DebertaEncoder(TransformerEncoder):
    def __init__(self, root: Scope, config: DebertaConfig, *, pooled: bool) -> None:
        super().__init__(root, config, pooled=pooled)
        scope, size = root / "encoder" / "distances", 2 * (config.buckets or config.max_distance)
        self.distances = Embedding(scope, size, config.width, self.head_init) if config.relative else None
        self.distance_norm = (
            LayerNorm(scope / "norm", config.width, config.epsilon) if config.distance_norm else None
        )
        self.table_rows, self.pooler_dropout, self.terms = (
            _table_rows(config),
            config.pooler_dropout,
            config.terms,
        )

    def _embeddings(self, scope: Scope, config: Any) -> Embeddings:
        return Embeddings(scope, config, positions=config.absolute)

    def _block(self, scope: Scope, config: Any, *, joined: bool) -> Block:
        return _Block(scope, config)

    def _run(self, ops: Ops, tokens: Tokens, *, first_only: bool) -> Tensor:
        if self.distances and self.terms:
            x = self._with_distances(ops, tokens, self.distances)
            x = ops.first_tokens(x, tokens.layout) if first_only else x
        else:
            x = super()._run(ops, tokens, first_only=first_only)
        return ops.dropout(x, self.pooler_dropout) if first_only and self.pooler else x

    def _with_distances(self, ops: Ops, tokens: Tokens, table: Embedding) -> Tensor:
        # Only the distances that these rows have are projected, which in short rows is a few.
        middle = len(self.table_rows) // 2
        reach = tokens.layout.farthest(middle)
        used, by_offset = np.unique(self.table_rows[middle - reach : middle + reach + 1], return_inverse=True)
        x, distances = self.embeddings(ops, tokens), table(ops, used)
        if self.distance_norm:
            distances = self.distance_norm(ops, distances)
        for block in self.blocks:
            assert isinstance(block, _Block)
            x = ops.recomputed(partial(block.with_distances, ops, tokens.layout, by_offset), x, distances)
        return x
