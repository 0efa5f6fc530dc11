"""The two things that requests want written: `predict`'s outputs, and a chat's replies piece by piece."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.families.base import Decoding, Prediction
from wenxin_x.inference.model import Model
from wenxin_x.inference.predictor import ChunkResult
from wenxin_x.networks import Batch
from wenxin_x.networks.search import Progress
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.writing import Texts


class _Prompts(Texts):
    def __init__(self, model: Model, examples: list[Example], decoding: Decoding) -> None:
        self._model = model
        self.predictor = predictor = replace(model._predictor, decoding=decoding)
        self.encoded = predictor.with_draws(predictor.preprocessor.encode(examples, targets=False))
        batch = Batch(self.encoded.rows)
        self.requests = predictor.family.requests(predictor.network, batch, predictor.preprocessor, decoding)


class Outputs(_Prompts):
    def __init__(self, model: Model, examples: list[Example]) -> None:
        super().__init__(model, examples, model._predictor.decoding)
        self._written: dict[int, tuple[int, ...]] = {}
        self.answers: list[Prediction] = []

    def follow(self, progress: Progress, caller: Caller) -> bool:
        self._written[progress.key] = progress.ids
        return progress.finished

    def result(self) -> "Outputs":
        predictor, encoded = self.predictor, self.encoded
        outputs = [np.array(self._written[request.key]) for request in self.requests]
        drafts = predictor.family.read_out(encoded, outputs, predictor.preprocessor, predictor.decoding)
        predictions = predictor.decided(ChunkResult(drafts, 0.0, 0.0)).predictions
        finished = self._model._finished(encoded.examples, encoded.rows, predictions, self._model._top_k)
        self.answers = [prediction for _, prediction in finished]
        return self


class Piece(NamedTuple):
    choice: int
    text: str
    finish_reason: str | None  # of a reply's last piece


class Reply:
    """Gives out only text that can no longer change: no half character, and no beginning of a stop text."""

    def __init__(self, decode: Callable[[Sequence[int]], str], stops: Sequence[str]) -> None:
        self._decode, self._stops = decode, stops
        self.text, self.tokens = "", 0
        self.finish_reason: str | None = None

    def advance(self, ids: Sequence[int], *, ended: bool, finished: bool) -> str:
        """Return the new text. With `ended`, the last id is an end token."""
        # A token's text depends on its neighbours, so all are decoded each time.
        text, self.tokens = self._decode(ids[:-1] if ended else ids), len(ids)
        if finished:
            self.finish_reason = "stop" if ended else "length"
        else:
            text = text.rstrip("\ufffd")
        if places := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            text, self.finish_reason = text[: min(places)], "stop"
        elif not finished:
            text = text[: self._start_of_a_stop(text)]
        if not (self.finish_reason or text.startswith(self.text)):
            return ""
        new, self.text = text[len(self.text) :], text
        return new

    def _start_of_a_stop(self, text: str) -> int:
        starts = range(len(self.text), len(text))
        return next((at for at in starts if any(s.startswith(text[at:]) for s in self._stops)), len(text))


class Chat(_Prompts):
    """One conversation, with a reply for each of its repeats in `examples`."""

    def __init__(
        self, model: Model, examples: list[Example], decoding: Decoding, stops: Sequence[str], *, stream: bool
    ) -> None:
        super().__init__(model, examples, decoding)
        self._stream, self._watched = stream, stream or bool(stops)
        self.replies = [Reply(self.predictor.preprocessor.target_tokenizer.decode, stops) for _ in examples]

    def follow(self, progress: Progress, caller: Caller) -> bool:
        (key, ids, finished), reply = progress, self.replies[progress.key]
        if finished or self._watched:
            ended = finished and ids[-1] in self.requests[key].rules.end_ids
            new = reply.advance(ids, ended=ended, finished=finished)
            if self._stream and (new or reply.finish_reason):
                caller.tell(Piece(key, new, reply.finish_reason))
        return reply.finish_reason is not None

    def result(self) -> "Chat":
        return self
