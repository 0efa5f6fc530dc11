"""Turns a loaded model, of any family, into one that gives sentence vectors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.families.base import Family
from wenxin_x.inference.given import listed_examples
from wenxin_x.inference.predictor import Predictor
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.vectors import as_vector_model
from wenxin_x.networks import Weights

# The task as which a file of single texts is read. Only its texts are asked for.
TEXTS = TaskInfo(name="classification", family="classification", metrics=())


class Embedded(NamedTuple):
    """Some texts, in order."""

    examples: list[Example]
    vectors: Weights  # [examples, width]
    truncated: int  # how many were cut to the length limit


def with_prompt(model: SavedModel, prompt: str | None) -> SavedModel:
    """Return the vector model, set to put the prompt of this name or text before every text."""
    model = as_vector_model(model)
    prompts = model.preprocessor.prompts
    assert prompts, "every vector model has them"
    chosen = replace(prompts, named={"chosen": prompts.text_of(prompt)}, default="chosen")
    return replace(model, preprocessor=replace(model.preprocessor, prompts=chosen))


def vector_predictor(model: SavedModel, predictor: Predictor) -> Predictor:
    """The predictor of `as_vector_model(model)`, on the same live weights."""
    vectors = as_vector_model(model)
    return predictor if vectors is model else replace(predictor, network=vectors.build_network())


def single_texts(texts: Any, family: Family) -> Iterator[Example]:
    if isinstance(texts, str):
        raise DataError("embed takes a list of texts.\nFix: put a single text in a list.")
    for example in listed_examples(texts, family):
        if example.text_pair is not None:
            raise DataError(
                f"Input {example.line} holds two texts, and a vector is of one.\n"
                "Fix: embed the first texts and the second texts in two calls."
            )
        yield example


def gathered(answers: list[tuple[Example, dict[str, Any]]]) -> Embedded:
    vectors = np.array([prediction["vector"] for _, prediction in answers], np.float32)
    return Embedded([each for each, _ in answers], vectors, sum("truncated" in each for _, each in answers))
