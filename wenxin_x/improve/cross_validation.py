"""`wenxin_x.train`: one run, or with `folds` a run for each fold of the same cache entry."""

import inspect
import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, cast

from wenxin_x.data.arguments import check_count
from wenxin_x.data.folds import Fold, cut_into_folds
from wenxin_x.data.prepared import PreparedData
from wenxin_x.errors import TrainingError, WenxinXWarning
from wenxin_x.improve.series import checked_folder, folder_for, recipe_of, run_options, said_once, train_trial
from wenxin_x.improve.sweep import open_sweep
from wenxin_x.improve.trials import Trial
from wenxin_x.running.api import plan_job
from wenxin_x.running.api import train as train_once
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.run_folder import Run

logger = logging.getLogger("wenxin_x")

Keywords = ParamSpec("Keywords")


def train_folds(
    folds: Sequence[Fold],
    folder: Path,
    options: Mapping[str, Any],
    *,
    resume: bool = False,
    recipe: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Take a run with `train`'s `options` on each fold, in `folder/fold-N`. All of them must finish."""
    trials = [
        Trial(
            number=number,
            path=str(folder / f"fold-{number}"),
            settings={},
            fold=number,
            recipe=dict(recipe or {"the data or its folds": fold.key}),
        )
        for number, fold in enumerate(folds)
    ]
    with open_sweep(folder, trials, resume=resume, kind="folds") as sweep, said_once():
        summary = sweep.run(lambda trial, begun: train_trial(folds[trial.number], trial, begun, options))
    if failed := [trial for trial in sweep.trials if trial.state == "failed"]:
        raise TrainingError(
            f"{len(failed)} of {len(folds)} folds failed, and a mean over the rest would mislead. Fold "
            f"{failed[0].number}: {failed[0].error}\nFix: to try those folds again, repeat the command with "
            f"--output {folder} --resume."
        )
    return summary


def _cross_validate(
    data: Any = None,
    *,
    folds: int,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    **options: Any,
) -> Run:
    check_count("folds", folds, least=2)
    given = checked_folder(output, resume=resume)
    with said_once():
        with warnings.catch_warnings():
            # Each fold has a dev split of its own, and what the entry held out is folded with the rest.
            warnings.filterwarnings("ignore", "There is no dev file", WenxinXWarning)
            job = plan_job(data, **{name: value for name, value in options.items() if name != "patience"})
        whole = cast(PreparedData, job.data)
        parts = cut_into_folds(whole, int(folds))
        if whole.dev and whole.dev.info.source != "train":
            logger.info("The folds are cut from train. The %s split is not used.", whole.dev.name)
        folder, recipe = (
            folder_for(given, job),
            recipe_of(job, folds=int(folds), patience=options.get("patience")),
        )
        summary = train_folds(parts, folder, run_options(job, options), resume=resume, recipe=recipe)
    [scores] = summary["settings"]
    return Run(
        folder, {"folds": len(parts), "mean": scores["metrics"], "spread": scores["spread"], **summary}
    )


def _public(plan: Callable[Keywords, TrainingJob]) -> Callable[Keywords, Run]:
    """`train` takes the keywords of one run, which are declared once, and `folds`."""

    def train(*arguments: Any, folds: int | None = None, **options: Any) -> Run:
        """Train, evaluate on the dev split, and keep the best model in a run folder.

        `data` is a data set object or the result of `from_cache`. With `task`, it is instead whatever that
        data set reads (a path, "sample", a DataFrame, ...), and `data_options` go to the data set. Settings
        left as None come from the task's recipe.

        With `folds`, it cross-validates. The result's `metrics` then hold each metric's `mean` and `spread`,
        and the `runs`.
        """
        if folds is None:
            return train_once(*arguments, **options)
        return _cross_validate(*arguments, folds=folds, **options)

    *named, rest = inspect.signature(plan).parameters.values()
    parameters = [*named, inspect.signature(train).parameters["folds"], rest]
    cast(Any, train).__signature__ = inspect.Signature(parameters, return_annotation=Run)
    train.__qualname__ = "train"  # so that it can be pickled
    return cast(Callable[Keywords, Run], train)


train = _public(plan_job)
