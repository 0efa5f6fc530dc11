import shutil
from functools import cache

import pytest

from tests.trust.tickets import tickets, train

_SAMPLES = {
    "tagging": {"model": "cnn", "crf": True, "epochs": 2},
    "spans": {"model": "cnn", "batch_size": 32, "learning_rate": 0.005, "epochs": 2},
    "relations": {"model": "cnn", "batch_size": 32, "learning_rate": 0.005, "epochs": 2},
    "generation": {"model": "seq2seq", "max_steps": 20, "learning_rate": 0.01, "max_target_length": 8},
    "reading": {"max_steps": 3, "learning_rate": 0.01},
    "multilabel": {"epochs": 2},
}


@pytest.fixture(scope="package")
def router(tmp_path_factory):
    """Last month's run. Its cache entry is not in any test's cache."""
    return train(tickets(400), tmp_path_factory.mktemp("router") / "run", epochs=3)


@pytest.fixture(scope="package")
def sample_run(tmp_path_factory, bert):
    @cache
    def run(family):
        options = {"model": bert if family == "reading" else "bow"} | _SAMPLES.get(family, {})
        return train("sample", tmp_path_factory.mktemp(family) / "run", family, **options)

    return run


@pytest.fixture
def copied(tmp_path):
    return lambda run: shutil.copytree(run, tmp_path / "copy")
