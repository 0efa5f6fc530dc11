"""The rule of `LossScaling`, applied on the device so that no step waits for it."""

import torch
from torch import Tensor

from wenxin_x.runtime.precision import LossScale, LossScaling


class DeviceScale:
    def __init__(self, rule: LossScaling, device: str) -> None:
        self._rule, self._device = rule, device
        self.write(LossScale(rule.init_loss_scaling))

    def read(self) -> LossScale:
        """This waits for the device."""
        return LossScale(self._value.item(), int(self._good.item()), int(self._bad.item()))

    def write(self, scale: LossScale) -> None:
        self._value, self._good, self._bad = torch.tensor(scale, dtype=torch.float64, device=self._device)

    @property
    def value(self) -> Tensor:
        return self._value.float()

    def after_step(self, finite: Tensor) -> None:
        rule, value = self._rule, self._value
        good, bad = (self._good + 1) * finite, (self._bad + 1) * ~finite
        rises, falls = good >= rule.incr_every_n_steps, bad >= rule.decr_every_n_nan_or_inf
        larger, smaller = value * rule.incr_ratio, (value * rule.decr_ratio).clamp(min=1)
        value = torch.where(rises & larger.float().isfinite(), larger, value)
        self._value, self._good, self._bad = torch.where(falls, smaller, value), good * ~rises, bad * ~falls
