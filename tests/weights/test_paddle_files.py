"""Files written by Paddle itself."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights.files import read_weights

pytestmark = pytest.mark.paddle
VALUES = np.arange(600, dtype="float32").reshape(200, 3) % 64 / 4  # exact in every float type


@pytest.fixture(scope="module")
def paddle(backend_name):
    if backend_name != "paddle":
        pytest.skip("these files are written by Paddle, which cannot share a process with every framework")
    import paddle

    return paddle


@pytest.fixture
def roberta_state(paddle):
    nn = paddle.nn
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 1)
    roberta = nn.LayerDict({"encoder": encoder, "pooler": nn.LayerDict({"dense": nn.Linear(4, 4)})})
    layers = nn.LayerDict({"roberta": roberta, "classifier": nn.Linear(4, 3), "extra": nn.Linear(4, 5)})
    return layers.state_dict()


def save_param(paddle, folder, name, values=VALUES, dtype="float32"):
    (folder / "params").mkdir(exist_ok=True)
    paddle.save(paddle.to_tensor(values).astype(dtype), str(folder / "params" / name), use_binary_format=True)
    return folder / "params" / name


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_pdparams_of_any_protocol_and_precision(paddle, tmp_path, protocol, dtype):
    state = {"table": paddle.to_tensor(VALUES).astype(dtype), "turned": VALUES.T, "empty": np.zeros(0)}
    paddle.save(state, str(tmp_path / "model_state.pdparams"), protocol=protocol)
    weights = dict(read_weights(str(tmp_path)))
    assert list(weights) == ["table", "turned", "empty"]
    np.testing.assert_array_equal(weights["table"], VALUES, strict=True)
    np.testing.assert_array_equal(weights["turned"], VALUES.T, strict=True)


@pytest.mark.parametrize("protocol", [2, 4])
def test_pdparams_with_tensors_written_as_named_pairs(paddle, tmp_path, protocol):
    state = {"table": paddle.to_tensor(VALUES), "history": [paddle.ones([1])]}
    paddle.save(state, str(tmp_path / "model_state.pdparams"), protocol=protocol)
    np.testing.assert_array_equal(read_weights(str(tmp_path))["table"], VALUES)


@pytest.mark.parametrize("filename", ["model_state.pdparams", "model.safetensors"])
def test_paddlenlp_names_are_translated_and_unknown_ones_kept(paddle, roberta_state, tmp_path, filename):
    arrays = {name: tensor.numpy() for name, tensor in roberta_state.items()}
    if filename == "model.safetensors":
        save_file(arrays, tmp_path / filename)
    else:
        paddle.save(roberta_state, str(tmp_path / filename))
    weights = read_weights(str(tmp_path))
    assert len(weights) == len(arrays)
    assert [name for name in weights if ".layers." in name] == []
    key = arrays["roberta.encoder.layers.0.self_attn.k_proj.weight"]
    np.testing.assert_array_equal(weights["roberta.encoder.layer.0.attention.self.key.weight"], key.T)
    np.testing.assert_array_equal(weights["classifier.weight"], arrays["classifier.weight"].T)
    np.testing.assert_array_equal(weights["extra.weight"], arrays["extra.weight"])


def test_a_roberta_classifier_takes_the_pooler_as_its_first_layer(paddle, roberta_state, tmp_path):
    paddle.save(roberta_state, str(tmp_path / "model_state.pdparams"))
    encoder = {"init_class": "RobertaModel", "vocab_size": 9, "pad_token_id": 1, "cls_token_id": 0}
    config = {"init_class": "RobertaForSequenceClassification", "init_args": [encoder]}
    (tmp_path / "model_config.json").write_text(json.dumps(config))
    weights = read_weights(str(tmp_path))
    for ours, theirs in [("classifier.dense", "roberta.pooler.dense"), ("classifier.out_proj", "classifier")]:
        np.testing.assert_array_equal(weights[f"{ours}.weight"], roberta_state[f"{theirs}.weight"].numpy().T)


def test_pdparams_cut_anywhere_are_refused(paddle, tmp_path):
    path = tmp_path / "model_state.pdparams"
    paddle.save({"table": paddle.to_tensor(VALUES)}, str(path))
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ConfigError, match=r"(?s)model_state\.pdparams: .*cut short.*Fix:"):
            read_weights(str(tmp_path))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_wenxin_params_from_either_folder(paddle, tmp_path, dtype):
    for name in ("word_embedding", "encoder_layer_11_ffn_fc_0.w_0", "mask_lm_trans_fc.w_0"):
        save_param(paddle, tmp_path, name, dtype=dtype)
    (tmp_path / "params" / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    expected = {
        "embeddings.word_embeddings.weight": VALUES,
        "encoder.layer.11.intermediate.dense.weight": VALUES.T,
        "mask_lm_trans_fc.w_0": VALUES,
    }
    for folder in (tmp_path, tmp_path / "params"):
        weights = read_weights(str(folder))
        assert set(weights) == set(expected)
        for name, values in expected.items():
            np.testing.assert_array_equal(weights[name], values, strict=True)


def test_a_wenxin_param_cut_anywhere_is_refused_on_opening(paddle, tmp_path):
    path = save_param(paddle, tmp_path, "pooled_fc.w_0")
    whole = path.read_bytes()
    for length in [*range(40), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ConfigError, match=r"(?s)pooled_fc\.w_0: .*cut short.*Fix:"):
            read_weights(str(tmp_path))
