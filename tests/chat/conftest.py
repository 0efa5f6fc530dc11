import pytest

from tests.training.tiny_models import tiny_decoder


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return tiny_decoder(tmp_path_factory.mktemp("llama"))
