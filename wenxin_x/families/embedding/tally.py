"""Retrieval scores for rows that are resampled: the queries are drawn, and the texts to search all stay."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example
from wenxin_x.families.embedding.scoring import METRICS, RetrievalScorer
from wenxin_x.families.statistics import ratio
from wenxin_x.families.tallies import Tally, Times


class QueryTally(Tally):
    """A query belongs to the first row that has it."""

    def __init__(self) -> None:
        super().__init__()
        self._scorer = RetrievalScorer()
        self._first_rows: dict[int, int] = {}

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._scorer.add(example, prediction)
        self._first_rows.setdefault(text_key(example.text), len(self._merits))
        self._note(np.nan, None, None)

    @cached_property
    def _table(self) -> NDArray[np.float64]:
        """[rows, metrics]; NaN for a row that brings no query with a right answer."""
        table = np.full((len(self._merits), len(METRICS)), np.nan)
        for ranking in self._scorer.rankings():
            row = self._first_rows[ranking.query]
            table[row], self._shown[row] = (
                self._scorer.scores(ranking),
                ("rank 1", f"rank {ranking.ranks[0]}"),
            )
        return table

    def rows(self) -> tuple[NDArray[np.float64], Sequence[tuple[Any, Any]]]:
        return self._table[:, 0], self._shown

    def metrics(self, times: Times) -> dict[str, float]:
        scored = ~np.isnan(self._table[:, 0])
        totals, queries = times[scored] @ self._table[scored], int(times[scored].sum())
        return {name: ratio(total, queries) for name, total in zip(METRICS, totals.tolist(), strict=True)}
