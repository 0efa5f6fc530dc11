"""How a search picks each next token: the likeliest, a seeded draw, or the best for several beams."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.batch import Indices
from wenxin_x.networks.habits import Habits

Scores: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    end_ids: tuple[int, ...]
    beams: int = 1
    # Set, it is Paddle's beam search: an ended text keeps its place among the beams, and the best has the
    # highest log-probability divided by ((5 + length) / 6) to this power.
    length_penalty: float | None = None
    repetition_penalty: float = 1.0
    temperature: float = 0.0  # 0 takes the likeliest token
    top_p: float = 1.0
    habits: Habits = field(default_factory=Habits)

    def adjust(self, scores: Scores, read: Indices, written: Sequence[int], limit: int) -> None:
        """Change one row's scores in place. `read` comes before what has been `written`."""
        if self.repetition_penalty != 1:
            seen, penalty = np.append(read, np.array(written, int)), self.repetition_penalty
            scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)
        self.habits.impose(scores, read, written, limit, self.end_ids)


class Beam(NamedTuple):
    total: float  # the sum of its tokens' log-probabilities; only a beam search keeps it
    ids: tuple[int, ...]
    row: int  # which of the text's rows it continues
    ended: bool


@dataclass(kw_only=True)
class Text:
    """The text that is being written for one input. Each running beam has a row in the network's state."""

    rules: Rules
    limit: int
    read: Indices
    seed: Sequence[int]
    running: list[Beam] = field(default_factory=lambda: [Beam(0.0, (), 0, False)])
    ended: list[Beam] = field(default_factory=list)

    def extend(self, scores: Scores) -> None:
        """Take one step, given [running beams, vocabulary] logits, which are overwritten."""
        rules = self.rules
        if rules.beams > 1:
            scores -= scores.max(axis=1, keepdims=True)
            scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        for row, beam in zip(scores, self.running, strict=True):
            rules.adjust(row, self.read, beam.ids, self.limit)
        if rules.beams > 1:
            self._extend_beams(scores)
            return
        beam = self._followed(0, self._drawn(scores[0]) if rules.temperature else int(scores[0].argmax()))
        self.ended, self.running = ([beam], []) if beam.ended else ([], [beam])

    @property
    def settled(self) -> tuple[int, ...]:
        """The ids that can no longer change. With beams there are none until the end."""
        if self.running:
            return self.running[0].ids if self.rules.beams == 1 else ()
        return max(self.ended, key=self._merit).ids

    def _followed(self, row: int, token: int, total: float = 0.0) -> Beam:
        ids = (*self.running[row].ids, token)
        return Beam(total, ids, row, token in self.rules.end_ids or len(ids) >= self.limit)

    def _drawn(self, logits: Scores) -> int:
        """Each token runs a race at a speed of its probability.

        Unlike a cumulative sum, this gives another token only on a near tie, so the rounding that differs
        from batch to batch does not change a text.
        """
        with np.errstate(over="ignore"):
            odds = np.exp((logits - logits.max()) / np.float32(max(self.rules.temperature, 1e-30)))
        if self.rules.top_p < 1:
            odds[odds < _least_in_nucleus(odds, self.rules.top_p)] = 0
        random = np.random.default_rng([*self.seed, len(self.running[0].ids)])
        return int((odds / (random.standard_exponential(len(odds), np.float32) + 1e-20)).argmax())

    def _extend_beams(self, scores: Scores) -> None:
        rules = self.rules
        scores += np.array([beam.total for beam in self.running], np.float32)[:, None]
        # So many that enough go on even if every beam ends here.
        best = _best(scores, (1 + len(rules.end_ids)) * rules.beams)
        found = [self._followed(row, token, scores[row, token]) for row, token in best]
        found = [beam for beam in found if beam.total > -np.inf] or found[:1]  # a rule forbids the others
        if rules.length_penalty is None:
            self._keep_apart(found)
        else:
            self.ended, self.running = _keep_together(self.ended, found, rules.beams)

    def _keep_apart(self, found: list[Beam]) -> None:
        """Keep up to `beams` ended texts, and as many running ones. `found` has the best first."""
        beams = self.rules.beams
        ended = [*self.ended, *(beam for beam in found[:beams] if beam.ended)]
        self.ended = sorted(ended, key=self._merit, reverse=True)[:beams]
        running = [beam for beam in found if not beam.ended][:beams]
        self.running = running if running and (len(self.ended) < beams or self._hopeful(running[0])) else []

    def _hopeful(self, beam: Beam) -> bool:
        """Whether a running beam may yet beat one of the ended texts."""
        stopping, power = self.rules.habits.early_stopping, self.rules.habits.length_power
        length = self.limit if stopping == "never" and power > 0 else len(beam.ids)
        return stopping is not True and bool(beam.total / length**power > self._merit(self.ended[-1]))

    def _merit(self, beam: Beam) -> float:
        if self.rules.length_penalty is None:
            return float(beam.total / len(beam.ids) ** self.rules.habits.length_power)
        length = sum(token not in self.rules.end_ids for token in beam.ids)
        return float(beam.total / ((5 + length) / 6) ** self.rules.length_penalty)


def _least_in_nucleus(odds: Scores, share: float) -> float:
    """Return the odds of the last of the likeliest tokens that together have this share."""
    total = odds.sum(dtype=np.float64)
    # The tokens below this bound cannot make up the rest, so they need no sorting.
    ranked = np.sort(odds[~(odds < (1 - share) * total / len(odds))])[::-1]
    return float(ranked[ranked[:-1].cumsum(dtype=np.float64).searchsorted(share * total)])


def _keep_together(ended: list[Beam], found: list[Beam], beams: int) -> tuple[list[Beam], list[Beam]]:
    """Return the ended texts and the running ones, up to `beams` in all."""
    kept = sorted([*ended, *found], key=lambda beam: -beam.total)[:beams]
    return [beam for beam in kept if beam.ended], [beam for beam in kept if not beam.ended]


def _best(scores: Scores, count: int) -> list[tuple[int, int]]:
    """Return the highest (row, token) pairs, best first."""
    flat = scores.ravel()
    top = np.argpartition(flat, -min(count, len(flat)))[-count:]
    rows, tokens = np.divmod(top[np.argsort(-flat[top], kind="stable")], scores.shape[1])
    return list(zip(rows.tolist(), tokens.tolist(), strict=True))
