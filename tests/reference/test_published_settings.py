"""BART and mT5 write what Transformers' `generate` does, under the settings that they are published with."""

import json

import pytest

import wenxin_x
from tests.reference.test_transformers_parity import GENERATORS, random_model
from tests.training.tiny_models import tiny_t5

pytestmark = pytest.mark.reference

TEXTS = ["two red dogs sleep here", "wait", "five small goats eat outside today and play"]
SUMMARIES = {"forced_bos_token_id": 5, "forced_eos_token_id": 1, "no_repeat_ngram_size": 3, "min_length": 5}
SETTINGS = {
    "greedy": SUMMARIES,
    "as bart-large-cnn": SUMMARIES | {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True},
    "short texts": {"num_beams": 3, "length_penalty": 0.6, "no_repeat_ngram_size": 2, "min_length": 4},
    "to the end": {"num_beams": 2, "length_penalty": 1.5, "early_stopping": "never"},
    "repetition": {"repetition_penalty": 1.5, "min_new_tokens": 2},
}


def published(folder, name, settings):
    import torch
    import transformers

    (model_type, sizes), words = GENERATORS[name], json.loads((tiny_t5(folder) / "config.json").read_text())
    ids = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 1 if name == "bart" else 0}
    config = sizes | ids | {"vocab_size": words["vocab_size"]}
    model = random_model(torch, transformers, "AutoModelForSeq2SeqLM", model_type, **config)
    if name == "bart":
        model.final_logits_bias[0, 1] = 3.5  # so that texts end at various lengths
    model.generation_config = transformers.GenerationConfig(max_length=12, **ids, **settings)
    model.save_pretrained(folder)
    return folder


def their_texts(folder):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    written = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).generate(**inputs)
    return tokenizer.batch_decode(written, skip_special_tokens=True)


def our_texts(folder, **options):
    return [each["output"] for each in wenxin_x.load(folder, **options).predict(TEXTS)]


@pytest.mark.parametrize(("name", "case"), [*(("bart", case) for case in SETTINGS), ("mt5", "short texts")])
def test_the_same_texts_are_written(tmp_path, name, case):
    folder = published(tmp_path, name, SETTINGS[case])
    assert our_texts(folder) == their_texts(folder)


@pytest.mark.parametrize(("name", "format"), [("bart", "hf"), ("bart", "onnx"), ("mt5", "hf")])
def test_an_export_keeps_the_settings(tmp_path, name, format):
    folder = published(tmp_path / "model", name, SUMMARIES | {"max_new_tokens": 5})
    done = wenxin_x.export(folder, format=format, output=tmp_path / "export")
    assert (their_texts if format == "hf" else our_texts)(done.path) == their_texts(folder)


def test_bart_may_lack_a_row_for_its_mask_token(tmp_path):
    import transformers

    folder = published(tmp_path, "bart", SUMMARIES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert tokenizer.add_special_tokens({"mask_token": "<mask>"}) == 1
    tokenizer.save_pretrained(folder)
    assert our_texts(folder) == their_texts(folder)
    with pytest.raises(wenxin_x.DataError, match="has no weights for"):
        wenxin_x.load(folder).predict(["two <mask> dogs"])


def test_fine_tuning_keeps_only_the_forced_first_token(tmp_path):
    folder = published(tmp_path / "model", "bart", SETTINGS["as bart-large-cnn"])
    options = {"max_steps": 1, "max_length": 16, "max_target_length": 3, "output": tmp_path / "run"}
    run = wenxin_x.train("sample", task="generation", model=folder, **options)
    habits = wenxin_x.load(run.path)._saved.network.habits
    assert habits.to_transformers() == {"forced_bos_token_id": 5}
    with pytest.raises(wenxin_x.ConfigError, match="writes at most 160 tokens"):
        wenxin_x.load(run.path, max_new_tokens=161)
