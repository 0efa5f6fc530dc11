"""Runs a network over encoded examples, a bounded batch at a time."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, take_rows
from wenxin_x.data.splits import CHUNK_EXAMPLES
from wenxin_x.families.base import Decoding, Family, Prediction, family_named
from wenxin_x.model_io.calibration import Calibration
from wenxin_x.networks import Batch, Indices, Network, Ops, Writer
from wenxin_x.runtime.backend import Session
from wenxin_x.runtime.memory import memory_advice
from wenxin_x.runtime.team import ALONE, Team, deal

_CHUNK_CHARACTERS = 200_000
_CHUNK_SCORES = 1_000_000  # a prediction holds one for each label, at about 70 bytes each
BATCH_TOKENS = 2048  # keeps attention's memory small; larger batches are no faster on a CPU


class ChunkResult(NamedTuple):
    predictions: list[Prediction]  # one for each example
    loss: float  # summed
    loss_weight: float


def chunk_size(labels: Sized) -> int:
    """Return how many examples may have their predictions in memory at once."""
    return max(1, min(CHUNK_EXAMPLES, _CHUNK_SCORES // max(len(labels), 1)))


def in_chunks(examples: Iterable[Example], labels: Sized = ()) -> Iterator[list[Example]]:
    size = chunk_size(labels)
    chunk: list[Example] = []
    characters = 0
    for example in examples:
        chunk.append(example)
        characters += len(example.text)
        if len(chunk) == size or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def batches_by_length(lengths: Indices, most_rows: int) -> Iterator[Indices]:
    """Yield rows of similar length, longest first."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = min(most_rows, max(1, BATCH_TOKENS // int(lengths[order[0]])))
        yield order[:size]
        order = order[size:]


@dataclass(frozen=True, kw_only=True)
class Predictor:
    network: Network
    session: Session
    preprocessor: Preprocessor
    decoding: Decoding
    team: Team = ALONE
    split: bool = False  # the team shares the weights, so each worker takes part in every row
    _asked: Counter[bytes] = field(init=False, default_factory=Counter)  # how often each prompt has come
    fitted: Mapping[str, Any] = field(default_factory=dict)  # what `Family.fit` chose on dev
    calibration: Calibration | None = None
    before_batch: Callable[[], None] | None = None  # may raise, to give up work that nobody waits for

    @property
    def family(self) -> Family:
        return family_named(self.preprocessor.family)

    def run(self, encoded: Encoded, *, with_loss: bool = False) -> ChunkResult:
        return self.decided(self.drafts(encoded, with_loss=with_loss))

    def decided(self, drafts: ChunkResult) -> ChunkResult:
        family, predictions = self.family, drafts.predictions
        if family.fits:
            predictions = [family.decide(each, self.fitted) for each in predictions]
        if fitted := self.calibration:
            kind, thresholds = family.confidence(), fitted.thresholds(self.preprocessor.labels)
            predictions = [kind.marked(family, each, fitted.temperature, thresholds) for each in predictions]
        return drafts._replace(predictions=predictions)

    def drafts(self, encoded: Encoded, *, with_loss: bool = False) -> ChunkResult:
        """In a team, every worker gives the same chunk, computes its share, and gets the whole result."""
        encoded = self.with_draws(encoded)
        if self.team.size == 1 or self.split:
            return self._run(encoded, with_loss)
        owners = encoded.rows["example"]
        tokens = np.bincount(owners, encoded.rows["input_ids"].lengths, len(encoded.examples))
        hands = deal(tokens.astype(np.int64), self.team.size)
        own, result = hands[self.team.rank], ChunkResult([], 0.0, 0.0)
        with self.team.apart():
            if len(own):
                rows = take_rows(encoded.rows, np.flatnonzero(np.isin(owners, own)))
                rows = {**rows, "example": np.searchsorted(own, rows["example"])}
                result = self._run(Encoded([encoded.examples[number] for number in own], rows), with_loss)
        shares, losses, weights = zip(*self.team.gather(result), strict=True)
        dealt = [prediction for share in shares for prediction in share]
        return ChunkResult([dealt[at] for at in np.argsort(np.concatenate(hands))], sum(losses), sum(weights))

    def with_draws(self, encoded: Encoded) -> Encoded:
        """Add the column `draw`, if texts are to be sampled."""
        if not (self.decoding.samples and isinstance(self.network, Writer)):
            return encoded
        return encoded._replace(rows={**encoded.rows, "draw": self._draws(encoded.rows["input_ids"])})

    def _draws(self, prompts: Ragged) -> NDArray[np.int64]:
        """Return [rows, 2]: what seeds each row's sampling, whatever its batch or worker.

        That is its prompt, and how often the same one came before, so that repeats get other answers.
        """
        draws = []
        for row in range(len(prompts)):
            digest = hashlib.blake2b(prompts.row(row).astype("<i8").tobytes(), digest_size=7).digest()
            draws.append((int.from_bytes(digest), self._asked[digest]))
            self._asked[digest] += 1
        return np.array(draws, np.int64)

    def _run(self, encoded: Encoded, with_loss: bool) -> ChunkResult:
        outputs: list[Any] = [None] * len(encoded.rows["example"])
        loss = weight = 0.0
        lengths = encoded.rows["input_ids"].lengths
        # The search of a network that continues its prompts makes its own batches.
        refills = isinstance(self.network, Writer) and self.network.continues
        distinct = np.unique(stand_ins := self.network.stand_ins(encoded.rows))
        for rows in [distinct] if refills else (distinct[each] for each in self._batches(lengths[distinct])):
            if self.before_batch:
                self.before_batch()
            batch = Batch(take_rows(encoded.rows, rows))
            scored = with_loss and self.network.has_loss(batch)
            with memory_advice(
                "in prediction", "use a smaller --batch-size or --max-length, or fewer --beams"
            ):
                batch_outputs, batch_loss = self.session.run(partial(self._forward, batch, scored))
            for row, output in zip(rows, batch_outputs, strict=True):
                outputs[row] = output
            if scored:
                loss, weight = loss + batch_loss, weight + self.network.loss_weight(batch)
        outputs = [outputs[row] for row in stand_ins]
        # A temperature needs every score. The model cuts them afterwards.
        decoding = replace(self.decoding, top_k=None) if self.calibration else self.decoding
        return ChunkResult(self.family.read_out(encoded, outputs, self.preprocessor, decoding), loss, weight)

    def _batches(self, lengths: Indices) -> Iterator[Indices]:
        return batches_by_length(lengths, self.decoding.batch_size)

    def _forward(self, batch: Batch, scored: bool, ops: Ops) -> tuple[Sequence[NDArray[Any]], float]:
        network = self.network
        ops.expect(batch)
        if isinstance(network, Writer):
            outputs = self.family.generate(ops, network, batch, self.preprocessor, self.decoding)
            if not scored:
                return outputs, 0.0
            parts = [batch]
            if network.continues:
                lengths = batch.rows["input_ids"].lengths + batch.rows["target_ids"].lengths
                parts = [Batch(take_rows(batch.rows, rows)) for rows in self._batches(lengths)]
            return outputs, sum(ops.to_numpy(network.batch_loss(ops, part)).item() for part in parts)
        logits = network.logits(ops, batch)
        loss = ops.to_numpy(network.loss(ops, logits, batch)).item() if scored else 0.0
        return network.row_outputs(ops, logits, batch), loss
