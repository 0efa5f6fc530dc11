"""What can be said of a search's winner: whether its gain stands out from the noise, and its test scores."""

import math
import statistics
from typing import Any, cast

from wenxin_x.data.batching import Batching, Splits
from wenxin_x.data.prepared import PreparedData
from wenxin_x.improve.trials import Trial
from wenxin_x.inference.against import LEVEL, resampled
from wenxin_x.inference.loading import load
from wenxin_x.inference.model import Model
from wenxin_x.reports.reporter import only_warning
from wenxin_x.training.job import TrainingJob

_RESAMPLES_KEPT = 500  # they give the standard error to within about 3%


def _opened(trial: Trial, job: TrainingJob) -> tuple[Model, Splits]:
    model = load(trial.path, backend=job.options.backend, device=job.options.device)
    return model, Splits(cast(PreparedData, job.data), Batching())


def resample(trial: Trial, job: TrainingJob) -> None:
    """Record its scores on bootstrap resamples of dev. Every trial gets the same ones, so they pair up."""
    assert job.data.dev, "a search has one"
    with only_warning("the noise of the dev split was not measured"):
        model, data = _opened(trial, job)
        scored = model._scored(model._labelled(data, None, job.data.dev.name, {}), {}, {}, tally=True)
        assert scored.tally, "it was asked for"
        scores = resampled(scored.tally, scored.evaluation.examples)
        # The loss and a user's own metrics cannot be resampled, and the task's main one stands in for them.
        name = next(each for each in (job.settings.metric, *trial.dev) if each in scores)
        trial.resamples = {name: [round(float(each), 6) for each in scores[name][:_RESAMPLES_KEPT]]}


def score_test(trial: Trial, job: TrainingJob) -> None:
    for name, split in job.data.splits.items():
        if name.startswith("test") and (split.labelled or split.ranked) and not trial.test:
            with only_warning(f"the {name} split was not scored"):
                model, data = _opened(trial, job)
                trial.test = {**model.evaluate(data, split=name).metrics}


def gain(best: Trial, default: Trial, rivals: int, examples: int) -> dict[str, Any] | None:
    """Return the winner's lead on dev, and the largest that chance would give the best of `rivals` trials."""
    name = next((each for each in best.resamples if each in default.resamples), None)
    if name is None:
        return None
    difference = cast(float, best.dev[name]) - cast(float, default.dev[name])
    pairs = zip(best.resamples[name], default.resamples[name], strict=True)
    # The second term makes it the variance if there were no gain; for accuracy, that of McNemar's test.
    variance = statistics.pvariance([ours - theirs for ours, theirs in pairs]) + difference**2 / examples
    # Each rival had its chance of a lucky score, so they share the risk (Bonferroni).
    noise = statistics.NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / rivals) * math.sqrt(variance)
    return {"metric": name, "difference": difference, "noise": noise, "within_noise": difference <= noise}
