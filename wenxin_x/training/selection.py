"""The callback that decides which model a run keeps, and when waiting for a better one is over."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from wenxin_x.training.loop import Loop, LoopCallback

logger = logging.getLogger("wenxin_x")


class Selection(LoopCallback):
    """With no `metric`, or no dev split, the latest model is the best."""

    def __init__(
        self, metric: str | None, patience: int | None = None, best: dict[str, Any] | None = None
    ) -> None:
        self._metric, self._patience, self._best = metric, patience, best or {}

    def _merit(self, evaluation: Mapping[str, Any]) -> float:
        value: float = evaluation["metrics"][self._metric]
        return -value if self._metric == "loss" else value

    def on_start(self, loop: Loop) -> None:
        self._check_patience(loop)

    def _check_patience(self, loop: Loop) -> None:
        if self._patience and (history := [each for each in loop.position.evaluations if each["step"]]):
            since_best = len(history) - 1 - int(np.argmax(list(map(self._merit, history))))
            if since_best >= self._patience and not loop.finishing:
                logger.info(
                    "Stopped early: %d evaluations brought no better %s.", self._patience, self._metric
                )
                loop.stopping = True

    def on_evaluation(self, loop: Loop) -> None:
        compared = self._metric and "metrics" in self._best
        loop.is_best = not compared or self._merit(loop.evaluation) > self._merit(self._best)
        if loop.is_best:
            self._best = loop.evaluation
        self._check_patience(loop)

    def on_end(self, loop: Loop) -> None:
        best, position = self._best, loop.position
        loop.summary["train"] = {"steps": position.step, "examples_per_second": position.speed}
        if "metrics" in best:
            loop.summary = {
                "dev": best["metrics"],
                **loop.summary,
                "best_step": best["step"],
                "data": best["data"],
                "notes": best["notes"],
                "evaluations": position.evaluations,
            } | ({"fitted": best["fitted"]} if "fitted" in best else {})
            if position.evaluations and (first := position.evaluations[0])["step"] == 0:
                loop.summary["before"] = first["metrics"]
                if self._metric and self._merit(first) > self._merit(best):
                    logger.warning(
                        "Warning: the starting model had a better dev %s than any that this run made. Try a "
                        "lower --learning-rate or more data, or use the starting model as it is.",
                        self._metric,
                    )
