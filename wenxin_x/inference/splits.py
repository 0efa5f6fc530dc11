"""Finds the labelled examples that a model is to be scored on."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from datasets_cache import Store
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.batching import Splits
from wenxin_x.data.examples import Example, Source
from wenxin_x.data.folds import as_trained_on, entry_key
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.relabelling.source import content_digest
from wenxin_x.data.screening import screened_chunks
from wenxin_x.data.spellings import Spellings, count_labels
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.given import as_dataset
from wenxin_x.dataset.habits import habitual_keywords, with_habits
from wenxin_x.dataset.registry import dataset_class, task_classes
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.inference.evaluation import describe_split
from wenxin_x.model_io.folder import SavedModel


@dataclass(frozen=True, kw_only=True)
class LabelledSplit:
    task: TaskInfo
    description: str
    read: Callable[[], Iterator[Example]]  # may be called again
    dropped: int


def find_split(
    model: SavedModel, data: Any, task: str | None, split: str | None, options: Mapping[str, Any]
) -> LabelledSplit:
    if task is None and (
        own_data := model.family.own_data(model.network, model.preprocessor, data, **options)
    ):
        return _from_cache(
            own_data, split or next((name for name in own_data.splits if name != "train"), None)
        )
    if data is None and task is None and not options:
        return _from_cache(training_data(model), split)
    alike = False
    if not isinstance(data, Dataset | Splits):
        own = model.task.name if model.task.name in task_classes() else model.task.family
        same_set = task is None or (own != model.task.family and dataset_class(task).name == own)
        task = task or own
        if alike := same_set and not (isinstance(data, str) and data == "sample"):
            # New files for the model's own task are most likely laid out as its training files were.
            usual = _chosen_columns(model.task, dataset_class(own)) | habitual_keywords(model.task)
            options = {**usual, **options}
        options = {"allow_unknown_targets": True, **options}  # so that no default writer is chosen and named
        if "buckets" not in options:  # or the task's default model would be asked for its length
            options = {"max_length": model.preprocessor.max_length, **options}
    dataset = as_dataset(data, task, None, options)
    if alike and isinstance(dataset, Dataset):
        dataset._options = with_habits(dataset._options, model.task)
    return (
        _from_cache(dataset._prepared, split)
        if isinstance(dataset, Splits)
        else _from_files(dataset, split, model)
    )


def _chosen_columns(task: TaskInfo, kind: type[Dataset]) -> dict[str, Any]:
    """Return the columns that training read in place of those that `kind` declares."""
    chosen = {}
    for role in ("text", "text_pair", "label"):
        declared = getattr(kind, role)
        usual = str(declared[0] if isinstance(declared, tuple) else declared)
        if task.columns.get(role, usual) != usual:
            chosen[role] = task.columns[role]
    return chosen


def training_data(model: SavedModel) -> PreparedData:
    entries = Store().find(entry_key(model.data_key)) if model.data_key else []
    if not entries:
        cause = (
            f"its cache entry {model.data_key} is not here" if model.data_key else "it was trained elsewhere"
        )
        raise ConfigError(
            f"This model's own data is unknown: {cause}.\nFix: name data with --task and --data."
        )
    return as_trained_on(PreparedData(entries[0]), model.data_key or "")


def _choose(splits: Mapping[str, Any], wanted: str | None) -> tuple[str, Any]:
    if wanted is None and len(splits) == 1:
        return next(iter(splits.items()))
    name = wanted or "dev"
    if name == "dev":
        name = next((each for each in splits if each.startswith("dev")), name)
    if name not in splits and wanted is None:
        raise ConfigError(f"This data has no dev split.\nFix: choose one with --split: {', '.join(splits)}.")
    if name not in splits:
        raise unknown_name("split", name, splits)
    return name, splits[name]


def _from_cache(data: TaskData, wanted: str | None) -> LabelledSplit:
    name, split = _choose(data.splits, wanted)
    if isinstance(data, PreparedData):
        data.entry.verify()
    return LabelledSplit(
        task=data.task,
        description=describe_split(data.task, name),
        read=split.all_examples,
        dropped=split.info.dropped,
    )


def corrected_as_in_training(dataset: Dataset, source: Source, trained: TaskInfo) -> Dataset:
    """A file that training read with corrections is read with them again. No other file is."""
    record = trained.reading.get("corrections")
    if not record or dataset._corrections_file or content_digest(source) not in record["data"]:
        return dataset
    if not Path(record["file"]).is_file():
        warnings.warn(
            f"Training read this data with the corrections in {record['file']}, which is gone, so its labels "
            "are taken as they are. Name the table with --corrections.",
            WenxinXWarning,
            stacklevel=2,
        )
        return dataset
    dataset = copy(dataset)
    dataset._corrections_file = Path(record["file"])
    return dataset


def _from_files(dataset: Dataset, wanted: str | None, model: SavedModel) -> LabelledSplit:
    # A lone file is scored whole, by an evaluation split's rules; nothing is held out of it.
    sources, model_labels = dataset._sources(lone_split=wanted or "dev"), model.preprocessor.labels
    name, source = _choose(sources, wanted)
    dataset = corrected_as_in_training(dataset, source, model.task)
    source = dataset._corrected(sources, model_labels)[name]
    task = dataset._task_info()
    chunks = partial(screened_chunks, source, skip_bad_rows=dataset._settings.skip_bad_rows, labels=None)
    rules, found, dropped = FAMILIES[task.family], Counter[str](), 0
    for chunk in chunks():
        found.update(count_labels(chunk.examples) if rules.has_labels else ())
        dropped += len(chunk.dropped)
    if rules.has_labels:
        # An untidy spelling takes the model's, but a difference of case alone leaves the data's name.
        in_other_case = set(map(str.casefold, found))
        known = [label for label in model_labels if label in found or label.casefold() not in in_other_case]
        known += [label for label in dataset._declared_labels() or () if label in found]
        chunks = partial(chunks, spellings=Spellings.commonest(found, tags=rules.has_words, apart=known))
    return LabelledSplit(
        task=task,
        description=dataset._origin() if len(sources) == 1 else describe_split(task, name),
        read=lambda: (example for chunk in chunks() for example in chunk.examples),
        dropped=dropped,
    )
