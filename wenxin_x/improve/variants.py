"""Makes variants of a text: by masking, by deleting, or by replacing words. It reads no data files."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x.errors import ConfigError
from wenxin_x.improve.words import NearestVectors, Pieces, Replacer, SamePartOfSpeech, cut

UNK_TOKEN = "\U0001f604"  # in no usual vocabulary, so a tokenizer makes its own unknown token of it

_CHANCE = 0.15  # that a span or a word is changed
_SPAN_ENDS = 0.2  # the chance after each unit
_LONGEST_IN_CHARACTERS, _LONGEST_IN_WORDS = 10, 3
_STARTS_A_FORMULA = tuple("=+-@＝＋－＠")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The first four are the strategies' weights, which need not add up to 1."""

    unk: float = 1.0
    truncate: float = 1.0
    pos_replace: float = 0.0
    w2v_replace: float | None = None  # 1 if there are vectors
    vectors: str | os.PathLike[str] | None = None
    unk_token: str = UNK_TOKEN
    seed: int = 42

    def __post_init__(self) -> None:
        for name in ("unk", "truncate", "pos_replace", "w2v_replace"):
            check_range(name, getattr(self, name))
        check_whole_numbers(self, "seed", least=0)
        if self.w2v_replace and not self.vectors:
            raise ConfigError("w2v_replace needs word vectors.\nFix: name their file with --vectors.")
        if not (self.unk or self.truncate or self.pos_replace or self.vector_weight):
            raise ConfigError("Every strategy has the weight 0.\nFix: give one a weight, as in --unk 1.")
        if self.unk_token.split() != [self.unk_token]:
            raise ConfigError(f"unk_token is {self.unk_token!r}.\nFix: give a token without white space.")

    @property
    def vector_weight(self) -> float:
        return float(bool(self.vectors)) if self.w2v_replace is None else self.w2v_replace


class Augmenter:
    """`corpus` gives the texts that will be varied. Each strategy that replaces words calls it once."""

    def __init__(self, recipe: Recipe, corpus: Callable[[], Iterable[str]]) -> None:
        self._seed = recipe.seed
        strategies: list[tuple[float, Callable[[str, Random], str]]] = [
            (recipe.unk, partial(_masked, recipe.unk_token)),
            (recipe.truncate, _shortened),
        ]
        if recipe.pos_replace:
            strategies.append((recipe.pos_replace, partial(_replaced, SamePartOfSpeech(corpus()))))
        if recipe.vectors and recipe.vector_weight:
            nearest = NearestVectors(corpus(), Path(recipe.vectors).expanduser())
            strategies.append((recipe.vector_weight, partial(_replaced, nearest)))
        self._strategies = [each for each in strategies if each[0]]

    def variants(self, text: str, times: int, *, row: int = 0) -> list[str]:
        """Each differs from `text` if a strategy can change it. `row` sets repeated texts apart."""
        random = Random(f"{self._seed} {row} {text}".encode(errors="backslashreplace"))
        return [self._variant(text, random) for _ in range(times)]

    def _variant(self, text: str, random: Random) -> str:
        left = list(self._strategies)
        while left:
            [at] = random.choices(range(len(left)), [weight for weight, _ in left])
            if (variant := left.pop(at)[1](text, random)) != text:
                return variant
        return text


def _some(count: int, random: Random) -> list[int]:
    """Choose places by chance, and one if chance chose none."""
    chosen = [at for at in range(count) if random.random() < _CHANCE]
    return chosen or (random.choices(range(count)) if count else [])


def _spans(pieces: Pieces, random: Random) -> set[int]:
    """Return the places of some spans' units. Half of the text or more is left, so that its label holds."""
    count, most = len(pieces.units), len(pieces.units) // 2
    longest = min(most, _LONGEST_IN_WORDS if pieces.spaced else _LONGEST_IN_CHARACTERS)
    spans, start = [], 0
    while most and start < count:
        length = 1
        while length < longest and random.random() >= _SPAN_ENDS:
            length += 1
        spans.append(range(start, min(count, start + length)))
        start += length
    chosen: set[int] = set()
    for at in _some(len(spans), random):
        if len(chosen) + len(spans[at]) <= most:
            chosen.update(spans[at])
    return chosen


def _joined(pieces: Pieces, changes: dict[int, str]) -> str:
    units = (changes.get(at, unit) for at, unit in enumerate([*pieces.units, ""]))
    return "".join(gap + unit for gap, unit in zip(pieces.gaps, units, strict=True))


def _masked(token: str, text: str, random: Random) -> str:
    pieces = cut(text)
    return _joined(pieces, dict.fromkeys(_spans(pieces, random), token))


def _shortened(text: str, random: Random) -> str:
    units, gaps, spaced = pieces = cut(text)
    dropped = _spans(pieces, random)
    kept = [at for at in range(len(units)) if at not in dropped]
    if not dropped or (kept[0] and units[kept[0]].startswith(_STARTS_A_FORMULA)):
        return text  # a spreadsheet would run the variant
    parts = [gaps[0], units[kept[0]]]
    for at in kept[1:]:
        meeting = parts[-1][-1] + units[at][0]
        would_fuse = at - 1 in dropped and meeting.isalnum() and (spaced or meeting.isascii())
        parts += [gaps[at] or " " * would_fuse, units[at]]
    return "".join([*parts, gaps[-1]])


def _replaced(replacer: Replacer, text: str, random: Random) -> str:
    pieces = cut(text, words=True)
    able = [(at, key) for at, key in enumerate(replacer.keys(pieces.units)) if key is not None]
    changes = {}
    for at, key in (able[each] for each in _some(len(able), random)):
        new, old = replacer.draw(key, random), pieces.units[at]
        changes[at] = new[0].upper() + new[1:] if old[0].isupper() and (old != "I" or not at) else new
    return _joined(pieces, changes)
