"""Texts with entities, and perhaps relations, as rows. A long text becomes overlapping windows.

Beside the ids, each token has `token_start`, `token_end` and `in_word`, as in `TextTokens`. The targets
are flat lists of threes:

- `entities`: the first token and the last, counted in the row, and the type's id;
- `relations`: the numbers of the subject and the object among the row's entities, and the type's id.

The id after the last label stands for an entity with no type.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import product

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.annotations import Annotation, Entity, annotation_of
from wenxin_x.data.encoders.arrays import Numbers, TokenPlaces, never_empty, ranges, windows
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Column, Rows
from wenxin_x.families.spans.tokens import NO_EDGE, TextTokens, cut_into_tokens

UNDECIDED = -1  # in place of a relation's id: the file does not say that these two are unrelated


def encode_windows(
    preprocessor: Preprocessor, examples: Sequence[Example], *, entities: bool, relations: bool
) -> dict[str, Column]:
    tokenizer, template = preprocessor.tokenizer, preprocessor.tokenizer.single
    tokens = cut_into_tokens(tokenizer, [example.text for example in examples])
    ids = never_empty(tokens.ids, tokenizer.unk_id)
    room = ids.lengths if preprocessor.max_length is None else preprocessor.max_length - template.size
    owner, first, lengths = windows(ids.lengths, room, preprocessor.step)
    source, places = ranges(ids.offsets[owner] + first, lengths), TokenPlaces(template, [lengths])

    def by_token(column: Ragged, elsewhere: int) -> Ragged:
        return places.along_last_text(never_empty(column, elsewhere).values[source], elsewhere)

    columns: dict[str, Column] = {"example": owner}
    columns["input_ids"] = places.ids(Ragged.from_lengths(ids.values[source], lengths))
    if tokenizer.gives_type_ids:
        columns["token_type_ids"] = places.type_ids()
    columns["input_length"] = (lengths + template.size).astype(np.int32)
    columns["token_start"] = by_token(tokens.start, NO_EDGE)
    columns["token_end"] = by_token(tokens.end, NO_EDGE)
    columns["in_word"] = by_token(tokens.in_word, 0)
    if not entities:
        return columns

    placed = [
        _Placed(annotation_of(example.target), tokens, number, preprocessor.label_ids)
        for number, example in enumerate(examples)
    ]
    held = [
        placed[number].in_window(start, length, len(template.specials[0]))
        for number, start, length in zip(owner.tolist(), first.tolist(), lengths.tolist(), strict=True)
    ]
    columns["entities"] = Ragged.from_lists([each.ravel().tolist() for each, _ in held])
    if relations:
        columns["relations"] = Ragged.from_lists([each.ravel().tolist() for _, each in held])
    return columns


def threes(rows: Rows, name: str) -> tuple[Numbers, Numbers]:
    """Return the row of each of the `entities` or `relations`, and [n, 3] of their values."""
    column = rows[name]
    return np.repeat(np.arange(len(column)), column.lengths // 3), column.values.reshape(-1, 3).astype(int)


def identity(entity: Entity) -> Hashable:
    """Where the file gave only a string, any occurrence of it will do."""
    return (entity.text, entity.label) if entity.by_string else entity


class _Placed:
    """One example's targets, counted in the tokens of its whole text.

    An entity with an edge inside a token is learnt as the tokens that cover it. One that touches no token,
    or whose label the model lacks, is left out.
    """

    def __init__(self, annotation: Annotation, tokens: TextTokens, text: int, ids: Mapping[str, int]) -> None:
        present = [each for each in annotation.entities if not each.is_absent]
        firsts, lasts = tokens.covering(text, *np.array([each[:2] for each in present]).reshape(-1, 2).T)
        distinct: dict[tuple[int, int, int], int] = {}
        numbers: dict[Entity, int] = {}
        mentions: defaultdict[Hashable, list[int]] = defaultdict(list)
        for entity, first, last in zip(present, firsts.tolist(), lasts.tolist(), strict=True):
            kind = ids.get(entity.label) if entity.label else len(ids)
            if first >= 0 and kind is not None:
                numbers[entity] = distinct.setdefault((first, last, kind), len(distinct))
                mentions[identity(entity)].append(numbers[entity])

        related = {
            (numbers[subject], numbers[other], ids[label])
            for subject, label, other in annotation.relations
            if subject in numbers and other in numbers and label in ids
        }
        alike = {(identity(subject), identity(other)) for subject, _, other in annotation.relations}
        possible = {pair for subject, other in alike for pair in product(mentions[subject], mentions[other])}
        undecided = {(*pair, UNDECIDED) for pair in possible - {each[:2] for each in related}}
        self.entities = np.array(list(distinct), np.int64).reshape(-1, 3)
        self.relations = np.array(sorted(related | undecided), np.int64).reshape(-1, 3)

    def in_window(self, first: int, length: int, specials: int) -> tuple[Numbers, Numbers]:
        """Return those that lie whole in a window, before which the row has some special tokens."""
        inside = (self.entities[:, 0] >= first) & (self.entities[:, 1] < first + length)
        relations = self.relations[inside[self.relations[:, :2]].all(axis=1)]
        relations[:, :2] = (np.cumsum(inside) - 1)[relations[:, :2]]
        return self.entities[inside] + np.array([1, 1, 0]) * (specials - first), relations
