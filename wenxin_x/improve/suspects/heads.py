"""Light classifiers on fixed vectors, which give each row's chances without having seen its fold.

A linear head sees the whole of a label, and nearest neighbours its odd corners. How far to trust each is
learnt from how well they predict the held-out rows.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, softmax

from wenxin_x._support.nearest import unit

Matrix: TypeAlias = NDArray[Any]

_WRONG = 0.05  # the share of labels that the loss expects to be wrong, and so does not bend to
_PENALTY = 1.0
_ITERATIONS = 40
_NEIGHBOURS, _SHARPNESS = 20, 10.0
_MOST_KNOWN = 20_000  # rows among which neighbours are sought
_ROWS_AT_ONCE = 2048
_MOST_BLENDED = 2_000_000  # scores


def out_of_fold_chances(vectors: Matrix, given: Matrix, folds: Matrix, *, exclusive: bool) -> Matrix:
    """`given` is [rows, labels], and true where a row has the label. With `exclusive`, each has just one.

    `vectors` is standardised in place.
    """
    vectors -= vectors.mean(axis=0)
    vectors /= max(float(np.sqrt(np.einsum("ij,ij->i", vectors, vectors).mean())), 1e-12)
    opinions = np.zeros((3, *given.shape), np.float32)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        shares = (given[rest].sum(axis=0) + 0.5) / (len(rest) + 1)
        known = np.random.RandomState(0).permutation(rest)[:_MOST_KNOWN]
        opinions[0, held] = _linear(vectors[rest], given[rest], vectors[held], shares, exclusive)
        opinions[1, held] = _logits(_votes(vectors[known], given[known], vectors[held], shares), exclusive)
        opinions[2, held] = _logits(shares, exclusive)
    return chances_of(np.tensordot(_trust(opinions, given, exclusive), opinions, 1), exclusive=exclusive)


def chances_of(logits: Matrix, *, exclusive: bool) -> Matrix:
    return np.asarray(softmax(logits, axis=1) if exclusive else expit(logits))


def _logits(chances: Matrix, exclusive: bool) -> Matrix:
    return np.asarray(np.log(chances if exclusive else chances / (1 - chances)))


def _loss(logits: Matrix, given: Matrix, exclusive: bool) -> tuple[float, Matrix]:
    """Return the summed loss and its gradient. A label may be a slip, so a very unlikely one pulls little."""
    chances = chances_of(logits.clip(-40, 40), exclusive=exclusive)
    slip = _WRONG / max(given.shape[1] - 1, 1)
    if exclusive:
        right = (1 - _WRONG) * chances[given][:, None]
        seen = right + slip * (1 - chances[given][:, None])
        pull = (right - slip * chances[given][:, None]) / seen
    else:
        shares = given.mean(axis=0, dtype=np.float32) + 1e-6
        lost, gained = _WRONG * (1 - shares), _WRONG * shares
        present = chances * (1 - lost - gained) + gained
        seen = np.where(given, present, 1 - present)
        pull = (1 - lost - gained) * np.where(given, chances, 1 - chances) / seen
    return -float(np.log(seen).sum(dtype=np.float64)), (chances - given) * pull


def _least(objective: Callable[[Matrix], tuple[float, Matrix]], start: Matrix, **options: Any) -> Matrix:
    def flat(values: Matrix) -> tuple[float, Matrix]:
        loss, gradient = objective(values.astype(np.float32).reshape(start.shape))
        return loss, gradient.ravel().astype(np.float64)

    found = minimize(
        flat, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}, **options
    )
    return np.asarray(found.x, np.float32).reshape(start.shape)


def _linear(vectors: Matrix, given: Matrix, asked: Matrix, shares: Matrix, exclusive: bool) -> Matrix:
    """Logistic regression. The last row of the weights is the bias, which starts at the labels' shares."""

    def objective(weights: Matrix) -> tuple[float, Matrix]:
        loss, slopes = _loss(vectors @ weights[:-1] + weights[-1], given, exclusive)
        gradient = np.vstack([vectors.T @ slopes + _PENALTY * weights[:-1], slopes.sum(axis=0)])
        return loss + _PENALTY * float(np.square(weights[:-1]).sum()) / 2, gradient

    start = np.vstack([np.zeros((vectors.shape[1], given.shape[1])), _logits(shares, exclusive)])
    weights = _least(objective, start)
    return np.asarray(asked @ weights[:-1] + weights[-1])


def _votes(vectors: Matrix, given: Matrix, asked: Matrix, shares: Matrix) -> Matrix:
    """Return each label's share among the nearest rows, the nearer counting for more."""
    count, votes = min(_NEIGHBOURS, len(vectors)), []
    for start in range(0, len(asked), _ROWS_AT_ONCE):
        cosines = unit(asked[start : start + _ROWS_AT_ONCE]) @ unit(vectors).T
        nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        weights = softmax(_SHARPNESS * np.take_along_axis(cosines, nearest, 1), axis=1)
        votes.append(np.einsum("rn,rnl->rl", weights, given[nearest]))
    return np.asarray((np.concatenate(votes) * count + shares) / (count + 1))


def _trust(opinions: Matrix, given: Matrix, exclusive: bool) -> Matrix:
    """Return the weight of each opinion. With few rows they stay near an even blend of the two heads."""
    step = -(-given.size // _MOST_BLENDED)
    opinions, given, usual = opinions[:, ::step], given[::step], np.array([0.5, 0.5, 0.0], np.float32)

    def objective(weights: Matrix) -> tuple[float, Matrix]:
        loss, slopes = _loss(np.tensordot(weights, opinions, 1), given, exclusive)
        gap = weights - usual
        return loss + float(gap @ gap) / 2, np.tensordot(opinions, slopes, 2) + gap

    return _least(objective, usual, bounds=[(0, None), (0, None), (None, None)])
