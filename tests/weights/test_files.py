"""What needs no framework to write: safetensors, and files that are not weights at all."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support import TINY_BERT, with_peak_memory
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights.files import read_weights

WEIGHT_FILES = ["model.safetensors", "pytorch_model.bin", "model_state.pdparams", "params/word_embedding"]


def write(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)


def test_a_hub_model_equals_what_safetensors_reads():
    from huggingface_hub import hf_hub_download

    weights = read_weights(TINY_BERT)
    expected = load_file(hf_hub_download(TINY_BERT, "model.safetensors"))
    assert set(weights) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(weights[name], values, strict=True)


def test_old_norm_names_are_modernised_and_only_floats_widened(tmp_path):
    half = np.array([0.5, -2], "float16")
    stored = {
        "bert.LayerNorm.gamma": half,
        "bert.LayerNorm.beta": -half,
        "mix.gamma": half,
        "ids": np.arange(3),
    }
    save_file(stored, tmp_path / "model.safetensors")
    weights = read_weights(str(tmp_path))
    assert set(weights) == {"bert.LayerNorm.weight", "bert.LayerNorm.bias", "mix.gamma", "ids"}
    np.testing.assert_array_equal(weights["bert.LayerNorm.bias"], np.array([-0.5, 2], "float32"), strict=True)
    np.testing.assert_array_equal(weights["ids"], np.arange(3), strict=True)


def test_tensors_are_read_when_asked_for_and_a_cut_file_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file({"table": np.ones(100, "float32")}, path)
    weights = read_weights(str(tmp_path))
    path.write_bytes(path.read_bytes()[:-1])
    assert "table" in weights
    with pytest.raises(ConfigError, match="ends in the middle of a tensor"):
        weights["table"]
    with pytest.raises(ConfigError, match="cut short"):
        read_weights(str(tmp_path))


@pytest.mark.parametrize("name", WEIGHT_FILES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "Git LFS pointer.*git lfs pull",
        ),
        (b"", "cut short or damaged.*Fix:"),
        (b"<!DOCTYPE html><html><title>Please sign in</title></html>", "cut short or damaged.*Fix:"),
    ],
    ids=["pointer", "empty", "web page"],
)
def test_failed_downloads_are_named(tmp_path, name, content, cause):
    write(tmp_path, name, content)
    with pytest.raises(ConfigError, match=f"(?s){Path(name).name}: .*{cause}"):
        read_weights(str(tmp_path))


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["pytorch_model.bin", "model_state.pdparams"])
def test_a_pickle_cannot_run_code(tmp_path, name):
    write(tmp_path, name, pickle.dumps({"weight": TouchesAFile(tmp_path / "ran")}))
    with pytest.raises(ConfigError, match=r"(?s)refused to load pathlib.*Fix:"):
        read_weights(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_an_array_of_objects_is_refused(tmp_path):
    write(tmp_path, "model_state.pdparams", pickle.dumps({"weight": np.array([1, "a"], object)}, protocol=4))
    with pytest.raises(ConfigError, match="array of object"):
        read_weights(str(tmp_path))["weight"]


def test_a_missing_shard_is_named(tmp_path):
    save_file({"a": np.ones(1)}, tmp_path / "one.safetensors")
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    write(tmp_path, "model.safetensors.index.json", json.dumps(index).encode())
    with pytest.raises(ConfigError, match=r"lists two\.safetensors, which is missing"):
        read_weights(str(tmp_path))


def test_a_folder_without_weights_lists_what_was_looked_for(tmp_path):
    (tmp_path / "params").mkdir()
    with pytest.raises(ConfigError, match=r"(?s)no weights found.*pytorch_model\.bin.*params/.*Fix:"):
        read_weights(str(tmp_path))


@pytest.mark.parametrize("protocol", [3, 4])
def test_a_pickles_large_tensors_are_read_one_at_a_time(tmp_path, protocol):
    random = np.random.default_rng(0)
    state = {f"layer{number}.weight": random.standard_normal((500, 300), np.float32) for number in range(12)}
    state["columns.weight"] = np.asfortranarray(state["layer0.weight"])
    write(tmp_path, "model_state.pdparams", pickle.dumps(state, protocol=protocol))

    def read_each():
        weights = read_weights(str(tmp_path))
        return [np.array_equal(weights[name], expected) for name, expected in state.items()]

    equal, peak = with_peak_memory(read_each)
    assert equal == [True] * 13
    assert peak < 4 * state["layer0.weight"].nbytes
