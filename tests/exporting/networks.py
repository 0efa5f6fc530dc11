"""Every kind of network on random weights, and what its saved graphs must give."""

from dataclasses import replace

import numpy as np

from datasets_cache import Ragged
from tests.training.test_networks import CONFIGS, ROWS, T5
from tests.training.tiny_models import build_network
from wenxin_x.data.rows import take_rows
from wenxin_x.graphs.generation import GraphGenerator, trace_generator
from wenxin_x.graphs.host import HostOps
from wenxin_x.graphs.tracing import Feed, trace
from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch
from wenxin_x.networks.choosing import Rules
from wenxin_x.networks.generator import Generator
from wenxin_x.networks.layers import Embedding
from wenxin_x.networks.params import Scope, glorot
from wenxin_x.networks.search import search

FEED = Feed(
    {"a#ids": "input_ids", "a#types": "token_type_ids", "a#unread": None, "b#ids": "pair_ids"},
    masks={"a#mask": "input_ids", "b#mask": "pair_ids"},
)
PAIRS = {name: column for name, column in ROWS.items() if name != "negative_ids"}


class Assorted(Network):
    """The operations that only Wenxin's networks use, and every function."""

    def __init__(self):
        scope = Scope()
        super().__init__(scope)
        self.words = Embedding(scope / "words", 20, 5, glorot)
        shapes = {"input": (5, 12), "hidden": (4, 12), "input_bias": (12,), "hidden_bias": (12,)}
        self.gru = [scope.param(name, shape, glorot) for name, shape in shapes.items()]

    def logits(self, ops, batch):
        x, layout = self.words(ops, batch.inputs.ids), batch.inputs.layout
        weights = tuple(map(ops.read, self.gru))
        both = [ops.gated_recurrent(x, layout, weights, reverse=reverse) for reverse in (False, True)]
        left, right = ops.split(ops.sum_pool(ops.concat(both, 1), layout), [3, 5], 1)
        parts = [ops.apply(name, left) for name in ("exp", "gelu", "gelu_tanh", "sigmoid", "softplus")]
        return ops.concat([*parts, ops.apply("log", ops.softmax(right))], 1)

    def loss(self, ops, logits, batch):
        return ops.total(ops.cross_entropy(logits, batch.rows["label"]))


_GATED = replace(T5, gated=True, activation="gelu_tanh", tied_output=False, buckets=4, max_distance=5)
NETWORKS = {name: build_network(config) for name, config in CONFIGS.items()} | {
    "t5-gated": build_network(replace(CONFIGS["t5"], body=_GATED)),
    "assorted": Assorted(),
}


def random_weights(network):
    random = np.random.default_rng(0)
    return {param.name: random.normal(0, 0.5, param.shape).astype(np.float32) for param in network.params}


def check_graphs(network, session, runner_of):
    """`runner_of` saves and opens a graph; `session` runs the network as prediction does."""
    batches = [Batch(take_rows(PAIRS, np.array(rows))) for rows in ([0, 1, 2, 3], [1], [3, 0])]
    if isinstance(network, Generator):
        feed = Feed({"ids": "input_ids"}, masks={"mask": "input_ids"})
        static = GraphGenerator(network.start_id, feed, *map(runner_of, trace_generator(network, feed)))
        rules = Rules(end_ids=(1,), beams=3)
        expected = session.run(lambda ops: search(ops, network, batches[0].inputs, rules, limit=6))
        found = search(HostOps({}), static, batches[0].inputs, rules, limit=6)
        assert Ragged.from_lists(found).values.tolist() == Ragged.from_lists(expected).values.tolist()
    else:
        run = runner_of(trace(lambda ops, batch: {"logits": network.logits(ops, batch)}, FEED))
    for batch in batches:
        expected = session.run(lambda ops, batch=batch: ops.to_numpy(network.logits(ops, batch)))
        if isinstance(network, Generator):
            found = static.logits(HostOps({}), batch)
        else:
            found = run(FEED.arrays(batch.rows))["logits"]
            if len(found) > len(batch):
                found = found[batch.inputs.layout.real.ravel()]
        np.testing.assert_allclose(found, expected, atol=2e-5, rtol=1e-4)
