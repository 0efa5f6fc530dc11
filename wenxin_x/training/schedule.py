"""What each step of a run does: its rows, its learning rate, and whether it is evaluated."""

import math

import numpy as np

from wenxin_x.networks import Indices
from wenxin_x.training.settings import DECAYS, TrainSettings

ORDER_STREAM, DROPOUT_STREAM, NOISE_STREAM = 0, 1, 2  # of random numbers


class Schedule:
    """Everything here is a function of the seed and the step, so a resumed run needs no other state.

    Steps count from 1.
    """

    def __init__(self, settings: TrainSettings, rows: int) -> None:
        self._settings, self._rows = settings, rows
        self.steps_per_epoch = math.ceil(rows / settings.batch_size)
        self.steps = settings.max_steps or settings.epochs * self.steps_per_epoch
        self._shuffled: tuple[int, Indices] | None = None

    def learning_rate(self, step: int) -> float:
        """Rise linearly to the peak, then follow the schedule; no step has the rate zero."""
        rising = int(self._settings.warmup * self.steps)
        if step <= rising:
            return self._settings.learning_rate * (step / rising)
        left = (self.steps - step + 1) / (self.steps - rising)
        return self._settings.learning_rate * DECAYS[self._settings.schedule](left)

    def rows(self, step: int) -> Indices:
        """Return the step's rows. An epoch's last batch may be short."""
        epoch, batch = divmod(step - 1, self.steps_per_epoch)
        if self._shuffled is None or self._shuffled[0] != epoch:
            random = np.random.default_rng([self._settings.seed, ORDER_STREAM, epoch])
            self._shuffled = epoch, random.permutation(self._rows)
        size = self._settings.batch_size
        return self._shuffled[1][batch * size : (batch + 1) * size]

    def dropout(self, step: int, part: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, DROPOUT_STREAM, step, part])

    def evaluates(self, step: int) -> bool:
        return step == self.steps or step % (self._settings.eval_every or self.steps_per_epoch) == 0
