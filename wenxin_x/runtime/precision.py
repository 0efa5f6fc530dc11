"""Mixed precision, and the loss scale that keeps fp16's small gradients from vanishing."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, TypeAlias

from wenxin_x._support.checks import check_range, check_whole_numbers
from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError

Precision: TypeAlias = Literal["fp32", "bf16", "fp16", "int8"]
TrainingPrecision: TypeAlias = Literal["fp32", "bf16", "fp16", "int8", "auto"]  # what a user may ask for
PredictionPrecision: TypeAlias = Literal["fp32", "bf16", "int8", "auto"]
_LARGEST_FLOAT32 = 3.4028234e38


class LossScale(NamedTuple):
    value: float
    good_steps: int = 0  # in a row, since the value last changed
    bad_steps: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class LossScaling:
    """The rule of Paddle's `update_loss_scaling`, under its names. A step that overflows is skipped."""

    init_loss_scaling: float = 2.0**15
    incr_every_n_steps: int = 1000
    decr_every_n_nan_or_inf: int = 1
    incr_ratio: float = 2.0
    decr_ratio: float = 0.5

    def __post_init__(self) -> None:
        check_whole_numbers(self, "incr_every_n_steps", "decr_every_n_nan_or_inf")
        check_range("init_loss_scaling", self.init_loss_scaling, zero=False, below=_LARGEST_FLOAT32)
        check_range("decr_ratio", self.decr_ratio, zero=False, below=1)
        check_range("incr_ratio", self.incr_ratio)
        if self.incr_ratio < 1:
            raise ConfigError(f"incr_ratio is {self.incr_ratio!r}.\nFix: use a number from 1.")

    @classmethod
    def given(cls, settings: Mapping[str, Any]) -> "LossScaling":
        names = [field.name for field in fields(cls)]
        for name in settings:
            if name not in names:
                raise unknown_name("loss-scaling setting", name, names)
        return cls(**settings)

    def after_step(self, scale: LossScale, *, overflowed: bool) -> LossScale:
        if overflowed:
            if scale.bad_steps + 1 < self.decr_every_n_nan_or_inf:
                return LossScale(scale.value, bad_steps=scale.bad_steps + 1)
            return LossScale(max(scale.value * self.decr_ratio, 1.0))
        if scale.good_steps + 1 < self.incr_every_n_steps:
            return LossScale(scale.value, good_steps=scale.good_steps + 1)
        larger = scale.value * self.incr_ratio
        return LossScale(larger if larger < _LARGEST_FLOAT32 else scale.value)
