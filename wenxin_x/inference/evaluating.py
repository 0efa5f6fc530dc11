"""`Model.evaluate`: finds the labelled rows, matches their labels to the model's, and scores it."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.rules import refuse_option
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Prediction, family_named
from wenxin_x.inference.against import Scored, compared
from wenxin_x.inference.claims import Outcomes
from wenxin_x.inference.embedding import prompts_of
from wenxin_x.inference.evaluation import Evaluation, Watch, evaluate_chunks
from wenxin_x.inference.finite import require_finite
from wenxin_x.inference.labels import rename_labels
from wenxin_x.inference.origin import Origin
from wenxin_x.inference.predictor import Predictor, in_chunks
from wenxin_x.inference.splits import LabelledSplit, find_split
from wenxin_x.model_io.folder import SavedModel

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model


class Evaluating(ABC):
    """A base of `Model`."""

    _saved: SavedModel
    _origin: Origin  # set by `load`
    _turn: threading.RLock

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]: ...

    @abstractmethod
    def _require_head(self) -> None: ...

    @abstractmethod
    def _keeping(self, top_k: int | None) -> Predictor: ...

    @abstractmethod
    def _checked(self, example: Example) -> Example: ...

    def evaluate(
        self,
        data: Any = None,
        *,
        task: str | None = None,
        split: str | None = None,
        label_map: Mapping[str, str] | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        against: "str | os.PathLike[str] | Model | None" = None,
        **data_options: Any,
    ) -> Evaluation:
        """Score the model. `data`, `task` and `data_options` are as in `train`.

        With none of them, the run's own data is used. `split` defaults to dev, and a lone file is scored
        whole. `label_map` gives the data's label for any of the model's whose name differs. The two
        prompts replace a sentence model's own, for this call. A model in int8 is also loaded and scored
        in fp32, for `fp32_metrics`. `against` is an older model, or what `load` takes: it is scored on
        the same rows, and the result's `against` compares the two.
        """
        prompts = {"query": query_prompt, "document": document_prompt}
        for role, text in prompts.items():
            if text and f"{role}_prompt" not in self._saved.family.options:
                raise refuse_option(f"{role}_prompt", self._saved.family.name)
        found, label_map = self._labelled(data, task, split, data_options), label_map or {}
        if against is None:
            return self._beside_fp32(
                self._scored(found, label_map, prompts).evaluation, found, label_map, prompts
            )
        from wenxin_x.inference.loading import load

        where = self._origin
        old = (
            against
            if isinstance(against, Evaluating)
            else load(against, backend=where.backend, device=where.device)
        )
        old._require_family(found.task, old._origin.name, "give --against a model of the same family")
        theirs = {label: name for label, name in label_map.items() if label in old.labels}
        ours = {
            label: name for label, name in label_map.items() if label in self.labels or label not in theirs
        }
        old._matched_labels(found, theirs, lenient=True)  # which may refuse, before the slow work
        sides = (
            self._scored(found, ours, prompts, tally=True),
            old._scored(found, theirs, prompts, tally=True),
        )
        return self._beside_fp32(
            compared(*sides, found, self._saved.family), found, ours, prompts, tally=True
        )

    def _beside_fp32(
        self,
        result: Evaluation,
        split: LabelledSplit,
        label_map: Mapping[str, str],
        prompts: Mapping[str, str | None],
        *,
        tally: bool = False,
    ) -> Evaluation:
        if self._origin.in_fp32 is None:
            return result
        try:
            unrounded = self._origin.in_fp32()
        except (ConfigError, OSError) as error:  # its files have gone since it was loaded
            reason = str(error).splitlines()[0]
            return replace(result, notes=[*result.notes, f"It could not be scored in fp32 too: {reason}"])
        scored = unrounded._scored(split, label_map, prompts, tally=tally)
        return replace(result, fp32_metrics=scored.evaluation.metrics)

    def _labelled(
        self, data: Any, task: str | None, split: str | None, options: Mapping[str, Any]
    ) -> LabelledSplit:
        found = find_split(self._saved, data, task, split, options)
        self._require_family(found.task, "This model", "choose data of the model's family")
        return found

    def _require_family(self, task: TaskInfo, name: str, fix: str) -> None:
        ours, theirs = self._saved.family, family_named(task.family)
        if (ours.head_name or ours.name) != (theirs.head_name or theirs.name):
            self._require_head()
            data = "this data" if task.name == task.family else task.name
            raise ConfigError(
                f"{name} does {self._saved.task.family}, but {data} is {task.family}.\nFix: {fix}."
            )

    def _scored(
        self,
        split: LabelledSplit,
        label_map: Mapping[str, str],
        prompts: Mapping[str, str | None],
        *,
        tally: bool = False,
    ) -> Scored:
        """With `tally`, each row's part is kept, and a label that the model lacks is missed and no error."""
        labels, lacking = self._matched_labels(split, label_map, lenient=tally)
        family, fitted = family_named(split.task.family), self._saved.calibration
        rows = family.tally(split.task, labels) if tally else None
        outcomes = fitted and Outcomes(family, split.task, labels, fitted)
        watchers = [each.add for each in (rows, outcomes) if each]
        with self._turn:
            result = self._score(split, labels, prompts, watchers, with_loss=not (tally and lacking))
        if outcomes:
            result = replace(result, confident=outcomes.result(), notes=[*result.notes, outcomes.note()])
        return Scored(self._origin.name if tally else "", result, rows, lacking)

    def _score(
        self,
        split: LabelledSplit,
        labels: tuple[str, ...],
        prompts: Mapping[str, str | None],
        watchers: Sequence[Watch] = (),
        *,
        with_loss: bool = True,
    ) -> Evaluation:
        def watch(example: Example, prediction: Prediction) -> None:
            for watcher in (require_finite, *watchers):
                watcher(example, prediction)

        preprocessor = replace(self._saved.preprocessor, labels=labels)
        if preprocessor.prompts:
            chosen = prompts_of(self._saved).with_named(**prompts)
            preprocessor = replace(preprocessor, prompts=chosen, prefix="")
        # Only the loss needs the labels' ids.
        encode = partial(preprocessor.encode, targets=with_loss or not self._saved.family.has_labels)
        chunks = map(encode, in_chunks(map(self._checked, split.read()), labels))
        predictor = replace(self._keeping(None), preprocessor=preprocessor)
        return evaluate_chunks(
            predictor,
            split.task,
            chunks,
            data=split.description,
            dropped=split.dropped,
            watch=watch,
            with_loss=with_loss,
        )

    def _labels_in(self, split: LabelledSplit, label_map: Mapping[str, str]) -> tuple[str, ...]:
        return self._matched_labels(split, label_map)[0]

    def _matched_labels(
        self, split: LabelledSplit, label_map: Mapping[str, str], *, lenient: bool = False
    ) -> tuple[tuple[str, ...], list[str]]:
        """Return the data's name for each of the model's labels, and the data's labels that it lacks."""
        used: dict[str, str] = {}
        for example in split.read() if self._saved.family.has_labels else ():
            for label in labels_of(example):
                used.setdefault(label, f"{example.file}:{example.line}")
        meanings, partly = split.task.label_meanings, self._saved.family.labels_parts
        if partly and not self.labels:  # it learnt entities without types
            used.clear()
        names = rename_labels(
            self.labels, used, meanings=meanings, label_map=label_map, partly=partly or lenient
        )
        return names, sorted(used.keys() - names)
