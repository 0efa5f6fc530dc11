"""Batches, and where their tokens lie.

Activations are always [cells, width]. In the packed layout every cell is a real token; in the padded
one each row has as many cells as the longest.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.data.rows import Rows

Indices: TypeAlias = NDArray[np.integer[Any]]
Derived = TypeVar("Derived")


class TimeOrder(NamedTuple):
    """The tokens of a batch step by step, longest row first, so that finished rows fall off the end."""

    rows: Indices  # the rows, longest first
    cells: Indices  # every real cell, by step and then in the order of `rows`
    counts: list[int]  # rows still running at each step


@dataclass(frozen=True, eq=False)
class Layout:
    lengths: Indices
    padded: bool = False
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def uniform(cls, rows: int, length: int = 1) -> "Layout":
        return cls(np.full(rows, length))

    def one_a_row(self) -> "Layout":
        """Return the layout of one token from each row."""
        return Layout.uniform(self.rows)

    def repeated(self, times: int) -> "Layout":
        """Return the layout in which each cell has become this many."""
        return Layout(self.lengths * times, self.padded)

    @property
    def tokens(self) -> Indices:
        """[rows]: how many tokens each has. In a saved graph, `lengths` may also count a placeholder."""
        return self.lengths

    @property
    def rows(self) -> int:
        return len(self.lengths)

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def even(self) -> bool:
        """Whether all rows are equally long."""
        return int(self.lengths.min()) == self.longest

    @cached_property
    def _cells_in_row(self) -> Indices:
        return np.full(self.rows, self.longest) if self.padded else self.lengths

    @cached_property
    def starts(self) -> Indices:
        """[rows]: each row's first cell."""
        return np.cumsum(self._cells_in_row) - self._cells_in_row

    @cached_property
    def cell_rows(self) -> Indices:
        """[cells]: the row of each cell."""
        return np.repeat(np.arange(self.rows), self._cells_in_row)

    @cached_property
    def positions(self) -> Indices:
        """[cells]: each cell's place in its row."""
        return np.arange(len(self.cell_rows)) - self.starts[self.cell_rows]

    @cached_property
    def real(self) -> NDArray[np.bool_]:
        """[rows, longest]: False at padding."""
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def grid(self) -> Indices:
        """[rows, longest]: the cell at each place; padding repeats its row's first cell."""
        return self.starts[:, None] + np.arange(self.longest) * self.real

    @cached_property
    def real_cells(self) -> Indices:
        return self.grid[self.real]

    def positions_after(self, past: "Layout") -> Indices:
        """[cells]: each cell's place, where its row goes on from the same row of `past`."""
        return self.positions + past.tokens[self.cell_rows]

    def farthest(self, limit: int) -> int:
        """Return how far apart two tokens of a row may be, up to `limit`."""
        return min(self.longest - 1, limit)

    def places_in_runs(self, segments: Indices) -> Indices:
        """[cells]: positions that restart at 1 wherever the segment changes. A row's first cell has 0."""
        cells = np.arange(len(segments))
        last_of_run = np.append(segments[:-1] != segments[1:], False)
        before = np.maximum.accumulate(np.roll(cells * last_of_run, 1))
        return cells - np.maximum(before, self.starts[self.cell_rows])

    def time_order(self, *, reverse: bool = False) -> TimeOrder:
        rows = np.argsort(-self.lengths, kind="stable")
        steps = np.arange(self.longest)[:, None]
        running = steps < self.lengths[rows]
        places = self.lengths[rows] - 1 - steps if reverse else steps
        return TimeOrder(rows, (self.starts[rows] + places)[running], running.sum(axis=1).tolist())

    def lay_out(self, column: Ragged, fill: int = 0) -> Indices:
        """Return [cells] for a column with one value a token."""
        return column.padded(fill).ravel() if self.padded else column.values

    def derived(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """Compute an index or a mask once for all the layers that see this batch."""
        if key not in self._derived:
            self._derived[key] = make()
        value: Derived = self._derived[key]
        return value


class Tokens(NamedTuple):
    ids: Indices  # [cells]
    segments: Indices  # [cells]
    layout: Layout


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Rows
    padded: bool = False

    def __len__(self) -> int:
        return len(self.rows["input_ids"])

    @cached_property
    def inputs(self) -> Tokens:
        return self.tokens(self.rows["input_ids"], self.rows.get("token_type_ids"))

    def texts(self) -> list[Tokens]:
        """Return the inputs, then any second and third texts that were encoded apart."""
        return [
            self.inputs,
            *(self.tokens(self.rows[name]) for name in ("pair_ids", "negative_ids") if name in self.rows),
        ]

    def tokens(self, ids: Ragged, segments: Ragged | None = None) -> Tokens:
        layout = Layout(ids.lengths, self.padded)
        cells = layout.lay_out(ids)
        return Tokens(cells, np.zeros_like(cells) if segments is None else layout.lay_out(segments), layout)
