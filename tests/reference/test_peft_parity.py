"""LoRA's logits and gradients equal PEFT's, and each loads the other's adapters."""

import json

import numpy as np
import pytest

import wenxin_x
from tests.exporting.test_in_transformers import saved_by_transformers
from tests.reference.test_transformers_parity import (
    ARCHITECTURES,
    GENERATORS,
    LENGTHS,
    Ours,
    random_ids,
    random_model,
    their_inputs,
)
from tests.training.tiny_models import tiny_decoder, tiny_t5
from wenxin_x.model_io.foreign import foreign_name
from wenxin_x.model_io.lora import Lora, factor_names, in_body
from wenxin_x.runtime.backend import Execution, open_backend

pytestmark = pytest.mark.reference

QWEN = ARCHITECTURES["bert"][1] | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
MODELS = {name: ARCHITECTURES[name] for name in ("bert", "modernbert", "deberta-v3")}
MODELS |= {"qwen3": ("qwen3", QWEN), "mt5": GENERATORS["mt5"], "bart": GENERATORS["bart"]}
TEXTS = ["The film was really great.", "Bad."]


def adapted(model, **options):
    """Return PEFT's model, with all that it trains moved from where it starts."""
    import peft
    import torch

    model = peft.get_peft_model(model, peft.LoraConfig(**options)).eval()
    with torch.no_grad():
        for parameter in filter(lambda each: each.requires_grad, model.parameters()):
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients(backend_name, tmp_path, name):
    import torch
    import transformers

    (model_type, sizes), writes = MODELS[name], name in GENERATORS
    task = "Seq2SeqLM" if writes else "SequenceClassification"
    model = random_model(torch, transformers, f"AutoModelFor{task}", model_type, **sizes)
    model.save_pretrained(tmp_path)
    ours = Ours(backend_name, tmp_path, *(("text", 60) if writes else ("label", 2)))
    layers = [layer.name for layer in ours.network.linears if in_body(layer.name)]
    ours.network = Lora(base="", rank=3, alpha=5, layers=layers).attach(ours.network)

    heads = r"(bert\.)?(pooler|head)\.dense|classifier|score"  # which train in full here
    model = adapted(model, r=3, lora_alpha=5, target_modules="all-linear", exclude_modules=heads)
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    theirs = {}
    for layer in layers:
        module = foreign_name(f"{layer}.weight", ours.names).name.removesuffix("weight")
        for own, letter in zip(factor_names(layer), "AB", strict=True):
            [found] = (name for name in trained if name.endswith(f".{module}lora_{letter}.default.weight"))
            theirs[own] = trained.pop(found)
    assert not trained, "PEFT adapts layers that we do not"

    weights = {**ours.weights, **{name: each.detach().numpy().T for name, each in theirs.items()}}
    ours.session = open_backend(backend_name, "cpu").session(ours.network.params, weights)
    ours.session.configure(Execution(frozen=frozenset(ours.weights)))
    rows = {"input_ids": random_ids(LENGTHS), "label": np.array([0, 1, 1, 0])}
    rows["target_ids"] = random_ids(LENGTHS[::-1], 1)
    labels = torch.tensor(rows["target_ids"].padded(-100) if writes else rows["label"])
    output = model(**their_inputs(torch, rows, model.config.pad_token_id), labels=labels)
    output.loss.backward()
    np.testing.assert_allclose(ours.logits(rows), output.logits[labels >= 0].detach(), rtol=0, atol=1e-4)
    assert ours.backward(rows) == pytest.approx(output.loss.item(), abs=1e-4)
    gradients = ours.session.gradients()
    assert gradients.keys() == theirs.keys()
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient.T, theirs[name].grad, rtol=0, atol=1e-4, err_msg=name)


def lora_run(model, output, task="classification", **options):
    settings = {"lora": 2, "max_steps": 3, "learning_rate": 0.03, "max_length": 30, "batch_size": 4}
    return wenxin_x.train("sample", task=task, model=model, output=output, **settings, **options)


def chances(model, folder):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = (tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS)
    return [model(ids).logits[0].softmax(-1).tolist() for ids in rows]


def our_chances(folder):
    model = wenxin_x.load(folder)
    return [[each["scores"][label] for label in model.labels] for each in model.predict(TEXTS)]


@pytest.mark.parametrize("name", ["bert", "modernbert", "roberta"])
def test_peft_loads_an_export_with_its_head(tmp_path, name):
    import peft

    base = tmp_path / "base"
    saved_by_transformers(base, "MaskedLM", *ARCHITECTURES[name])
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps({key: config[key] for key in config if "label" not in key}))
    run = lora_run(base, tmp_path / "run")
    done = wenxin_x.export(run.path, format="peft", output=tmp_path / "adapter")
    model = peft.AutoPeftModelForSequenceClassification.from_pretrained(str(done.path))
    np.testing.assert_allclose(chances(model, done.path), our_chances(run.path), atol=1e-5)


@pytest.mark.parametrize(("make", "task"), [(tiny_t5, "SEQ_2_SEQ_LM"), (tiny_decoder, "CAUSAL_LM")])
def test_peft_runs_the_export_of_a_generator(tmp_path, make, task):
    config = make(tmp_path / "base") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"decoder_start_token_id": 0}))
    run = lora_run(tmp_path / "base", tmp_path / "run", "generation", max_target_length=3)
    done = wenxin_x.export(run.path, format="peft", output=tmp_path / "adapter")
    assert done.check["transformers_difference"] < 1e-4
    assert json.loads((done.path / "adapter_config.json").read_text())["task_type"] == task


def test_peft_runs_the_export_of_a_sentence_model(bert, tmp_path):
    run = lora_run(bert, tmp_path / "run", "embedding")
    done = wenxin_x.export(run.path, format="peft", output=tmp_path / "adapter")
    assert done.check["transformers_difference"] < 1e-4


def test_pefts_own_adapter_predicts_the_same_and_can_be_built_upon(tmp_path):
    import transformers

    saved_by_transformers(tmp_path / "base", "TokenClassification", *ARCHITECTURES["distilbert"])
    model = adapted(
        transformers.AutoModelForSequenceClassification.from_pretrained(
            str(tmp_path / "base"), num_labels=4, ignore_mismatched_sizes=True
        ),
        task_type="SEQ_CLS",
        r=4,
        target_modules=["q_lin", "lin1", "lin2"],
        rank_pattern={"lin1": 2},
        alpha_pattern={r"1\.ffn\.lin.": 3},
        use_rslora=True,
        bias="all",
        modules_to_save=["sa_layer_norm", "pre_classifier"],
    )
    model.save_pretrained(tmp_path / "theirs")
    np.testing.assert_allclose(our_chances(tmp_path / "theirs"), chances(model, tmp_path / "base"), atol=1e-5)

    run = lora_run(tmp_path / "theirs", tmp_path / "run")
    done = wenxin_x.export(run.path, format="peft", output=tmp_path / "stacked")
    assert done.check["transformers_difference"] < 1e-4
    config = json.loads((done.path / "adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == str((tmp_path / "base").resolve())
