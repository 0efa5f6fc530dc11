"""Extraction's tags: their names, how they are stored, and how probabilities become triples.

A token may have several tags. Each predicate has a B for its subjects and one for its objects; I is shared.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Weights
from wenxin_x.wenxin.syntax import read_config

OUTSIDE, INSIDE = 0, 1
TokenTags: TypeAlias = Sequence[Sequence[int]]  # in rising order, for each token from [CLS] to [SEP]

_SUBJECT = re.compile(r"(?s)B-(.+)@S")
_SHARES = 0.8, 0.15, 0.05  # of the tokens in ordinary data: O, I, and all the B tags together


class Span(NamedTuple):
    first: int  # token
    past: int
    tag: int


def read_label_map(path: str) -> dict[int, str]:
    """Return the tags by id. Decoding relies on their order, so any other is refused."""
    ids = read_config(Path(path))
    expected = {"O": OUTSIDE, "I": INSIDE}
    for name, index in ids.items():
        if (found := _SUBJECT.fullmatch(name)) and type(index) is int and index > INSIDE and index % 2 == 0:
            expected |= {name: index, f"B-{found[1]}@O": index + 1}
    names = {index: name for name, index in expected.items()}
    for name in (*ids, *expected):
        index = ids.get(name)
        if type(index) is not int or names.get(index) != name:
            cause = f"the tag {name} cannot have the id {index!r}" if name in ids else f"{name} is missing"
            raise ConfigError(
                f"{path}: {cause}.\nFix: give O the id 0 and I the id 1, each B-predicate@S an even id of "
                "its own, and its B-predicate@O the next."
            )
    return names


def predicate_of(name: str) -> str | None:
    """Return the predicate whose subjects have this tag, if any."""
    return found[1] if (found := _SUBJECT.fullmatch(name)) else None


def prior_logits(_: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    """A new head's bias. From zero, training would spend its first epochs learning that tags are rare."""
    outside, inside, begin = _SHARES
    shares = np.full(shape, begin / max(shape[0] - 2, 1))
    shares[:2] = outside, inside
    return np.asarray(np.log(shares / (1 - shares)), np.float32)


def flatten(tokens: Iterable[Iterable[int]]) -> list[int]:
    """Return the stored form: each token's tags other than O, and then a 0."""
    return [tag for tags in tokens for tag in (*sorted(tags), OUTSIDE)]


def tag_grid(stored: Any, width: int) -> Weights:
    """Return [tokens, width] of ones and zeros, from the stored form of one row or of several."""
    ids = np.asarray(stored)
    ends = ids == OUTSIDE
    grid = np.zeros((np.count_nonzero(ends), width), np.float32)
    grid[np.cumsum(ends) - ends, ids] = 1
    grid[:, OUTSIDE] = ~grid[:, INSIDE:].any(axis=1)
    return grid


def token_tags(grid: NDArray[Any]) -> TokenTags:
    tags: list[list[int]] = [[] for _ in grid]
    for token, tag in np.argwhere(grid).tolist():
        tags[token].append(tag)
    return tags


def choose_tags(chances: NDArray[Any]) -> TokenTags:
    """`chances` is [tokens, tags]. Where a token is in doubt, an I on the next one decides."""
    on = chances >= 0.5
    decided, continued = on[:-1], on[1:, INSIDE].copy()
    contested = decided[:, OUTSIDE] & decided[:, INSIDE:].any(axis=1)
    decided[contested & continued, OUTSIDE] = False
    decided[contested & ~continued, INSIDE + 1 :] = False
    decided[~decided.any(axis=1) & continued, INSIDE] = True
    return token_tags(on)


def find_spans(tags: TokenTags) -> list[Span]:
    """Return each B with the run of I after it, from left to right. [CLS] and [SEP] are in none."""
    spans, past = [], len(tags) - 1
    for token in range(len(tags) - 2, 0, -1):
        spans += [Span(token, past, tag) for tag in tags[token] if tag > INSIDE]
        if INSIDE not in tags[token]:
            past = token
    return sorted(spans)


def pair_spans(spans: Iterable[Span], starts: Sequence[int]) -> Iterator[tuple[Span, Span]]:
    """Yield subjects with their objects. `starts` holds each token's first character."""
    by_tag = defaultdict(list)
    for span in spans:
        by_tag[span.tag].append(span)
    for tag in sorted(tag for tag in by_tag if tag % 2 == 0 and tag + 1 in by_tag):
        subjects, objects = by_tag[tag], by_tag[tag + 1]
        if len(subjects) == 1:
            yield from product(subjects, objects)
            continue
        places = np.array([starts[each.first] for each in objects])
        for subject in subjects:
            yield subject, objects[int(np.abs(places - starts[subject.first]).argmin())]
