"""One side of host_time.py: training steps on the GPU's code path, run on a CPU, timed and counted.

This file also runs under the first release, so it looks for some names in two places.
"""

import json
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from datasets_cache import Ragged
from wenxin_x.networks.batch import Batch
from wenxin_x.training.stepper import share_of_loss

try:
    from wenxin_x.architectures.base import NetworkConfig
    from wenxin_x.families.base import family_named
    from wenxin_x.runtime.backend import AdamW, Execution, open_backend
    from wenxin_x.runtime.precision import LossScaling
except ImportError:
    from wenxin_x.backend import AdamW, Execution, open_backend
    from wenxin_x.networks.assemble import build_network
    from wenxin_x.networks.config import NetworkConfig
    from wenxin_x.precision import LossScaling

    family_named = None

WORDS, LABELS = 50, 7
WARM_UP = 3
READS = ("numpy", "item", "tolist", "__float__", "__int__", "__bool__", "__array__")


class Case(NamedTuple):
    """A model with its real depth and heads, and widths so small that its arithmetic is nearly free."""

    family: str
    head: str
    body: dict
    rows: int
    longest: int
    steps: int  # that are timed in each round


_BERT = {"width": 12, "layers": 12, "heads": 12, "inner_width": 12, "positions": 16}
_T5 = {"width": 8, "layers": 6, "decoder_layers": 6, "heads": 8, "head_width": 1, "inner_width": 8}
_LSTM = {"embedding_width": 4, "width": 4, "dropout": 0.3}
CASES = {
    "bert": Case("classification", "label", {"kind": "transformer", **_BERT}, rows=3, longest=5, steps=9),
    "bilstm-crf": Case("tagging", "tags", {"kind": "lstm", **_LSTM}, rows=32, longest=128, steps=3),
    # Its attention is not free at this length, so it is only counted.
    "t5": Case("generation", "text", {"kind": "t5", **_T5}, rows=2, longest=512, steps=0),
}


def network_of(case):
    body = {"vocab_size": WORDS, **case.body}
    config = NetworkConfig.from_json(
        {"body": body, "head": case.head, "outputs": LABELS, "crf": case.head == "tags"}
    )
    return family_named(case.family).network(config) if family_named else build_network(config)


def batch_of(case, step):
    """Each step has other lengths and other ids."""
    random = np.random.default_rng(step)

    def texts(longest):
        lengths = random.permutation([longest, *random.integers(1, longest, case.rows - 1)])
        return Ragged.from_lengths(random.integers(WORDS, size=lengths.sum(), dtype=np.int32), lengths)

    ids = texts(case.longest)
    if case.head == "text":
        return Batch({"input_ids": ids, "target_ids": texts(case.longest // 4)})
    if case.head == "tags":
        words = np.concatenate([np.arange(length, dtype=np.int32) for length in ids.lengths])
        tags = Ragged(ids.values % LABELS, ids.offsets)
        return Batch({"input_ids": ids, "word_index": Ragged(words, ids.offsets), "tags": tags})
    labels = random.integers(LABELS, size=case.rows, dtype=np.int32)
    return Batch({"input_ids": ids, "token_type_ids": Ragged(ids.values % 2, ids.offsets), "label": labels})


class Training:
    def __init__(self, case, *, loss_scaling=False, recompute=False):
        open_backend("paddle", "cpu")
        from wenxin_x_paddle.session import GpuSession

        self.case, self.network, self.step = case, network_of(case), 0
        params = self.network.params
        self.session = GpuSession(params, {param.name: param.initial_value(0) for param in params}, "cpu")
        scaling = LossScaling() if loss_scaling else None
        self.session.configure(Execution(loss_scaling=scaling, recompute=recompute))
        self.session.start_training(AdamW())

    def next_step(self):
        """Return the two halves of the next step, whose batch is ready."""
        self.step += 1
        batch = batch_of(self.case, self.step)
        loss = partial(share_of_loss, self.network, batch, self.network.loss_weight(batch))
        random = np.random.default_rng(self.step)
        return partial(self.session.backward, loss, random), partial(self.session.update, 1e-4)

    def seconds_of_step(self):
        backward, update = self.next_step()
        started = time.process_time()
        backward()
        update()
        return time.process_time() - started

    def counts_of_step(self):
        counts, (backward, update) = Counter(uploads=0, bytes=0, waits=0, calls=0), self.next_step()
        with _transfers(counts):
            backward()
            with _calls(counts):
                update()
        rows = batch_of(self.case, self.step).rows
        counts["tokens"] = sum(len(rows[name].values) for name in ("input_ids", "target_ids") if name in rows)
        return dict(counts)


@contextmanager
def _transfers(counts):
    """An upload makes a tensor from the host's values, and a wait reads a tensor's."""
    import paddle

    def uploading(make, *arguments, **options):
        tensor = make(*arguments, **options)
        counts.update(uploads=1, bytes=int(np.prod(tensor.shape)) * tensor.element_size())
        return tensor

    def waiting(read):
        def counted(*arguments, **options):
            before = counts["waits"]
            value = read(*arguments, **options)
            counts["waits"] = before + 1  # one way of reading may call another
            return value

        return counted

    with ExitStack() as patches:
        patches.enter_context(patch.object(paddle, "to_tensor", partial(uploading, paddle.to_tensor)))
        for name in READS:
            patches.enter_context(patch.object(paddle.Tensor, name, waiting(getattr(paddle.Tensor, name))))
        yield


@contextmanager
def _calls(counts):
    """Counts the functions of Paddle's compiled core that are called, by us or by Paddle's Python."""
    import paddle

    def watch(_, event, function):
        if event == "c_call":
            owner = getattr(function, "__self__", None)
            home = getattr(function, "__module__", None) or ""
            counts["calls"] += isinstance(owner, paddle.Tensor) or home.startswith("paddle")

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


@cache
def _warmed_up(name):
    model, _, scaled = name.partition(", ")
    training = Training(CASES[model], loss_scaling=bool(scaled))
    for _ in range(WARM_UP):
        training.seconds_of_step()
    return training, training.counts_of_step()


def measure(name):
    """`name` is that of a case, followed by ", scaled" for loss scaling."""
    training, counts = _warmed_up(name)
    seconds = [training.seconds_of_step() for _ in range(training.case.steps)]
    return counts | {"seconds": statistics.median(seconds or [0])}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(measure(line.strip())), flush=True)
