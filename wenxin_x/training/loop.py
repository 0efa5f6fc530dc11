"""The one training loop, for every task and back end."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, SupportsFloat

import numpy as np

from wenxin_x.backend import AdamW, Backend, Session
from wenxin_x.data.prepared import PreparedData
from wenxin_x.errors import TrainingError
from wenxin_x.inference.evaluation import describe_split, evaluate_chunks
from wenxin_x.inference.predictor import CHUNK_EXAMPLES, Decoding, Predictor
from wenxin_x.models.folder import SavedModel, read_evaluation, write_model_folder
from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.primitives import Tensor
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import Position, newest_checkpoint, save_checkpoint
from wenxin_x.training.interrupts import stop_requests
from wenxin_x.training.progress import progress_bar
from wenxin_x.training.run_folder import Run, RunFolder
from wenxin_x.training.settings import Schedule, Settings

logger = logging.getLogger("wenxin_x")


def dev_split(data: PreparedData) -> str | None:
    """Return the name of the split that picks the best model."""
    return next(
        (
            name
            for name, split in data.splits.items()
            if name.startswith("dev") and (split.labelled or split.ranked)
        ),
        None,
    )


def share_of_loss(network: Network, batch: Batch, weight: float, ops: Ops) -> Tensor:
    """Dividing by the whole step's weight makes the parts of a step add up to its true mean."""
    logits = ops.observe("logits", network.logits(ops, batch))
    return network.loss(ops, logits, batch) * (1 / (weight or 1))


class Trainer:
    def __init__(
        self,
        data: PreparedData,
        settings: Settings,
        blueprint: Blueprint,
        session: Session,
        folder: RunFolder,
    ) -> None:
        self.data, self.settings, self.session, self.folder = data, settings, session, folder
        self.network, self.train_split, self.dev_name = (
            blueprint.network,
            data.splits["train"],
            dev_split(data),
        )
        self.schedule = Schedule(settings, self.train_split.num_rows)
        self.model = SavedModel(
            network=blueprint.config,
            task=data.task,
            preprocessor=data.preprocessor,
            weights={},
            paired=self.train_split.examples(0, 1)[0].text_pair is not None,
            no_answer=blueprint.config.head == "span" and self._has_unanswerable_questions(),
            data_key=data.entry.key,
        )
        self.best = read_evaluation(folder.model) if folder.model.exists() else None

    def run(self, position: Position, *, progress: bool) -> Run:
        self.folder.keep_steps(position.step)
        save_every, steps = self.settings.save_every, self.schedule.steps
        with stop_requests() as stop, progress_bar(position.step, steps, shown=progress) as report:
            while position.step < steps and not self._out_of_patience(position):
                loss = self._step(position)
                report(position.step, loss, position.examples / position.seconds)
                if self.schedule.evaluates(position.step):
                    self._evaluate(position)
                stopping = stop.is_set()
                if stopping or (save_every and position.step % save_every == 0):
                    save_checkpoint(self.folder.checkpoints, position, self.session)
                if stopping:
                    logger.info(
                        "Saved step %d and stopped. To continue, add: --output %s --resume",
                        position.step,
                        self.folder.path,
                    )
                    raise KeyboardInterrupt
        if position.step < steps:
            logger.info(
                "Stopped early: %d evaluations brought no better %s.",
                self.settings.patience,
                self.settings.metric,
            )
        return self.folder.finish(self._summary(position))

    def _step(self, position: Position) -> float:
        started, step = time.perf_counter(), position.step + 1
        rows = self.schedule.rows(step)
        parts = np.array_split(rows, min(self.settings.accumulate, len(rows)))
        batches = [Batch(self.train_split.take(part)) for part in parts]
        weight = sum(map(self.network.loss_weight, batches))
        shares = [
            self._backward(step, part, batch, partial(share_of_loss, self.network, batch, weight))
            for part, batch in enumerate(batches)
        ]
        loss, rate = sum(map(float, shares)), self.schedule.learning_rate(step)  # waits for the device
        if not math.isfinite(loss):
            raise TrainingError(
                f"The loss became {loss} at step {step}. What {self.folder.path} saved before is intact.\n"
                f"Fix: start a new run with a --learning-rate below {self.settings.learning_rate:g}."
            )
        self._update(step, rate)
        self.folder.log_step(step, loss, rate)
        position.step = step
        # A long text is several rows, and each counts as its share of an example.
        position.examples += len(rows) * self.train_split.num_examples / self.train_split.num_rows
        position.seconds += time.perf_counter() - started
        return loss

    # A comparison overrides the step and the next three methods, to record what passes through them.

    def _backward(self, step: int, part: int, batch: Batch, loss: Callable[[Ops], Tensor]) -> SupportsFloat:
        return self.session.backward(loss, self.schedule.dropout(step, part))

    def _update(self, step: int, rate: float) -> None:
        self.session.update(rate)

    def _predictor(self) -> Predictor:
        return Predictor(
            network=self.network,
            head=self.model.network.head,
            session=self.session,
            preprocessor=self.data.preprocessor,
            decoding=Decoding(no_answer=self.model.no_answer),
        )

    def _evaluate(self, position: Position) -> None:
        result: dict[str, Any] = {"step": position.step}
        if self.dev_name:
            chunks = self.data.splits[self.dev_name].chunks(CHUNK_EXAMPLES)
            name = describe_split(self.data.task, self.dev_name)
            result |= evaluate_chunks(self._predictor(), self.data.task, chunks, data=name).to_json()
            position.evaluations.append({"step": position.step, "metrics": result["metrics"]})
            shown = dict.fromkeys([self.settings.metric, *self.data.task.metrics, "loss"])
            scores = ", ".join(
                f"{key} {result['metrics'][key]:.4f}" for key in shown if key in result["metrics"]
            )
            logger.info("Step %d, on %s: %s", position.step, name, scores)
        if self.best is None or not self.dev_name or self._merit(result) > self._merit(self.best):
            write_model_folder(self.folder.model, replace(self.model, weights=self.session.weights()), result)
            self.best = result

    def _merit(self, evaluation: dict[str, Any]) -> float:
        value: float = evaluation["metrics"][self.settings.metric]
        return -value if self.settings.metric == "loss" else value

    def _out_of_patience(self, position: Position) -> bool:
        if self.settings.patience is None or not position.evaluations:
            return False
        best = int(np.argmax([self._merit(evaluation) for evaluation in position.evaluations]))
        return len(position.evaluations) - 1 - best >= self.settings.patience

    def _summary(self, position: Position) -> dict[str, Any]:
        assert self.best is not None, "the last step always evaluates"
        speed = {"steps": position.step, "examples_per_second": position.examples / position.seconds}
        if not self.dev_name:
            return {"train": speed}
        return {
            "dev": self.best["metrics"],
            "train": speed,
            "best_step": self.best["step"],
            "data": self.best["data"],
            "notes": self.best["notes"],
            "evaluations": position.evaluations,
        }

    def _has_unanswerable_questions(self) -> bool:
        chunks = self.train_split.chunks(CHUNK_EXAMPLES)
        return any(example.target == () for chunk in chunks for example in chunk.examples)


def start_session(
    blueprint: Blueprint, backend: Backend, settings: Settings, folder: RunFolder | None
) -> tuple[Session, Position]:
    """Start from the newest checkpoint of `folder`, if it has one."""
    restored = newest_checkpoint(folder.checkpoints) if folder else None
    if folder:
        logger.info(
            f"Resuming from step {restored.position.step}." if restored else "No checkpoint; starting again."
        )
    session = backend.session(blueprint.network.params, restored.weights if restored else blueprint.weights)
    session.start_training(
        AdamW(weight_decay=settings.weight_decay), restored.optimizer if restored else None
    )
    return session, restored.position if restored else Position()
