"""Promises that hold inside every network, checked on random weights."""

import itertools
from functools import partial

import numpy as np
import pytest

from datasets_cache import Ragged
from tests.training.tiny_models import build_network
from wenxin_x.architectures.bart.network import BartConfig
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.architectures.bert.network import TransformerConfig
from wenxin_x.architectures.mpnet import MPNetConfig
from wenxin_x.architectures.scratch import ScratchConfig
from wenxin_x.architectures.t5.network import T5Config
from wenxin_x.data.rows import take_rows
from wenxin_x.networks.batch import Batch, Layout
from wenxin_x.networks.choosing import Rules
from wenxin_x.networks.crf import Crf
from wenxin_x.networks.params import Scope
from wenxin_x.networks.search import search
from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.stepper import share_of_loss

pytestmark = pytest.mark.backend

BERT = TransformerConfig(vocab_size=20, width=8, layers=2, heads=2, inner_width=12, positions=16, tasks=2)
MPNET = MPNetConfig(
    vocab_size=20, width=8, layers=2, heads=2, inner_width=12, positions=18, first_position=2, segments=0
)
T5 = T5Config(vocab_size=20, width=8, layers=1, decoder_layers=2, heads=2, head_width=3, inner_width=12)
BART = BartConfig(
    **{"vocab_size": 20, "width": 8, "positions": 16, "layers": 1, "heads": 2, "inner_width": 12},
    **{"decoder_layers": 2, "decoder_heads": 4, "decoder_inner_width": 6, "output_bias": (0.5, -1.0) * 10},
)


def scratch(kind):
    return ScratchConfig(
        kind=kind, vocab_size=20, embedding_width=5, width=8, dropout=0.1, filter_sizes=(2, 5)
    )


CONFIGS = {
    "bert": NetworkConfig(body=BERT, head="label", outputs=3, class_weights=(1, 2, 5)),
    "bert-towers": NetworkConfig(body=BERT, head="label", outputs=3, towers=True),
    "bert-tags": NetworkConfig(body=BERT, head="tags", outputs=3),
    "bert-span": NetworkConfig(body=BERT, head="span", outputs=2),
    "mpnet": NetworkConfig(body=MPNET, head="label", outputs=3),
    "bow": NetworkConfig(body=scratch("bow"), head="ranking", outputs=2, towers=True),
    "cnn": NetworkConfig(body=scratch("cnn"), head="label", outputs=3),
    "lstm": NetworkConfig(body=scratch("lstm"), head="score", outputs=1),
    "bilstm-crf": NetworkConfig(body=scratch("lstm"), head="tags", outputs=3, crf=True),
    "seq2seq": NetworkConfig(body=scratch("seq2seq"), head="text", outputs=20),
    "t5": NetworkConfig(body=T5, head="text", outputs=20),
    "bart": NetworkConfig(body=BART, head="text", outputs=20),
}


def ragged(seed, lengths, low=0, high=20):
    return Ragged.from_lengths(
        np.random.default_rng(seed).integers(low, high, sum(lengths)), np.array(lengths)
    )


LENGTHS = [4, 1, 9, 4]
ROWS = {
    "input_ids": ragged(0, LENGTHS),
    "token_type_ids": ragged(1, LENGTHS, high=2),
    "pair_ids": ragged(2, [2, 6, 1, 3]),
    "negative_ids": ragged(3, [5, 2, 2, 1]),
    "target_ids": ragged(4, [3, 7, 1, 2]),
    "word_index": Ragged.from_lists([[-1, 0, 1, -1], [0], [-1, 0, -1, 1, 2, 3, -1, 4, -1], [-1] * 4]),
    "tags": ragged(5, LENGTHS, high=3),
    "label": np.array([0, 2, 1, 1]),
    "start_position": np.array([1, 0, 5, 0]),
    "end_position": np.array([2, 0, 8, 0]),
}


def random_session(backend_name, params):
    random = np.random.default_rng(0)
    weights = {param.name: random.normal(0, 0.5, param.shape).astype(np.float32) for param in params}
    return open_backend(backend_name, "cpu").session(params, weights), weights


@pytest.mark.parametrize("name", CONFIGS)
def test_packed_padded_and_single_rows_give_the_same_loss_and_gradients(backend_name, name):
    network = build_network(CONFIGS[name])
    weight = network.loss_weight(Batch(ROWS))

    def result(batches):
        session, _ = random_session(backend_name, network.params)
        loss = sum(
            float(session.backward(partial(share_of_loss, network, batch, weight), None)) for batch in batches
        )
        return loss, session.gradients()

    loss, gradients = result([Batch(ROWS)])
    assert loss > 0
    assert any(gradient.any() for gradient in gradients.values())
    for batches in (
        [Batch(ROWS, padded=True)],
        [Batch(take_rows(ROWS, np.array([row]))) for row in range(4)],
    ):
        other_loss, other_gradients = result(batches)
        assert other_loss == pytest.approx(loss, abs=1e-5)
        for key, gradient in gradients.items():
            np.testing.assert_allclose(other_gradients[key], gradient, atol=2e-5, err_msg=key)


def test_the_crf_equals_enumeration(backend_name):
    scope = Scope()
    crf, layout = Crf(scope, 3), Layout(np.array([3, 1, 5, 2]))
    session, weights = random_session(backend_name, scope.params)
    emissions = np.random.default_rng(1).normal(size=(11, 3))
    tags = np.random.default_rng(2).integers(0, 3, 11)

    expected_loss, expected_tags, expected_moves = 0.0, [], np.zeros((3, 3))
    for start, length in zip(layout.starts, layout.lengths, strict=True):
        paths = list(itertools.product(range(3), repeat=length))
        scores = np.array(
            [
                emissions[start + np.arange(length), path].sum()
                + sum(weights["transitions"][move] for move in itertools.pairwise(path))
                + weights["edges"][0, path[0]]
                + weights["edges"][1, path[-1]]
                for path in paths
            ]
        )
        chances, gold = np.exp(scores) / np.exp(scores).sum(), tuple(tags[start : start + length])
        expected_loss -= np.log(chances[paths.index(gold)])
        expected_tags += paths[scores.argmax()]
        for path, chance in zip(paths, chances, strict=True):
            for move in itertools.pairwise(path):
                expected_moves[move] += chance - (path == gold)

    loss = session.backward(lambda ops: crf.loss(ops, ops.from_numpy(emissions), layout, tags), None)
    assert float(loss) == pytest.approx(expected_loss, abs=1e-4)
    np.testing.assert_allclose(session.gradients()["transitions"], expected_moves, atol=1e-5)
    assert (
        session.run(lambda ops: crf.best_tags(ops, ops.from_numpy(emissions), layout)).tolist()
        == expected_tags
    )


@pytest.mark.parametrize("body", [scratch("seq2seq"), T5], ids=["seq2seq", "t5"])
def test_a_wide_beam_over_the_cache_finds_the_best_text_of_all(backend_name, body):
    network = build_network(NetworkConfig(body=body, head="text", outputs=20))
    session, _ = random_session(backend_name, network.params)
    end = 1
    texts = [[end], *([first, second] for first in range(20) for second in range(20) if first != end)]
    targets = Ragged.from_lists(texts)

    found = session.run(
        lambda ops: search(ops, network, Batch(ROWS).inputs, Rules(end_ids=(end,), beams=20), limit=2)
    )
    assert len(found) == len(ROWS["input_ids"])
    for row, ids in enumerate(found):
        batch = Batch({"input_ids": ROWS["input_ids"][np.full(len(texts), row)], "target_ids": targets})
        losses = session.run(
            lambda ops, batch=batch: ops.to_numpy(
                ops.cross_entropy(network.logits(ops, batch), targets.values)
            )
        )
        per_token = np.add.reduceat(losses.ravel(), targets.offsets[:-1]) / targets.lengths
        assert ids.tolist() == texts[per_token.argmin()]
