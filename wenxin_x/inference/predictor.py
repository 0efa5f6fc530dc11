"""Runs a network over encoded examples, a bounded batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, take_rows
from wenxin_x.inference import readout
from wenxin_x.inference.readout import Prediction
from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch, Indices
from wenxin_x.networks.config import Head
from wenxin_x.networks.generator import Generator
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.search import beam_search, greedy_search
from wenxin_x.runtime.backend import Session
from wenxin_x.runtime.memory import memory_advice
from wenxin_x.runtime.team import ALONE, Team, deal

CHUNK_EXAMPLES = 1024  # sorted by length together
_CHUNK_CHARACTERS = 200_000
_BATCH_TOKENS = 2048  # keeps attention's memory small; larger batches are no faster on a CPU


@dataclass(frozen=True, slots=True, kw_only=True)
class Decoding:
    batch_size: int = 128
    beams: int = 1
    max_new_tokens: int | None = None  # None: the targets' length limit
    max_answer_tokens: int = 30
    no_answer: bool = False

    def __post_init__(self) -> None:
        check_whole_numbers(self, "batch_size", "beams", "max_new_tokens", "max_answer_tokens")


class ChunkResult(NamedTuple):
    predictions: list[Prediction]  # one for each example
    loss: float  # summed
    loss_weight: float


def in_chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk: list[Example] = []
    characters = 0
    for example in examples:
        chunk.append(example)
        characters += len(example.text)
        if len(chunk) == CHUNK_EXAMPLES or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


@dataclass(frozen=True, kw_only=True)
class Predictor:
    network: Network
    head: Head
    session: Session
    preprocessor: Preprocessor
    decoding: Decoding
    team: Team = ALONE

    def run(self, encoded: Encoded, *, with_loss: bool = False) -> ChunkResult:
        """In a team, every worker gives the same chunk, computes its share, and gets the whole result."""
        if self.team.size == 1:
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

    def _run(self, encoded: Encoded, with_loss: bool) -> ChunkResult:
        outputs: list[Any] = [None] * len(encoded.rows["example"])
        loss = weight = 0.0
        for rows in self._batches(encoded.rows["input_ids"].lengths):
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
        return ChunkResult(self._read_out(encoded, outputs), loss, weight)

    def _batches(self, lengths: Indices) -> Iterator[Indices]:
        """Yield rows of similar length, longest first."""
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            size = min(self.decoding.batch_size, max(1, _BATCH_TOKENS // int(lengths[order[0]])))
            yield order[:size]
            order = order[size:]

    def _forward(self, batch: Batch, scored: bool, ops: Ops) -> tuple[Sequence[NDArray[Any]], float]:
        network = self.network
        if isinstance(network, Generator):
            outputs = self._generate(ops, network, batch)
            if not scored:
                return outputs, 0.0
            return outputs, ops.to_numpy(network.loss(ops, network.logits(ops, batch), batch)).item()
        logits = network.logits(ops, batch)
        loss = ops.to_numpy(network.loss(ops, logits, batch)).item() if scored else 0.0
        return network.row_outputs(ops, logits, batch), loss

    def _generate(self, ops: Ops, network: Generator[Any], batch: Batch) -> list[Indices]:
        preprocessor, beams = self.preprocessor, self.decoding.beams
        limit = (
            self.decoding.max_new_tokens or preprocessor.max_target_length or preprocessor.max_length or 128
        )
        end_id = preprocessor.target_tokenizer.eos_id
        assert end_id is not None, "generation's targets end with it"
        search = greedy_search if beams == 1 else partial(beam_search, beams=beams)
        return search(ops, network, batch.inputs, end_id=end_id, limit=limit)

    def _read_out(self, encoded: Encoded, outputs: list[NDArray[Any]]) -> list[Prediction]:
        labels = self.preprocessor.labels
        match self.head:
            case "label":
                return readout.read_label(np.stack(outputs), labels)
            case "labels":
                return readout.read_labels(np.stack(outputs), labels)
            case "ranking":
                return readout.read_similarity(np.stack(outputs), labels)
            case "score":
                return [{"score": output.item()} for output in outputs]
            case "text":
                return [self._read_text(ids.tolist()) for ids in outputs]
        windows: list[list[tuple[int, NDArray[Any]]]] = [[] for _ in encoded.examples]
        for row, example in enumerate(encoded.rows["example"]):
            windows[example].append((row, outputs[row]))
        pairs = zip(encoded.examples, windows, strict=True)
        if self.head == "tags":
            return [readout.read_tags(example, own, encoded.rows, labels) for example, own in pairs]
        most, no_answer = self.decoding.max_answer_tokens, self.decoding.no_answer
        return [
            readout.read_answer(example, own, encoded.rows, most_tokens=most, no_answer=no_answer)
            for example, own in pairs
        ]

    def _read_text(self, ids: list[int]) -> Prediction:
        tokenizer = self.preprocessor.target_tokenizer
        if ids[-1] == tokenizer.eos_id:
            return {"output": tokenizer.decode(ids[:-1])}
        return {"output": tokenizer.decode(ids), "unfinished": True}
