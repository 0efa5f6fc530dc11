"""What the runs of a cross-validation or a search share: one cache entry, the user's options, a folder."""

import inspect
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from datasets_cache.publishing import remove_leftovers
from wenxin_x._support.files import require_free_folder
from wenxin_x.data.batching import Batching, Splits
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import ConfigError
from wenxin_x.improve.sweep import STATE_FILE
from wenxin_x.improve.trials import Trial
from wenxin_x.running.api import plan_job, train
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.run_folder import FREE_SETTINGS, LOCK_FILE, Run, new_numbered_folder


def checked_folder(output: str | os.PathLike[str] | None, *, resume: bool) -> Path | None:
    """Refuse a folder that may not be written to. It changes nothing, so it can come before slow work."""
    if output is None:
        if resume:
            raise ConfigError("--resume needs to know what to continue.\nFix: name its folder with --output.")
        return None
    folder = Path(output).expanduser()
    if (folder / STATE_FILE).is_file():
        if not resume:
            raise ConfigError(
                f"{folder} already holds runs.\nFix: choose another --output, or add --resume to continue."
            )
    elif resume:
        raise ConfigError(
            f"{folder} holds no folds or search to resume.\nFix: check --output, or leave out --resume."
        )
    else:
        require_free_folder(folder, but=LOCK_FILE)
    return folder


def folder_for(output: Path | None, job: TrainingJob) -> Path:
    return output or new_numbered_folder(job.data.task.name)


def run_options(job: TrainingJob, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `train`'s keywords that still apply once the data is prepared."""
    own = inspect.signature(plan_job).parameters.keys() - {"task"}
    return {name: value for name, value in options.items() if name in own} | {"model": job.settings.model}


def recipe_of(job: TrainingJob, **more: Any) -> dict[str, str]:
    """Return digests of all that decides the runs, for `Trial.recipe`."""
    settings = asdict(job.settings) | job.additions.describe(job.settings.metric) | more
    defaults = {each.name: each.default for each in fields(job.settings)}  # a later release may have more
    named = {
        f"--{name.replace('_', '-')}": value
        for name, value in settings.items()
        if value != defaults.get(name) and name not in FREE_SETTINGS
    }
    named["the data or its preprocessing"] = job.data.key
    return {name: digest_of(value)[:16] for name, value in named.items()}


def train_trial(data: PreparedData, trial: Trial, resume: bool, options: Mapping[str, Any]) -> Run:
    if not resume:
        remove_leftovers(Path(trial.path))  # of a start that was killed before run.json was whole
    return train(Splits(data, Batching()), **{**options, "output": trial.path, "resume": resume})


@contextmanager
def said_once() -> Iterator[None]:
    """Every run would repeat the notes on the data and the model, and tell how to resume it alone."""
    logger, said = logging.getLogger("wenxin_x"), set[str]()

    def is_news(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        news = message not in said or message.startswith("Step ")
        said.add(message)
        return news and not message.startswith("Saved step ")

    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)
