"""A run: steps, with evaluation, checkpoints and the best model between them."""

import logging
import time
from dataclasses import replace
from typing import Any

from wenxin_x.data.prepared import PreparedData
from wenxin_x.inference.evaluation import describe_split, evaluate_chunks
from wenxin_x.inference.predictor import CHUNK_EXAMPLES, Decoding, Predictor
from wenxin_x.model_io.folder import read_evaluation, write_model_folder
from wenxin_x.reports.listener import Listener
from wenxin_x.runtime.backend import Session
from wenxin_x.runtime.interrupts import stop_requests
from wenxin_x.runtime.progress import Report, progress_bar
from wenxin_x.runtime.team import ALONE, Team
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import Position, TrainingState, add_checkpoint, finite_weights
from wenxin_x.training.run_folder import Run, RunFolder
from wenxin_x.training.selection import describe_model, dev_split, merit, out_of_patience, summary
from wenxin_x.training.settings import Schedule, TrainSettings
from wenxin_x.training.stepper import Stepper

logger = logging.getLogger("wenxin_x")

SECONDS_BETWEEN_SAVES = 600  # without `save_every`


class Trainer(Stepper):
    """Every worker runs this in step with the others. Only the leader touches `folder`."""

    def __init__(
        self,
        data: PreparedData,
        settings: TrainSettings,
        blueprint: Blueprint,
        session: Session,
        folder: RunFolder,
        *,
        team: Team = ALONE,
        listener: Listener | None = None,
    ) -> None:
        train = data.splits["train"]
        self.schedule = Schedule(settings, train.num_rows)
        super().__init__(
            train,
            blueprint.network,
            self.schedule,
            session,
            team=team,
            accumulate=settings.accumulate,
            examples_per_row=train.num_examples / train.num_rows,  # a long text is several rows
        )
        self.data, self.settings, self.folder, self.listener = data, settings, folder, listener or Listener()
        self.dev_name, self.model = dev_split(data), describe_model(data, blueprint.config)
        self.best = read_evaluation(folder.model) if team.leads and folder.model.exists() else None

    def run(self, position: Position, *, progress: bool) -> Run:
        leads = self.team.leads
        if leads:
            self.folder.keep_steps(position.step)
        if not out_of_patience(position, self.settings):
            with progress_bar(position.step, self.schedule.steps, shown=progress and leads) as report:
                self._train(position, report)
        if position.step < self.schedule.steps:
            patience, metric = self.settings.patience, self.settings.metric
            logger.info("Stopped early: %d evaluations brought no better %s.", patience, metric)
        metrics = self.folder.finish(summary(self.best, position)).metrics if self.best else None
        return Run(self.folder.path, self.team.gather(metrics)[0])

    def _train(self, position: Position, report: Report) -> None:
        evaluates, saves, last_save = self.schedule.evaluates, self.schedule.saves, time.monotonic()
        with stop_requests() as stop:
            for step, loss, rate, latest in self.steps(position, lambda at: evaluates(at) or saves(at)):
                if self.team.leads:
                    self.folder.log_step(step, loss, rate)
                self.listener.stepped(step, loss, rate)
                report(step, loss, position.examples / position.seconds)
                if not latest:
                    continue
                if evaluates(step):
                    self._evaluate(position)
                late = not self.settings.save_every and time.monotonic() - last_save > SECONDS_BETWEEN_SAVES
                # Signals and clocks differ between workers, and all must act alike.
                stopping, overdue = self.team.total([stop.is_set(), late])
                if saves(step) or stopping or overdue:
                    self._save_checkpoint(position)
                    last_save = time.monotonic()
                if stopping:
                    advice = f"To continue, add: --output {self.folder.path} --resume"
                    logger.info("Saved step %d and stopped. %s", step, advice)
                    raise KeyboardInterrupt
                if evaluates(step) and out_of_patience(position, self.settings):
                    return

    def _save_checkpoint(self, position: Position) -> None:
        state = TrainingState.of(self.session, position, self.team)

        def write() -> None:
            assert state, "the leader has one"
            self.folder.sync_steps()
            add_checkpoint(self.folder.checkpoints, state)

        # The others wait: if one left after a stop request, a launcher would end the leader mid-save.
        by_leader(self.team, write)

    def _evaluate(self, position: Position) -> None:
        result: dict[str, Any] = {"step": position.step}
        better = True  # without a dev split, the latest model is the best
        if self.dev_name:
            task, metric = self.data.task, self.settings.metric
            chunks = self.data.splits[self.dev_name].chunks(CHUNK_EXAMPLES)
            name = describe_split(task, self.dev_name)
            dev = evaluate_chunks(self._predictor(), task, chunks, data=name, watch=self.listener.predicted)
            result |= dev.to_json()
            position.evaluations.append({"step": position.step, "metrics": dev.metrics})
            shown = dict.fromkeys([metric, *task.metrics, "loss"])
            scores = ", ".join(f"{key} {dev.metrics[key]:.4f}" for key in shown if key in dev.metrics)
            logger.info("Step %d, on %s: %s", position.step, name, scores)
            better = self.best is None or merit(result, metric) > merit(self.best, metric)
            self.listener.evaluated(position.step, dev.metrics, best=better)

        def keep() -> None:
            if better:
                self._save_model(result)
                self.best = result

        by_leader(self.team, keep)

    def _predictor(self) -> Predictor:
        return Predictor(
            network=self.network,
            head=self.model.network.head,
            session=self.session,
            preprocessor=self.data.preprocessor,
            decoding=Decoding(no_answer=self.model.no_answer),
            team=self.team,
        )

    def _save_model(self, result: dict[str, Any]) -> None:
        weights = finite_weights(self.session, result["step"])
        write_model_folder(self.folder.model, replace(self.model, weights=weights), result)
