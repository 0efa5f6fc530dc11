"""A run's settings, and where those come from that the user left out."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import numpy as np

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x._support.suggest import unknown_name
from wenxin_x.architectures.base import ARCHITECTURES, preset_named
from wenxin_x.data.rules import refuse_option
from wenxin_x.data.splits import TaskData
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import family_named
from wenxin_x.families.scoring import available_metrics
from wenxin_x.model_io.preview import described_body
from wenxin_x.runtime.backend import Execution
from wenxin_x.runtime.precision import LossScaling, TrainingPrecision
from wenxin_x.runtime.team import Team
from wenxin_x.training import few_shot

# The share of the peak rate that is left, given the share of the steps after the warm-up that are left.
DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda left: left,
    "cosine": lambda left: (1 - math.cos(math.pi * left)) / 2,
    "constant": lambda left: 1.0,
}
# With one alpha for every rank, the best learning rate hardly depends on the rank.
LORA_ALPHA = 16
_RATE_OF_FEWER_LAYERS = 1e-4


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainSettings:
    """Stored in run.json. A new one needs a default, which is what earlier runs are taken to have had."""

    model: str
    epochs: int
    batch_size: int
    learning_rate: float
    metric: str
    max_steps: int | None = None
    accumulate: int = 1
    warmup: float = 0.1
    weight_decay: float = 0.01
    dropout: float | None = None
    seed: int = 42
    eval_every: int | None = None
    patience: int | None = None
    save_every: int | None = None
    class_weights: Literal["balanced"] | Mapping[str, float] | None = None
    crf: bool = False
    precision: TrainingPrecision = "fp32"  # "auto" is settled before the run starts, and never stored
    loss_scaling: Mapping[str, Any] | None = None  # fields of LossScaling; fp16 scales even without them
    recompute: bool = False
    shard: bool = False
    schedule: str = "linear"
    freeze: str | int | None = None
    label_smoothing: float = 0.0
    vectors: str | None = None
    lora: int | None = None  # the rank
    lora_alpha: float | None = None
    lora_targets: Sequence[str] | None = None
    few_shot: bool = False
    hard_negatives: int | None = None  # for each query, mined with the starting model
    layers: int | None = None  # how many of the pretrained encoder's are kept

    def __post_init__(self) -> None:
        check_whole_numbers(
            self, "epochs", "batch_size", "max_steps", "accumulate", "eval_every", "patience", "save_every"
        )
        check_whole_numbers(self, "seed", "hard_negatives", least=0)
        check_range("learning_rate", self.learning_rate, zero=False)
        check_range("warmup", self.warmup, below=1)
        check_range("weight_decay", self.weight_decay)
        check_range("dropout", self.dropout, below=1)
        check_range("label_smoothing", self.label_smoothing, below=1)
        if self.schedule not in DECAYS:
            raise unknown_name("schedule", self.schedule, DECAYS)
        if self.freeze not in (None, "embeddings", "encoder") and (
            type(self.freeze) is not int or self.freeze < 1
        ):
            raise ConfigError(
                f"freeze is {self.freeze!r}.\nFix: use embeddings, encoder, or a number of layers from 1."
            )
        if self.precision not in get_args(TrainingPrecision):
            raise unknown_name("precision", str(self.precision), get_args(TrainingPrecision))
        if not isinstance(self.few_shot, bool):
            raise ConfigError(
                f"few_shot is {self.few_shot!r}.\nFix: give True. It trains on all the rows given."
            )
        LossScaling.given(self.loss_scaling or {})
        self._check_lora()
        self._check_layers()

    def _check_layers(self) -> None:
        check_whole_numbers(self, "layers")
        if self.layers and preset_named(self.model):
            raise ConfigError(
                f"--layers cuts a pretrained model, and {self.model} trains from scratch.\n"
                "Fix: leave out --layers or --model."
            )
        if self.layers and self.lora:
            raise ConfigError(
                "LoRA's adapter is for the whole of its model, which --layers would cut.\nFix: give only one."
            )

    def _check_lora(self) -> None:
        if isinstance(self.lora, bool):
            raise ConfigError(f"lora is {self.lora}.\nFix: give the rank, such as 8, or leave it out.")
        check_whole_numbers(self, "lora")
        check_range("lora_alpha", self.lora_alpha, zero=False)
        if not self.lora and (self.lora_alpha or self.lora_targets):
            name = "lora_alpha" if self.lora_alpha else "lora_targets"
            raise ConfigError(f"{name} is given without LoRA's rank.\nFix: add --lora 8, or leave it out.")
        refuse_full_training_in_int8(self.precision, self.lora)
        if self.lora and preset_named(self.model):
            raise ConfigError(
                f"LoRA adapts a pretrained model, and {self.model} trains from scratch.\n"
                "Fix: leave out --lora, or give --model a pretrained one."
            )

    def execution(self, team: Team, frozen: Iterable[str] = ()) -> Execution:
        assert self.precision != "auto", "`run_job` has chosen"
        scaled = self.precision == "fp16" or self.loss_scaling is not None
        return Execution(
            precision=self.precision,
            loss_scaling=LossScaling.given(self.loss_scaling or {}) if scaled else None,
            recompute=self.recompute,
            frozen=frozenset(frozen),
            team=team,
            shard=self.shard and team.size > 1,
        )


def _lora_rate(full: float) -> float:
    """LoRA needs about ten times the rate of full fine-tuning, within the range in which it is stable."""
    return min(max(float(f"{10 * full:.3g}"), 3e-4), max(1e-3, full))


def _listed(targets: object) -> list[str]:
    items = targets.split(",") if isinstance(targets, str) else targets
    if not isinstance(items, Collection) or not (
        names := sorted({str(each).strip() for each in items} - {""})
    ):
        raise ConfigError(f"lora_targets is {targets!r}.\nFix: name layers, as in query,value.")
    return names


def refuse_full_training_in_int8(precision: object, lora: object) -> None:
    if precision == "int8" and not lora:
        raise ConfigError(
            "Full training cannot be done in int8: a step changes a weight by far less than a byte can "
            "hold, so only frozen weights can be rounded.\n"
            "Fix: add --lora 8 to adapt a pretrained model, or use --precision auto."
        )


def resolve_settings(
    data: TaskData, given: Mapping[str, Any], own_metrics: Collection[str] = ()
) -> TrainSettings:
    """Fill what the user left out, or as None, from the task's recipe or from a from-scratch model's."""
    train_split, family = data.splits.get("train"), family_named(data.task.family)
    if train_split is None or not (train_split.labelled or train_split.ranked):
        raise ConfigError(
            f"{data.task.name} has no labelled train split here; its splits are {', '.join(data.splits)}.\n"
            "Fix: give --data a labelled file, or a folder that holds a train file."
        )
    defaults = data.task.defaults
    body = described_body(model := given.get("model") or defaults.model)
    recipe = (ARCHITECTURES[body.kind].preset if body else preset_named(model)) or defaults
    values: dict[str, Any] = {
        "model": defaults.model,
        "epochs": recipe.epochs,
        "learning_rate": recipe.learning_rate,
        "batch_size": defaults.batch_size,
        "metric": family.usual_metric(data),
    }
    if given.get("learning_rate") is None and body:
        values["learning_rate"] = ARCHITECTURES[body.kind].learning_rate(body, values["learning_rate"])
    if given.get("layers"):  # the layers that are left have more to learn than in fine-tuning
        values["learning_rate"] = max(values["learning_rate"], _RATE_OF_FEWER_LAYERS)
    if given.get("few_shot"):
        values |= few_shot.recipe(data, given["model"])
    if given.get("lora"):
        values |= {"learning_rate": _lora_rate(values["learning_rate"]), "lora_alpha": LORA_ALPHA}
    for name in (each.name for each in fields(TrainSettings)):
        if (value := given.get(name)) is not None:
            values[name] = value.item() if isinstance(value, np.generic) else value  # run.json must hold it
    if isinstance(layers := values.get("freeze"), str) and layers.isdecimal():
        values["freeze"] = int(layers)
    if "lora_targets" in values:
        values["lora_targets"] = _listed(values["lora_targets"])
    settings = TrainSettings(**values)
    if settings.hard_negatives and "hard_negatives" not in family.options:
        raise refuse_option("hard_negatives", family.name)
    metrics = [
        *available_metrics(data.task, data.labels),
        *own_metrics,
        *["loss"] * family.has_dev_loss(data),
    ]
    if settings.metric not in metrics:
        raise unknown_name("metric", settings.metric, metrics)
    if settings.patience and not data.dev:
        raise ConfigError(
            "Early stopping needs a labelled dev split.\nFix: give --dev, or leave out --patience."
        )
    return settings
