"""What a training step reads: queries, their answers and negatives, and which texts rival which answer."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.encoders.arrays import ranges
from wenxin_x.data.rows import Rows
from wenxin_x.data.splits import Split
from wenxin_x.errors import DataError
from wenxin_x.families.embedding.encoding import ANSWER, NEGATIVE, QUERY
from wenxin_x.families.embedding.kinship import Flags, Kinship, matches
from wenxin_x.families.embedding.network import first_alike
from wenxin_x.networks import Indices, Weights

logger = logging.getLogger("wenxin_x")

_ROWS_AT_ONCE = 2048


class Lessons:
    """The train split, counted in examples. A labelled text's answer is another text of its label."""

    def __init__(self, split: Split, seed: int = 0) -> None:
        self._split, self._seed, self.num_rows = split, seed, split.num_examples
        self._labelled = "group" in split.column_names
        self._mined = np.empty((split.num_examples, 0), np.int64)  # rows; -1 where there were too few

    def _column(self, name: str) -> NDArray[Any]:
        return np.concatenate(list(self._split.column(name)))

    @cached_property
    def _keys(self) -> NDArray[np.int64]:
        return self._column("key")

    @cached_property
    def _edges(self) -> Indices:
        """Each example's first row, and then the number of rows."""
        return np.append(np.flatnonzero(self._column("role") == QUERY), self._split.num_rows)

    @cached_property
    def _matching(self) -> Flags:
        if self._labelled:
            return np.ones(self.num_rows, bool)
        return matches(self._column("score")[self._edges[:-1]])

    @cached_property
    def _kinship(self) -> Kinship:
        if self._labelled:
            return Kinship(self._keys, self._column("group"))
        queries = self._edges[:-1][self._matching]
        return Kinship.of_pairs(self._keys[queries], self._keys[queries + 1])

    @cached_property
    def _by_label(self) -> tuple[Indices, Indices, Indices, Indices]:
        """The rows in order of label; and for each row, its label's start there, its size, and its place."""
        _, labels, sizes = np.unique(self._column("group"), return_inverse=True, return_counts=True)
        order, starts = np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes
        return order, starts[labels], sizes[labels], np.argsort(order) - starts[labels]

    def check(self) -> None:
        """Refuse data from which nothing could be learnt."""
        file = self._split.examples(0, 1)[0].file
        if self._labelled:
            sizes = self._by_label[2]
            if sizes[0] == self.num_rows or sizes.max() == 1:
                found = "every text has the same label" if sizes.max() > 1 else "no two texts share a label"
                raise DataError(
                    f"{file}: {found}, so none can be drawn together or told apart.\n"
                    "Fix: name the labels with --label, or the column of answers with --text-pair."
                )
        elif not self._matching.any():
            raise DataError(
                f"{file}: every pair has the same score, and it says that the texts do not match.\n"
                "Fix: add pairs that match, or name the right column with --label."
            )
        elif len(np.unique(np.delete(self._keys, self._edges[:-1]))) < 2:
            raise DataError(
                f"{file}: every row has the same second text, so there is no wrong answer to learn from.\n"
                "Fix: name the column of answers with --text-pair."
            )

    def mine(self, count: int, embed: Callable[[Rows], Weights]) -> None:
        """Give each query the `count` texts that `embed` puts nearest to it, of those that are not kin."""
        starts = self._edges[:-1]
        others = starts if self._labelled else np.delete(np.arange(self._split.num_rows), starts)
        texts = others[np.unique(self._keys[others], return_index=True)[1]]
        _, first, of_example = np.unique(self._keys[starts], return_index=True, return_inverse=True)
        queries = starts[first]
        logger.info(
            "Mining hard negatives for %s queries among %s texts.", f"{len(first):,}", f"{len(texts):,}"
        )

        def vectors(rows: Indices) -> Weights:
            chunks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
            return np.concatenate([embed(self._split.take(chunk)) for chunk in chunks])

        text_vectors = vectors(texts)
        query_vectors = text_vectors if self._labelled else vectors(queries)
        mined = np.empty((len(queries), count := min(count, len(texts))), np.int64)
        for block, cosines, kin in self._kinship.cosines(
            self._keys[queries], query_vectors, self._keys[texts], text_vectors
        ):
            nearest = np.sort(np.argpartition(np.where(kin, np.inf, -cosines), count - 1)[:, :count])
            mined[block] = np.where(np.take_along_axis(kin, nearest, 1), -1, texts[nearest])
        self._mined = np.where(self._matching[:, None], mined[of_example], -1)

    def take(self, examples: Indices) -> Rows:
        """Return the rows of these examples, with their numbers in `row`, and two more columns.

        `is_query` is a flag. `is_rival` is [rows, examples]: whether the row is among those from which that
        example's query must pick its answer. The answer is; a duplicate or another right answer never is.
        """
        count, numbers = len(examples), np.arange(len(examples))
        starts, sizes = self._edges[examples], self._edges[examples + 1] - self._edges[examples]
        answers = self._partners(examples) if self._labelled else starts + 1
        given = np.maximum(sizes - 2, 0)
        mined = self._mined[examples]
        negatives = np.concatenate([ranges(starts + 2, given), mined[mined >= 0]])
        owners = np.concatenate([numbers, numbers, np.repeat(numbers, given), np.nonzero(mined >= 0)[0]])
        roles = np.repeat(np.array([QUERY, ANSWER, NEGATIVE], np.int32), [count, count, len(negatives)])
        taken = np.concatenate([starts, answers, negatives])
        rows = {**self._split.take(taken), "role": roles, "row": taken}
        rows |= {"example": examples[owners], "is_query": roles == QUERY}
        return rows | {"is_rival": self._rivals(rows, self._matching[examples])}

    def _partners(self, examples: Indices) -> Indices:
        # The batch stands for the step: its examples and their order follow from the seed and the step.
        random = np.random.default_rng([self._seed, *examples[:8].tolist()])
        order, *of_each_row = self._by_label
        starts, sizes, places = (each[examples] for each in of_each_row)
        others: Indices = starts + (places + random.integers(1, np.maximum(sizes, 2))) % sizes
        return order.take(others)

    def _rivals(self, rows: Rows, matching: Flags) -> Flags:
        count, keys = len(matching), rows["key"]
        # Texts that differ only past the length limit, or in letters that the tokenizer drops, are one text.
        twins = first_alike(rows, "input_ids")
        kin = np.zeros((len(keys), count), bool)
        np.logical_or.at(kin, twins, self._kinship.among(keys[:count], keys).T)
        rivals = ~kin[twins] & matching
        own = count + np.arange(count)
        # Each wrong text counts once.
        candidates = np.arange(count, len(keys))
        for same in (twins, keys):
            candidates = candidates[np.sort(np.unique(same[candidates], return_index=True)[1])]
        rivals[np.setdiff1d(np.arange(len(keys)), candidates)] = False
        rivals[own, np.arange(count)] = True
        return rivals
