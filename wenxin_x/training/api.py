"""`wenxin_x.train`: resolves and checks everything, and only then writes a run folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.batching import Splits
from wenxin_x.data.prepared import PreparedData
from wenxin_x.dataset.given import as_dataset
from wenxin_x.errors import ConfigError
from wenxin_x.metrics.scorers import available_metrics
from wenxin_x.model_io.presets import PRESETS
from wenxin_x.reports.tensorboard import require_tensorboard
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.precision import Precision
from wenxin_x.runtime.team import launched_rank
from wenxin_x.runtime.workers.joining import workers_to_launch
from wenxin_x.training.blueprint import draw_up
from wenxin_x.training.job import TrainingJob, run_job
from wenxin_x.training.run_folder import Run, check_available
from wenxin_x.training.selection import dev_split
from wenxin_x.training.settings import TrainSettings


def train(
    data: Any = None,
    *,
    task: str | None = None,
    model: str | os.PathLike[str] | None = None,
    backend: str = "paddle",
    device: str = "auto",
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    epochs: int | None = None,
    max_steps: int | None = None,
    batch_size: int | None = None,
    accumulate: int | None = None,
    learning_rate: float | None = None,
    warmup: float | None = None,
    weight_decay: float | None = None,
    dropout: float | None = None,
    seed: int | None = None,
    metric: str | None = None,
    eval_every: int | None = None,
    patience: int | None = None,
    save_every: int | None = None,
    class_weights: Literal["balanced"] | Mapping[str, float] | None = None,
    crf: bool = False,
    precision: Precision | None = None,
    loss_scaling: Mapping[str, float] | None = None,
    recompute: bool = False,
    workers: int | None = None,
    shard: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    **data_options: Any,
) -> Run:
    """Train, evaluate on the dev split, and keep the best model in a run folder.

    `data` is a data set object or the result of `from_cache`. With `task`, it is instead whatever that
    data set reads (a path, "sample", a DataFrame, ...), and `data_options` go to the data set. Settings
    left as None come from the task's recipe.
    """
    path = None if output is None else Path(output).expanduser()
    model = None if model is None else os.fspath(model)
    if launched_rank() == 0:  # the folder may be on the leader's machine alone
        check_available(path, resume=resume)
    if tensorboard:
        require_tensorboard()
    dataset = as_dataset(data, task, model, data_options)
    workers_to_launch(workers, open_backend(backend, device))  # refuses what it must before slow work
    prepared = dataset._prepared if isinstance(dataset, Splits) else dataset._prepare()
    settings = resolve_settings(
        prepared,
        model,
        epochs=epochs,
        max_steps=max_steps,
        batch_size=batch_size,
        accumulate=accumulate,
        learning_rate=learning_rate,
        warmup=warmup,
        weight_decay=weight_decay,
        dropout=dropout,
        seed=seed,
        metric=metric,
        eval_every=eval_every,
        patience=patience,
        save_every=save_every,
        class_weights=class_weights,
        crf=crf,
        precision=precision,
        loss_scaling=loss_scaling,
        recompute=recompute,
        shard=shard,
    )
    job = TrainingJob(
        data=prepared,
        settings=settings,
        blueprint=draw_up(prepared, settings),
        output=path,
        resume=resume,
        backend=backend,
        device=device,
        workers=workers,
        progress=progress,
        tensorboard=tensorboard,
    )
    return run_job(job)


def resolve_settings(data: PreparedData, model: str | None, **given: Any) -> TrainSettings:
    """Fill what the user left as None from the task's recipe, or from a from-scratch model's."""
    train_split = data.splits.get("train")
    if train_split is None or not (train_split.labelled or train_split.ranked):
        raise ConfigError(
            f"{data.task.name} has no labelled train split here; its splits are {', '.join(data.splits)}.\n"
            "Fix: give --data a labelled file, or a folder that holds a train file."
        )
    defaults = data.task.defaults
    model = model or defaults.model
    recipe = PRESETS.get(model) or defaults
    usual: dict[str, Any] = {
        "epochs": recipe.epochs,
        "learning_rate": recipe.learning_rate,
        "batch_size": defaults.batch_size,
        "metric": "auc" if train_split.ranked else data.task.metrics[0],
    }
    for name, value in given.items():
        if value is not None:
            usual[name] = value.item() if isinstance(value, np.generic) else value  # run.json must hold it
    settings = TrainSettings(model=model, **usual)
    metrics = available_metrics(data.task, data.labels)
    dev = dev_split(data)
    if data.task.family != "reading" and not (train_split.ranked and dev and data.splits[dev].labelled):
        metrics += ("loss",)
    if settings.metric not in metrics:
        raise unknown_name("metric", settings.metric, metrics)
    if settings.patience and not dev:
        raise ConfigError(
            "Early stopping needs a labelled dev split.\nFix: give --dev, or leave out --patience."
        )
    return settings
