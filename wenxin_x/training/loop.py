"""The one training loop. It takes steps; all that happens between them is a callback's work."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from wenxin_x.data.examples import Example
from wenxin_x.families.base import Prediction
from wenxin_x.runtime.interrupts import stop_requests
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.stepper import Stepped, Stepper


class LoopCallback:
    """Every worker calls these in the same order. A user's `Callback` is served by one of them."""

    def pauses_at(self, step: int) -> bool:
        """Whether `on_pause` must follow this step, even on a device that runs ahead."""
        return False

    def on_start(self, loop: "Loop") -> None: ...

    def on_step(self, loop: "Loop") -> None:
        """For every step. A GPU may already be some steps further."""

    def on_pause(self, loop: "Loop") -> None:
        """The weights are those of `loop.position`, so they can be evaluated."""

    def on_save(self, loop: "Loop") -> None:
        """Follows `on_pause`, and knows whether the run is `interrupted`."""

    def on_prediction(self, example: Example, prediction: Prediction) -> None: ...

    def on_evaluation(self, loop: "Loop") -> None: ...

    def on_end(self, loop: "Loop") -> None: ...

    def close(self) -> None:
        """Called however the run ends."""


class Loop:
    def __init__(self, stepper: Stepper, position: Position, callbacks: Sequence[LoopCallback]) -> None:
        self.stepper, self.position, self.callbacks = stepper, position, callbacks
        self.session, self.schedule, self.team = stepper.session, stepper.schedule, stepper.team
        self.stepped = Stepped(position.step, math.nan, math.nan, latest=True)  # until the first is taken
        self.stopping = False  # a callback sets it, in every worker alike, to end the run early
        self.interrupted = False
        self.evaluation: dict[str, Any] = {}  # the latest: its step and, with a dev split, its scores
        self.is_best = False  # whether that one's model is to be kept
        self.summary: dict[str, Any] = {}  # becomes metrics.json

    @property
    def finishing(self) -> bool:
        return self.stopping or self.position.step >= self.schedule.steps

    def emit(self, moment: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, moment)(*arguments or [self])

    def run(self) -> dict[str, Any]:
        with ExitStack() as held:
            for callback in self.callbacks:
                held.callback(callback.close)
            self.emit("on_start")
            if self.finishing:
                self.emit("on_pause")
            else:
                self._train()
            self.emit("on_end")
        return self.summary

    def _train(self) -> None:
        def pauses(step: int) -> bool:
            return any(callback.pauses_at(step) for callback in self.callbacks)

        with stop_requests() as signal, closing(self.stepper.steps(self.position, pauses)) as steps:
            for self.stepped in steps:
                self.emit("on_step")
                if not self.stepped.latest:
                    continue
                self.emit("on_pause")
                self.interrupted = self.team.any(signal.is_set()) and not self.finishing
                self.emit("on_save")
                if self.interrupted:
                    raise KeyboardInterrupt
                if self.stopping:
                    return
