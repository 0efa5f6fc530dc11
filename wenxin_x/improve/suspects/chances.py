"""Each label's chance for each example, or in tagging for each word, from a model that did not see it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from wenxin_x._support.nearest import unit
from wenxin_x.data.batching import Batching, Splits
from wenxin_x.data.examples import Example
from wenxin_x.data.folds import cut_into_folds
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import take_rows
from wenxin_x.data.rules import DataRules
from wenxin_x.families.embedding.network import VectorNetwork
from wenxin_x.families.tagging.encoding import words_of
from wenxin_x.families.tagging.network import CHANCES, Tagger
from wenxin_x.improve.cross_validation import train_folds
from wenxin_x.improve.series import recipe_of, run_options, said_once
from wenxin_x.improve.suspects.heads import Matrix
from wenxin_x.inference.loading import load
from wenxin_x.inference.model import Model
from wenxin_x.inference.predictor import batches_by_length, in_chunks
from wenxin_x.networks import Batch, Ops
from wenxin_x.running.api import plan_job

_WINDOW_TOKENS = 128  # sentence models have seldom seen longer texts
_SHAPE_WEIGHT = 0.25
_COSINE_WEIGHT = 3.0


def vectors_of(examples: Sequence[Example], rules: DataRules, model: Model) -> Matrix:
    if rules.has_words:
        return _word_vectors(examples, rules, model)
    first = unit(model.cached_vectors([each.text for each in examples]))
    if examples[0].text_pair is None:
        return first
    second = unit(model.cached_vectors([each.text_pair or "" for each in examples]))
    products = first * second
    cosines = products.sum(axis=1, keepdims=True)
    return np.hstack([first / 2, second / 2, abs(first - second), unit(products), _COSINE_WEIGHT * cosines])


def _word_vectors(examples: Sequence[Example], rules: DataRules, model: Model) -> Matrix:
    """Many sentence models read only lower case, so a word's shape goes beside its vector."""
    own = model._vector_predictor.preprocessor
    length = min(own.max_length or _WINDOW_TOKENS, _WINDOW_TOKENS)
    encoder = cast(VectorNetwork, model._vector_predictor.network).vectors.encoder

    def first_tokens(ops: Ops, batch: Batch) -> Matrix:
        starts = batch.inputs.layout.lay_out(batch.rows["word_index"], -1) >= 0
        return unit(ops.to_numpy(encoder.tokens(ops, batch.inputs))[starts])

    windows = Preprocessor(family=rules.name, tokenizer=own.tokenizer, max_length=length)
    shapes = [
        (word[:1].isupper(), word.isupper(), word[:1].isdigit(), word.isalnum(), not at)
        for example in examples
        for at, word in enumerate(words_of(example))
    ]
    vectors = _by_word(examples, model, windows, first_tokens)
    return np.hstack([vectors, _SHAPE_WEIGHT * np.array(shapes, np.float32)])


def _by_word(
    examples: Sequence[Example],
    model: Model,
    preprocessor: Preprocessor,
    compute: Callable[[Ops, Batch], Matrix],
) -> Matrix:
    """`compute` gives a row for each word that starts in a batch. A word in two windows gets their mean."""

    def run(batch: Batch, ops: Ops) -> Matrix:
        ops.expect(batch)
        return compute(ops, batch)

    parts, predictor = [], model._predictor
    for chunk in in_chunks(examples):
        rows, firsts = preprocessor.encode(chunk, targets=False).rows, word_edges(chunk)
        numbers, values = [], []
        for chosen in batches_by_length(rows["input_ids"].lengths, predictor.decoding.batch_size):
            batch = Batch(take_rows(rows, chosen))
            words = batch.rows["word_index"]
            numbers.append(
                (words.values + firsts[batch.rows["example"]].repeat(words.lengths))[words.values >= 0]
            )
            values.append(predictor.session.run(partial(run, batch)))
        word_of_value, sums = (
            np.concatenate(numbers),
            np.zeros((firsts[-1], values[0].shape[1]), values[0].dtype),
        )
        np.add.at(sums, word_of_value, np.concatenate(values))
        sums /= np.bincount(word_of_value, minlength=len(sums)).clip(min=1)[:, None]
        parts.append(sums)
    return np.concatenate(parts)


def word_edges(examples: Sequence[Example]) -> Matrix:
    """Return where each example's words start among those of all, and last their total."""
    return np.cumsum([0, *(len(each.words or ()) for each in examples)])


def fine_tuned_chances(
    data: PreparedData,
    examples: Sequence[Example],
    folder: Path,
    options: Mapping[str, Any],
    *,
    folds: int,
    resume: bool,
) -> tuple[Matrix, str]:
    """Train an ordinary run for each fold, in `folder`, and also return the model that they start from.

    `examples` are those of the train split.
    """
    cut = cut_into_folds(data, folds, options["seed"])
    with said_once():
        job = plan_job(Splits(cut[0], Batching()), **options)
        runs = train_folds(cut, folder, run_options(job, options), resume=resume, recipe=recipe_of(job))[
            "runs"
        ]
    by_example: dict[int, Matrix] = {}
    for fold, run in zip(cut, runs, strict=True):
        model = load(run["path"], **{name: options[name] for name in ("backend", "device")})
        held = [examples[number] for number in fold.held_out.tolist()]
        if isinstance(network := model._predictor.network, Tagger):
            chances = _by_word(held, model, model._saved.preprocessor, partial(_tag_chances, network))
            parts = np.split(chances, word_edges(held)[1:-1])
        else:
            answers = (prediction["scores"] for _, prediction in model._stream(held, None))
            parts = [np.array([[scores[label] for label in data.labels]]) for scores in answers]
        by_example |= zip(fold.held_out.tolist(), parts, strict=True)
    return np.concatenate([by_example[number] for number in range(len(examples))]), job.settings.model


def _tag_chances(network: Tagger, ops: Ops, batch: Batch) -> Matrix:
    """A prediction has only the best tag's chance, and here the given tag's is needed."""
    outputs = network.but(teaches=True).row_outputs(ops, network.logits(ops, batch), batch)
    return np.asarray(np.exp(np.concatenate(outputs)[CHANCES]))
