"""The weights and the optimiser's state of a model that the original toolkit or Senta trained."""

import logging
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wenxin_x._support.checksums import CHECKSUMS
from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.architectures.bert.foreign import LAYER_NAMES
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.foreign import foreign_name
from wenxin_x.model_io.stored import StartingWeights, summarise
from wenxin_x.model_io.weights._wenxin import hugging_face_name
from wenxin_x.model_io.weights.paddle_saves import PaddleSave, is_paddle_save, open_paddle_save
from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import AdamW, OptimizerState
from wenxin_x.wenxin.design import AS_ORIGINAL, DESIGN_FILE, Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.original_names import (
    ORIGINALS,
    Original,
    Source,
    counted_from_zero,
    original_of,
    source_of,
)
from wenxin_x.wenxin.original_program import check_program
from wenxin_x.wenxin.registry import find

logger = logging.getLogger("wenxin_x")

_STEP = re.compile(r"_step_(\d+)")


def _located(saved: Mapping[str, str], original: Original | None, field: str, name: str) -> Source | None:
    source = original and source_of(original, name.replace(f"head.fields.{field}.", "head."))
    found = [saved[each] for each in source.names if each in saved] if source else []
    return source._replace(names=(found[0],)) if source and found else None


class OriginalWeights:
    """A save's tensors under our names, as one type of model has them."""

    def __init__(self, save: PaddleSave, original: Original | None, field: str = "") -> None:
        self.save, self.original = save, original or Original("label", {})
        self._field = field
        self._saved = counted_from_zero(save.weights)
        self.ernie = {name: saved for saved in save.weights if (name := hugging_face_name(saved))}

    def find(self, name: str) -> Source | None:
        """Return the source of one of our weights, with the one name that the save has for it."""
        if source := _located(self._saved, self.original, self._field, name):
            return source
        foreign = foreign_name(name, LAYER_NAMES["ernie"])
        return Source((self.ernie[foreign.name],)) if foreign and foreign.name in self.ernie else None

    def read(self, name: str, slot: str | None = None) -> Weights:
        """Return one of our weights, or what the optimiser kept of it."""
        source = self.find(name)
        assert source is not None, "only what was found is read"
        saved = (slot and self.save.slot(source.names[0], slot)) or source.names[0]
        values = self.save.read(saved)
        if values.dtype.kind != "f" or not np.isfinite(values).all():
            raise ConfigError(
                f"{self.save.path}: {saved} holds values that are not finite floats.\n"
                "Fix: restore the model from a copy, or use an earlier step."
            )
        try:
            return np.ascontiguousarray(source.convert(values))
        except (ValueError, TypeError, IndexError):
            raise ConfigError(
                f"{self.save.path}: {saved} has the shape {values.shape}, which this layer never has.\n"
                "Fix: use the model type that it was trained with."
            ) from None

    def is_idle(self, saved: str, *, pooled: bool = False) -> bool:
        """Whether the original saves this weight although the model's answers do not depend on it."""
        idle = [self._saved.get(name) for name in self.original.idle]
        return saved in idle or (not pooled and str(hugging_face_name(saved)).startswith("pooler."))


class Match:
    """Which of a network's weights a save supplies. Making one reads and checks each of them."""

    def __init__(self, save: PaddleSave, model: WenxinNetwork) -> None:
        self.save, self._params, self._design = save, model.params, model.design
        self._stored = OriginalWeights(save, original_of(type(model)), model.design.heads[0].field)
        self._taken: dict[str, str] = {}  # the saved name, by ours
        self._faults: dict[str, str] = {}  # why a weight is not taken
        for param in model.params:
            if not (source := self._stored.find(param.name)):
                self._faults[param.name] = f"it has nothing for {param.name}"
            elif (shape := self._stored.read(param.name).shape) != param.shape:
                self._faults[param.name] = f"{source.names[0]} has the shape {shape}, not {param.shape}"
            else:
                self._taken[param.name] = source.names[0]
        self.new = list(self._faults)
        self.unused = [name for name in save.weights if name not in self._taken.values()]

    @cached_property
    def dropped(self) -> list[str]:
        """The unused weights that the saved model computed with."""
        head = self._design.heads[0]
        pooled = not (head.by_token or head.writes_text)
        return [name for name in self.unused if not self._stored.is_idle(name, pooled=pooled)]

    @property
    def fine_tuned(self) -> bool:
        """A folder of pretrained weights has no head, no program and no model.meta that names a type."""
        found = filter(None, (self._stored.find(param.name) for param in self._params))
        own = any(not hugging_face_name(source.names[0]) for source in found)
        return bool(own or self.save.program or self.save.meta.get("net_type"))

    def require(self, *, head: bool) -> None:
        """Refuse the save of another model. Without `head`, a head's whole layers may be new or left out."""
        halves = {name.rpartition(".")[0] for name in self._taken}
        needed = [
            fault
            for name, fault in self._faults.items()
            if head or not name.startswith("head.") or name.rpartition(".")[0] in halves
        ]
        # An ERNIE that has more blocks or tables than the config's would compute something else.
        extra = [name for name in self.dropped if hugging_face_name(name)] if self.fine_tuned else []
        said = ORIGINALS.get(str(self.save.meta.get("net_type")))
        if head:
            extra += filter(self._is_layer, self.dropped)
            needed += (
                ["it predicts another kind of label"]
                if said and said.head != self._design.heads[0].kind
                else []
            )
        if causes := needed or [f"the model has no place for {name}" for name in dict.fromkeys(extra)]:
            more = f", and {len(causes) - 3} more" if len(causes) > 3 else ""
            kind = f" Its model.meta says {kind}." if (kind := self.save.meta.get("net_type")) else ""
            listed = "; ".join(causes[:3]) + more
            raise ConfigError(
                f"{self.save.path} does not fit this {self._design.type}: {listed}.{kind}\n"
                "Fix: use the model section that it was trained with, and check that it was copied whole."
            )

    def _is_layer(self, name: str) -> bool:
        """A program may also hold constants, such as positions or a mask's scale."""
        values = self.save.read(name)
        return values.dtype.kind == "f" and values.ndim > 1

    def weights(self, seed: int = 0) -> StartingWeights:
        fresh = StartingWeights.from_seed(self._params, seed)

        def read(name: str) -> Weights:
            return self._stored.read(name) if name in self._taken else fresh[name]

        return StartingWeights(fresh, read, self.new, self.unused)

    def without_moments(self) -> list[str]:
        slots = ("moment1", "moment2", "beta2_pow_acc")
        return [
            name
            for name, saved in self._taken.items()
            if not all(self.save.slot(saved, each) for each in slots)
        ]

    def optimizer_state(self) -> OptimizerState | None:
        """Adam's moments start at 0 for the weights that have none."""
        lacking = self.without_moments()
        kept = [param for param in self._params if param.name not in lacking]
        if not kept:
            return None
        power = self.save.read(str(self.save.slot(self._taken[kept[0].name], "beta2_pow_acc")))
        means, variances = self._moments(kept, "moment1", np.asarray), self._moments(kept, "moment2", np.abs)
        return OptimizerState(_updates(float(power.ravel()[0])), means, variances)

    def _moments(
        self, kept: Sequence[Param], slot: str, sign: Callable[[Weights], Weights]
    ) -> Mapping[str, Weights]:
        for param in kept:
            if self._stored.read(param.name, slot).shape != param.shape:
                raise ConfigError(
                    f"{self.save.path}: the optimiser's state for {self._taken[param.name]} has another "
                    "shape than the weight.\nFix: take only the weights, with load_parameters."
                )
        shapes, known = {each.name: each.shape for each in self._params}, {each.name for each in kept}
        return LazyTensors(
            shapes,
            lambda name: (
                sign(self._stored.read(name, slot)) if name in known else np.zeros(shapes[name], np.float32)
            ),
        )


def _updates(power: float) -> int:
    """Paddle stores beta2 to the power of the next update. Once that underflows, the count has no effect."""
    bounded = min(power, 1.0) if power > 1e-38 else 1e-38
    return max(round(math.log(bounded) / math.log(np.float32(AdamW().beta2))) - 1, 0)


def saved_step(save: PaddleSave, updates: int) -> int | None:
    """Only the folder's name says. The last is one past its batches, and a batch made one update or two."""
    path = save.path.resolve()
    if not (named := _STEP.search(path.name) or (path.is_file() and _STEP.search(path.parent.name))):
        return None
    number = int(named[1])
    closing = updates != number and number > 0 and updates in (number - 1, 2 * (number - 1))
    return number - closing


def as_original(design: Design) -> Design:
    """Return the design that computes as the original did, where a model trained here would not."""
    original, ernie = original_of(find(WenxinNetwork.kind, design.type)), design.ernie
    if ernie and original and not original.reads_positions:
        ernie = replace(ernie, first_position=0)
    if ernie == design.ernie and design.heads[0].kind != "crf":  # that one has another GRU
        return design
    return replace(design, ernie=ernie, settings=design.settings | {AS_ORIGINAL: True})


def is_own(path: Path) -> bool:
    """Our step folders have the original's names, and some of its files."""
    return (path / DESIGN_FILE).is_file() or all(
        (path / name).is_file() for name in (CHECKSUMS, "model.meta")
    )


def matched(save: PaddleSave, model: WenxinNetwork, *, whole: bool) -> Match:
    """Refuse a save that does not fit, and name what differs. Unless `whole`, a head may start anew."""
    match, design = Match(save, model), model.design
    match.require(head=whole)
    check_program(save, design)
    if not match.fine_tuned:
        return match
    if match.dropped or match.new:
        message = (
            f"{save.path} is not loaded whole. Left out: {', '.join(match.dropped) or 'nothing'}. "
            f"Starting anew: {summarise(match.new) or 'nothing'}."
        )
        warnings.warn(message, WenxinXWarning, stacklevel=2)
    if not design.ernie:
        logger.info(
            "The original pooled over a batch's padding; results here are its results for single rows."
        )
    elif as_original(design).ernie != design.ernie:
        message = (
            f"{save.path}: the original took id 0, which is ERNIE-M's [CLS], for padding. That is not "
            "repeated here, so results differ from its own. Evaluate the model, or train it further."
        )
        warnings.warn(message, WenxinXWarning, stacklevel=2)
    return match


def with_saved_head(weights: StartingWeights, path: Path, model: WenxinNetwork) -> StartingWeights:
    """The original takes every weight of `pre_train_model` whose name it has, and not only ERNIE's."""
    kind = original_of(type(model)), model.design.heads[0].field
    # The names alone show whether it is worth opening the files again.
    named = any(_located(counted_from_zero(weights.unused), *kind, name) for name in weights.new)
    if path.suffix in (".bin", ".safetensors") or not (is_paddle_save(path) and named):
        return weights
    stored = OriginalWeights(open_paddle_save(path), *kind)
    shapes, taken = {param.name: param.shape for param in model.params}, {}
    for name in weights.new:
        source = stored.find(name)
        if source and source.names[0] in weights.unused and stored.read(name).shape == shapes[name]:
            taken[name] = source.names[0]
    return StartingWeights(
        weights,
        lambda name: stored.read(name) if name in taken else weights[name],
        [name for name in weights.new if name not in taken],
        [name for name in weights.unused if name not in taken.values()],
    )
