"""A run's resolved settings, and what follows from them: the order of the data and the learning rate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x._support.suggest import unknown_name
from wenxin_x.networks.batch import Indices
from wenxin_x.runtime.backend import Execution
from wenxin_x.runtime.precision import LossScaling, Precision
from wenxin_x.runtime.team import Team


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainSettings:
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
    precision: Precision = "fp32"
    loss_scaling: Mapping[str, Any] | None = None  # fields of LossScaling; fp16 scales even without them
    recompute: bool = False
    shard: bool = False

    def __post_init__(self) -> None:
        check_whole_numbers(
            self, "epochs", "batch_size", "max_steps", "accumulate", "eval_every", "patience", "save_every"
        )
        check_whole_numbers(self, "seed", least=0)
        check_range("learning_rate", self.learning_rate, zero=False)
        check_range("warmup", self.warmup, below=1)
        check_range("weight_decay", self.weight_decay)
        check_range("dropout", self.dropout, below=1)
        if self.precision not in get_args(Precision):
            raise unknown_name("precision", str(self.precision), get_args(Precision))
        LossScaling.given(self.loss_scaling or {})

    def execution(self, team: Team) -> Execution:
        scaled = self.precision == "fp16" or self.loss_scaling is not None
        return Execution(
            precision=self.precision,
            loss_scaling=LossScaling.given(self.loss_scaling or {}) if scaled else None,
            recompute=self.recompute,
            team=team,
            shard=self.shard and team.size > 1,
        )


class Schedule:
    """Everything here is a function of the seed and the step, so a resumed run needs no other state.

    Steps count from 1.
    """

    _ORDER, _DROPOUT = 0, 1  # separate random streams

    def __init__(self, settings: TrainSettings, rows: int) -> None:
        self._settings, self._rows = settings, rows
        self.steps_per_epoch = math.ceil(rows / settings.batch_size)
        self.steps = settings.max_steps or settings.epochs * self.steps_per_epoch
        self._shuffled: tuple[int, Indices] | None = None

    def learning_rate(self, step: int) -> float:
        """Rise linearly to the peak, then fall linearly; no step has the rate zero."""
        rising = int(self._settings.warmup * self.steps)
        share = step / rising if step <= rising else (self.steps - step + 1) / (self.steps - rising)
        return self._settings.learning_rate * share

    def rows(self, step: int) -> Indices:
        """Return the step's rows. An epoch's last batch may be short."""
        epoch, batch = divmod(step - 1, self.steps_per_epoch)
        if self._shuffled is None or self._shuffled[0] != epoch:
            random = np.random.default_rng([self._settings.seed, self._ORDER, epoch])
            self._shuffled = epoch, random.permutation(self._rows)
        size = self._settings.batch_size
        return self._shuffled[1][batch * size : (batch + 1) * size]

    def dropout(self, step: int, part: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self._DROPOUT, step, part])

    def saves(self, step: int) -> bool:
        return bool(self._settings.save_every and step % self._settings.save_every == 0)

    def evaluates(self, step: int) -> bool:
        return step == self.steps or step % (self._settings.eval_every or self.steps_per_epoch) == 0
