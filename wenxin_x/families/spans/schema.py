"""What the train split shows of its entities and relations. A network starts from it, and keeps to it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from wenxin_x.data.annotations import annotation_of
from wenxin_x.data.rows import Rows
from wenxin_x.data.splits import Split
from wenxin_x.families.spans.encoding import UNDECIDED


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Stored with a model, so fields are only ever added. Types are label ids, as in the rows."""

    longest: int  # entity, in tokens
    types: Sequence[tuple[int, float]]  # with the share of the entities that have each
    # The types of a subject, an object and a relation, with the share of such pairs that have it.
    relations: Sequence[tuple[int, int, int, float]] = ()
    reflexive: bool = False  # an entity may be related to itself
    by_string: bool = False  # the files gave no offsets

    def after(self, earlier: "Schema", numbers: Mapping[int, int]) -> "Schema":
        """A head's weights were learnt beside these shares, so the types that remain keep theirs."""

        def joined(own: Sequence[Any], old: Sequence[Any]) -> list[Any]:
            shares = {tuple(kinds): share for *kinds, share in own}
            for *kinds, share in old:
                if all(kind in numbers for kind in kinds):
                    shares[tuple(numbers[kind] for kind in kinds)] = share
            return [(*kinds, share) for kinds, share in sorted(shares.items())]

        return replace(
            self,
            longest=max(self.longest, earlier.longest),
            types=joined(self.types, earlier.types),
            relations=joined(self.relations, earlier.relations),
            reflexive=self.reflexive or earlier.reflexive,
        )


def _share(count: int, among: int) -> float:
    """Never 0 or 1, which would leave nothing to learn from."""
    return round((count + 0.5) / (max(among, count) + 1), 9)


def _row(rows: Rows, name: str, row: int) -> list[list[int]]:
    values: list[list[int]] = rows[name].row(row).reshape(-1, 3).tolist() if name in rows else []
    return values


def survey_schema(train: Split) -> Schema:
    types: Counter[int] = Counter()
    pairs: Counter[tuple[int, int]] = Counter()
    related: Counter[tuple[int, int, int]] = Counter()
    longest, reflexive, by_string = 0, False, True
    for examples, rows in train.chunks():
        by_string &= all(each.by_string for item in examples for each in annotation_of(item.target).entities)
        for row in range(len(rows["example"])):
            entities = _row(rows, "entities", row)
            longest = max([longest, *(last - first + 1 for first, last, _ in entities)])
            types.update(own := Counter(kind for _, _, kind in entities))
            for one, other in product(own, repeat=2) if "relations" in rows else ():
                pairs[one, other] += own[one] * (own[other] - (one == other))
            for subject, other, label in _row(rows, "relations", row):
                if label != UNDECIDED:
                    related[entities[subject][2], entities[other][2], label] += 1
                    reflexive |= subject == other
    return Schema(
        longest=longest,
        types=[(kind, _share(count, types.total())) for kind, count in sorted(types.items())],
        relations=[(*kinds, _share(count, pairs[kinds[:2]])) for kinds, count in sorted(related.items())],
        reflexive=reflexive,
        by_string=by_string,
    )
