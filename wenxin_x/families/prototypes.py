"""The few-shot head: a text's vector is compared with a prototype for each label, at first its mean."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.rows import Rows
from wenxin_x.networks import Batch, Encoder, Linear, Network, Ops, Scope, Tensor, Weights
from wenxin_x.networks.vectors import SentenceVectors, unit_length

# Prototypes are kept near length 1, where a learning rate that suits the encoder suits them too.
_GAIN = 20.0
# Logits for one unit of cosine, once that is divided by the spread of the data's vectors. Plain encoders and
# E5 put all texts close together, and would otherwise give every label the same score.
_SHARPNESS, _LEAST_SPREAD = 16.0, 0.01
_FOLDS = 10
_ROWS_FOR_OWN_THRESHOLD = 5  # a label with this many goes halfway from the common threshold to its own
_NEVER = -10.0  # the logit of a label that has no example
_FEWEST_TOKENS = 4  # that dropout leaves of a row, with the two at its ends


class Shots(NamedTuple):
    """What a head starts from: the training rows, and after them the labels' names."""

    vectors: NDArray[Any]  # [rows, width], each of length 1
    labels: NDArray[np.bool_]  # [rows, labels]
    examples: int  # how many of the rows are training rows

    @property
    def spread(self) -> float:
        """The mean cosine distance between two rows."""
        rows, centre = len(self.vectors), self.vectors.mean(axis=0)
        return max((1 - float(centre @ centre)) * rows / max(rows - 1, 1), _LEAST_SPREAD)


class PrototypeNetwork(Network):
    """Put it before a family's network among a class's bases, and it keeps that one's loss."""

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        Network.__init__(self, scope)
        assert config.vectors, "a few-shot model has them"
        self.config, self.vectors = config, SentenceVectors(scope, encoder, config.vectors)
        self.prototypes = Linear(scope / "head" / "prototypes", self.vectors.width, config.outputs)

    def directions(self, ops: Ops, batch: Batch) -> Tensor:
        """Return each text's vector, at length 1."""
        return unit_length(ops, self.vectors(ops, batch))

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        return self.prototypes(ops, self.directions(ops, batch)) * _GAIN

    @staticmethod
    def fit(shots: Shots) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the [width, labels] weight and the bias that turn `directions` into logits."""
        raise NotImplementedError

    def fitted_weights(self, shots: Shots) -> dict[str, Weights]:
        assert self.prototypes.bias
        names = self.prototypes.weight.name, self.prototypes.bias.name
        fitted = zip(names, self.fit(shots), strict=True)
        return {name: np.ascontiguousarray(value / _GAIN, np.float32) for name, value in fitted}

    def with_noise(self, rows: Rows, seed: Sequence[int]) -> Rows:
        """This head's dropout takes out whole tokens, so that no label comes to hang on one word."""
        ids, kept = rows["input_ids"], []
        for example, length in zip(rows["example"].tolist(), ids.lengths.tolist(), strict=True):
            # Drawn row by row, so that it does not matter how a batch is shared out.
            keep = np.random.default_rng([*seed, example]).random(length) >= self.config.head_dropout
            keep[[0, -1]] = True  # special tokens
            kept.append(keep | (keep.sum() < _FEWEST_TOKENS))
        cells, lengths = np.concatenate(kept), np.array([each.sum() for each in kept])
        by_token = rows.keys() & {"input_ids", "token_type_ids", "prompt_mask"}
        return {**rows, **{name: Ragged.from_lengths(rows[name].values[cells], lengths) for name in by_token}}


def _unit_sums(vectors: NDArray[Any], labels: NDArray[np.bool_]) -> NDArray[Any]:
    """Return [width, labels]: the direction of each label's mean, or zeros if it has none."""
    sums = np.stack([vectors[has_label].sum(axis=0) for has_label in labels.T], axis=1)
    lengths = np.linalg.norm(sums, axis=0)
    return np.asarray(np.divide(sums, lengths, out=np.zeros_like(sums), where=lengths > 1e-5))


def nearest_mean(shots: Shots) -> tuple[NDArray[Any], NDArray[Any]]:
    """For one label a text: the mean with the highest cosine wins."""
    weight = _unit_sums(shots.vectors, shots.labels) * (_SHARPNESS / shots.spread)
    return weight, np.where(shots.labels.any(axis=0), 0.0, _NEVER)


def each_against_the_rest(shots: Shots) -> tuple[NDArray[Any], NDArray[Any]]:
    """For any number of labels: a text has one if it lies far enough from the centre, towards its mean."""
    centre = shots.vectors.mean(axis=0)
    towards, scale = _unit_sums(shots.vectors - centre, shots.labels), _SHARPNESS / np.sqrt(shots.spread)
    bias = -scale * (centre @ towards + _thresholds(shots))
    bias[~shots.labels.any(axis=0)] = _NEVER
    bias[shots.labels.all(axis=0)] = -_NEVER
    return towards * scale, bias


def _thresholds(shots: Shots) -> NDArray[Any]:
    """Return, for each label, the score at which unseen rows get it about as often as the training rows do.

    A row is far closer to a mean that includes it than new text will be, so each is scored without its fold.
    """
    vectors, labels, examples = shots
    scores = np.zeros(labels[:examples].shape)
    folds = np.where(np.arange(len(vectors)) < examples, np.arange(len(vectors)) % _FOLDS, -1)
    for fold in range(min(_FOLDS, examples)):
        if (rest := folds != fold).any():
            centred = vectors - vectors[rest].mean(axis=0)
            scores[~rest[:examples]] = centred[~rest] @ _unit_sums(centred[rest], labels[rest])
    counts = labels[:examples].sum(axis=0)
    common = np.quantile(scores, 1 - counts.mean() / examples)
    own = np.array([np.quantile(each, 1 - n / examples) for each, n in zip(scores.T, counts, strict=True)])
    return np.asarray(common + (own - common) * counts / (counts + _ROWS_FOR_OWN_THRESHOLD))
