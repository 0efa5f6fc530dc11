"""The callback that scores the model during a run."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wenxin_x.data.examples import Example
from wenxin_x.data.splits import Split
from wenxin_x.families.base import Decoding, Prediction
from wenxin_x.inference.evaluation import Evaluation, describe_split, evaluate_chunks
from wenxin_x.inference.predictor import Predictor, chunk_size
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.loop import Loop, LoopCallback

if TYPE_CHECKING:
    from wenxin_x.training.job import TrainingJob

logger = logging.getLogger("wenxin_x")

_RECORDED = ("examples", "metrics", "data", "notes", "dropped")


class Evaluator(LoopCallback):
    """Scores `splits` when the schedule says so and at the end. The first is the one that a run goes by."""

    def __init__(self, job: "TrainingJob", splits: Sequence[Split]) -> None:
        self._job, self.splits, self._done = job, splits, -1

    def pauses_at(self, step: int) -> bool:
        return self._job.schedule.evaluates(step)

    def on_start(self, loop: Loop) -> None:
        if any(each["step"] >= loop.position.step for each in loop.position.evaluations):
            self._done = loop.position.step
        elif self.splits and not loop.position.step and self._job.model.family.scored_before_training:
            # It is only recorded: no model is kept from it, and no other callback hears of it.
            before = self._score(loop, self.splits[0], quietly=True)
            loop.position.evaluations.append(self.record(loop, [before]))

    def on_pause(self, loop: Loop) -> None:
        step = loop.position.step
        if step == self._done or not (self.pauses_at(step) or loop.finishing):
            return
        self._done, loop.evaluation = step, {"step": step}
        if self.splits:
            results = [self._score(loop, split) for split in self.splits]
            # This is stored with the model, which has no use for the long tables.
            loop.evaluation |= {name: getattr(results[0], name) for name in _RECORDED}
            if results[0].fitted:
                loop.evaluation["fitted"] = results[0].fitted
            loop.position.evaluations.append(self.record(loop, results))
        loop.emit("on_evaluation")

    def _score(self, loop: Loop, split: Split, *, quietly: bool = False) -> Evaluation:
        job, own_metrics = self._job, self._job.additions.metrics
        kept: list[tuple[Example, Prediction]] = []

        def watch(example: Example, prediction: Prediction) -> None:
            if own_metrics and loop.team.leads:
                kept.append((example, prediction))
            if not quietly:
                self.notice(loop, split, example, prediction)

        predictor = Predictor(
            network=job.blueprint.network,
            session=loop.session,
            preprocessor=job.data.preprocessor,
            decoding=Decoding(no_answer=job.model.no_answer, max_answer_tokens=job.data.task.answer_tokens),
            team=loop.team,
        )
        name = describe_split(job.data.task, split.name)
        chunks = split.chunks(chunk_size(job.data.labels))
        result = evaluate_chunks(predictor, job.data.task, chunks, data=name, watch=watch, fit=True)
        if own_metrics:
            result.metrics.update(by_leader(loop.team, lambda: job.additions.measure(kept)))
        return result

    def notice(self, loop: Loop, split: Split, example: Example, prediction: Prediction) -> None:
        """Pass one prediction on to the other callbacks."""
        if split is self.splits[0]:
            loop.emit("on_prediction", example, prediction)

    def record(self, loop: Loop, results: Sequence[Evaluation]) -> dict[str, Any]:
        """Log the scores, and return their entry in metrics.json."""
        job, metrics = self._job, results[0].metrics
        shown = dict.fromkeys([job.settings.metric, *job.data.task.metrics, *job.additions.metrics, "loss"])
        scores = ", ".join(f"{key} {metrics[key]:.4f}" for key in shown if key in metrics)
        logger.info("Step %d, on %s: %s", loop.position.step, results[0].data, scores)
        return {"step": loop.position.step, "metrics": metrics}
