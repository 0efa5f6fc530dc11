"""Light classifiers on fixed features, which give each row's chances without having seen its fold.

A linear head sees the whole of a label, neighbours its odd corners, and naive Bayes its words. How far to
trust each is learnt from how well they predict the held-out rows.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from wenxin_x._support.nearest import unit

Matrix: TypeAlias = NDArray[Any]

_WRONG = 0.05  # the share of labels that the loss expects to be wrong, and so does not bend to
_PENALTY = 1.0
_ITERATIONS = 40
_SHARPNESS = 12.0  # of the wide neighbourhood. The narrow one has twice that.
_SHRINKAGE = 0.25
_UNSEEN_TERM, _UNSEEN_LABEL = 0.02, 1e-7
_MISTAKEN = 0.1  # how much of a label's chance goes to the labels that are taken for it
_USUAL_TRUST = (0.5, 0.15, 0.15, 0.2, 0.0)  # linear, wide, narrow, words, and the labels' shares
_MOST_FITTED, _MOST_NEIGHBOURS = 200_000, 20_000  # rows
_ROWS_AT_ONCE = 512
_MOST_BLENDED = 2_000_000  # scores


def out_of_fold_chances(
    vectors: Matrix, terms: csr_array, given: Matrix, folds: Matrix, *, exclusive: bool
) -> Matrix:
    """`given` is [rows, labels], and true where a row has the label. With `exclusive`, each has just one.

    `vectors` is standardised in place.
    """
    vectors -= vectors.mean(axis=0)
    vectors /= max(float(np.sqrt(np.einsum("ij,ij->i", vectors, vectors).mean())), 1e-12)
    opinions = np.zeros((len(_USUAL_TRUST), *given.shape), np.float32)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        shares, asked = (given[rest].sum(axis=0) + 0.5) / (len(rest) + 1), vectors[held]
        fitted = np.random.RandomState(0).permutation(rest)[:_MOST_FITTED]
        near = fitted[:_MOST_NEIGHBOURS]
        votes = _votes(vectors[near], given[near], asked)
        opinions[0, held] = _linear(vectors[fitted], given[fitted], asked, shares, exclusive)
        opinions[1:3, held] = _logits((1 - _UNSEEN_LABEL) * votes + _UNSEEN_LABEL * shares, exclusive)
        opinions[3, held] = _naive_bayes(terms[rest], given[rest], terms[held], exclusive)
        opinions[4, held] = _logits(shares, exclusive)
    chances = chances_of(np.tensordot(_trust(opinions, given, exclusive), opinions, 1), exclusive=exclusive)
    return _with_doubt(chances) if exclusive else chances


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


def _votes(vectors: Matrix, given: Matrix, asked: Matrix) -> Matrix:
    """Return [2, asked, labels]: each label's share in a wide neighbourhood, and in a narrow one."""
    flags = given.astype(np.float32)
    whitening = _whitening(vectors, flags)
    known, votes = unit(vectors @ whitening), []
    for start in range(0, len(asked), _ROWS_AT_ONCE):
        weights = np.exp(_SHARPNESS * unit(asked[start : start + _ROWS_AT_ONCE] @ whitening) @ known.T)
        votes.append([each @ flags / each.sum(axis=1, keepdims=True) for each in (weights, weights**2)])
    return np.concatenate(votes, axis=1, dtype=np.float64).clip(0, 1)


def _whitening(vectors: Matrix, flags: Matrix) -> Matrix:
    """Shrink the directions in which rows differ though their labels agree. Fewer rows say less of those."""
    centres = np.linalg.solve(flags.T @ flags + 0.01 * np.eye(flags.shape[1]), flags.T @ vectors)
    gaps = vectors - flags @ centres.astype(np.float32)
    spreads, directions = np.linalg.eigh(gaps.T @ gaps)
    floor = (_SHRINKAGE + 2 * len(spreads) / len(vectors)) * float(spreads.mean()) + 1e-6
    return np.asarray(directions / np.sqrt(spreads.clip(min=0) + floor))


def _naive_bayes(terms: csr_array, given: Matrix, asked: csr_array, exclusive: bool) -> Matrix:
    def evidence(counts: Matrix) -> Matrix:
        smoothed = counts.clip(min=0) + _UNSEEN_TERM
        return np.asarray(asked @ np.log(smoothed / smoothed.sum(axis=0)))

    counts = terms.T @ given.astype(np.float32)
    return evidence(counts) - (0 if exclusive else evidence(terms.sum(axis=0)[:, None] - counts))


def _with_doubt(chances: Matrix) -> Matrix:
    """The heads err most between labels that are alike. So the label next to theirs is less of a suspect."""
    alike = chances.T @ chances
    alike /= alike.sum(axis=1, keepdims=True).clip(min=1e-30)
    return np.asarray((1 - _MISTAKEN) * chances + _MISTAKEN * chances @ alike)


def _trust(opinions: Matrix, given: Matrix, exclusive: bool) -> Matrix:
    """Return the weight of each opinion. With few rows they stay near the usual ones."""
    step = -(-given.size // _MOST_BLENDED)
    opinions, given, usual = opinions[:, ::step], given[::step], np.array(_USUAL_TRUST, np.float32)

    def objective(weights: Matrix) -> tuple[float, Matrix]:
        loss, slopes = _loss(np.tensordot(weights, opinions, 1), given, exclusive)
        gap = weights - usual
        return loss + float(gap @ gap) / 2, np.tensordot(opinions, slopes, 2) + gap

    return _least(objective, usual, bounds=[*[(0, None)] * (len(usual) - 1), (None, None)])
