"""What a quantised export keeps of its run: their answers and scores on the run's dev split."""

import logging
from itertools import compress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from datasets_cache import CacheError
from wenxin_x.errors import WenxinXError
from wenxin_x.exporting.observation import on_engine
from wenxin_x.inference.evaluation import evaluate_chunks
from wenxin_x.inference.loading import load
from wenxin_x.inference.predictor import in_chunks
from wenxin_x.inference.splits import find_split

# Both models answer each example, so these bound the export's time.
MOST_EXAMPLES, _MOST_GENERATED = 2000, 100


class DevAnswers(TypedDict):
    """It is JSON, so that another process can make it."""

    data: str
    split_examples: int
    metrics: dict[str, float]
    answers: list[Any]


def choices(value: Any) -> Any:
    """Return a prediction without its scores, which rounding always moves. None if it has nothing else."""
    if isinstance(value, dict):
        kept = {key: found for key, each in value.items() if (found := choices(each)) is not None}
        return kept | {"labels": sorted(kept["labels"])} if kept.get("labels") else kept or None
    if isinstance(value, list) and value:
        return [found for each in value if (found := choices(each)) is not None] or None
    return None if isinstance(value, float) else value


def answer_dev(folder: str, engine: str) -> DevAnswers | None:
    """Return None if the model has no dev split, or the cache has lost it."""
    model = load(folder, backend=engine, device="cpu", calibrated=False)
    try:
        split = find_split(model._saved, None, None, "dev", {})
        count = sum(1 for _ in split.read())
    except (WenxinXError, CacheError):
        return None
    if not count:
        return None
    most = _MOST_GENERATED if model._saved.family.writes_text else MOST_EXAMPLES
    # From all through the split, which may be sorted by label.
    chosen = np.diff(np.arange(count + 1) * min(count, most) // count) > 0
    answers: list[Any] = []
    chunks = in_chunks(compress(split.read(), chosen), model.labels)
    scored = evaluate_chunks(
        model._predictor,
        split.task,
        map(model._saved.preprocessor.encode, chunks),
        data=split.description,
        watch=lambda _, prediction: answers.append(choices(prediction)),
    )
    return {"data": split.description, "split_examples": count, "metrics": scored.metrics, "answers": answers}


def agreement_on_dev(run: str, backend: str, folder: Path) -> dict[str, Any] | None:
    """Its `agreement` is None where an answer is only numbers, such as a score or a vector."""
    logging.getLogger("wenxin_x").info("Comparing the answers of both on dev.")
    own = on_engine(answer_dev, run, backend)
    if own is None or (exported := answer_dev(str(folder), "onnx")) is None:
        return None
    same = sum(one == other for one, other in zip(own["answers"], exported["answers"], strict=True))
    examples, only_numbers = len(own["answers"]), not any(own["answers"] + exported["answers"])
    return {
        "data": own["data"],
        "examples": examples,
        "split_examples": own["split_examples"],
        "agreement": None if only_numbers else same / examples,
        "fp32": own["metrics"],
        "int8": exported["metrics"],
    }
