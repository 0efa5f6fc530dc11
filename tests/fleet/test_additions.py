"""A user's callbacks, loss and metrics, with real workers."""

import json

import pytest

from tests.fleet.runs import losses
from tests.training.test_additions import Recorder
from wenxin_x import Callback

pytestmark = pytest.mark.paddle


def test_they_act_as_with_one_worker(train):
    gain = 3.0  # so that the loss is a closure
    options = {
        "dropout": 0.0,
        "eval_every": 2,
        "freeze": "embeddings",
        "loss": lambda ops, logits, batch: ops.cross_entropy(logits, batch.rows["label"]) * gain,
        "metrics": {"seen": lambda examples, predictions: len(predictions)},
    }
    recorders = {workers: Recorder(stop_at=("step", 3)) for workers in (1, 2)}
    alone, shared = (train(str(n), workers=n, callbacks=[each], **options) for n, each in recorders.items())
    assert losses(shared) == pytest.approx(losses(alone), abs=1e-5)
    assert len(losses(shared)) == 3
    assert recorders[2].seen == recorders[1].seen
    assert recorders[2].events[-1].metrics == json.loads((shared / "metrics.json").read_bytes())["dev"]
    assert recorders[2].events[-1].metrics["seen"] == 100


def test_a_callbacks_own_error_ends_the_workers(train):
    class Failing(Callback):
        def on_step(self, event):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        train("run", workers=2, callbacks=[Failing()])
