"""`wenxin_x.tune`: checks everything, and only then writes the search's folder."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wenxin_x._support.checks import check_range
from wenxin_x.data.arguments import check_count
from wenxin_x.errors import ConfigError
from wenxin_x.improve.series import checked_folder, folder_for, recipe_of, run_options, said_once
from wenxin_x.improve.sweep import open_sweep, read_trials
from wenxin_x.improve.trials import Trial
from wenxin_x.improve.tuning.choices import require_optuna
from wenxin_x.improve.tuning.search import Budget, Search, best_of
from wenxin_x.improve.tuning.space import Space, check_space, described, own_space, usual_space
from wenxin_x.improve.tuning.verdict import gain, resample, score_test
from wenxin_x.running.api import plan_job
from wenxin_x.training.job import TrainingJob

_USUAL_TRIALS = 12


def tune(
    data: Any = None,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    space: Mapping[str, Any] | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Search for the settings with the best dev score. `data` and `options` are as in `train`.

    It ends after `trials` or `minutes`, whichever comes first; with neither, after 12 trials. `space` maps
    each setting to a tuple (low, high) or a list of choices. Returns `best`, `trials`, `gain` and `test`.
    Adding `best["settings"]` to the same options makes `train` repeat the winner.
    """
    budget, own = _budget(trials, minutes), own_space(space) if space else None
    given = checked_folder(output, resume=resume)
    require_optuna()
    with said_once():
        job = plan_job(data, **options)
        if not job.data.dev:
            raise ConfigError(
                "Trials are compared on a labelled dev split, and this data has none.\n"
                "Fix: give --dev, or hold one out with --dev-fraction 0.2."
            )
        searched, shared = own or usual_space(job, options), run_options(job, options)
        check_space(searched, job, shared)
        callbacks = shared.get("callbacks") or ()
        shared["callbacks"] = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        folder = folder_for(given, job)
        planned = _planned(folder, job, searched, resume=resume)
        with open_sweep(folder, planned, resume=resume, kind="search") as sweep:
            Search(sweep, job, shared, searched, budget).run()
            best, default = best_of(sweep.trials), sweep.trials[0]
            assert best, "pruned trials are taken up again until one finishes"
            if default.resamples and not best.resamples:
                resample(best, job)
            score_test(best, job)
            sweep.ended = True
            sweep.save()
    rivals = sum(trial.state in ("finished", "pruned") for trial in sweep.trials[1:])
    return {
        "path": str(folder),
        "metric": job.settings.metric,
        "space": described(searched),
        "best": {"number": best.number, "settings": best.settings, "metrics": best.dev, "path": best.path},
        "gain": gain(best, default, rivals, job.data.dev.num_examples) if best.number else None,
        "test": best.test or None,
        "trials": [trial.to_json() for trial in sweep.trials],
    }


def _budget(trials: int | None, minutes: float | None) -> Budget:
    if trials is not None:
        check_count("trials", trials)
    check_range("minutes", minutes, zero=False)
    if minutes is None:
        return Budget(int(trials or _USUAL_TRIALS))
    return Budget(int(trials) if trials else math.inf, 60 * minutes)


def _planned(folder: Path, job: TrainingJob, space: Space, *, resume: bool) -> list[Trial]:
    """The first trial is the recipe as it stands. The sweep refuses earlier trials of another `recipe`."""
    usual = {name: getattr(job.settings, name) for name in space}
    recipe = recipe_of(job, space=list(described(space).items()))
    known = read_trials(folder, "search") if resume else [Trial(number=0, path="", settings=usual)]
    return [replace(each, path=str(folder / f"trial-{each.number}"), recipe=recipe) for each in known]
