"""The half of `Model` that gives sentence vectors, whatever its family."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from wenxin_x._support.files import check_output, new_output
from wenxin_x.data.examples import Example
from wenxin_x.data.prompts import Prompts
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.inputs import read_inputs, read_object_inputs
from wenxin_x.errors import DataError
from wenxin_x.families.base import Family, Prediction
from wenxin_x.inference.given import column_names, listed_examples
from wenxin_x.inference.predictor import Predictor
from wenxin_x.inference.vector_files import Embedded, vector_format, write_vectors
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.vectors import FAMILY, as_vector_model
from wenxin_x.networks import Weights
from wenxin_x.runtime.team import Team
from wenxin_x.runtime.workers.joining import by_leader

# The task as which a file of single texts is read, whatever the model. Only its texts are asked for.
TEXTS = TaskInfo(name="classification", family="classification", metrics=())
_VECTORS_AT_ONCE = 1024


class MakingVectors(ABC):
    _saved: SavedModel
    _team: Team

    @abstractmethod
    def _for_vectors(self, prompt: str | None) -> "MakingVectors":
        """Return a model that shares this one's weights and its turn, and predicts vectors."""

    @abstractmethod
    def _stream(
        self, examples: Iterable[Example], top_k: int | None
    ) -> Iterator[tuple[Example, Prediction]]: ...

    @property
    def prompts(self) -> dict[str, str]:
        """The text of each named prompt that `embed` knows. `query` and `document` are always there."""
        prompts = prompts_of(as_vector_model(self._saved))
        return {name: prompts.text_of(name) for name in ("query", "document", *prompts.named)}

    def embed(
        self, texts: Iterable[str | Mapping[str, Any]], *, prompt: str | None = None, text: str | None = None
    ) -> Weights:
        """Return a float32 array with one row for each text, in order.

        `prompt` goes before each text: the name of one of `prompts`, or the text itself. None means the
        model's default. A DataFrame or a `datasets.Dataset` is read as a file would be; `text` names its
        column.
        """
        model = as_vector_model(self._saved)
        if column_names(texts) is None and not text:
            examples = single_texts(texts, model.family)
        else:
            examples = read_object_inputs(texts, self._task_of_texts, text=text)
        parts = [each.vectors for each in self._embedded(examples, prompt)]
        return np.concatenate(parts) if parts else np.empty((0, self._vector_width), np.float32)

    def embed_file(
        self,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        prompt: str | None = None,
        text: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        sheet: str | int | None = None,
        overwrite: bool = False,
        format: str | None = None,
    ) -> dict[str, int]:
        """Write a vector for each input, and return `examples`, `empty`, `truncated` and `width`.

        `format` is npy, parquet or jsonl; by default the ending of `output`. Memory stays flat, and `output`
        appears only once it is complete.
        """
        source, target = Path(input).expanduser(), Path(output).expanduser()
        format = vector_format(target, format)
        by_leader(self._team, lambda: check_output(source, target, overwrite=overwrite))
        reading: dict[str, Any] = {
            "encoding": encoding,
            "header": header,
            "delimiter": delimiter,
            "sheet": sheet,
        }
        chunks = self._embedded(read_inputs(source, self._task_of_texts, text=text, **reading), prompt)
        counts = {"examples": 0, "empty": 0, "truncated": 0, "width": self._vector_width}

        def counted(chunk: Embedded) -> Embedded:
            counts["examples"] += len(chunk.examples)
            counts["empty"] += sum(not each.text.strip() for each in chunk.examples)
            counts["truncated"] += chunk.truncated
            return chunk

        if not self._team.leads:
            deque(map(counted, chunks), 0)  # it computes its share
            return counts
        with new_output(target, overwrite=overwrite) as partial:
            write_vectors(partial, format, map(counted, chunks), self._vector_width)
        return counts

    @property
    def _task_of_texts(self) -> TaskInfo:
        """A table is read as for the model's own task, which knows its columns, unless that needs pairs."""
        saved = self._saved
        task = saved.task if 1 in saved.family.texts else as_vector_model(saved).task
        if task.family != FAMILY:
            return task
        return replace(task, columns={"text": "text", **task.columns})  # ahead of a query beside it

    @cached_property
    def _vector_width(self) -> int:
        return int(cast(Any, as_vector_model(self._saved).build_network()).vectors.width)

    def _embedded(self, examples: Iterable[Example], prompt: str | None) -> Iterator[Embedded]:
        """Stream the vectors of each example's `text`, in flat memory."""
        answers = self._for_vectors(prompt)._stream(
            (each._replace(text_pair=None) for each in examples), None
        )
        return map(_gathered, iter(lambda: list(islice(answers, _VECTORS_AT_ONCE)), []))


def prompts_of(vector_model: SavedModel) -> Prompts:
    preprocessor = vector_model.preprocessor
    assert preprocessor.prompts, "every vector model has them"
    return preprocessor.prompts.with_prefix(preprocessor.prefix)


def with_prompt(model: SavedModel, prompt: str | None) -> SavedModel:
    """Return the vector model, set to put the prompt of this name or text before every text."""
    model = as_vector_model(model)
    prompts = prompts_of(model)
    chosen = replace(prompts, named={"chosen": prompts.text_of(prompt)}, default="chosen")
    return replace(model, preprocessor=replace(model.preprocessor, prompts=chosen, prefix=""))


def vector_predictor(model: SavedModel, predictor: Predictor) -> Predictor:
    """The predictor of `as_vector_model(model)`, on the same live weights."""
    vectors = as_vector_model(model)
    return (
        predictor
        if vectors is model
        else replace(predictor, network=vectors.build_network(), calibration=None)
    )


def single_texts(texts: Any, family: Family) -> Iterator[Example]:
    if isinstance(texts, str | Mapping | os.PathLike) or not isinstance(texts, Iterable):
        raise DataError(
            f"embed takes a list of texts, a DataFrame or a Dataset, not {texts!r:.60}.\n"
            "Fix: put a single text in a list; for a file, use embed_file."
        )
    for example in listed_examples(texts, family):
        if example.text_pair is not None:
            raise DataError(
                f"Input {example.line} holds two texts, and a vector is of one.\n"
                "Fix: embed the first texts and the second texts in two calls."
            )
        yield example


def _gathered(answers: list[tuple[Example, Prediction]]) -> Embedded:
    vectors = np.array([prediction["vector"] for _, prediction in answers], np.float32)
    return Embedded([each for each, _ in answers], vectors, sum("truncated" in each for _, each in answers))
