"""Starting weights: a pretrained checkpoint's, one of our model folders', or new ones."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x.errors import ConfigError
from wenxin_x.model_io import foreign_config
from wenxin_x.model_io.folder import find_model_folder, read_model_folder
from wenxin_x.model_io.foreign_names import ENCODER_PREFIXES, ForeignName, foreign_name, layer_names
from wenxin_x.model_io.weights.config import read_model_config
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks.config import BodyConfig, Head, NetworkConfig, T5Config
from wenxin_x.networks.params import Param, Weights

HEADS: Mapping[str, Head] = {
    "classification": "label",
    "pair": "label",
    "multilabel": "labels",
    "regression": "score",
    "tagging": "tags",
    "reading": "span",
    "generation": "text",
}
# Index buffers, and second names for a table that is read under its first.
_NOT_WEIGHTS = re.compile(r"(position_ids|token_type_ids|embed_tokens\.weight)$")


class StartingWeights(Mapping[str, Weights]):
    """Loads each value when it is asked for. `new` and `unused` list what did not come from the file."""

    def __init__(
        self, loaders: Mapping[str, Callable[[], Weights]], new: list[str], unused: list[str]
    ) -> None:
        self._loaders, self.new, self.unused = loaders, new, unused

    @classmethod
    def from_seed(cls, params: Sequence[Param], seed: int) -> "StartingWeights":
        return cls(
            {each.name: partial(each.initial_value, seed) for each in params},
            [each.name for each in params],
            [],
        )

    def __getitem__(self, name: str) -> Weights:
        return self._loaders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """A pretrained or fine-tuned model, whoever saved it."""

    name: str
    body: BodyConfig
    head_dropout: float
    head: Head | None  # what it was fine-tuned to give
    labels: tuple[str, ...]
    stored: Mapping[str, Any]
    foreign: Mapping[str, Any] | None  # the Hugging Face config; None for our own folders
    towers: bool = False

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
                towers=saved.network.towers,
            )
        config = read_model_config(model)
        # Checked first, so that an unsupported model is refused before its weights are downloaded.
        foreign_config.body_config(model, config, has_output_table=False)
        stored, family = read_weights(model), foreign_config.trained_family(config)
        return cls(
            name=model,
            body=foreign_config.body_config(model, config, has_output_table="lm_head.weight" in stored),
            head_dropout=foreign_config.head_dropout(config),
            head=HEADS[family] if family else None,
            labels=foreign_config.trained_labels(config)
            if family in ("classification", "multilabel", "tagging")
            else (),
            stored=stored,
            foreign=config,
        )

    def weights_for(
        self, config: NetworkConfig, params: Sequence[Param], *, keep_head: bool, seed: int
    ) -> StartingWeights:
        """Match `params` to the stored tensors. Only the head may be missing; it then starts from `seed`."""
        unclaimed = {_without_prefix(name): name for name in self.stored}
        loaders: dict[str, Callable[[], Weights]] = {}
        new, missing = [], []
        for param, source in zip(params, self._sources(config, params), strict=True):
            in_head = param.name.startswith("head.")
            wanted = keep_head or not in_head or param.name.startswith("head.pooler.")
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
        return StartingWeights(
            loaders, new, [name for name in unclaimed.values() if not _NOT_WEIGHTS.search(name)]
        )

    def _sources(self, config: NetworkConfig, params: Sequence[Param]) -> list[ForeignName | None]:
        if self.foreign is None:
            return [ForeignName(param.name, transposed=False) for param in params]
        gated = isinstance(self.body, T5Config) and self.body.gated
        layers = layer_names(self.foreign["model_type"], config.head, gated=gated)
        return [foreign_name(param.name, layers) for param in params]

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


def _without_prefix(name: str) -> str:
    return name.partition(".")[2] if name.startswith(ENCODER_PREFIXES) else name


def summarise(names: Sequence[str], most: int = 6) -> str:
    """Name the layers that these weights belong to."""
    layers = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return ", ".join(layers[:most]) + (f" and {len(layers) - most} more" if len(layers) > most else "")
