"""Starts a network from an earlier model's weights when its labels or its vocabulary have changed."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wenxin_x._support.suggest import listed
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.spellings import Spellings
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.data.tokenizers.plain import PlainTokenizer
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Family
from wenxin_x.model_io.stored import StartingWeights, StoredModel
from wenxin_x.networks import Indices, Param, Weights

logger = logging.getLogger("wenxin_x")

_NEW = -1


class _Renumbering(NamedTuple):
    """For each new label or token, its old number. One that has none starts as `stand_in`, or as the mean."""

    sources: Indices
    old_size: int
    stand_in: int | None = None

    @property
    def changes(self) -> bool:
        return not np.array_equal(self.sources, np.arange(self.old_size))

    def applied(self, values: Weights, axis: int) -> Weights:
        """The mean's logit is never above the best old one, so a new label changes no answer at first."""
        start = (
            values.mean(axis, keepdims=True) if self.stand_in is None else values.take([self.stand_in], axis)
        )
        return np.concatenate([values, start], axis).take(self.sources, axis)


def _by_name(old: Sequence[str], new: Sequence[str]) -> Indices:
    numbers = {name: number for number, name in enumerate(old)}
    return np.array([numbers.get(name, _NEW) for name in new], np.int64)


def _tokens(old: Tokenizer | None, new: Tokenizer | None, *, unknown: bool) -> _Renumbering | None:
    if not (isinstance(old, PlainTokenizer) and isinstance(new, PlainTokenizer)):
        return None
    sources = _by_name(old.vocabulary.tokens, new.vocabulary.tokens)
    sources[[new.pad_id, new.unk_id]] = old.pad_id, old.unk_id
    return _Renumbering(sources, old.vocab_size, old.unk_id if unknown else None)


def require_same_split(model: str, old: Tokenizer, new: Tokenizer) -> None:
    if old.name != new.name:
        raise ConfigError(
            f"{model} cut its texts with the tokenizer {old.name}, and this data was cut with {new.name}.\n"
            f"Fix: use {old.name} (on the command line, leave out --tokenizer)."
        )


class Continuation:
    """What a stored model and new data have in common."""

    def __init__(
        self, stored: StoredModel, family: Family, preprocessor: Preprocessor, config: NetworkConfig
    ) -> None:
        self._stored, self._family, labels = stored, family, preprocessor.labels
        old = stored.saved.preprocessor if stored.saved else None
        # A word that is new reads as the unknown token did, so the network starts as the old one ended.
        self._words = _tokens(old.tokenizer if old else None, preprocessor.tokenizer, unknown=True)
        self._outputs = _tokens(
            old.target_vocabulary if old else None, preprocessor.target_vocabulary, unknown=False
        )
        respelt = Spellings(labels, tags=family.has_words).others(stored.labels)
        taken = set(stored.labels)
        old_labels = [name if respelt.get(name, name) in taken else respelt[name] for name in stored.labels]
        self._labels = sources = _by_name(old_labels, labels)
        self._added = [label for label, source in zip(labels, sources, strict=True) if source == _NEW]
        self._removed = [stored.labels[number] for number in np.setdiff1d(range(len(old_labels)), sources)]
        same_head = (stored.head, stored.towers) == (config.head, config.towers)
        self._keeps_head = same_head and (len(self._added) < len(labels) or not (labels or stored.labels))
        if self._keeps_head and labels:
            size = stored.saved.network.outputs if stored.saved else len(stored.labels)
            # Outputs after the labels', such as that for an entity with no type, stay last.
            self._outputs = _Renumbering(np.append(sources, np.arange(len(old_labels), size)), size)
            self._keeps_head = not self._outputs.changes or len(self._outputs.sources) == config.outputs

    def adapted(self, config: NetworkConfig) -> NetworkConfig:
        if self._words:
            config = replace(config, body=replace(config.body, vocab_size=len(self._words.sources)))
        if not (self._keeps_head and self._stored.saved and self._outputs and self._outputs.changes):
            return config
        numbers = {old: new for new, old in enumerate(self._outputs.sources.tolist()) if old != _NEW}
        earlier = self._stored.saved.network.head_options
        return replace(
            config, head_options=self._family.continued_options(config.head_options, earlier, numbers)
        )

    def weights(self, config: NetworkConfig, params: Sequence[Param], seed: int) -> StartingWeights:
        """`config` is the `adapted` one, and `params` are its network's."""
        stored, family = self._stored, self._family
        words = self._words if self._words and self._words.changes else None
        outputs = self._outputs if self._keeps_head and self._outputs and self._outputs.changes else None
        if not (words or outputs):
            return stored.weights_for(
                family.transformers_class, params, keep_head=self._keeps_head, seed=seed
            )
        before = replace(config, body=replace(config.body, vocab_size=stored.body.vocab_size))
        if outputs:
            options = stored.saved.network.head_options if stored.saved else config.head_options
            before = replace(before, outputs=outputs.old_size, head_options=options)
        old_params = {param.name: param for param in family.network(before).params}
        old = stored.weights_for(
            family.transformers_class, [*old_params.values()], keep_head=self._keeps_head, seed=seed
        )
        steps = self._steps(config, params, words, outputs)
        fresh = {
            param.name: param
            for param in params
            if param.name in old.new or not _fits(old_params.get(param.name), steps[param.name], param)
        }
        if outputs and not any(
            each is outputs for name in steps.keys() - fresh.keys() for each, _ in steps[name]
        ):
            # Nothing shows where this head keeps its labels, so none of it can be trusted.
            fresh |= {each.name: each for each in params if _in_own_head(each.name)}
            outputs = None

        def read(name: str) -> Weights:
            if name in fresh:
                return fresh[name].initial_value(seed)
            values = old[name]
            for renumbering, axis in steps[name]:
                values = renumbering.applied(values, axis)
            return np.ascontiguousarray(values, np.float32)

        changes = self._changes(words, outputs)
        return StartingWeights(
            steps, read, [name for name in steps if name in fresh], old.unused, changes=changes
        )

    def _steps(
        self,
        config: NetworkConfig,
        params: Sequence[Param],
        words: _Renumbering | None,
        outputs: _Renumbering | None,
    ) -> dict[str, list[tuple[_Renumbering, int]]]:
        """An axis runs over the labels or the tokens if it grows in a network that has one more of them."""
        steps: dict[str, list[tuple[_Renumbering, int]]] = {param.name: [] for param in params}
        more_words = replace(config, body=replace(config.body, vocab_size=config.body.vocab_size + 1))
        for renumbering, larger in (
            (words, more_words),
            (outputs, replace(config, outputs=config.outputs + 1)),
        ):
            if renumbering:
                shapes = {param.name: param.shape for param in self._family.network(larger).params}
                for param in params:
                    sizes = enumerate(zip(param.shape, shapes.get(param.name, param.shape), strict=True))
                    steps[param.name] += [(renumbering, axis) for axis, (own, more) in sizes if own != more]
        return steps

    def _changes(self, words: _Renumbering | None, outputs: _Renumbering | None) -> dict[str, Any]:
        """Log what changed, and return it for run.json."""
        changes: dict[str, Any] = {}
        if outputs and len(self._labels):
            changes |= {"labels_added": self._added, "labels_removed": self._removed}
            logger.info(
                "The head keeps what it learnt for %s labels. Added: %s. Removed: %s.",
                f"{len(self._labels) - len(self._added):,}",
                listed(self._added, 12) or "none",
                listed(self._removed, 12) or "none",
            )
        sides = {"tokens_added": words, "target_tokens_added": None if len(self._labels) else outputs}
        for name, side in sides.items():
            if side:
                changes[name] = added = int((side.sources == _NEW).sum())
                what = "target vocabulary" if side is outputs else "vocabulary"
                logger.info(
                    "The %s gains %s tokens, and has %s.", what, f"{added:,}", f"{len(side.sources):,}"
                )
        return changes


def _in_own_head(name: str) -> bool:
    return name.startswith("head.") and not name.startswith("head.pooler")


def _fits(old: Param | None, steps: Sequence[tuple[_Renumbering, int]], new: Param) -> bool:
    if old is None or any(old.shape[axis] != each.old_size for each, axis in steps):
        return False
    sizes: Mapping[int, int] = {axis: len(each.sources) for each, axis in steps}
    return tuple(sizes.get(axis, size) for axis, size in enumerate(old.shape)) == new.shape
