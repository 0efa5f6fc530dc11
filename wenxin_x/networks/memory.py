"""What attention looks at."""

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
