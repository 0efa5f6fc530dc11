"""Any model that `load` opens, as the teacher of one family's data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from wenxin_x._support.suggest import listed
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.splits import TaskData
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Family, all_families, family_named
from wenxin_x.families.scoring import make_scorer
from wenxin_x.families.teaching import Answer, Teaching, Terms
from wenxin_x.improve.distillation.stored_outputs import StoredOutputs
from wenxin_x.inference.labels import rename_labels
from wenxin_x.inference.model import Model
from wenxin_x.inference.predictor import in_chunks
from wenxin_x.inference.search.embedder import chosen_fields
from wenxin_x.model_io.vectors import as_vector_model
from wenxin_x.networks import Weights

logger = logging.getLogger("wenxin_x")

EXAMPLES_AT_ONCE = 2048
# Those of a preprocessor's settings that change what a model sees of a text.
_READING = ("max_length", "max_pair_length", "truncation", "doc_stride", "prefix", "separate_pair")


def teaching_of(family: Family) -> Teaching:
    if family.teaching is None:
        able = ", ".join(each.name for each in all_families() if each.teaching)
        raise ConfigError(
            f"distill is for {able}, and this is {family.name}.\n"
            "Fix: write the teacher's answers with `predict`, and `train` the student on those."
        )
    return family.teaching


def doing(model: Model, family: Family) -> Model:
    """Return the model as one that does the family's task. Any encoder gives vectors."""
    saved = model._saved
    if family.reads_vectors:
        vectors = as_vector_model(saved)
        return Model(vectors, replace(model._vector_predictor, preprocessor=vectors.preprocessor))
    model._require_head()
    # A family that names no head, as Wenxin's does, is judged by its predictions.
    if saved.family.head_name not in ("", family.head_name):
        raise _other_task(saved.task.family, family)
    return model


def _other_task(theirs: str, family: Family) -> ConfigError:
    return ConfigError(
        f"The teacher does {theirs}, but the data is {family.name}.\n"
        "Fix: check --task, or choose a teacher that was trained for it."
    )


class Teacher:
    def __init__(self, model: Model, data: TaskData, label_map: Mapping[str, str]) -> None:
        self._data, self._family = data, family_named(data.task.family)
        self._teaching, self._origin = teaching_of(self._family), model._origin
        self._model, self.name = doing(model, self._family), model._origin.name
        self._outputs = StoredOutputs(self.digest, self.name, self._compute)
        train = data.splits["train"].examples(0, EXAMPLES_AT_ONCE)
        if not self._model._saved.family.head_name:  # before its labels are blamed
            self._compute(self._teaching.questions(train[0]))
        self.terms = Terms(data.labels, self._names(label_map))
        self.terms = self._teaching.fitted(self.terms, train, self.answers(train))
        if (line := (self.terms.scale, self.terms.shift)) != (1, 0):
            logger.info(
                "To be on the data's scale, the teacher's scores are multiplied by %g, plus %g.", *line
            )

    @property
    def computed(self) -> int:
        return self._outputs.computed

    @cached_property
    def digest(self) -> str:
        """Of all that decides its outputs. It is part of cache keys, so it is a stored format."""
        saved = self._model._saved
        preprocessor = saved.preprocessor
        return digest_of(
            {
                "weights": self._origin.weights_digest(),
                "precision": self._origin.precision,
                "network": chosen_fields(saved.network),
                "tokenizer": preprocessor.tokenizer.digest,
                "prompts": preprocessor.prompts and asdict(preprocessor.prompts),
                **{name: getattr(preprocessor, name) for name in _READING},
            }
        )

    def _names(self, label_map: Mapping[str, str]) -> tuple[str, ...]:
        """Return the data's name for each of the teacher's labels, matched as `evaluate` matches them."""
        data, own = self._data, self._model.labels
        if not self._family.has_labels:
            if label_map:
                raise ConfigError(f"{self._family.name} has no labels to map.\nFix: leave out --label-map.")
            return ()
        used: dict[str, str] = {}
        for example in data.splits["train"].all_examples():
            for label in labels_of(example):
                used.setdefault(label, f"{example.file}:{example.line}")
        used |= {label: data.task.name for label in data.labels if label not in used}
        if used.keys().isdisjoint(own):  # a teacher of a built-in set knows what its numbers mean
            meanings, named = self._model._saved.task.label_meanings, {each.casefold(): each for each in used}
            meant = {label: named.get(meanings.get(label, "").casefold()) for label in own}
            label_map = {label: name for label, name in meant.items() if name} | dict(label_map)
        names = rename_labels(own, used, meanings=data.task.label_meanings, label_map=label_map)
        if renamed := [f"{old}={new}" for old, new in zip(own, names, strict=True) if old != new]:
            logger.info("The teacher's labels are read as %s.", listed(renamed, 12))
        if spare := [name for name in names if name not in used]:
            logger.warning(
                "Warning: the data lacks the teacher's labels %s, so the student will not have them. To "
                "keep them, name every label with --labels.",
                listed(spare, 12),
            )
        return names

    def answers(self, examples: Sequence[Example]) -> list[Answer]:
        asked = list(map(self._teaching.questions, examples))
        outputs = iter(self._outputs.of([question for own in asked for question in own]))
        return [
            self._teaching.answer(example, [next(outputs) for _ in own], self.terms)
            for example, own in zip(examples, asked, strict=True)
        ]

    def _compute(self, questions: list[Example]) -> list[Weights]:
        model, outputs = self._model, list[Weights]()
        predictor = replace(model._predictor, network=model._predictor.network.but(teaches=True))
        for chunk in in_chunks(map(model._checked, questions), model.labels):
            drafts = predictor.drafts(predictor.preprocessor.encode(chunk)).predictions
            outputs += map(self._kept, chunk, drafts)
        return outputs

    def _kept(self, question: Example, prediction: Mapping[str, Any]) -> Weights:
        if not (self._model._saved.family.head_name or self._teaching.answer_key in prediction):
            raise _other_task("another task", self._family)
        kept = np.array(self._teaching.outputs(question, prediction, self._model.labels), np.float32).ravel()
        if not np.isfinite(kept).all():
            raise ConfigError(
                f"{question.file}:{question.line}: the teacher's output for this input is not a finite "
                "number.\nFix: restore the teacher from a copy, or train it again."
            )
        return kept

    def dev_scores(self) -> dict[str, float]:
        """Score its stored outputs as the student's will be scored. Warn if it has nothing to teach."""
        data, baseline = self._data, self._family.baseline(self._data)
        if data.dev is None:
            return {}
        own, floor = (make_scorer(data.task, data.labels) for _ in range(2))
        for start in range(0, data.dev.num_examples, EXAMPLES_AT_ONCE):
            examples = data.dev.examples(start, EXAMPLES_AT_ONCE)
            for example, answer in zip(examples, self.answers(examples), strict=True):
                own.add(example, answer.prediction)
                if baseline:
                    floor.add(example, baseline.predict(example))
        scores, metric = own.result(), self._family.usual_metric(data)
        if metric in scores:
            logger.info("The teacher's dev %s is %.4f.", metric, scores[metric])
            if baseline and not scores[metric] > floor.result()[metric]:
                logger.warning(
                    "Warning: the teacher is no better than a baseline that %s. Check that it was trained "
                    "for this task%s.",
                    baseline.description,
                    ", and that its labels mean the same; --label-map renames them" * bool(data.labels),
                )
        return scores
