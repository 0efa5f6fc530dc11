"""Model rows: the unpadded columns that encoders write, the cache stores and networks read.

column                       | families           | kind            | holds
-----------------------------|--------------------|-----------------|-------------------------------------
example                      | all                | int64           | the example's number; never falls
input_ids                    | all                | ragged          | never empty; special tokens included
token_type_ids               | if the tokenizer   | ragged          | segment of each token
                             | gives them         |                 |
pair_ids, negative_ids       | separate texts     | ragged          | the second and the worse second text
label                        | classification,    | int32           | index into the labels
                             | pair; regression   | float32         | the score
                             | multilabel         | ragged          | indices into the labels
word_index                   | tagging            | ragged, by token| the word this token starts, else -1
tags                         | tagging            | ragged, by token| that word's tag, else IGNORE
token_start, token_end       | reading            | ragged, by token| offsets in the passage, else -1
start_position, end_position | reading            | int32           | the answer's first and last token; 0
                             |                    |                 | if it is not whole in this window
prompt_mask                  | sentence models    | ragged, by token| 1 in a prompt that is not pooled
token_start, token_end,      | spans, relations   | ragged          | see families/spans/encoding.py
in_word, entities, relations |                    |                 |
target_ids                   | generation         | ragged          | ends with the end-of-text id
earlier_replies              | generation, chats  | ragged, by token| 1 where the prompt holds a reply

Families with windows give one row for each, in order, and embedding one for each text. Every other
example gives one row.
Target columns are absent from unlabelled data.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.data.examples import Example

IGNORE = -100

Rows: TypeAlias = Mapping[str, Any]  # each value is a Column
Column: TypeAlias = Ragged | NDArray[Any]


class Encoded(NamedTuple):
    """Some examples and all their rows. Here the column `example` indexes `examples`."""

    examples: list[Example]  # for tagging, `words` is filled in
    rows: Rows

    def rows_by_example(self) -> Iterator[tuple[Example, range]]:
        edges = np.searchsorted(self.rows["example"], np.arange(len(self.examples) + 1)).tolist()
        return zip(self.examples, map(range, edges, edges[1:]), strict=True)


class RowSource(Protocol):
    """What a batch is drawn from: a split, or a family's own arrangement of one."""

    num_rows: int

    def take(self, row_indices: NDArray[Any], /) -> Rows: ...


def take_rows(rows: Rows, indices: NDArray[Any]) -> Rows:
    return {name: column[indices] for name, column in rows.items()}


def interleaved(
    indices: NDArray[Any], edge: int, first: Callable[[Any], Rows], second: Callable[[Any], Rows]
) -> Rows:
    """Take rows, in order, from two sources laid end to end. The second's are numbered from `edge`."""
    later = indices >= edge
    if not later.any():
        return first(indices)
    seconds = second(indices[later] - edge)
    if later.all():
        return seconds
    joined = {name: _joined(column, seconds[name]) for name, column in first(indices[~later]).items()}
    return take_rows(joined, np.argsort(np.argsort(later, kind="stable")))


def _joined(first: Column, second: Column) -> Column:
    if isinstance(first, Ragged) and isinstance(second, Ragged):
        values = np.concatenate([first.values, second.values])
        return Ragged.from_lengths(values, np.concatenate([first.lengths, second.lengths]))
    return np.concatenate([np.asarray(first), np.asarray(second)])
