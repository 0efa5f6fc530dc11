import pytest

import wenxin_x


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
