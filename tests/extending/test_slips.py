"""Families that are unlike the example, and the slips that their authors make."""

import numpy as np
import pytest

import wenxin_x
from wenxin_x import ConfigError
from wenxin_x.data.task import FAMILIES
from wenxin_x.extend import Defaults, Family, Linear, Network

pytestmark = pytest.mark.backend


class Rater(Network):
    def __init__(self, root, encoder, config):
        super().__init__(root)
        self.encoder, self.output = encoder, Linear(root / "head" / "output", encoder.width, config.outputs)

    def logits(self, ops, batch):
        return self.output(ops, self.encoder.sentences(ops, batch.inputs))

    def loss(self, ops, logits, batch):
        return ops.total(ops.cross_entropy(logits, batch.rows["label"]))


class Unscored(Family):
    has_labels = True
    defaults = Defaults(model="bow")

    def read_target(self, cell, options):
        return len(cell)

    def head(self, root, encoder, config):
        return Rater(root, encoder, config)

    def predict(self, example, outputs, labels):
        return {"stars": labels[outputs[0].argmax()], "logit": np.float32(outputs[0].max())}


class Stars(Unscored):
    def score(self, example, prediction):
        return {"accuracy": prediction["stars"] == example.target}


class LowerIsBetter(Unscored):
    def score(self, example, prediction):
        return {"accuracy": 3.5}


@pytest.fixture
def train(backend_name, tmp_path, monkeypatch):
    def run(kind):
        family = kind()
        family.name = "stars"
        monkeypatch.setitem(FAMILIES._made, "stars", family)
        monkeypatch.setattr(FAMILIES, "names", lambda: ["stars"])
        rows = [("很好", "***"), ("太差", "*")] * 16
        return wenxin_x.train(
            {"train": rows, "dev": rows}, task="stars", backend=backend_name, output=tmp_path / "run"
        )

    return run


def test_a_family_may_default_to_a_preset_and_use_numbers_as_labels(train, backend_name):
    model = wenxin_x.load(train(Stars).path, backend=backend_name)
    [prediction] = model.predict(["很好"])
    assert (model.labels, prediction["stars"], type(prediction["logit"])) == (("1", "3"), "3", float)


@pytest.mark.parametrize(
    ("kind", "message"), [(Unscored, "has no `score`"), (LowerIsBetter, "higher is better")]
)
def test_a_slip_is_named(train, kind, message):
    with pytest.raises(ConfigError, match=message):
        train(kind)
