"""Starting weights: a pretrained checkpoint's, one of our model folders', or new ones."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from wenxin_x._support.hub import with_stand_in
from wenxin_x._support.sentence_files import SentenceFiles, encoder_of, optional_json
from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.architectures.base import ARCHITECTURES
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel, find_model_folder, read_model_folder
from wenxin_x.model_io.foreign import (
    ForeignName,
    architecture_of,
    body_config,
    foreign_name,
    head_dropout,
    trained_family,
    trained_labels,
)
from wenxin_x.model_io.sentence_modules import read_modules
from wenxin_x.model_io.weights.config import read_model_config
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks import Param, Weights
from wenxin_x.networks.habits import Habits
from wenxin_x.networks.vectors import SCOPE, VectorConfig

# Buffers, and second names for a table that is read under its first.
_NOT_WEIGHTS = re.compile(r"(position_ids|token_type_ids|embed_tokens\.weight|final_logits_bias)$")
_BLOCKS = "encoder.blocks."


class StartingWeights(LazyTensors):
    """`new` and `unused` list what did not come from the file. `vectors` describes any word vectors.

    `changes` says which labels and tokens differ from those of the model that is continued.
    """

    def __init__(
        self,
        names: Iterable[str],
        read: Callable[[str], Any],
        new: list[str],
        unused: list[str],
        vectors: Mapping[str, int] | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(names, read)
        self.new, self.unused, self.vectors, self.changes = new, unused, vectors, changes or {}

    @classmethod
    def from_seed(cls, params: Sequence[Param], seed: int) -> "StartingWeights":
        by_name = {param.name: param for param in params}
        return cls(by_name, lambda name: by_name[name].initial_value(seed), list(by_name), [])

    def describe(self) -> str:
        new, unused = summarise(self.new) or "none", summarise(self.unused) or "none"
        return f"New weights: {new}. Unused weights: {unused}."


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """A pretrained or fine-tuned model, whoever saved it."""

    name: str
    body: Any
    head_dropout: float
    head: str | None  # what it was fine-tuned to give
    labels: tuple[str, ...]
    stored: Mapping[str, Any]
    foreign: Mapping[str, Any] | None  # the Hugging Face config; None for our own folders
    saved: SavedModel | None = None  # one of our own folders
    towers: bool = False
    vectors: VectorConfig | None = None  # of one of our folders, or once `with_modules` has read them
    habits: Habits | None = None
    # Layers of a head that pretraining also has, by Transformers' names. They load if they are there.
    pretrained_head: Mapping[str, str] = field(default_factory=dict)
    kept_layers: tuple[int, ...] = ()  # the stored number of each of `body`'s layers, if some are left out

    @classmethod
    def open(cls, model: str) -> "StoredModel":
        if folder := find_model_folder(Path(model)):
            saved = read_model_folder(folder)
            return cls(
                name=model,
                body=saved.network.body,
                head_dropout=saved.network.head_dropout,
                head=saved.network.head,
                labels=saved.preprocessor.labels,
                stored=saved.weights,
                foreign=None,
                saved=saved,
                towers=saved.network.towers,
                vectors=saved.network.vectors,
                habits=saved.network.habits,
            )
        return with_stand_in(encoder_of(model), "weights", cls._open_foreign)

    @classmethod
    def _open_foreign(cls, model: str) -> "StoredModel":
        config = read_model_config(model)
        # Checked first, so that an unsupported model is refused before its weights are downloaded.
        body_config(model, config)
        stored, family = read_weights(model), trained_family(config)
        return cls(
            name=model,
            body=body_config(model, config, stored),
            head_dropout=head_dropout(config),
            head=family.head_name if family else None,
            labels=trained_labels(config) if family and family.has_labels else (),
            stored=stored,
            foreign=config,
            habits=_published_habits(model, config) if architecture_of(config).has_habits else None,
        )

    def with_modules(self, files: SentenceFiles | None) -> "StoredModel":
        """Return it as a sentence model: with `vectors` set, and the weights of any layers that they name."""
        if files is None or self.foreign is None:
            return replace(self, vectors=self.vectors or ARCHITECTURES[self.body.kind].usual_vectors)
        vectors, weights = read_modules(files)
        return replace(self, vectors=vectors, stored=ChainMap(cast(Any, weights), cast(Any, self.stored)))

    def with_layers(self, count: int) -> "StoredModel":
        """Keep that many of the encoder's layers, evenly spaced from the first to the last."""
        architecture = ARCHITECTURES[self.body.kind]
        if count > (whole := architecture.layer_count(self.body)):
            raise ConfigError(
                f"layers is {count}, but {self.name} has {whole or 'no encoder with numbered'} layers.\n"
                f"Fix: {f'use {whole} or fewer' if whole else 'leave out --layers'}."
            )
        kept = tuple((np.linspace(0, whole - 1, count) + 0.5).astype(int).tolist())
        return replace(self, body=architecture.with_layers(self.body, kept), kept_layers=kept)

    def _stored_name(self, name: str) -> str:
        if not (self.kept_layers and name.startswith(_BLOCKS)):
            return name
        number, _, rest = name.removeprefix(_BLOCKS).partition(".")
        return f"{_BLOCKS}{self.kept_layers[int(number)]}.{rest}"

    def weights_for(
        self, task_class: str | None, params: Sequence[Param], *, keep_head: bool, seed: int
    ) -> StartingWeights:
        """Match `params` to the stored tensors. Only the head may be missing; it then starts from `seed`."""
        # A checkpoint with a head keeps its encoder under its model type's name.
        architecture = ARCHITECTURES[self.body.kind]
        types = (*architecture.model_types, *architecture.body_prefixes) if self.foreign else ()
        unclaimed = {
            name.partition(".")[2] if name.partition(".")[0] in types else name: name for name in self.stored
        }
        if copies := [unclaimed.pop(name) for name in architecture.tied_names if name in unclaimed]:
            unclaimed[architecture.tied_names[0]] = copies[0]
        loaders: dict[str, Callable[[], Weights]] = {}
        new, missing = [], []
        pretrained = tuple(f"{layer}." for layer in ("head.pooler", *self.pretrained_head))
        for param, source in zip(params, self._sources(task_class, params), strict=True):
            in_head = param.name.startswith("head.")
            wanted = keep_head or not in_head or param.name.startswith(pretrained)
            if source and wanted and source.name in unclaimed:
                loaders[param.name] = partial(
                    self._read, unclaimed.pop(source.name), source.transposed, param
                )
            elif in_head:
                loaders[param.name] = partial(param.initial_value, seed)
                new.append(param.name)
            else:
                missing.append(source.name if source else param.name)
        if missing:
            raise ConfigError(
                f"{self.name}: {len(missing)} of the network's weights are missing: {summarise(missing)}. "
                "Only a new head may be missing.\nFix: use a whole checkpoint, with its own configuration."
            )
        unused = [name for name in unclaimed.values() if not _NOT_WEIGHTS.search(name)]
        return StartingWeights(loaders, lambda name: loaders[name](), new, unused)

    def foreign_names(self, task_class: str | None, params: Sequence[Param]) -> dict[str, str]:
        """Return what the file calls each of `params` that it could hold."""
        sources = zip(params, self._sources(task_class, params), strict=True)
        return {param.name: source.name for param, source in sources if source}

    def _sources(self, task_class: str | None, params: Sequence[Param]) -> list[ForeignName | None]:
        names = [self._stored_name(param.name) for param in params]
        if self.foreign is None:
            return [ForeignName(name, transposed=False) for name in names]
        layers = ARCHITECTURES[self.body.kind].layer_names(self.body, self.foreign["model_type"], task_class)
        return [
            ForeignName(name, transposed=False)
            if name.startswith(f"{SCOPE}.")
            else foreign_name(name, {**layers, **self.pretrained_head})
            for name in names
        ]

    def _read(self, name: str, transposed: bool, param: Param) -> Weights:
        stored = self.stored[name]
        value = stored.T if transposed else stored
        if value.shape != param.shape:
            expected = param.shape[::-1] if transposed else param.shape
            raise ConfigError(
                f"{self.name}: {name} has the shape {stored.shape}, but its configuration implies "
                f"{expected}.\nFix: use the configuration that was saved with these weights."
            )
        return np.ascontiguousarray(value, np.float32)


def _published_habits(model: str, config: Mapping[str, Any]) -> Habits:
    """Older checkpoints have these settings in config.json alone."""
    try:
        return Habits.from_transformers(optional_json(model, "generation_config.json") or config)
    except (ConfigError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(
            f"{model}: its settings for generation cannot be used: {cause}\n"
            "Fix: correct them in its generation_config.json, or in config.json if it has none."
        ) from error


def summarise(names: Sequence[str], most: int = 6) -> str:
    """Name the layers that these weights belong to."""
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return ", ".join(layers[:most]) + (f" and {len(layers) - most} more" if len(layers) > most else "")
