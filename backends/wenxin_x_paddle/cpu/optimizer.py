"""Paddle's AdamW, with its state, taking each step in one fused pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from wenxin_x.runtime.kernels import adamw
from wenxin_x_paddle.cpu.tensors import view


def squared_norm(gradients: Sequence[paddle.Tensor]) -> float:
    return adamw.squared_norm(map(view, gradients))


class CpuAdamW(paddle.optimizer.AdamW):  # type: ignore[misc]
    """Multiplies each gradient by `gradient_scale` as it steps, so that clipping copies nothing."""

    overrides = "_append_optimize_op"
    gradient_scale = 1.0

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> None:
        param, gradient = param_and_grad
        means, variances, power1, power2 = (
            view(self._get_accumulator(kind, param))
            for kind in ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
        )
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(param.name)
        adamw.adamw_step(
            view(param),
            view(gradient),
            means,
            variances,
            rate=self.get_lr() * getattr(param, "optimize_attr", {}).get("learning_rate", 1),
            betas=(self._beta1, self._beta2),
            beta_powers=(power1.item(), power2.item()),
            epsilon=self._epsilon,
            decay=self._weight_decay if decays else 0,
            gradient_scale=self.gradient_scale,
        )
        power1 *= np.float32(self._beta1)
        power2 *= np.float32(self._beta2)
