"""Scores a query's hits again, with a model that reads the query and the passage together."""

import math
import re
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Prediction, family_named
from wenxin_x.model_io.exported import is_export
from wenxin_x.model_io.weights.config import read_model_config

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model

# Labels that say that two texts belong together.
_MATCH = re.compile(
    "yes|true|positive|relevant|match|same|similar|duplicate|paraphrase|equivalent|entailment|是|相关|相似|匹配"
)
_GRADE = re.compile(r"(?:LABEL_)?(-?\d+(?:\.\d+)?)")


def _sigmoid(logit: float) -> float:
    return math.exp(min(logit, 0)) / (1 + math.exp(-abs(logit)))


_ACTIVATIONS: dict[str, Callable[[float], float]] = {
    "Identity": float,
    "Sigmoid": _sigmoid,
    "Tanh": math.tanh,
}


class Reranker:
    def __init__(self, model: "Model", label: str | None) -> None:
        """`label` is the one whose probability is the score."""
        self._model, name, saved = copy(model), model._origin.name, model._saved
        self._model._top_k = None  # every label's score is needed, however it was loaded
        family = saved.family
        if saved.paired is None and family.with_second_text:
            family = family_named(family.with_second_text)
        scores_pairs = 2 in family.texts and (family.one_label or family.numeric_target)
        if not scores_pairs or saved.paired is False:
            raise ConfigError(
                f"{name} cannot rerank, because it does not give one score or label for two texts.\n"
                "Fix: use a cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2, or a run of "
                "--task pair or --task regression on pairs."
            )
        if label is not None and label not in model.labels:
            if not model.labels:
                raise ConfigError(f"{name} gives a number, not labels.\nFix: leave out --rerank-label.")
            raise unknown_name("rerank label", label, model.labels)
        self._worth = {label: 1.0} if label is not None else _worth_of_labels(name, model.labels)
        is_published = saved.paired is None and not is_export(Path(name))
        self._activation = _activation(name) if is_published and not model.labels else float

    def reranked(self, queries: Sequence[str], hits: Sequence[list[dict[str, Any]]]) -> list[list[Any]]:
        """Return each query's hits in their new order. The vectors' score moves to `similarity`."""
        pairs = [
            (query, hit.get("passage", hit)["text"])
            for query, found in zip(queries, hits, strict=True)
            for hit in found
        ]
        distinct = list(dict.fromkeys(pairs))
        known = dict(zip(distinct, map(self._score, self._model.predict(distinct)), strict=True))
        scores = map(known.__getitem__, pairs)
        return [
            sorted(
                [hit | {"score": next(scores), "similarity": hit["score"]} for hit in found],
                key=lambda hit: -hit["score"],
            )
            for found in hits
        ]

    def _score(self, prediction: Prediction) -> float:
        if not self._worth:
            return self._activation(prediction["score"])
        return float(sum(worth * prediction["scores"][label] for label, worth in self._worth.items()))


def _worth_of_labels(name: str, labels: Sequence[str]) -> dict[str, float]:
    """Numbers are grades, and the score is the expected grade: for 0 and 1, the probability of 1."""
    grades = {label: float(grade[1]) for label in labels if (grade := _GRADE.fullmatch(label))}
    if len(grades) == len(labels):
        return grades
    matches = [label for label in labels if _MATCH.fullmatch(label.lower())]
    if len(matches) != 1:
        raise ConfigError(
            f"{name} has the labels {', '.join(labels[:20])}, and it is not clear which means a match.\n"
            "Fix: name it with --rerank-label."
        )
    return {matches[0]: 1.0}


def _activation(name: str) -> Callable[[float], float]:
    """What Sentence Transformers' CrossEncoder applies to a single logit. Its key changed in release 4."""
    config = read_model_config(name)
    named = (config.get("sentence_transformers") or {}).get("activation_fn")
    named = named or config.get("sbert_ce_default_activation_function") or "Sigmoid"
    return _ACTIVATIONS.get(named.rpartition(".")[2], _sigmoid)
