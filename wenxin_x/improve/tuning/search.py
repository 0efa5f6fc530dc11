"""Takes a search's trials in turn, within its budget."""

import itertools
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from wenxin_x.data.prepared import PreparedData
from wenxin_x.improve.series import train_trial
from wenxin_x.improve.sweep import Sweep
from wenxin_x.improve.trials import Trial, merit
from wenxin_x.improve.tuning.choices import propose
from wenxin_x.improve.tuning.pruning import CHECKS, at_last_check, curve_point, is_weak, next_finalist
from wenxin_x.improve.tuning.space import Space
from wenxin_x.improve.tuning.verdict import resample
from wenxin_x.improve.tuning.weights import discard_checkpoints, discard_weights
from wenxin_x.training.additions import Callback, Event
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.run_folder import Run, RunFolder
from wenxin_x.training.schedule import Schedule

logger = logging.getLogger("wenxin_x")

_ENDED = ("finished", "pruned", "failed")
_HOPELESS = 5  # failures, with no success before them
_DEATHS = 3  # of the process, at one step of one trial
_FEW_TRIALS = 5
_LENGTH = ("epochs", "max_steps", "batch_size")


@dataclass(frozen=True, slots=True)
class Budget:
    trials: float = math.inf
    seconds: float = math.inf

    @property
    def defers(self) -> bool:
        """Whether trials that pass every check wait, so that only the best of them costs a whole run.

        With few trials that saves nothing, and under a clock there may be no time left for it.
        """
        return self.trials > _FEW_TRIALS and self.seconds == math.inf


class _OutOfTime(BaseException):  # so that the trial is interrupted, and has not failed
    pass


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """Of equal scores, the earliest wins."""
    finished = (trial for trial in trials if trial.state == "finished")
    return max(finished, key=lambda trial: merit(trial.metric, trial.dev), default=None)


@dataclass(frozen=True)
class Search:
    sweep: Sweep
    job: TrainingJob  # the default recipe's
    options: Mapping[str, Any]  # `train`'s keywords
    space: Space
    budget: Budget

    def run(self) -> None:
        self._recover()
        for trial, name in self._turns():
            try:
                self.sweep.take(trial, self._execute, name)
            except _OutOfTime:
                logger.info("The time is up, so trial %d is given up.", trial.number)
                discard_weights(RunFolder(Path(trial.path)))
                break
        self.sweep.require_a_success()

    def _turns(self) -> Iterator[tuple[Trial, str]]:
        trials = self.sweep.trials
        last = f" (of 0 to {self.budget.trials - 1})" if self.budget.trials < math.inf else ""
        for number in itertools.count():
            if number < len(trials) and trials[number].state in _ENDED:
                continue
            self._keep_the_best()
            if number >= self.budget.trials or self.seconds_left() <= 0:
                break
            if number == len(trials) and not self._add_trial():
                break
            yield trials[number], f"Trial {number}{last}"
        while self.seconds_left() > 0 and (finalist := next_finalist(trials)):
            # It starts over, since a checkpoint of every contender would cost disk space and time.
            Path(finalist.path, "metrics.json").unlink(missing_ok=True)
            finalist.finalist = True
            yield finalist, f"Trial {finalist.number} is among the best, and now runs in full"
            self._keep_the_best()

    def seconds_left(self) -> float:
        """The clock stops no search that has no model."""
        best, spent = best_of(self.sweep.trials), sum(trial.seconds for trial in self.sweep.trials)
        return self.budget.seconds - spent if best and Path(best.path, "model").exists() else math.inf

    def _recover(self) -> None:
        trials = self.sweep.trials
        # Nothing has been built on the last failures, whose cause, such as a full disk, may be gone.
        for trial in itertools.takewhile(lambda each: each.state == "failed", reversed(trials)):
            trial.state = "interrupted"
        for trial in (each for each in trials if each.state == "running"):
            trial.died_at.append(step := RunFolder(Path(trial.path)).last_step())
            if trial.died_at.count(step) >= _DEATHS:
                trial.state = "failed"
                trial.error = (
                    f"The process died {_DEATHS} times after step {step}, perhaps for lack of memory."
                )
                logger.warning("Trial %d failed: %s", trial.number, trial.error)
        if (best := best_of(trials)) and not Path(best.path, "run.json").exists():
            best.state = "waiting"  # its folder was removed, and its model is wanted

    def _add_trial(self) -> bool:
        trials = self.sweep.trials
        if len(trials) >= _HOPELESS and all(trial.state == "failed" for trial in trials):
            return False
        if (settings := propose(self.space, trials, self.job.settings.seed)) is None:
            logger.info("Every combination of the settings has been tried.")
            return False
        schedule, usual = self._schedule(settings), self.job.settings
        first_check = math.ceil(schedule.steps * CHECKS[0])
        # `patience` counts evaluations, so more of them would change what it means.
        own_pace = usual.eval_every or usual.patience or settings.get("patience")
        if not own_pace and schedule.steps_per_epoch > schedule.steps / 8:
            settings["eval_every"] = first_check
        path = self.sweep.folder / f"trial-{len(trials)}"
        trials.append(Trial(number=len(trials), path=str(path), settings=settings, recipe=trials[0].recipe))
        return True

    def _schedule(self, settings: Mapping[str, Any]) -> Schedule:
        changes = {name: settings[name] for name in _LENGTH if settings.get(name)}
        return replace(self.job, settings=replace(self.job.settings, **changes)).schedule

    def _execute(self, trial: Trial, resume: bool) -> Run:
        watch = _Watch(self, trial, self._schedule(trial.settings).steps)
        options = {**self.options, **trial.settings, "callbacks": [watch, *self.options["callbacks"]]}
        try:
            run = train_trial(cast(PreparedData, self.job.data), trial, resume, options)
        finally:
            watch.count_time()
        # From the run's own record, since it may have ended just before a kill.
        evaluations = (each for each in run.metrics["evaluations"] if each["step"])
        trial.curve = [watch.point(each["step"], each["metrics"]) for each in evaluations]
        if watch.stops():
            trial.state = "pruned"
            logger.info("Trial %d stops after %.0f%% of its steps.", trial.number, 100 * trial.curve[-1][0])
        return run

    def _keep_the_best(self) -> None:
        trials = self.sweep.trials
        best = best_of(trials)
        if best and best.number and trials[0].state == "finished" and not trials[0].resamples:
            resample(trials[0], self.job)  # while it has weights
            self.sweep.save()
        for trial in (each for each in trials if each.state in _ENDED):
            (discard_checkpoints if trial is best else discard_weights)(RunFolder(Path(trial.path)))


class _Watch(Callback):
    """Stops a trial that is weak, must wait for the others, or is out of time."""

    def __init__(self, search: Search, trial: Trial, steps: int) -> None:
        self._search, self._trial, self._steps, self._since = search, trial, steps, time.monotonic()
        self._deadline = self._since + search.seconds_left()

    def point(self, step: int, scores: Mapping[str, Any]) -> list[float]:
        return curve_point(step / self._steps, self._search.job.settings.metric, scores)

    def stops(self) -> bool:
        trial, search = self._trial, self._search
        if trial.finalist or not trial.number:
            return False
        waits = search.budget.defers and at_last_check(trial.curve)
        return waits or is_weak(trial.curve, search.sweep.trials[: trial.number])

    def count_time(self) -> None:
        now = time.monotonic()
        self._trial.seconds, self._since = round(self._trial.seconds + now - self._since, 3), now

    def on_start(self, event: Event) -> None:
        self._trial.curve = [point for point in self._trial.curve if point[0] <= event.step / self._steps]
        if self.stops():  # the checkpoint is of the very step at which it was stopped
            event.stop()

    def on_step(self, event: Event) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def on_evaluation(self, event: Event) -> None:
        self._trial.curve.append(self.point(event.step, event.metrics))
        self.count_time()
        self._search.sweep.save()
        if self.stops():
            event.stop()
