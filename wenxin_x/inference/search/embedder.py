"""What a search needs of a model: its vectors, its length limit, and a digest of all that decides them."""

from copy import copy
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wenxin_x._support.nearest import MEASURES, Vectors
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import ConfigError
from wenxin_x.inference.embedding import prompts_of
from wenxin_x.inference.search.passages import Cutter
from wenxin_x.model_io.vectors import as_vector_model

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model


class Embedder:
    """A `prompt` is as in `Model.embed`: a name, the text itself, or None for the model's default."""

    def __init__(self, model: "Model") -> None:
        if model._team.size > 1:  # one would wait for the cache's lock, and the other for its share
            raise ConfigError(
                "A search cannot run under a launcher.\n"
                "Fix: run it as one command; --workers shares its encoding."
            )
        # The model keeps its embedder. With a copy there is no cycle, so both are freed once it is dropped.
        self._model, self._vector_model = copy(model), as_vector_model(model._saved)
        self.origin, self.task, self.family = model._origin, model._saved.task, model._saved.family
        self._preprocessor, self.labels = self._vector_model.preprocessor, model.labels
        self._prompts, config = prompts_of(self._vector_model), self._vector_model.network.vectors
        self.measure = config.similarity if config else "cosine"
        if self.measure not in MEASURES:
            raise ConfigError(
                f"{self.origin.name} compares its vectors by {self.measure!r}, which is not supported.\n"
                f"Fix: use a model whose similarity_fn_name is one of {', '.join(MEASURES)}."
            )

    @cached_property
    def _weights_digest(self) -> str:
        with self._model._turn:
            return self.origin.weights_digest()

    @cached_property
    def digest(self) -> str:
        """Part of a cache key, so it is a stored format."""
        return digest_of(
            {
                "weights": self._weights_digest,
                "precision": self.origin.precision,
                "body": chosen_fields(self._vector_model.network.body),
                "vectors": chosen_fields(self._vector_model.network.vectors) or {},
                "tokenizer": self._preprocessor.tokenizer.digest,
                "max_length": self._preprocessor.max_length,
                "pooled_prompt": self._prompts.pooled,
                "lower_case": self._prompts.lower_case,
            }
        )

    def prompt_text(self, prompt: str | None) -> str:
        return self._prompts.text_of(prompt)

    def embed(self, texts: list[str], prompt: str | None) -> Vectors:
        vectors = self._model.embed(texts, prompt=prompt)
        if self.origin.reloads and self._weights_digest != self.origin.weights_digest():
            raise ConfigError(
                f"{self.origin.name}: its weights changed during the search, and workers read them anew.\n"
                "Fix: wait until its training ends and load it again, or leave out --workers."
            )
        return vectors

    def cutter(self, prompt: str | None, passage_tokens: int | None = None) -> Cutter:
        """Its passages fit the model beside the prompt and the special tokens."""
        tokenizer, limit, turn = (
            self._preprocessor.tokenizer,
            self._preprocessor.max_length,
            self._model._turn,
        )
        if limit is None:
            return Cutter(tokenizer, passage_tokens, turn)
        with turn:
            room = limit - tokenizer.single.size - len(tokenizer.ids([self.prompt_text(prompt)]).values)
        if room < 1:
            raise ConfigError(
                f"The prompt leaves no room for text among the {limit} tokens that this model reads.\n"
                "Fix: shorten it, or raise --max-length."
            )
        if passage_tokens and passage_tokens > room:
            raise ConfigError(
                f"passage_tokens is {passage_tokens}, but this model reads {room} tokens of a text at most.\n"
                f"Fix: use {room} or fewer, or raise --max-length."
            )
        return Cutter(tokenizer, passage_tokens or room, turn)


def chosen_fields(value: Any) -> Any:
    """A config without the fields that have their defaults, so that a new field changes no key."""
    if isinstance(value, tuple | list):
        return list(map(chosen_fields, value))
    if not is_dataclass(value):
        return value
    defaults = {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(value)
    }
    return {
        name: chosen_fields(getattr(value, name))
        for name in defaults
        if getattr(value, name) != defaults[name]
    }
