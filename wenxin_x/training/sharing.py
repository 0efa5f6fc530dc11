"""Advice for a run whose workers would each get too little of the recipe's batch."""

import math

from wenxin_x.training.settings import TrainSettings

# With fewer rows than this, a worker's step is mostly the launch of kernels and the exchange of gradients.
_LEAST_ROWS = {"card": 16, "worker": 8}
_LEAST_STEPS = 100  # a larger batch means fewer steps, and too few of them do not converge


def batch_advice(settings: TrainSettings, rows: int, workers: int, device: str) -> str | None:
    """`rows` counts the train split's. The batch is global, so it does not grow with the workers."""
    size, unit = settings.batch_size, "worker" if device == "cpu" else "card"
    if workers < 2 or size >= workers * _LEAST_ROWS[unit]:
        return None
    found = f"{workers} {unit}s share the default batch of {size}, so each gets {size / workers:.3g} rows."
    factor = workers if settings.max_steps else min(workers, rows * settings.epochs // (size * _LEAST_STEPS))
    if factor < 2:
        return f"{found} There are too few rows for a larger --batch-size, so fewer {unit}s may be as fast."
    # Adam's rate follows the square root of the batch.
    rate = settings.learning_rate * math.sqrt(factor)
    return f"{found} To keep them busy, try --batch-size {size * factor} --learning-rate {rate:.2g}."
