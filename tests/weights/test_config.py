import json

import pytest

from tests.support import TINY_BERT
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.weights.config import read_model_config

SIZES = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
WENXIN = SIZES | {"max_position_embeddings": 513, "hidden_act": "relu"}


def read(folder, filename, config):
    (folder / filename).write_text(json.dumps(config), encoding="utf-8-sig")  # as Notepad saves it
    return read_model_config(str(folder))


def test_a_hub_config_gets_the_defaults_that_transformers_gives():
    from transformers import AutoConfig

    config, expected = read_model_config(TINY_BERT), AutoConfig.from_pretrained(TINY_BERT).to_dict()
    assert config["layer_norm_eps"] == 1e-12
    assert config == {key: expected[key] for key in config}


@pytest.mark.parametrize("model_type", ["bert", "ernie", "roberta", "xlm-roberta"])
def test_defaults_equal_those_of_transformers(tmp_path, model_type):
    from transformers import AutoConfig

    config = read(tmp_path, "config.json", {"model_type": model_type, "vocab_size": 100})
    expected = AutoConfig.for_model(model_type, vocab_size=100).to_dict()
    assert config == {key: expected[key] for key in config}


def test_other_architectures_pass_unchanged(tmp_path):
    stored = {"model_type": "t5", "d_model": 8}
    assert read(tmp_path, "config.json", stored) == stored


@pytest.mark.parametrize("filename", ["config.json", "bert_config.json"])
def test_an_original_bert_config_names_no_type(tmp_path, filename):
    assert read(tmp_path, filename, SIZES | {"type_vocab_size": 2})["model_type"] == "bert"


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({}, {"intermediate_size": 128, "type_vocab_size": 2, "use_task_id": False, "hidden_act": "relu"}),
        ({"sent_type_vocab_size": 4, "type_vocab_size": 2}, {"type_vocab_size": 4}),
        ({"use_task_id": 1, "intermediate_size": 50}, {"use_task_id": True, "intermediate_size": 50}),
    ],
)
def test_wenxin(tmp_path, stored, expected):
    config = read(tmp_path, "ernie_config.json", WENXIN | stored)
    assert config.items() >= ({"model_type": "ernie", "layer_norm_eps": 1e-5} | expected).items()


def test_wenxins_params_folder_finds_the_config_beside_it(tmp_path):
    (tmp_path / "params").mkdir()
    (tmp_path / "params" / "word_embedding").touch()
    expected = read(tmp_path, "ernie_config.json", WENXIN)
    assert read_model_config(str(tmp_path / "params")) == expected


ERNIE_CALL = SIZES | {"init_class": "ErnieModel"}
CLASSIFIER = {"init_class": "ErnieForSequenceClassification", "num_classes": 3}
FINE_TUNED = SIZES | {
    "model_type": "ernie",
    "architectures": ["ErnieForSequenceClassification"],
    "num_labels": 3,
}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (ERNIE_CALL, {"model_type": "ernie", "intermediate_size": 3072, "layer_norm_eps": 1e-12}),
        (CLASSIFIER | {"init_args": [ERNIE_CALL]}, FINE_TUNED),
        (CLASSIFIER | {"ernie": ERNIE_CALL}, FINE_TUNED),
        (SIZES | {"init_class": "BertModel"}, {"model_type": "bert", "type_vocab_size": 16}),
        (SIZES | {"init_class": "RobertaModel", "pad_token_id": 0}, {"model_type": "bert"}),
        (SIZES | {"init_class": "RobertaModel", "pad_token_id": 1}, {"model_type": "roberta"}),
    ],
)
def test_paddlenlp(tmp_path, stored, expected):
    assert read(tmp_path, "model_config.json", stored).items() >= expected.items()


def test_a_paddlenlp_setting_that_is_not_followed_gives_a_warning(tmp_path):
    with pytest.warns(WenxinXWarning, match="pool_act is 'linear'"):
        read(tmp_path, "model_config.json", ERNIE_CALL | {"pool_act": "linear"})


@pytest.mark.parametrize(
    ("filename", "stored", "cause"),
    [
        ("settings.json", {}, "no model configuration found"),
        ("config.json", [], "expected a JSON object"),
        ("config.json", {"d_model": 8}, "lacks model_type"),
        ("config.json", {"model_type": "t5", "paddlenlp_version": None}, "this is 't5'"),
        ("model_config.json", SIZES | {"init_class": "ErnieMModel"}, "this is 'erniem'"),
        ("ernie_config.json", SIZES, "lacks max_position_embeddings, hidden_act"),
        ("ernie_config.json", WENXIN | {"use_sent_id": False}, "use_sent_id is off"),
    ],
)
def test_unusable_configs_give_cause_and_fix(tmp_path, filename, stored, cause):
    with pytest.raises(ConfigError, match=f"(?s){cause}.*Fix:"):
        read(tmp_path, filename, stored)


def test_broken_json_gives_the_line(tmp_path):
    (tmp_path / "config.json").write_text('{\n"model_type": "bert",\n}')
    with pytest.raises(ConfigError, match=r"config\.json: this is not valid JSON .*line [23]"):
        read_model_config(str(tmp_path))
