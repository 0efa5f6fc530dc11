"""A model is refused rows that it has no embedding for."""

import pytest

from tests.training.tiny_models import tiny_encoder
from wenxin_x import ConfigError

pytestmark = pytest.mark.backend


def test_one_segment_type_takes_a_pair_only_apart(train, tmp_path):
    model = tiny_encoder(tmp_path / "model", type_vocab_size=1)
    with pytest.raises(ConfigError, match="segment id 1, but its type_vocab_size is only 1"):
        train("pair", model, max_steps=1)
    assert train("pair", model, max_steps=1, separate_pair=True).metrics["train"]["steps"] == 1
