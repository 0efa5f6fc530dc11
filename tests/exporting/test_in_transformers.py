"""An hf export, opened by Transformers as a user would open it."""

import json

import numpy as np
import pytest

import wenxin_x
from tests.reference.test_transformers_parity import ARCHITECTURES, random_model
from tests.support import TINY_BERT
from tests.training.tiny_models import tiny_encoder, tiny_t5
from wenxin_x.exporting import api

pytestmark = pytest.mark.reference

TEXTS = ["The film was really great.", "Bad. " * 40]


def test_a_trained_run_gives_the_same_scores_and_labels_from_raw_text(tmp_path):
    import transformers

    settings = {"max_steps": 3, "max_length": 16, "output": tmp_path / "run"}
    run = wenxin_x.train("sample", task="classification", model=TINY_BERT, **settings)
    done = wenxin_x.export(run.path, format="hf", output=tmp_path / "hf")
    assert done.check["transformers_difference"] < 1e-4

    model = transformers.AutoModelForSequenceClassification.from_pretrained(done.path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(done.path)
    chances = model(**tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")).logits.softmax(-1)
    for row, prediction in zip(chances.tolist(), wenxin_x.load(run.path).predict(TEXTS), strict=True):
        scores = {model.config.id2label[number]: chance for number, chance in enumerate(row)}
        assert scores == pytest.approx(prediction["scores"], abs=1e-5)


def saved_by_transformers(folder, task, model_type, config):
    """A random model beside a small tokenizer."""
    import torch
    import transformers

    (tiny_t5 if model_type == "t5" else tiny_encoder)(folder)
    config = config | {"vocab_size": json.loads((folder / "config.json").read_bytes())["vocab_size"]}
    if model_type != "t5":
        config |= {"max_position_embeddings": 34, "num_labels": 2 if task == "QuestionAnswering" else 3}
    # Such a model's tokenizer gives no segments, and pads with the id 1.
    if config.get("type_vocab_size") == 1 or model_type == "mpnet":
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        settings |= {"model_input_names": ["input_ids", "attention_mask"], "pad_token": "[UNK]"}
        settings |= {"tokenizer_class": "PreTrainedTokenizerFast", "unk_token": "[UNK]"}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    model = random_model(torch, transformers, f"AutoModelFor{task}", model_type, **config)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("task", ["SequenceClassification", "TokenClassification", "QuestionAnswering"])
def test_every_encoder_and_head_comes_back_whole(tmp_path, architecture, task):
    import torch
    import transformers

    original = saved_by_transformers(tmp_path / "original", task, *ARCHITECTURES[architecture])
    done = wenxin_x.export(tmp_path / "original", format="hf", output=tmp_path / "hf")
    model, report = getattr(transformers, f"AutoModelFor{task}").from_pretrained(
        done.path, output_loading_info=True
    )
    assert not any(report.values())
    ids = torch.tensor([[2, 9, 30, 17, 3]])
    np.testing.assert_allclose(model(ids)[0].detach(), original(ids)[0].detach(), atol=1e-5)


@pytest.mark.parametrize("newer", [False, True], ids=["t5", "t5-1.1"])
def test_t5_generates_the_same_text(tmp_path, newer):
    import transformers

    config = {
        "d_model": 16,
        "d_kv": 4,
        "d_ff": 24,
        "num_layers": 1,
        "num_heads": 2,
        "decoder_start_token_id": 0,
    }
    if newer:
        config |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    saved_by_transformers(tmp_path / "original", "Seq2SeqLM", "t5", config)
    settings = {"max_steps": 20, "learning_rate": 3e-2, "max_target_length": 6, "max_length": 24}
    run = wenxin_x.train(
        "sample", task="generation", model=tmp_path / "original", output=tmp_path / "run", **settings
    )
    done = wenxin_x.export(run.path, format="hf", output=tmp_path / "hf")

    tokenizer = transformers.AutoTokenizer.from_pretrained(done.path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(done.path)
    inputs = tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt", return_token_type_ids=False)
    texts = tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    assert texts == [each["output"] for each in wenxin_x.load(run.path).predict(TEXTS)]
    assert any(texts)


def test_a_fault_that_only_transformers_would_show_fails_the_check(tmp_path, monkeypatch):
    def write(folder, model, write=api.write_hugging_face):
        write(folder, model)
        config = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(config | {"is_decoder": True}))

    monkeypatch.setattr(api, "write_hugging_face", write)
    saved_by_transformers(tmp_path / "original", "TokenClassification", *ARCHITECTURES["bert"])
    with pytest.raises(wenxin_x.WenxinXError, match="in Transformers, its logits are off"):
        wenxin_x.export(tmp_path / "original", format="hf", output=tmp_path / "hf")
