"""What attention is given: keys and values, or the weights that make them."""

from collections.abc import Sequence
from typing import NamedTuple

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.primitives import Tensor


class Memory(NamedTuple):
    """Keys and values, arranged for attention. Only the back end that made them looks inside."""

    keys: Tensor
    values: Tensor
    layout: Layout
    heads: int  # of the keys; each serves an equal run of the queries' heads
    starts: Indices | None = None  # each row's first key, where keys are kept packed


class Stored(NamedTuple):
    """Keys and values in a cache, each [places, heads * width], and which of them each row has."""

    keys: Tensor
    values: Tensor
    places: Indices  # [cells]: row after row, in the order of their tokens
    layout: Layout  # of `places`
    heads: int


class Projections(NamedTuple):
    """For queries, keys and values, in that order: three tensors, or one that has them side by side."""

    weights: Sequence[Tensor]  # each [in, heads * width]
    biases: Sequence[Tensor]  # or none
    heads: int
