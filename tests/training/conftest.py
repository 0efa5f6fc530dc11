import pytest

import wenxin_x
from tests.training.tiny_models import tiny_encoder, tiny_t5


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return tiny_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture
def train(backend_name, tmp_path):
    """`wenxin_x.train` on the back end under test, by default on a generated sample."""

    def run(task, model, data="sample", **options):
        if isinstance(model, str) and "/" not in model:
            options.setdefault("tokenizer", "raw")
        options.setdefault("output", tmp_path / "run")
        return wenxin_x.train(data, task=task, model=model, backend=backend_name, progress=False, **options)

    return run


@pytest.fixture
def load(backend_name):
    return lambda model, **options: wenxin_x.load(model, backend=backend_name, **options)
