"""`wenxin_x.distill`: settles the student's run first, and only then spends the teacher's time."""

import inspect
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.batching import Batching, Splits
from wenxin_x.dataset.base import Dataset, refuse_unknown
from wenxin_x.dataset.declaration import Declaration
from wenxin_x.dataset.few_shot import for_few_shot
from wenxin_x.dataset.given import as_dataset
from wenxin_x.dataset.registry import dataset_class, task_classes
from wenxin_x.dataset.stored import StoredExamples
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.families.base import Family, family_named
from wenxin_x.improve.distillation.inputs import (
    UNLABELLED,
    USED,
    ModelLabelled,
    describe_counts,
    unlabelled_reader,
    with_vocabulary_of,
)
from wenxin_x.improve.distillation.job import DistillSettings, StudentJob
from wenxin_x.improve.distillation.rows import inputs_digest, student_rows
from wenxin_x.improve.distillation.start import with_teachers_head
from wenxin_x.improve.distillation.teacher import Teacher, doing, teaching_of
from wenxin_x.inference.loading import load
from wenxin_x.inference.splits import corrected_as_in_training, training_data
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.load import open_trained
from wenxin_x.model_io.preview import refuse_unsupported
from wenxin_x.running.api import plan_job
from wenxin_x.running.earlier_reading import reading_kept
from wenxin_x.running.earlier_run import EarlierRun
from wenxin_x.running.run import run_job
from wenxin_x.runtime.precision import PredictionPrecision
from wenxin_x.runtime.team import launched_rank
from wenxin_x.training.run_folder import Run, RunFolder, check_available

logger = logging.getLogger("wenxin_x")

_READING = ("text", "text_pair", "encoding", "header", "delimiter", "sheet")
_OF_FILES = {*inspect.signature(Declaration).parameters, "dev_fraction", "split_seed"}


def distill(
    teacher: str | os.PathLike[str],
    data: Any = None,
    *,
    task: str | None = None,
    model: str | os.PathLike[str] | None = None,
    layers: int | None = None,
    unlabelled: Any = None,
    augment: int = 0,
    temperature: float | None = None,
    soft_weight: float = DistillSettings.soft_weight,
    label_map: Mapping[str, str] | None = None,
    teacher_precision: PredictionPrecision = "fp32",
    unlabelled_text: str | None = None,
    unlabelled_text_pair: str | None = None,
    unlabelled_encoding: str | None = None,
    unlabelled_header: bool | None = None,
    unlabelled_delimiter: str | None = None,
    unlabelled_sheet: str | int | None = None,
    **options: Any,
) -> Run:
    """Train a student on a teacher's soft outputs, and keep it in an ordinary run folder.

    `teacher` is whatever `load` takes. The student is `model`, or with `layers` alone the teacher with that
    many layers. It learns from the train split of `data`, from `unlabelled` (a file, or inputs as for
    `Model.predict`), and from `augment` variants of each. `task` and `data` default to the teacher's.
    `options` are those of `train`. The run's `metrics["distillation"]` sets the two models side by side.
    """
    teacher, model = os.fspath(teacher), None if model is None else os.fspath(model)
    keywords = dict(locals())
    settings = from_keywords(DistillSettings, keywords | {"teacher_weights": "", "model_labelled_texts": ""})
    reading = {name: value for name in _READING if (value := keywords[f"unlabelled_{name}"]) is not None}
    if reading and unlabelled is None:
        raise ConfigError(f"unlabelled_{min(reading)} is given alone.\nFix: add --unlabelled FILE.")
    options = {name: value for name, value in options.items() if value is not None}
    refuse_unknown(options, distill, plan_job)
    job = _student_job(settings, data, task, model, layers, unlabelled, reading, options)
    return run_job(job)  # by now the teacher has left the memory


def _student_job(
    settings: DistillSettings,
    data: Any,
    task: str | None,
    model: str | None,
    layers: int | None,
    unlabelled: Any,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> StudentJob:
    training = {name: options.pop(name) for name in inspect.signature(plan_job).parameters if name in options}
    model = _student(settings.teacher, model, layers, training)
    if task:
        teaching_of(family_named(dataset_class(task).family))  # refuses a family that cannot be taught
    where = {name: training[name] for name in ("backend", "device") if name in training}
    loaded = load(**settings.loading, **where)
    saved = loaded._saved
    is_own_task = task in (None, saved.task.family)
    if task is None and not isinstance(data, Dataset | Splits):
        task = _task_of(loaded._task(paired="text_pair" in options).name, saved)
        teaching_of(family_named(dataset_class(task).family))
    if data is None and is_own_task:
        data = _teachers_data(settings.teacher, saved, options)
    if model == settings.teacher:
        _require_layers(saved)
    refuse_unsupported(model, task, data)
    earlier = EarlierRun(model)  # a student that starts from a run is built as that was, as in `train`
    training |= earlier.settings(data, task, {"crf": False, "few_shot": False} | training)
    if task and not isinstance(data, Dataset | Splits):
        options |= reading_kept(settings.teacher, saved.task, data, task, options)
    options = earlier.data_options(data, task, options)
    dataset = as_dataset(data, task, model, options)
    family = family_named(dataset.family if isinstance(dataset, Dataset) else dataset._prepare().task.family)
    settings = _with_temperature(settings, family)
    doing(loaded, family)  # refuses a teacher of another task
    if training.get("few_shot"):
        dataset, model = for_few_shot(dataset, model, None if dataset is data else options)

    if isinstance(dataset, Dataset) and dataset is not data and "corrections" in saved.task.reading:
        # Without them the student would learn the wrong labels again, and get another dev split.
        for source in dataset._sources().values():
            dataset = corrected_as_in_training(dataset, source, saved.task)
    dataset = earlier.informed(dataset)
    prepared, read = dataset._prepare(), None
    prepared.entry.verify()
    if model != settings.teacher:
        taught = EarlierRun(settings.teacher)
        taught.warn_of_seen_rows(prepared)
        taught.warn_of_lost_corrections(prepared)
    if unlabelled is not None:
        if isinstance(dataset, Dataset):
            reading = {"encoding": options.get("encoding"), "clean": dataset._clean} | reading
        read = unlabelled_reader(unlabelled, prepared, reading)
        if isinstance(dataset, Dataset) and "train" in prepared.splits:
            prepared = with_vocabulary_of(ModelLabelled(prepared, read).unlabelled(), dataset, prepared)
    job = plan_job(Splits(prepared, Batching()), model=model, layers=layers, **training)
    others = ModelLabelled(prepared, read, settings.augment, job.settings.seed)
    digest = inputs_digest(others)
    _report(others, unlabelled)

    teacher = Teacher(loaded, prepared, settings.label_map or {})
    if model == settings.teacher:
        job = replace(job, blueprint=with_teachers_head(job.blueprint, open_trained(model), teacher.terms))
    counts = {"labelled": prepared.splits["train"].num_examples, **others.counts}
    known = {"metrics": teacher.dev_scores(), "rows": counts}
    rows = student_rows(prepared, teacher, others, digest)
    if not teacher.computed:
        logger.info("The teacher's outputs were all in the cache.")
    settings = replace(settings, teacher_weights=teacher.digest[:12], model_labelled_texts=digest[:12])
    return StudentJob.of(job, distilling=settings, taught=rows, known=known)


def _student(teacher: str, model: str | None, layers: int | None, training: Mapping[str, Any]) -> str:
    """Return the model that the student starts from, once it is sure that the run may use its folder."""
    output, resume = training.get("output") and Path(training["output"]).expanduser(), training.get("resume")
    if launched_rank() == 0:
        check_available(output, resume=bool(resume))
    if model is None and layers is None:
        if not (resume and output and (output / "run.json").is_file()):
            raise ConfigError(
                "No student is named.\nFix: give --model, such as cnn or a small pretrained model; or "
                "--layers 3, for the teacher with three of its layers."
            )
        return str(RunFolder(output).description()["settings"]["model"])
    return model or teacher


def _teachers_data(name: str, teacher: SavedModel, options: Mapping[str, Any]) -> StoredExamples | None:
    """Return the examples of the teacher's run, unless an option says how to read or split files."""
    if not teacher.data_key or options.keys() & _OF_FILES:
        return None
    try:
        stored = training_data(teacher)
        stored.entry.verify()
    except ConfigError:
        if teacher.task.name != teacher.task.family and not teacher.task.generated_sample:
            return None  # a built-in set can be read again
        raise
    logger.info("The labelled rows are those of %s's own run. --data names others.", name)
    return StoredExamples(stored, f"the data of {name}")


def _task_of(name: str, teacher: SavedModel) -> str:
    if teacher.headless or not teacher.family.head_name:
        raise ConfigError(
            "The teacher does not say what its task is.\n"
            "Fix: give --task, such as classification or embedding."
        )
    return name if name in task_classes() else teacher.task.family


def _require_layers(teacher: SavedModel) -> None:
    if teacher.open_graphs or teacher.network.architecture.preset or not teacher.family.head_name:
        raise ConfigError(
            "A student can be cut only from a pretrained encoder's run or checkpoint, and not from an "
            "exported graph, a Wenxin model or a model that was trained from scratch.\n"
            "Fix: name the student with --model. For an export, you may name the run that it was made from."
        )


def _with_temperature(settings: DistillSettings, family: Family) -> DistillSettings:
    usual = teaching_of(family).temperature
    if settings.temperature and not usual:
        raise ConfigError(
            f"A temperature softens probabilities, and {family.name} has none.\nFix: leave out --temperature."
        )
    return replace(settings, temperature=settings.temperature or usual)


def _report(others: ModelLabelled, unlabelled: Any) -> None:
    for kind, counts in others.counts.items():
        logger.info("%s: %s", kind, describe_counts(counts))
        if kind == UNLABELLED and not counts[USED]:
            place = os.fspath(unlabelled) if isinstance(unlabelled, str | os.PathLike) else "unlabelled"
            raise DataError(
                f"{place}: it has no new text: {describe_counts(counts)}\nFix: give texts that are in no "
                "split of the data, name their column with --unlabelled-text, or leave out --unlabelled."
            )
