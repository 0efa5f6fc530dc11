"""What `train --model OLD_RUN` takes over from that run, before any weight is read."""

import copy
import logging
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import preset_named
from wenxin_x.data.batching import Splits
from wenxin_x.data.earlier import Earlier, RowKeys
from wenxin_x.data.rules import DataRules
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import FAMILIES
from wenxin_x.data.tokenizers.plain import PlainTokenizer
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.dataset.settings import PLAIN_TOKENIZERS
from wenxin_x.errors import WenxinXWarning
from wenxin_x.model_io.folder import find_model_folder, read_model_folder
from wenxin_x.model_io.history import History
from wenxin_x.running.earlier_reading import reading_kept

logger = logging.getLogger("wenxin_x")

Data = TypeVar("Data", bound=Dataset | Splits)


class EarlierRun:
    """For a pretrained model, a preset or None, it changes nothing."""

    def __init__(self, model: str | None) -> None:
        self._name = "" if preset_named(model) else model or ""
        folder = find_model_folder(Path(self._name)) if self._name else None
        self._saved = read_model_folder(folder) if folder else None
        self._history = History.of_start(self._name) if self._name else History()

    def settings(self, data: Any, task: str | None, given: Mapping[str, Any]) -> dict[str, bool]:
        """Return the settings without which its head could not be kept."""
        if self._saved is None or _rules(data, task) is not self._saved.family:
            return {}
        network, family = self._saved.network, self._saved.family
        kept = {"crf": network.crf, "few_shot": bool(network.vectors and family.few_shot)}
        kept = {name: True for name, used in kept.items() if used and not given[name]}
        for name in kept:
            logger.info("%s was trained with --%s, so this run is too.", self._name, name.replace("_", "-"))
        return kept

    def data_options(self, data: Any, task: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return `given`, with what is needed to read files and cut texts as that run did."""
        if self._saved is None or task is None or isinstance(data, Dataset | Splits):
            return dict(given)
        old, rules = self._saved.preprocessor, _rules(data, task)
        usual = reading_kept(self._name, self._saved.task, data, task, given)
        if old.separate_pair and rules is self._saved.family:
            usual["separate_pair"] = True
        if isinstance(old.tokenizer, PlainTokenizer) and given.get("tokenizer") in (None, *PLAIN_TOKENIZERS):
            splitter, preset = old.tokenizer.splitter, self._saved.network.architecture.preset
            usual |= {"tokenizer": splitter.name, "lang": splitter.lang if splitter.name == "spacy" else None}
            usual["min_freq"] = preset.min_freq if preset and preset.min_freq > 1 else None
        return {**given, **{name: value for name, value in usual.items() if given.get(name) is None}}

    def informed(self, dataset: Data) -> Data:
        """Return a data set that extends its vocabularies, and holds out none of the rows that it learnt."""
        if not isinstance(dataset, Dataset) or not (self._saved or len(self._history.rows.trained)):
            return dataset
        old = self._saved.preprocessor if self._saved else None
        dataset = copy.copy(dataset)
        dataset._earlier = Earlier(
            name=self._name,
            rows=self._history.rows,
            vocabulary=getattr(old and old.tokenizer, "vocabulary", None),
            target_vocabulary=getattr(old and old.target_vocabulary, "vocabulary", None),
        )
        return dataset

    def warn_of_seen_rows(self, data: TaskData) -> None:
        if (dev := data.dev) is None:
            return
        if self._history.gaps and dev.info.source == "train":
            _warn(
                f"Not all the rows that {self._name} was trained on are known: "
                f"{'; '.join(self._history.gaps)}. Some may now be in dev, and its scores would then be too "
                "high. Give --dev a file of new rows."
            )
        if len(trained := self._history.rows.trained):
            keys = RowKeys(FAMILIES[data.task.family]).add(dev.all_examples())
            seen = keys.among(trained)
            if seen.any():
                fix = "Give --dev a file of new rows."
                if dev.info.source == "train":
                    fix = _why_held_out(data, keys, seen)
                _warn(
                    f"{self._name} was trained on {seen.sum():,} of the {dev.num_examples:,} dev rows, so "
                    f"their scores are higher than new text would get. {fix}"
                )

    def warn_of_lost_corrections(self, data: TaskData) -> None:
        record = self._saved.task.reading.get("corrections") if self._saved else None
        if record and (record["changed"] or record["dropped"]) and not data.corrections():
            _warn(
                f"{self._name} was trained with --corrections {shlex.quote(record['file'])}, and this run "
                "has none. If its data still has those wrong rows, give that option again."
            )


def _why_held_out(data: TaskData, dev: RowKeys, seen: NDArray[np.bool_]) -> str:
    own = RowKeys(FAMILIES[data.task.family]).add(data.splits["train"].all_examples()).distinct()
    if dev.among(own)[seen].all():
        return "The data has those texts more than once; remove the copies."
    return "Folds, and data that was prepared without this model, are split with no regard to it."


def _warn(message: str) -> None:
    warnings.warn(message, WenxinXWarning, stacklevel=4)


def _rules(data: Any, task: str | None) -> DataRules | None:
    if isinstance(data, Splits):
        return FAMILIES[data._prepared.task.family]
    kind = data if isinstance(data, Dataset) else dataset_class(task) if task else None
    return None if kind is None else FAMILIES[kind.family]
