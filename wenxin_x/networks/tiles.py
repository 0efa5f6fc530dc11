"""Which keys a query sees, and attention over long rows in tiles, which needs no square of memory."""

from typing import NamedTuple

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.primitives import Primitives, Tensor

MASKED = -1e9  # added to a score that must not count; finite, so that gradients stay finite
LONGEST_WHOLE = 512  # a row of more queries is cut into tiles
_MOST_SCORES = 2**24  # that a pass over some tiles holds


class Sight(NamedTuple):
    """What a query sees of its row's keys. A row's queries stand at the places of its last keys."""

    causal: bool = False  # no key after its own place
    reach: int | None = None  # no key further than this from its own place

    @classmethod
    def of(cls, layout: Layout, keys: Layout, causal: bool, reach: int | None) -> "Sight":
        """Leave out a limit that these rows are too short to meet."""
        return cls(
            causal and layout.longest > 1, None if reach is None or reach >= keys.longest - 1 else reach
        )

    @property
    def limited(self) -> bool:
        return self.causal or self.reach is not None

    @property
    def tile_size(self) -> int:
        return 64 if self.reach is not None and self.reach <= 128 else 256

    def bounds(self, places: Indices, keys: Indices) -> tuple[Indices, Indices]:
        """Return the first and the last key that each place sees. Even padding sees one."""
        places = np.clip(places, 0, keys - 1)
        reach = keys if self.reach is None else self.reach
        return np.maximum(places - reach, 0), places if self.causal else np.minimum(places + reach, keys - 1)


class Tiles(NamedTuple):
    """Runs of queries in their rows' order, each with the run of keys that it sees. All are [tiles]."""

    rows: Indices
    first_queries: Indices  # counted within the row, like the first keys
    queries: Indices
    first_keys: Indices
    keys: Indices
    places: Indices  # where the first query stands among the tile's keys

    @classmethod
    def cut(cls, layout: Layout, keys: Layout, sight: Sight, *, whole: bool = False) -> "Tiles":
        """With `whole`, each row is one tile, with all its keys."""
        if layout.rows != keys.rows:
            raise ValueError("each row of queries needs a row of keys")
        cells = np.full(layout.rows, layout.longest) if layout.padded else layout.lengths
        offsets = keys.lengths - layout.lengths
        if whole:
            return cls(np.arange(layout.rows), cells * 0, cells, cells * 0, keys.lengths, offsets)
        tiles = Layout(-(-cells // sight.tile_size))
        rows, firsts = tiles.cell_rows, tiles.positions * sight.tile_size
        counts, places = np.minimum(cells[rows] - firsts, sight.tile_size), firsts + offsets[rows]
        first_keys = sight.bounds(places, keys.lengths[rows])[0]
        last_keys = sight.bounds(places + counts - 1, keys.lengths[rows])[1]
        return cls(rows, firsts, counts, first_keys, last_keys + 1 - first_keys, places - first_keys)

    def passes(self, heads: int) -> list["Tiles"]:
        """Divide the tiles so that the scores of each part take a bounded amount of memory."""
        step = max(_MOST_SCORES // (heads * int(self.queries.max()) * int(self.keys.max())), 1)
        return [Tiles(*(each[at : at + step] for each in self)) for at in range(0, len(self.rows), step)]

    def query_sources(self, layout: Layout, heads: int) -> Indices:
        """[tiles, heads, most queries]: where each query lies in [cells, heads]."""
        cells = _runs(layout.starts[self.rows] + self.first_queries, self.queries)
        return cells * heads + np.arange(heads)[:, None]

    def key_sources(self, longest: int, heads: int, key_heads: int) -> Indices:
        """[tiles, heads, most keys]: where each key lies in [rows, key heads, longest]."""
        served_by = np.arange(heads)[:, None] // (heads // key_heads)
        return (self.rows[:, None, None] * key_heads + served_by) * longest + _runs(
            self.first_keys, self.keys
        )

    def cell_sources(self, heads: int) -> Indices:
        """[cells, heads]: where each of the tiles' queries lies in [tiles, heads, most queries]."""
        inside = Layout(self.queries)
        return (inside.cell_rows[:, None] * heads + np.arange(heads)) * inside.longest + inside.positions[
            :, None
        ]

    def mask(self, ops: Primitives, sight: Sight) -> Tensor:
        """[tiles, 1, most queries or 1, most keys]. Only the bounds come from the host."""
        places = self.places[:, None] + np.arange(self.queries.max() if sight.limited else 1)
        first, last = (
            ops.from_numpy(each[:, None, :, None]) for each in sight.bounds(places, self.keys[:, None])
        )
        keys = ops.from_numpy(np.arange(self.keys.max())[None, None, None])
        return (ops.apply("relu", first - keys) + ops.apply("relu", keys - last)) * MASKED


def _runs(firsts: Indices, counts: Indices) -> Indices:
    """[tiles, 1, largest count]: the numbers from each first on. A short run repeats its last."""
    return (firsts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1))[:, None]
