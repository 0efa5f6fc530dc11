"""Classifies pairs of entities, from their edges, their types, their distance and the words between them.

It learns from the pairs of gold entities, and so gives a relation's probability where both are right.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.encoders.arrays import ranges
from wenxin_x.families.spans.encoding import UNDECIDED, threes
from wenxin_x.families.spans.network import (
    LEAST_SCORE,
    NEVER,
    Entities,
    EntityFinder,
    Features,
    chances,
    log_odds,
    row_slices,
)
from wenxin_x.families.spans.ranges import SIZE_CLASSES, RangeMaxima, size_classes
from wenxin_x.networks import Batch, Embedding, Encoder, Indices, Linear, Ops, Scope, Tensor
from wenxin_x.networks.params import constant

# These bound the memory of rows that are full of entities.
_UNRELATED_PER_ROW = 2048  # pairs that are trained on
_PAIRS_AT_ONCE = 8192  # in prediction

_ROLES = ("subject", "object")


class RelationFinder(EntityFinder):
    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope, encoder, config)
        self.role_types = {
            role: Embedding(self.head / f"{role}_types", self.kinds, self.width, constant(0))
            for role in _ROLES
        }
        self.gaps = Embedding(self.head / "gaps", 2 * SIZE_CLASSES, self.width, constant(0))
        self.relations = Linear(self.head / "relations", 2 * self.width, self.kinds)

    def feature_widths(self) -> dict[str, int]:
        names = ("subject_first", "subject_last", "object_first", "object_last", "between")
        return super().feature_widths() | dict.fromkeys(names, self.width)

    @cached_property
    def _priors(self) -> tuple[Indices, NDArray[Any]]:
        """Return the line of each pair of types, and [lines, kinds]. Line 0 is for pairs that train lacks."""
        lines = np.zeros((self.kinds, self.kinds), np.int32)
        priors = [np.full(self.kinds, NEVER)]
        for subject, other, label, share in self.schema.relations:
            if not lines[subject, other]:
                lines[subject, other] = len(priors)
                priors.append(priors[0].copy())
            priors[lines[subject, other]][label] = log_odds(share)
        return lines, np.array(priors, np.float32)

    def _pair_priors(self, entities: Entities, subjects: Indices, objects: Indices) -> NDArray[Any]:
        lines, priors = self._priors
        return priors[lines[entities.kind[subjects], entities.kind[objects]]]

    def _pairs(self, entities: Entities, batch: Batch) -> tuple[Indices, Indices]:
        """Return the subject and object of each pair in a row whose types are related somewhere in train."""
        rows = batch.inputs.layout.cell_rows[entities.first]
        starts = np.searchsorted(rows, rows)
        counts = np.searchsorted(rows, rows, "right") - starts
        subjects, objects = np.repeat(np.arange(len(rows)), counts), ranges(starts, counts)
        known = self._priors[0][entities.kind[subjects], entities.kind[objects]] > 0
        known &= self.schema.reflexive | (subjects != objects)
        return subjects[known], objects[known]

    def _pair_logits(
        self, ops: Ops, x: Features, entities: Entities, subjects: Indices, objects: Indices
    ) -> Tensor:
        """[pairs, kinds]."""
        first, last = entities.first, entities.last
        subject, other = (
            ops.take(
                ops.take(x[f"{role}_first"], first)
                + ops.take(x[f"{role}_last"], last)
                + self.role_types[role](ops, entities.kind),
                numbers,
            )
            for role, numbers in zip(_ROLES, (subjects, objects), strict=True)
        )
        # The facing edges of the two. If they overlap, these bound what they share.
        left, right = np.minimum(last[subjects], last[objects]), np.maximum(first[subjects], first[objects])
        gaps = size_classes(np.maximum(right - left, 0)) + SIZE_CLASSES * (first[subjects] > first[objects])
        maxima = RangeMaxima(ops, x["between"], int(np.abs(right - left).max()) + 1)
        between = maxima.between(np.minimum(left, right), np.maximum(left, right))
        hidden = ops.apply("gelu", subject + other + between + self.gaps(ops, gaps))
        both = ops.dropout(ops.concat([hidden, subject * other], 1), self.dropout)
        return self.relations(ops, both) + ops.from_numpy(self._pair_priors(entities, subjects, objects))

    def losses(self, ops: Ops, x: Features, batch: Batch) -> list[Tensor]:
        losses, gold = super().losses(ops, x, batch), self.gold(batch)
        subjects, objects = self._pairs(gold, batch)
        rows, values = threes(batch.rows, "relations")
        ends = values[:, :2] + batch.rows["entities"].offsets[rows, None] // 3
        keys, gold_keys = subjects * len(gold.kind) + objects, ends @ np.array([len(gold.kind), 1])
        decided = values[:, 2] != UNDECIDED

        pair_rows = batch.inputs.layout.cell_rows[gold.first[subjects]]
        kept = _spread(pair_rows, _UNRELATED_PER_ROW) & ~np.isin(keys, gold_keys)
        kept |= np.isin(keys, gold_keys[decided])
        if not kept.any():
            return losses
        subjects, objects, keys = subjects[kept], objects[kept], keys[kept]
        decided &= np.isin(gold_keys, keys)
        wanted = np.zeros((len(keys), self.kinds), bool)
        wanted[np.searchsorted(keys, gold_keys[decided]), values[decided, 2]] = True
        wanted &= self._pair_priors(gold, subjects, objects) > NEVER
        return [*losses, self.decided(ops, self._pair_logits(ops, x, gold, subjects, objects), wanted, batch)]

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[Any]:
        x = self.named(ops, logits)
        found = self.found(ops, x, batch)
        subjects, objects = self._pairs(found, batch)
        both_right = found.score[subjects] * found.score[objects]
        likely = np.flatnonzero(both_right >= LEAST_SCORE)
        parts = row_slices(found.first, batch)
        cell_rows = batch.inputs.layout.cell_rows[found.first].tolist()
        relations: list[list[tuple[int, int, int, float]]] = [[] for _ in parts]
        for start in range(0, len(likely), _PAIRS_AT_ONCE):
            pairs = likely[start : start + _PAIRS_AT_ONCE]
            scores = chances(ops, self._pair_logits(ops, x, found, subjects[pairs], objects[pairs]))
            lines, labels = np.nonzero(~(scores * both_right[pairs, None] < LEAST_SCORE))
            columns = subjects[pairs[lines]], objects[pairs[lines]], labels, scores[lines, labels]
            for subject, other, label, score in zip(*(each.tolist() for each in columns), strict=True):
                row = cell_rows[subject]
                relations[row].append((subject - parts[row].start, other - parts[row].start, label, score))
        return [
            finds._replace(relations=own, by_string=self.schema.by_string)
            for finds, own in zip(self.finds_by_row(found, batch), relations, strict=True)
        ]


def _spread(rows: Indices, most: int) -> NDArray[np.bool_]:
    """Choose about `most` items of each row, or all that it has. The choice depends on that row alone."""
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    # Multiples of the golden ratio fall evenly, and in step with no list of entities.
    chosen: NDArray[np.bool_] = places * 0.6180339887498949 % 1 * np.bincount(rows)[rows] < most
    return chosen
