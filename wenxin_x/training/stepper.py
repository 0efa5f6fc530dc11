"""The optimiser steps, for every network, back end and number of workers."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from functools import partial
from typing import NamedTuple, SupportsFloat

import numpy as np

from wenxin_x.data.rows import RowSource
from wenxin_x.errors import TrainingError
from wenxin_x.networks import Batch, Network, Ops, Tensor, Weights
from wenxin_x.runtime.backend import Session
from wenxin_x.runtime.memory import memory_advice
from wenxin_x.runtime.team import ALONE, Team
from wenxin_x.training.batches import Work, prepared, share_of_batch
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.schedule import NOISE_STREAM, Schedule
from wenxin_x.training.whole_batch import SharedLogits

_STEPS_AHEAD = 16  # that an asynchronous device is given before its losses are read


class Stepped(NamedTuple):
    step: int
    loss: float  # the mean over the global batch; always finite
    learning_rate: float
    latest: bool  # whether the session and the position are still at this step


def share_of_loss(network: Network, batch: Batch, weight: float, ops: Ops) -> Tensor:
    """Dividing by the whole step's weight makes the parts of a step add up to its true mean."""
    ops.expect(batch)
    return network.batch_loss(ops, batch) * (1 / (weight or 1))


class Stepper:
    def __init__(
        self,
        source: RowSource,
        network: Network,
        schedule: Schedule,
        session: Session,
        *,
        team: Team = ALONE,
        accumulate: int = 1,
        examples_per_row: float = 1.0,
        seed: int = 0,
    ) -> None:
        self._seed = seed
        self.network, self.schedule, self.session, self.team = network, schedule, session, team
        self._source, self._accumulate, self._examples_per_row = source, accumulate, examples_per_row

    def steps(self, position: Position, pauses: Callable[[int], bool]) -> Generator[Stepped, None, None]:
        """Take the steps after `position`, advancing it, and yield each in every worker.

        An asynchronous device runs several steps before they are yielded, but never past the last step
        or one for which `pauses` is true.
        """
        steps, asynchronous = range(position.step + 1, self.schedule.steps + 1), self.session.asynchronous
        unread: list[list[SupportsFloat]] = []
        coming = prepared(self._work, steps, ahead=asynchronous)
        with closing(coming), memory_advice("in a training step", self._ways_to_save_memory()):
            started = time.perf_counter()
            for step, work in zip(steps, coming, strict=True):
                unread.append(self._step(position, work))
                if asynchronous and len(unread) < _STEPS_AHEAD and step != steps[-1] and not pauses(step):
                    continue
                losses = self.team.total([sum(map(float, parts)) for parts in unread])  # waits for the device
                position.seconds += time.perf_counter() - started
                for number, loss in enumerate(losses, step - len(losses) + 1):
                    self._require_finite(number, loss)
                    yield Stepped(number, loss, self.schedule.learning_rate(number), latest=number == step)
                unread, started = [], time.perf_counter()

    def _work(self, step: int) -> Work:
        rows, noise = self.schedule.rows(step), (self._seed, NOISE_STREAM, step)
        most = None if self.session.asynchronous else self.network.tokens_per_pass
        return share_of_batch(self._source, rows, self.network, self.team, self._accumulate, noise, most)

    def _ways_to_save_memory(self) -> str:
        return (
            f"use --accumulate {2 * self._accumulate} or --recompute, which keep the result and may be "
            "added on --resume; or start again with a smaller --batch-size or --max-length"
            + (". With several workers, --shard saves memory too" if self.team.size > 1 else "")
        )

    def _require_finite(self, step: int, loss: float) -> None:
        if not math.isfinite(loss):
            other = ", or with --precision bf16 or fp32" if self.session.loss_scale else ""
            raise TrainingError(
                f"The loss became {loss} at step {step}. What was saved before is intact.\n"
                f"Fix: start a new run with a lower --learning-rate{other}."
            )

    def _losses(self, step: int, work: Work) -> list[Callable[[Ops], Tensor]]:
        """Return, for each part, what gives its share of the step's gradient."""
        if work.whole is None:
            return [partial(share_of_loss, self.network, batch, work.weight) for batch in work.parts]
        later = [
            self.session.rehearse(partial(self._logits, batch), self._dropout(step, part))
            for part, batch in enumerate(work.parts[1:], 1)
        ]
        shared = SharedLogits(self.network, work.whole, work.parts, later, self.team)
        return [partial(shared.share_of_loss, part, work.weight) for part in range(len(work.parts))]

    def _logits(self, batch: Batch, ops: Ops) -> Weights:
        ops.expect(batch)
        return ops.to_numpy(self.network.logits(ops, batch))

    def _dropout(self, step: int, part: int) -> np.random.Generator:
        return self.schedule.dropout(step, part * self.team.size + self.team.rank)

    # A comparison overrides these three, to record what passes through them.

    def _step(self, position: Position, work: Work) -> list[SupportsFloat]:
        step, shares = position.step + 1, []
        for part, (batch, loss) in enumerate(zip(work.parts, self._losses(step, work), strict=True)):
            with self.session.accumulating() if part < len(work.parts) - 1 else nullcontext():
                shares.append(self._backward(step, part, batch, loss))
        self._update(step, self.schedule.learning_rate(step))
        position.step = step
        position.examples += work.rows * self._examples_per_row
        # Where rows are compared, every part of every worker has the whole loss, and one of them reports it.
        return shares if work.whole is None else shares[: self.team.leads]

    def _backward(self, step: int, part: int, batch: Batch, loss: Callable[[Ops], Tensor]) -> SupportsFloat:
        return self.session.backward(loss, self._dropout(step, part))

    def _update(self, step: int, rate: float) -> None:
        self.session.update(rate)
