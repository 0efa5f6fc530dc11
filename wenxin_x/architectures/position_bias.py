"""What T5 and MPNet add to attention's scores: a learned number for each head and bucket of offsets."""

import numpy as np

from wenxin_x.networks import Ops, Scope, Tensor
from wenxin_x.networks.params import Init


class PositionBias:
    """Near offsets have a bucket each; far ones share buckets that widen logarithmically."""

    def __init__(
        self, scope: Scope, init: Init, *, heads: int, buckets: int, max_distance: int, both_ways: bool
    ) -> None:
        self.name, self.table = scope.name, scope.param("table", (buckets, heads), init)
        ahead = np.arange(-max_distance, max_distance + 1)  # buckets end there
        each_way = buckets // 2 if both_ways else buckets
        distance = np.abs(ahead) if both_ways else np.maximum(-ahead, 0)
        exact = each_way // 2
        reach = np.log2(np.maximum(distance, exact) / exact) / np.log2(max_distance / exact)
        far = np.minimum(exact + (reach * (each_way - exact)).astype(np.int64), each_way - 1)
        self.buckets = np.where(distance < exact, distance, far) + (
            each_way * (ahead > 0) if both_ways else 0
        )

    def __call__(self, ops: Ops, queries: int, keys: int) -> Tensor:
        """Return [heads, queries, keys], where the queries are the last of the keys."""
        by_offset = ops.take(ops.read(self.table), self.buckets)
        return ops.observe(self.name, ops.by_offset(by_offset, queries, keys))
