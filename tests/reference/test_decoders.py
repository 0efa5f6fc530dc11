"""Llama and its relatives compute, and answer, what they do in Transformers."""

import json

import numpy as np
import pytest

import wenxin_x
from tests.chat.talk import messages, translations
from tests.reference.test_transformers_parity import (
    LENGTHS,
    SIZES,
    Ours,
    random_ids,
    random_model,
    their_inputs,
)
from tests.training.tiny_models import tiny_decoder
from wenxin_x.networks.continuer import whole_rows

pytestmark = pytest.mark.reference

GROUPED = SIZES | {"num_key_value_heads": 2, "max_position_embeddings": 128, "pad_token_id": 0}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
WINDOW = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
DECODERS = {
    "llama": GROUPED | {"rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True},
    "qwen2": GROUPED | WINDOW | {"tie_word_embeddings": True},
    "qwen3": GROUPED | {"head_dim": 12, "num_key_value_heads": 1},
    "ernie4_5": GROUPED | {"head_dim": 12, "use_bias": True},
}
CHATS = [
    messages("two dogs"),
    messages("red", "rote", "green cats sleep", system="Be brief."),
    messages("play"),
]


def random_decoder(model_type, task="CausalLM", **config):
    import torch
    import transformers

    return random_model(
        torch, transformers, f"AutoModelFor{task}", model_type, **DECODERS[model_type] | config
    )


@pytest.mark.parametrize("model_type", DECODERS)
def test_logits_and_gradients(backend_name, tmp_path, model_type):
    import torch

    # As published: in bfloat16, and in several files.
    model = random_decoder(model_type)
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert (tmp_path / "model.safetensors.index.json").is_file()
    rows = {"input_ids": random_ids(LENGTHS), "target_ids": random_ids(np.array([4, 30, 1, 2]), 1)}
    rows["earlier_replies"] = random_ids(LENGTHS, 2, 0, 2)
    rows["earlier_replies"].values[rows["input_ids"].offsets[:-1]] = 0
    ids, learnt = whole_rows(rows)
    labels = torch.tensor(np.where(learnt.padded(0), ids.padded(0), -100))
    theirs = model.float()(**their_inputs(torch, {"input_ids": ids}, 0), labels=labels)
    logits = theirs.logits[:, :-1][labels[:, 1:] >= 0]
    Ours(backend_name, tmp_path, "text", 60).assert_matches(rows, model, theirs.loss, logits)


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3"])  # Transformers has no such ERNIE 4.5
def test_a_classifier_reads_the_last_token(backend_name, tmp_path, model_type):
    import torch

    model = random_decoder(model_type, "SequenceClassification", num_labels=3)
    model.save_pretrained(tmp_path)
    rows = {"input_ids": random_ids(LENGTHS), "label": np.array([0, 2, 1, 1])}
    theirs = model(**their_inputs(torch, rows, 0), labels=torch.tensor(rows["label"]))
    Ours(backend_name, tmp_path, "label", 3).assert_matches(rows, model, theirs.loss, theirs.logits)


def generated(folder, **options):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, texts = transformers.AutoModelForCausalLM.from_pretrained(folder), []
    for chat in CHATS:
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**inputs, **options)[0, inputs["input_ids"].shape[1] :].tolist()
        ended = ids[-1] in np.ravel(model.generation_config.eos_token_id)
        texts.append(tokenizer.decode(ids[: len(ids) - ended], skip_special_tokens=True))
    return texts


@pytest.mark.parametrize(("model_type", "beams"), list(zip(DECODERS, [1, 3, 1, 2], strict=True)))
def test_a_published_model_and_its_export_answer_as_generate_does(tmp_path, model_type, beams):
    folder = tiny_decoder(tmp_path / "published")
    size = json.loads((folder / "config.json").read_bytes())["vocab_size"]
    random_decoder(model_type, vocab_size=size).save_pretrained(folder)
    habits = {"eos_token_id": [2, *range(40, 60)], "repetition_penalty": 1.4, "max_new_tokens": 12}
    (folder / "generation_config.json").write_text(json.dumps(habits))
    expected = generated(folder, num_beams=beams)
    assert [each["output"] for each in wenxin_x.load(folder, beams=beams).predict(CHATS)] == expected
    assert (
        generated(wenxin_x.export(folder, format="hf", output=tmp_path / "hf").path, num_beams=beams)
        == expected
    )


def test_a_base_model_takes_its_plain_format_to_transformers(tmp_path):
    settings = {"max_steps": 10, "learning_rate": 1e-2, "max_target_length": 5, "progress": False}
    model, data = (
        tiny_decoder(tmp_path / "base", template=None),
        {"train": translations(), "dev": translations()[:2]},
    )
    run = wenxin_x.train(data, task="generation", model=model, output=tmp_path / "run", **settings)
    done = wenxin_x.export(run.path, format="hf", output=tmp_path / "hf")
    assert done.check["transformers_difference"] < 1e-4
    assert generated(done.path) == [each["output"] for each in wenxin_x.load(run.path).predict(CHATS)]
