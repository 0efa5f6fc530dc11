"""One run of `wenxin_x.train`: resolves and checks everything, and only then writes a run folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.corrections import resuming_on
from wenxin_x.data.misreads import warn_of_misreads
from wenxin_x.dataset.base import refuse_unknown
from wenxin_x.dataset.few_shot import for_few_shot
from wenxin_x.dataset.given import as_dataset
from wenxin_x.errors import ConfigError
from wenxin_x.families.scoring import available_metrics
from wenxin_x.model_io.preview import refuse_unsupported
from wenxin_x.reports.language import check_language
from wenxin_x.reports.tensorboard import require_tensorboard
from wenxin_x.running.earlier_run import EarlierRun
from wenxin_x.running.run import run_job
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.precision import TrainingPrecision
from wenxin_x.runtime.team import launched_rank, launched_workers
from wenxin_x.runtime.workers.joining import workers_to_launch
from wenxin_x.training.additions import Additions, Callback, Loss, Metric
from wenxin_x.training.blueprint import draw_up
from wenxin_x.training.few_shot import suggest_few_shot
from wenxin_x.training.job import RunOptions, TrainingJob
from wenxin_x.training.run_folder import Run, RunFolder, check_available
from wenxin_x.training.settings import refuse_full_training_in_int8, resolve_settings
from wenxin_x.training.sharing import batch_advice
from wenxin_x.training.word_vectors import VectorStart

logger = logging.getLogger("wenxin_x")


def train(data: Any = None, **options: Any) -> Run:
    return run_job(plan_job(data, **options))


def plan_job(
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
    precision: TrainingPrecision | None = None,
    loss_scaling: Mapping[str, float] | None = None,
    recompute: bool = False,
    workers: int | None = None,
    shard: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    report_language: Literal["en", "zh"] = "en",
    schedule: Literal["linear", "cosine", "constant"] | None = None,
    freeze: Literal["embeddings", "encoder"] | int | None = None,
    label_smoothing: float | None = None,
    vectors: str | os.PathLike[str] | None = None,
    lora: int | None = None,
    lora_alpha: float | None = None,
    lora_targets: str | Sequence[str] | None = None,
    layers: int | None = None,
    few_shot: bool = False,
    hard_negatives: int | None = None,
    callbacks: Sequence[Callback] = (),
    loss: Loss | None = None,
    metrics: Mapping[str, Metric] | None = None,
    **data_options: Any,
) -> TrainingJob:
    """These are the keywords of `wenxin_x.train`. The data is prepared, and nothing else is written."""
    output = None if output is None else str(Path(output).expanduser())
    model = None if model is None else os.fspath(model)
    vectors = None if vectors is None else os.fspath(vectors)
    keywords = dict(locals())
    options, additions = from_keywords(RunOptions, keywords), Additions.given(callbacks, loss, metrics)
    for name in ("label_smoothing", "class_weights"):
        if loss and keywords[name]:
            raise ConfigError(f"{name} changes the family's loss, which `loss` replaces.\nFix: give one.")
    if launched_rank() == 0:  # the folder may be on the leader's machine alone
        check_available(Path(output) if output else None, resume=resume)
    check_language(report_language)
    if tensorboard:
        require_tensorboard()
    refuse_unknown({name: value for name, value in data_options.items() if value is not None}, plan_job)
    began = resume and output and Path(output, "run.json").is_file() and RunFolder(Path(output)).description()
    if began and model is None and not few_shot:  # the default may have been another when it began
        model = keywords["model"] = began["settings"]["model"]
    if began and task and data_options.get("corrections") is None and "corrections" in began["data"]:
        data_options["corrections"] = began["data"]["corrections"]["file"]
    refuse_unsupported(model, task, data)
    # A run that an earlier release began took nothing but weights from its model.
    earlier = EarlierRun(None if began and "continued" not in began["weights"] else model)
    keywords |= earlier.settings(data, task, keywords)
    refuse_full_training_in_int8(precision, keywords["lora"])
    few_shot, data_options = keywords["few_shot"], earlier.data_options(data, task, data_options)
    dataset = as_dataset(data, task, model, data_options)
    if few_shot:
        dataset, keywords["model"] = for_few_shot(dataset, model, None if dataset is data else data_options)
    framework = open_backend(backend, device)  # these two refuse what they must before slow work
    sharing = workers_to_launch(workers, framework) or launched_workers()
    with resuming_on(began["data"]["key"] if began else None):
        prepared = earlier.informed(dataset)._prepare()
    prepared.entry.verify()
    if launched_rank() == 0:
        warn_of_misreads(prepared, few_shot=few_shot)
        earlier.warn_of_seen_rows(prepared)
        earlier.warn_of_lost_corrections(prepared)
    additions.check_names(available_metrics(prepared.task, prepared.labels))
    if began and vectors is None:
        keywords["vectors"] = began["settings"].get("vectors")
    settings = resolve_settings(prepared, keywords, additions.metrics)
    if not (few_shot or resume) and launched_rank() == 0:
        suggest_few_shot(prepared)
    advice = batch_advice(settings, prepared.splits["train"].num_rows, sharing, framework.device)
    if advice and batch_size is None and not resume and launched_rank() == 0:
        logger.info("%s", advice)
    blueprint = draw_up(
        prepared, settings, VectorStart.resumed(RunFolder(Path(output))) if began and output else None
    )
    return TrainingJob(
        data=prepared, settings=settings, blueprint=blueprint, options=options, additions=additions
    )
