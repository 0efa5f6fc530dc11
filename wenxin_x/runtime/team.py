"""The workers that share one job. A lone process is a team of one."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from wenxin_x.networks import Indices, Tensor, Weights


class Team:
    """Every worker must make the same calls in the same order. A back end overrides them with its own."""

    rank = 0
    size = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one worker that writes files and shows progress."""
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Return each worker's value, by rank. Values travel as JSON."""
        return [value]

    def total(self, values: Sequence[float]) -> list[float]:
        """Add up the workers' values, place by place."""
        return list(values)

    def gather_tensors(self, tensor: Tensor) -> Sequence[Tensor]:
        """Return each worker's tensor, by rank. All have one shape, and stay on the device."""
        return [tensor]

    def any(self, flag: bool) -> bool:
        """Signals and clocks differ between workers; this lets all act alike."""
        return self.total([flag])[0] > 0

    def apart(self) -> AbstractContextManager[object]:
        """Surrounds work that may take one worker much longer than another. It makes no call to the team."""
        return nullcontext()

    def broadcast(self, array: Weights) -> Weights:
        """Return the leader's array. The others give one of the same shape."""
        return array


ALONE = Team()


def launched_workers() -> int:
    """Return how many workers a launcher started for this job; 1 if this process is not one of them."""
    return int(os.environ.get("PADDLE_TRAINERS_NUM") or 1)


def launched_rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID") or 0) if launched_workers() > 1 else 0


def deal(costs: Indices, hands: int) -> list[Indices]:
    """Split the places of `costs` into hands of nearly equal total cost. Spare hands are empty."""
    owners, loads = np.empty(len(costs), np.int64), np.zeros(hands, np.int64)
    for place in np.argsort(-costs, kind="stable"):
        owners[place] = lightest = loads.argmin()
        loads[lightest] += max(costs[place], 1)
    return [np.flatnonzero(owners == hand) for hand in range(hands)]
