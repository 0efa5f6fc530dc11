"""Scores a predictor on labelled examples."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.data.rows import Encoded
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.families.base import Prediction
from wenxin_x.families.scoring import make_scorer
from wenxin_x.inference.predictor import ChunkResult, Predictor

Watch: TypeAlias = Callable[[Example, Prediction], None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """A model's scores on one split. `data` names the split, and `notes` say how it was scored."""

    examples: int
    metrics: dict[str, float]
    data: str
    notes: list[str]
    dropped: int = 0  # rows of the split that gave no example
    # The precision, recall, f1 and support of each label or entity type.
    classes: dict[str, dict[str, float]] = field(default_factory=dict)
    thresholds: list[dict[str, float]] = field(default_factory=list)  # multilabel: the scores at each
    # Where `classes` are relations: the same figures for each entity type.
    entity_classes: dict[str, dict[str, float]] = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)  # what the model chose on dev, such as thresholds
    confident: dict[str, Any] = field(default_factory=dict)  # calibrated: coverage, accuracy and target
    against: dict[str, Any] = field(default_factory=dict)  # how it compares with an older model
    fp32_metrics: dict[str, float] = field(default_factory=dict)  # for a model in int8: `metrics` in fp32

    def to_json(self) -> dict[str, Any]:
        optional = ("entity_classes", "fitted", "confident", "against", "fp32_metrics")
        return {name: value for name, value in asdict(self).items() if value or name not in optional}


def describe_split(task: TaskInfo, split: str) -> str:
    return (
        f"the {split} split of {'a generated sample (not real data)' if task.generated_sample else task.name}"
    )


def _drafted(predictor: Predictor, data: str, with_loss: bool, chunk: Encoded) -> tuple[Encoded, ChunkResult]:
    needs_target = partial(predictor.family.needs_target, predictor.network)
    unscorable = (each for each in chunk.examples if each.target is None and needs_target(each))
    if unlabelled := next(unscorable, None):
        raise DataError(
            f"{unlabelled.file}:{unlabelled.line}: this example has no label, so {data} cannot be "
            "scored.\nFix: choose a labelled split, or use `wenxin-x predict`."
        )
    return chunk, predictor.drafts(chunk, with_loss=with_loss)


def evaluate_chunks(
    predictor: Predictor,
    task: TaskInfo,
    chunks: Iterable[Encoded],
    *,
    data: str,
    dropped: int = 0,
    watch: Watch | None = None,
    fit: bool = False,
    with_loss: bool = True,
) -> Evaluation:
    """With `fit`, a family that fits something does so on these examples, which then stay in memory."""
    drafted: Iterable[tuple[Encoded, ChunkResult]] = map(
        partial(_drafted, predictor, data, with_loss), chunks
    )
    if fit and predictor.family.fits:
        drafted = list(drafted)
        pairs = [pair for chunk, own in drafted for pair in zip(chunk.examples, own.predictions, strict=True)]
        predictor = replace(
            predictor, fitted=predictor.family.fit(task, predictor.preprocessor.labels, pairs)
        )
    scorer = make_scorer(task, predictor.preprocessor.labels)
    examples = cut = 0
    loss = weight = 0.0
    for chunk, drafts in drafted:
        result = predictor.decided(drafts)
        for example, prediction in zip(chunk.examples, result.predictions, strict=True):
            if watch:
                watch(example, prediction)
            scorer.add(example, prediction)
        examples, cut = examples + len(chunk.examples), cut + len(truncated_examples(chunk.rows))
        loss, weight = loss + result.loss, weight + result.loss_weight
    if not examples and dropped:
        raise DataError(
            f"There is no example in {data}: all {dropped:,} row(s) were dropped, as faulty or as having no "
            "answer.\nFix: choose a labelled split, or use `wenxin-x predict`."
        )
    if not examples:
        raise DataError(f"There is no example in {data}.\nFix: choose another split or file.")
    metrics = scorer.result() | (predictor.family.loss_metrics(task, loss / weight) if weight else {})
    notes = scorer.notes() + (
        [f"{cut:,} of {examples:,} examples were cut to the length limit."] if cut else []
    )
    fitted = dict(predictor.fitted)
    if numbers := [f"{name} {value:g}" for name, value in fitted.items() if isinstance(value, int | float)]:
        notes.append(f"Chosen on the run's dev split: {', '.join(numbers)}.")
    return Evaluation(
        examples=examples,
        metrics=metrics,
        data=data,
        notes=notes,
        dropped=dropped,
        fitted=fitted,
        **scorer.tables(),
    )
