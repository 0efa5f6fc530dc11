"""Finds entities in two steps: whether a pair of tokens is an entity's first and last, and then its types.

All types share the first step, so it learns from every entity, and its memory does not grow with the types.
`logits` gives each token's features, which is what an export holds; the rest is done on those.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.encoders.arrays import ranges
from wenxin_x.families.spans.encoding import threes
from wenxin_x.families.spans.ranges import SIZE_CLASSES, RangeMaxima, size_classes
from wenxin_x.families.spans.schema import Schema
from wenxin_x.families.spans.tokens import ENDS_IN_WORD, NO_EDGE, STARTS_IN_WORD
from wenxin_x.networks import Batch, Embedding, Encoder, Indices, Linear, Network, Ops, Scope, Tensor, Weights
from wenxin_x.networks.params import constant

LEAST_SCORE = 0.05  # the lowest threshold that can be chosen
NEVER = -50.0  # added to the logit of what train does not have

Features: TypeAlias = Mapping[str, Tensor]  # each [cells, width]

_MATCH_WIDTH = 32
_LEAST_REACH = 32  # tokens in the longest span that is scored; or twice the longest in train
_MID_WORD = -4.0  # few entities start or end inside a word, but a network can outweigh this


class Entities(NamedTuple):
    """The entities of a batch, in the order of their rows."""

    first: Indices  # cells
    last: Indices
    kind: Indices
    score: NDArray[Any]

    def at(self, chosen: Any) -> "Entities":
        return Entities(*(column[chosen] for column in self))


class RowFinds(NamedTuple):
    """All that a row may hold, down to `LEAST_SCORE`."""

    entities: list[tuple[int, int, int, float]]  # as `Entities`, with tokens counted in the row
    # The numbers of a subject and an object among those, the type, and its probability if both are right.
    relations: Sequence[tuple[int, int, int, float]] | None = None
    by_string: bool = False


def log_odds(shares: Any) -> Any:
    return np.log(shares) - np.log1p(-np.asarray(shares))


def chances(ops: Ops, logits: Tensor) -> NDArray[Any]:
    values: NDArray[Any] = 0.5 + 0.5 * np.tanh(0.5 * ops.to_numpy(logits))
    return values


def _rarer_when_longer(_: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    return np.asarray(-2.5 - 2 * np.log1p(np.arange(shape[0], dtype=np.float32)), np.float32).reshape(shape)


def _binary_loss(ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
    return ops.total(ops.apply("softplus", logits * ops.from_numpy(1 - 2 * batch.rows["targets"])))


class EntityFinder(Network):
    by_token = True
    tokens_per_pass = 1024

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.dropout, self.kinds = encoder, config.head_dropout, config.outputs
        self.schema = Schema(**config.head_options["schema"])
        self.width = min(max(encoder.width // 3, 64), 256)
        self.decision_loss: Callable[[Ops, Tensor, Batch], Tensor] = _binary_loss
        self.head = (scope / "head").faster(config.head_options["rate_scale"])
        widths = self.feature_widths()
        self.features = Linear(self.head / "features", encoder.width, sum(widths.values()))
        self.size_bias = Embedding(self.head / "size_bias", SIZE_CLASSES, 1, _rarer_when_longer)
        self.sizes = Embedding(self.head / "sizes", SIZE_CLASSES, widths["inside"], constant(0))
        self.types = Linear(self.head / "types", widths["inside"], self.kinds)

    def feature_widths(self) -> dict[str, int]:
        finding = {"starts": 1, "ends": 1, "breaks": 1, "query": _MATCH_WIDTH, "key": _MATCH_WIDTH}
        return finding | dict.fromkeys(("first", "last", "inside"), self.width // 2)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [cells, features]."""
        return self.features(ops, ops.dropout(self.encoder.tokens(ops, batch.inputs), self.dropout))

    def named(self, ops: Ops, logits: Tensor) -> Features:
        widths = self.feature_widths()
        return dict(zip(widths, ops.split(logits, list(widths.values()), 1), strict=True))

    # Scores

    def _candidates(self, batch: Batch) -> tuple[Indices, Indices]:
        """Return the first and last cell of every span that could be an entity."""
        layout, reach = batch.inputs.layout, max(_LEAST_REACH, 2 * self.schema.longest)
        starts = np.flatnonzero(layout.lay_out(batch.rows["token_start"], NO_EDGE) != NO_EDGE)
        counts = np.minimum(layout.lengths[layout.cell_rows[starts]] - layout.positions[starts], reach)
        first, last = np.repeat(starts, counts), ranges(starts, counts)
        can_end = layout.lay_out(batch.rows["token_end"], NO_EDGE)[last] != NO_EDGE
        return first[can_end], last[can_end]

    def _span_logits(self, ops: Ops, x: Features, batch: Batch, first: Indices, last: Indices) -> Tensor:
        """[spans, 1]: its edges must look like edges and match, and no token between may break it."""
        layout = batch.inputs.layout
        in_word = layout.lay_out(batch.rows["in_word"])[:, None]
        starts = x["starts"] + ops.from_numpy(_MID_WORD * (in_word & STARTS_IN_WORD > 0))
        ends = x["ends"] + ops.from_numpy(_MID_WORD * (in_word & ENDS_IN_WORD > 0))
        queries, keys = (
            ops.take(x["query"] * _MATCH_WIDTH**-0.5, layout.grid),
            ops.take(x["key"], layout.grid),
        )
        matches = ops.reshape(ops.matmul(queries, keys, transpose_right=True), (-1, layout.longest))
        lines = layout.cell_rows * layout.longest + layout.positions
        breaks = RangeMaxima(ops, x["breaks"], int((last - first).max()) or 1)
        return (
            ops.take(starts, first)
            + ops.take(ends, last)
            + ops.pick(matches, lines[first], layout.positions[last])
            - breaks.between(np.minimum(first + 1, last), last) * ops.from_numpy((first < last)[:, None])
            + self.size_bias(ops, size_classes(last - first))
        )

    @cached_property
    def _type_priors(self) -> NDArray[Any]:
        priors = np.full(self.kinds, NEVER)
        for kind, share in self.schema.types:
            priors[kind] = log_odds(share)
        return priors

    def _type_logits(self, ops: Ops, x: Features, first: Indices, last: Indices) -> Tensor:
        """[spans, kinds], for spans that are entities."""
        inside = RangeMaxima(ops, x["inside"], int((last - first).max()) + 1).between(first, last)
        edges = ops.take(x["first"], first) + ops.take(x["last"], last)
        hidden = ops.apply("gelu", edges + inside + self.sizes(ops, size_classes(last - first)))
        return self.types(ops, hidden) + ops.from_numpy(self._type_priors)

    # Training

    def with_loss(self, loss: Callable[[Ops, Tensor, Batch], Tensor]) -> Self:
        return self.but(decision_loss=loss)

    def decided(self, ops: Ops, logits: Tensor, targets: NDArray[Any], batch: Batch) -> Tensor:
        """Return the loss of a table of yes-or-no decisions."""
        return self.decision_loss(ops, logits, Batch({**batch.rows, "targets": targets.astype(np.float32)}))

    def gold(self, batch: Batch) -> Entities:
        rows, values = threes(batch.rows, "entities")
        first, last = (values[:, :2] + batch.inputs.layout.starts[rows, None]).T
        return Entities(first, last, values[:, 2], np.ones(len(rows)))

    def losses(self, ops: Ops, x: Features, batch: Batch) -> list[Tensor]:
        gold, (first, last), cells = self.gold(batch), self._candidates(batch), len(batch.inputs.ids)
        spans, of_entity = np.unique(gold.first * cells + gold.last, return_inverse=True)
        losses = []
        if len(first):
            wanted = np.isin(first * cells + last, spans)[:, None]
            losses.append(self.decided(ops, self._span_logits(ops, x, batch, first, last), wanted, batch))
        if len(spans):
            wanted = np.zeros((len(spans), self.kinds), bool)
            wanted[of_entity, gold.kind] = self._type_priors[gold.kind] > NEVER
            losses.append(
                self.decided(ops, self._type_logits(ops, x, *np.divmod(spans, cells)), wanted, batch)
            )
        return losses

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        first, *others = self.losses(ops, self.named(ops, logits), batch) or [ops.total(logits) * 0.0]
        return sum(others, first)

    def loss_weight(self, batch: Batch) -> float:
        return len(batch.rows["input_ids"].values)

    # Prediction

    def found(self, ops: Ops, x: Features, batch: Batch) -> Entities:
        """An entity's score is the probability that its span is one, times that of its type."""
        first, last = self._candidates(batch)
        likely = Entities(first, last, first * 0, np.zeros(len(first)))
        if len(first):
            scores = chances(ops, self._span_logits(ops, x, batch, first, last))[:, 0]
            likely = _best_of_each_row(likely._replace(score=scores), batch)
        if not len(likely.first):
            return likely
        scores = likely.score[:, None] * chances(ops, self._type_logits(ops, x, likely.first, likely.last))
        spans, kinds = np.indices(scores.shape).reshape(2, -1)
        return _best_of_each_row(likely.at(spans)._replace(kind=kinds, score=scores.ravel()), batch)

    def finds_by_row(self, found: Entities, batch: Batch) -> list[RowFinds]:
        layout = batch.inputs.layout
        in_rows = found._replace(first=layout.positions[found.first], last=layout.positions[found.last])
        entities = list(zip(*(column.tolist() for column in in_rows), strict=True))
        return [RowFinds(entities[part]) for part in row_slices(found.first, batch)]

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[Any]:
        return self.finds_by_row(self.found(ops, self.named(ops, logits), batch), batch)


def row_slices(cells: Indices, batch: Batch) -> list[slice]:
    """Return each row's part of some cells that are in the order of their rows."""
    edges = np.searchsorted(batch.inputs.layout.cell_rows[cells], np.arange(len(batch) + 1)).tolist()
    return list(map(slice, edges, edges[1:]))


def _best_of_each_row(entities: Entities, batch: Batch) -> Entities:
    """Keep those that could pass a threshold, but at most two a token: a poor model likes every span."""
    layout, entities = (
        batch.inputs.layout,
        entities.at(~(entities.score < LEAST_SCORE)),
    )  # NaN is reported later
    rows = layout.cell_rows[entities.first]
    order = np.lexsort((-entities.score, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return entities.at(np.sort(order[ranks < 2 * layout.lengths[rows]]))
