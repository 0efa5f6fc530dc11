"""What `--few-shot` adds to a run: its recipe, rows made of the labels' names, and the head's start."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Column, Rows, interleaved, take_rows
from wenxin_x.data.splits import TaskData
from wenxin_x.doctor.start import start_session
from wenxin_x.families.base import Decoding, family_named
from wenxin_x.families.prototypes import PrototypeNetwork, Shots
from wenxin_x.inference.predictor import batches_by_length
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.networks import Batch, Indices, Ops, Weights
from wenxin_x.runtime.backend import Backend, Execution
from wenxin_x.runtime.memory import memory_advice

logger = logging.getLogger("wenxin_x")

TOKEN_DROPOUT = 0.15
_RATE, _ITS_WIDTH = 1e-4, 384  # a wider encoder takes a rate that is lower in proportion
_ROWS_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 5000, 3, 6
_FEW_ROWS = 50  # a label; up to here, the flag is suggested
_ROWS_FOR_A_MEAN = 64  # more would hardly move it


def recipe(data: TaskData, model: str) -> dict[str, Any]:
    """Return the settings that take the place of the task's own."""
    rows = data.splits["train"].num_rows
    width = max(getattr(StoredModel.open(model).body, "width", 2 * _ITS_WIDTH), _ITS_WIDTH)
    return {
        "learning_rate": float(f"{_RATE * _ITS_WIDTH / width:.2g}"),
        "epochs": min(max(round(_ROWS_SEEN / rows), _FEWEST_EPOCHS), _MOST_EPOCHS),
        "batch_size": 32 if rows >= 512 else 16 if rows >= 128 else 8,
        # A few rows hold few of the words, and moving only those would part them from their synonyms.
        "freeze": "embeddings",
    }


def suggest_few_shot(data: TaskData) -> None:
    if not family_named(data.task.family).few_shot:
        return
    counts = data.splits["train"].count_ids("label", len(data.labels))
    if counts.any() and (usual := int(np.median(counts[counts > 0]))) <= _FEW_ROWS:
        logger.info(
            "A typical label has only %d training row%s. With so few, --few-shot (few_shot=True) usually "
            "scores higher, and needs no dev split.",
            usual,
            "s" * (usual != 1),
        )


def label_names(data: TaskData) -> dict[str, str]:
    """Return, as plain text, each label that is words and not a code such as "3", "B" or "LABEL_3"."""

    def spelled(label: str) -> str:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", data.task.label_meanings.get(label, label))
        name = " ".join(re.sub(r"[_/|>.:-]", " ", name).split())
        return name.lower()

    names = {label: spelled(label) for label in data.labels}
    words = {label: re.sub(r"[\d\s]+|\b[a-z]\b", "", name) for label, name in names.items()}
    uses = Counter(words.values())
    return {
        label: names[label]
        for label, rest in words.items()
        if uses[rest] == 1 and re.search(r"[a-z]{2}|[^\W\da-z]", rest)
    }


class RowsWithNames:
    """The training rows, and after them one for each label's name."""

    def __init__(self, data: TaskData) -> None:
        self._train, self._labels = data.splits["train"], len(data.labels)
        many = family_named(data.task.family).many_labels
        named = [Example(name, (label,) if many else label) for label, name in label_names(data).items()]
        self.examples = self._train.num_rows
        self.num_rows = self.examples + len(named)
        self._names: Rows = {}
        if named:
            rows = data.preprocessor.encode(named).rows
            self._names = {**rows, "example": rows["example"] + self.examples}

    def take(self, indices: Indices, /) -> Rows:
        return interleaved(indices, self.examples, self._train.take, partial(take_rows, self._names))

    def for_means(self) -> tuple[Rows, NDArray[np.bool_], int]:
        """Return the rows that the head starts from, their labels, and how many of them are not names.

        Labels keep their proportions, which thresholds go by, but a rare one loses none of its rows.
        """
        counts = self._train.count_ids("label", self._labels)
        share = _ROWS_FOR_A_MEAN * max(int(np.count_nonzero(counts)), 1) / self.examples
        chosen = np.random.RandomState(0).random_sample(self.examples) < share
        if not chosen.all():
            rows, labels = _label_places(self._train.take(np.arange(self.examples))["label"])
            chosen[rows[counts[labels] <= _ROWS_FOR_A_MEAN]] = True
            chosen[rows[np.unique(labels, return_index=True)[1]]] = True
        indices = np.concatenate([np.flatnonzero(chosen), np.arange(self.examples, self.num_rows)])
        taken, has_label = self.take(indices), np.zeros((len(indices), self._labels), bool)
        has_label[_label_places(taken["label"])] = True
        return taken, has_label, int(chosen.sum())


def _label_places(column: Column) -> tuple[Indices, Indices]:
    """Return the row and the id of each label in a column."""
    if isinstance(column, Ragged):
        return np.repeat(np.arange(len(column)), column.lengths), column.values
    return np.arange(len(column)), column


def fit_head(
    network: PrototypeNetwork, weights: Mapping[str, Weights], source: RowsWithNames, backend: Backend
) -> dict[str, Weights]:
    """Return the head's starting weights, from the vectors that the pretrained model gives the rows."""
    rows, has_label, examples = source.for_means()
    names = len(has_label) - examples
    logger.info(
        "The head starts from the means of %s rows%s.",
        f"{examples:,}",
        f" and the names of {names:,} labels, which are also trained on" * bool(names),
    )

    def directions(batch: Batch, ops: Ops) -> NDArray[Any]:
        ops.expect(batch)
        return np.array(ops.to_numpy(network.directions(ops, batch)))

    lengths, vectors = rows["input_ids"].lengths, np.empty((len(has_label), network.vectors.width))
    with memory_advice("while the rows were encoded", "use a smaller model or --max-length"):
        session = start_session(backend, network.params, weights, Execution(predicting=True))
        for batch in batches_by_length(lengths, Decoding().batch_size):
            vectors[batch] = session.run(partial(directions, Batch(take_rows(rows, batch))))
    return network.fitted_weights(Shots(vectors, has_label, examples))


def with_added_labels(
    kept: Mapping[str, Weights], fitted: Mapping[str, Weights], is_added: NDArray[np.bool_]
) -> dict[str, Weights]:
    """Return an earlier run's head with `fitted` prototypes for the added labels, as long as the others."""
    matrix = next(name for name, values in fitted.items() if values.ndim == 2)
    old, new = (np.linalg.norm(each[matrix], axis=0) for each in (kept, fitted))
    scale = old[~is_added].mean() / np.where(new > 0, new, old[~is_added].mean())
    return {name: np.where(is_added, values * scale, kept[name]) for name, values in fitted.items()}
