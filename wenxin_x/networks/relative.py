"""Attention in which queries and keys also meet vectors that stand for their distance, as in DeBERTa."""

from typing import TYPE_CHECKING

import numpy as np

from wenxin_x.networks.batch import Layout
from wenxin_x.networks.memory import Memory
from wenxin_x.networks.primitives import Tensor
from wenxin_x.networks.tiles import Sight

if TYPE_CHECKING:
    from wenxin_x.networks.attention import AttentionOps


def relative_attention(
    ops: "AttentionOps",
    projected: tuple[Tensor, Tensor, Tensor],
    layout: Layout,
    heads: int,
    tables: tuple[Tensor | None, Tensor | None],
    *,
    scale: float,
    dropout: float = 0.0,
) -> Tensor:
    """Self-attention over the `projected` queries, keys and values, each [cells, heads * width].

    A score also gets the query's product with a row of the first table, and the key's with a row of the
    second. They are [2 * reach + 1, heads * width], with a row for each offset as in `by_offset`.
    """
    queries, keys, values = (ops._by_head(each, layout, heads) for each in projected)
    rows, longest, width = layout.rows, layout.longest, projected[0].shape[1] // heads
    own, other = ops._pairs_of_places(layout)
    by_pair = None
    for x, places, table in zip((queries, keys), (own, other), tables, strict=True):
        if table is None:
            continue
        offsets, reach = table.shape[0], table.shape[0] // 2
        sources = np.arange(offsets) * heads + np.arange(heads)[None, :, None]
        by_head = ops._in_each_row(ops.take(ops.reshape(table, (-1, width)), sources), layout)
        # With rows and heads last, one small index picks the same product for all of them.
        products = ops.matmul(x, by_head, transpose_right=True)
        products = ops.transposed(ops.reshape(products, (rows * heads, -1)))
        picked = ops.take(products, places * offsets + (other - own + reach).clip(0, 2 * reach))
        by_pair = picked if by_pair is None else by_pair + picked
    assert by_pair is not None, "without a table, this is `attention`"
    bias = ops.transposed(ops.reshape(by_pair, (longest * longest, -1))) * scale
    bias = ops.reshape(bias, (rows, heads, longest, longest))
    return ops._attend(queries * scale, layout, Memory(keys, values, layout, heads), Sight(), bias, dropout)
