"""From out-of-fold chances to a score and a suggestion for each example."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.rules import DataRules
from wenxin_x.improve.suspects.heads import Matrix

_PAIRS_LISTED = 20


class Verdict(NamedTuple):
    given: tuple[str, ...]
    suggested: tuple[str, ...]
    chance: float  # of the given label; where there are several labels or tags, of the least likely


def given_labels(examples: Sequence[Example], labels: Sequence[str], rules: DataRules) -> Matrix:
    """Return flags, with a column for each label and a row for each example, or in tagging for each word."""
    ids = {label: number for number, label in enumerate(labels)}
    columns = [ids[label] for example in examples for label in labels_of(example)]
    counts = [1] * len(columns) if rules.has_words else [len(labels_of(each)) for each in examples]
    flags = np.zeros((len(counts), len(labels)), bool)
    flags[np.repeat(np.arange(len(counts)), counts), columns] = True
    return flags


def verdicts(
    examples: Sequence[Example], labels: Sequence[str], rules: DataRules, given: Matrix, chances: Matrix
) -> list[Verdict]:
    def named(ids: Matrix) -> tuple[str, ...]:
        return tuple(labels[each] for each in ids.tolist())

    if rules.has_words:
        edges = list(pairwise(np.cumsum([0, *(len(labels_of(each)) for each in examples)]).tolist()))
        tags, own = given.argmax(axis=1), chances[given]
        moves = _seen_moves([tags[start:end] for start, end in edges], len(labels))
        return [
            Verdict(
                named(tags[start:end]),
                named(_best_tags(chances[start:end], tags[start:end], moves)),
                float(own[start:end].min(initial=1)),
            )
            for start, end in edges
        ]
    best = chances == chances.max(axis=1, keepdims=True)
    if rules.one_label:
        own, likely = chances[given], np.where((best & given).any(axis=1, keepdims=True), given, best)
        likely &= likely.cumsum(axis=1) == 1
    else:
        own, likely = np.where(given, chances, 1 - chances).min(axis=1), chances > 0.5
        if given.any(axis=1).all():  # so no label at all is not an answer in this data
            likely |= best
    return [
        Verdict(named(np.flatnonzero(old)), named(np.flatnonzero(new)), chance)
        for old, new, chance in zip(given, likely, own.tolist(), strict=True)
    ]


def _seen_moves(sentences: Iterable[Matrix], tags: int) -> Matrix:
    """Return [tags + 1, tags + 1]: 0 if one tag ever follows another. The last is a sentence's edge."""
    moves = np.full((tags + 1, tags + 1), -np.inf)
    for sentence in sentences:
        moves[np.append(tags, sentence), np.append(sentence, tags)] = 0
    return moves


def _best_tags(chances: Matrix, given: Matrix, moves: Matrix) -> Matrix:
    """Viterbi's search, among sequences that the data's own scheme allows, whichever that is."""
    if (chances.argmax(axis=1) == given).all():
        return given
    scores = np.log(chances + 1e-30)
    scores[0] += moves[-1, :-1]
    scores[-1] += moves[:-1, -1]
    for before, word in pairwise(scores):
        word += (before[:, None] + moves[:-1, :-1]).max(axis=0)
    tags = [scores[-1].argmax()]
    for word in scores[-2::-1]:
        tags.append((word + moves[:-1, tags[-1]]).argmax())
    return np.array(tags[::-1])


def confused_pairs(found: Iterable[Verdict], rules: DataRules) -> list[dict[str, Any]]:
    """`counts` says how often the second label is suggested for the first, and the first for the second."""
    swaps = Counter[tuple[str, str]]()
    for given, suggested, _ in found:
        if rules.has_words:
            swaps.update((old, new) for old, new in zip(given, suggested, strict=True) if old != new)
        else:
            swaps.update(product(sorted({*given} - {*suggested}), sorted({*suggested} - {*given})))
    pairs: dict[frozenset[str], dict[str, Any]] = {}
    for (old, new), count in swaps.most_common():
        counts = [count, swaps[new, old]]
        pairs.setdefault(
            frozenset((old, new)), {"labels": [old, new], "count": sum(counts), "counts": counts}
        )
    return sorted(pairs.values(), key=lambda pair: -pair["count"])[:_PAIRS_LISTED]
