"""What a model can be asked, and how each request becomes work. Its methods run in the model's thread."""

import logging
import secrets
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Decoding, Prediction
from wenxin_x.inference.embedding import single_texts
from wenxin_x.inference.model import Model
from wenxin_x.inference.search.corpus import Corpus, Ranking
from wenxin_x.inference.search.inputs import object_examples
from wenxin_x.model_io.vectors import as_vector_model
from wenxin_x.serving.batching import Inputs
from wenxin_x.serving.callers import Caller
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import Refusal
from wenxin_x.serving.replies import Chat, Outputs
from wenxin_x.serving.scheduler import Reading, Scheduler
from wenxin_x.serving.schemas import ChatRequest

logger = logging.getLogger("wenxin_x")

_RERANKED_TOKENS = 128  # a guess at a query with a passage, which is not known before the search
_LONGEST_REPLY = 4096  # of a network whose positions set no limit
# Short rows, long rows and several rows take different kernels, and each is compiled on first use.
_WARM_UP = (["Hello."], ["Hello. 你好。", "The train to the city leaves at ten, if it is on time. " * 8] * 2)


class Service:
    def __init__(self, model: Model, corpus: Corpus | None, ranking: Ranking) -> None:
        self._model, self._corpus, self.ranking = model, corpus, ranking
        self.saved, self.name = model._saved, model._origin.name
        self.predicts, self.searches = not self.saved.headless, corpus is not None
        self.chats = self.saved.family.stepwise
        try:
            as_vector_model(self.saved)
        except ConfigError:
            self.vector_width = 0
        else:
            self.vector_width = model._vector_width

    def predict(self, inputs: list[Any], text: str | None, text_pair: str | None) -> Inputs | Outputs:
        return self._predicting(self._model._examples(inputs, text, text_pair))

    def _predicting(self, given: Iterable[Example]) -> Inputs | Outputs:
        model = self._model
        examples = list(map(model._checked, given))
        if self.chats and examples:
            return Outputs(model, examples)
        # Beside a pair, a lone text is encoded as one. And a sampled text depends on its repeats.
        shapes = {(each.text_pair is None, each.text_negative is None) for each in examples}
        alone = len(shapes) > 1 or model._predictor.decoding.samples
        run = partial(model._stream, top_k=model._top_k)
        return self._inputs(None if alone else ("predict", *shapes), examples, model, run)

    def embed(self, texts: list[str], prompt: str | None) -> Inputs:
        model = self._model._for_vectors(prompt)
        examples = list(single_texts(texts, model._saved.family))
        return self._inputs(("embed", prompt), examples, model, partial(model._stream, top_k=None))

    def search(self, queries: list[Any], top_k: int | None) -> Inputs:
        corpus, ranking = self._corpus, replace(self.ranking, top_k=top_k or self.ranking.top_k)
        assert corpus is not None
        examples = list(object_examples(queries, corpus._embedder, "queries"))
        model, run = self._model._for_vectors(corpus._query_prompt), partial(corpus._stream, ranking=ranking)
        inputs = self._inputs(("search", ranking.top_k), examples, model, run)
        if ranking.rerank is not None:
            inputs.tokens = [own + ranking.depth * _RERANKED_TOKENS for own in inputs.tokens]
        return inputs

    def _inputs(
        self,
        kind: Hashable | None,
        examples: list[Example],
        model: Model,
        stream: Callable[[list[Example]], Iterable[tuple[Example, Prediction]]],
    ) -> Inputs:
        """Encoding counts the tokens, and finds most bad inputs before they can spoil a batch."""
        tokens: list[int] = []
        if examples:
            rows = model._saved.preprocessor.encode(examples, targets=False).rows
            lengths = sum(rows[name].lengths for name in ("input_ids", "pair_ids") if name in rows)
            tokens = np.bincount(rows["example"], lengths, len(examples)).astype(int).tolist()
        return Inputs(
            kind=kind,
            examples=examples,
            tokens=tokens,
            run=lambda batch: [prediction for _, prediction in stream(batch)],
            most_at_once=model._predictor.decoding.batch_size,
        )

    def chat(self, asked: ChatRequest) -> Chat:
        messages = [message.model_dump() for message in asked.messages]
        examples = list(self._model._examples([messages], None, None)) * (asked.n or 1)
        chat = Chat(self._model, examples, self._decoding(asked), asked.stops, stream=bool(asked.stream))
        if wanted := asked.max_completion_tokens or asked.max_tokens:
            limit = min(wanted, max(chat.requests[0].limit, self._room(len(chat.requests[0].ids))))
            chat.requests = [request._replace(limit=limit) for request in chat.requests]
        return chat

    def _decoding(self, asked: ChatRequest) -> Decoding:
        decoding = self._model._predictor.decoding
        if asked.temperature is not None or asked.top_p is not None:
            temperature = decoding.temperature if asked.temperature is None else asked.temperature
            top_p = decoding.top_p if asked.top_p is None else asked.top_p
            if top_p == 0:  # which leaves only the likeliest token
                temperature, top_p = 0, None
            # A client that samples and names no seed expects another reply each time.
            own = replace(decoding, beams=1, temperature=temperature, top_p=top_p, seed=secrets.randbits(63))
            decoding = own if own.samples else replace(own, beams=decoding.beams)
        return decoding if asked.seed is None else replace(decoding, seed=asked.seed % 2**64)

    def _room(self, prompt_tokens: int) -> int:
        """Return how long a reply may be asked for. A limit that the server was given is a ceiling."""
        architecture = self.saved.network.architecture
        if given := self._model._predictor.decoding.max_new_tokens:
            return given
        if not (positions := architecture.longest_row(self.saved.network.body)):
            return _LONGEST_REPLY
        return positions - prompt_tokens if architecture.continues else positions

    def warm_up(self) -> None:
        """Raises what a model that cannot answer raises, so that it is never called ready."""
        for texts in _WARM_UP:
            if self.vector_width:
                _rehearse(partial(self.embed, texts, None))
            if self.searches:
                _rehearse(partial(self.search, texts[:1], None))
        if not self.predicts:
            return
        paired = self.saved.paired or 1 not in self.saved.family.texts
        examples = [[Example(text, text_pair=text if paired else None) for text in own] for own in _WARM_UP]
        if not all(_rehearse(partial(self._predicting, each)) for each in examples):
            # A plug-in may want its inputs in a form of its own.
            samples = partial(self.saved.family.sample, Random(0))
            if not _rehearse(lambda: self._predicting(samples())):
                logger.info("This model refuses the warm-up's texts, so its first answer may be slow.")


def _rehearse(read: Reading) -> bool:
    """Do a request's work, uncounted, and say whether its inputs were accepted."""

    def briefly() -> Any:
        if isinstance(work := read(), Outputs):
            work.requests = [request._replace(limit=min(request.limit, 3)) for request in work.requests]
        return work

    scheduler, told = Scheduler(Metrics()), list[Any]()
    scheduler.submit(Caller(told.append), briefly)
    while scheduler.turn():
        pass
    if isinstance(result := told[-1], Refusal) and result.__cause__:
        raise result.__cause__
    return not isinstance(result, Refusal)
