"""Faster forms of what Paddle runs slowly on a CPU. Each is tested against the plain one."""

from wenxin_x_paddle.cpu.ops import CpuOps
from wenxin_x_paddle.cpu.optimizer import CpuAdamW, squared_norm

__all__ = ["CpuAdamW", "CpuOps", "squared_norm"]
