"""Files written by PyTorch, Transformers and Paddle come back as the model's own state dict."""

import argparse
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.weights.writers import FORMATS, paddlenlp_layers, save_as, small_ernie
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights.config import read_model_config
from wenxin_x.model_io.weights.files import read_weights

pytestmark = pytest.mark.reference
both_pytorch_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def ernie():
    return small_ernie()


def assert_holds(folder, state):
    weights = read_weights(str(folder))
    assert set(weights) == set(state)
    for name, tensor in state.items():
        expected = (tensor.float() if tensor.is_floating_point() else tensor).detach().numpy()
        np.testing.assert_array_equal(weights[name], expected, err_msg=name, strict=True)
        assert weights[name].flags.c_contiguous
        assert weights[name].flags.writeable


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_weights_and_config(ernie, tmp_path, format):
    assert_holds(save_as(ernie, tmp_path, format), ernie.state_dict())
    config = read_model_config(str(tmp_path))
    keys = [
        "model_type",
        "layer_norm_eps",
        "intermediate_size",
        "type_vocab_size",
        "use_task_id",
        "pad_token_id",
    ]
    assert {key: config[key] for key in keys} == {key: getattr(ernie.config, key) for key in keys}


def test_reading_imports_no_framework(ernie, tmp_path):
    program = """
import sys
from wenxin_x.model_io.weights.config import read_model_config
from wenxin_x.model_io.weights.files import read_weights
print(*[len(dict(read_weights(folder))) for folder in sys.argv[1:] if read_model_config(folder)])
print(*sorted({"torch", "paddle", "transformers"} & set(sys.modules)))
"""
    folders = [save_as(ernie, tmp_path / format, format) for format in FORMATS]
    printed = subprocess.check_output([sys.executable, "-c", program, *folders], text=True)
    assert printed.split() == [str(len(ernie.state_dict()))] * 4


def test_the_paddle_layers_that_are_saved_compute_what_transformers_does(ernie, torch):
    """Otherwise the writer and the reader could agree on a wrong pairing of names."""
    import paddle

    hidden = np.random.default_rng(0).normal(size=(2, 5, 16)).astype("float32")
    expected = ernie.encoder(torch.from_numpy(hidden))[0].detach().numpy()
    found = paddlenlp_layers(ernie)["encoder"](paddle.to_tensor(hidden)).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification", "QuestionAnswering"])
def test_fine_tuned_paddlenlp_models_keep_their_prefix_and_head(tmp_path, head):
    model = small_ernie(f"ErnieFor{head}")
    assert_holds(save_as(model, tmp_path, "paddlenlp"), model.state_dict())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_sharded_safetensors_of_any_precision(tmp_path, torch, dtype):
    model = small_ernie().to(getattr(torch, dtype))
    model.save_pretrained(tmp_path, max_shard_size="8KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_holds(tmp_path, model.state_dict())


@both_pytorch_formats
def test_pytorch_views_types_and_parameters(tmp_path, torch, zipped):
    shared = torch.arange(60, dtype=torch.float32).reshape(6, 10) / 7
    state = {
        "whole": shared,
        "tied": shared,
        "transposed": shared.T,
        "slice": shared[1:5:2, 3:],
        "broadcast": torch.arange(4).expand(3, 4),
        "scalar": shared[2, 3],
        "empty": torch.zeros(0, 3),
        "half": shared.half().T,
        "brain": shared.bfloat16()[:, 1::3],
        "double": shared.double(),
        "flags": shared > 3,
        "parameter": torch.nn.Parameter(shared * 2),
    }
    torch.save(state | {"epoch": 3}, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    assert_holds(tmp_path, state)


@both_pytorch_formats
def test_sharded_pytorch(ernie, tmp_path, torch, zipped):
    state = ernie.state_dict()
    shard_of = {name: f"pytorch_model-{number % 3}.bin" for number, name in enumerate(state)}
    for shard in set(shard_of.values()):
        part = {name: tensor for name, tensor in state.items() if shard_of[name] == shard}
        torch.save(part, tmp_path / shard, _use_new_zipfile_serialization=zipped)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert_holds(tmp_path, state)


@both_pytorch_formats
def test_a_pytorch_file_cut_anywhere_is_refused_on_opening(tmp_path, torch, zipped):
    path = tmp_path / "pytorch_model.bin"
    torch.save({"a": torch.ones(50), "b": torch.ones(9)}, path, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 23), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ConfigError, match=r"(?s)pytorch_model\.bin: .*cut short.*Fix:"):
            read_weights(str(tmp_path))


@both_pytorch_formats
def test_pytorch_files_that_are_not_a_state_dict_say_so(tmp_path, torch, zipped):
    layer = torch.nn.Linear(2, 2)
    for content, cause in [
        (layer, "refused to load torch.nn.modules.linear.Linear"),
        ({"args": argparse.Namespace()}, "refused to load argparse.Namespace"),
        ({"model": layer.state_dict(), "epoch": 1}, r"found the keys \['model', 'epoch'\]"),
    ]:
        torch.save(content, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
        with pytest.raises(ConfigError, match=rf"(?s){cause}.*Fix: .*state_dict"):
            read_weights(str(tmp_path))
