"""Which model a run keeps, and when waiting for a better one is over."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wenxin_x.data.prepared import PreparedData
from wenxin_x.inference.predictor import CHUNK_EXAMPLES
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.networks.config import NetworkConfig
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.settings import TrainSettings


def dev_split(data: PreparedData) -> str | None:
    """Return the name of the split that picks the best model."""
    scorable = (name for name, split in data.splits.items() if split.labelled or split.ranked)
    return next((name for name in scorable if name.startswith("dev")), None)


def describe_model(data: PreparedData, config: NetworkConfig) -> SavedModel:
    """Return all that a model folder holds but the weights."""
    train = data.splits["train"]
    examples = (example for chunk in train.chunks(CHUNK_EXAMPLES) for example in chunk.examples)
    return SavedModel(
        network=config,
        task=data.task,
        preprocessor=data.preprocessor,
        weights={},
        paired=train.examples(0, 1)[0].text_pair is not None,
        no_answer=config.head == "span" and any(example.target == () for example in examples),
        data_key=data.entry.key,
    )


def merit(evaluation: Mapping[str, Any], metric: str) -> float:
    value: float = evaluation["metrics"][metric]
    return -value if metric == "loss" else value


def out_of_patience(position: Position, settings: TrainSettings) -> bool:
    if settings.patience is None or not position.evaluations:
        return False
    best = int(np.argmax([merit(evaluation, settings.metric) for evaluation in position.evaluations]))
    return len(position.evaluations) - 1 - best >= settings.patience


def summary(best: Mapping[str, Any], position: Position) -> dict[str, Any]:
    """Return the content of metrics.json."""
    speed = {"steps": position.step, "examples_per_second": position.examples / position.seconds}
    if "metrics" not in best:
        return {"train": speed}
    return {
        "dev": best["metrics"],
        "train": speed,
        "best_step": best["step"],
        "data": best["data"],
        "notes": best["notes"],
        "evaluations": position.evaluations,
    }
