import pytest

import wenxin_x


@pytest.fixture
def load(bert, backend_name):
    """Each model is new, so it remembers no corpus; what it finds is in the cache."""
    return lambda model=bert, **options: wenxin_x.load(model, backend=backend_name, **options)


@pytest.fixture
def model(load):
    return load()


@pytest.fixture
def encoded(monkeypatch):
    """Every text that a model is asked to embed."""
    seen, embed = [], wenxin_x.Model.embed

    def watched(self, texts, **options):
        seen.extend(texts)
        return embed(self, texts, **options)

    monkeypatch.setattr(wenxin_x.Model, "embed", watched)
    return seen
