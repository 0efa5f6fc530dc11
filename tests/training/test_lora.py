"""LoRA trains factors and the head, checkpoints only those, and leaves an ordinary model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.support import cli, read_lines
from tests.training.tiny_models import tiny_encoder
from wenxin_x.model_io.lora import SavedAdapter

pytestmark = pytest.mark.backend

STORED = Path(__file__).parent / "lora_version2"
RECIPE = {"lora": 2, "max_steps": 4, "save_every": 2, "eval_every": 4, "batch_size": 8, "learning_rate": 0.02}
TEXTS = ["The meal was great.", "We went on Friday. The book was rather terrible."]


@pytest.fixture(scope="module")
def run(tmp_path_factory, bert, backend_name):
    output = tmp_path_factory.mktemp("lora") / "run"
    options = {"task": "classification", "model": bert, "backend": backend_name, "progress": False}
    return wenxin_x.train("sample", output=output, **options, **RECIPE)


def cut_short(run, folder):
    """Return a copy of the run as it stood after its second step."""
    shutil.copytree(
        run, folder, ignore=shutil.ignore_patterns("step-4*", "model", "metrics.json", "adapter.*")
    )
    return folder


def scores(model):
    return np.array([list(each["scores"].values()) for each in model.predict(TEXTS)])


def test_a_checkpoint_holds_only_the_factors_and_the_head(run):
    for name in ("model", "means", "variances"):
        names = set(load_file(run.path / "checkpoints" / "step-4" / f"{name}.safetensors"))
        assert sum(".lora_" in name for name in names) == 2 * 6 * 2  # blocks, linear layers, factors
        others = {name for name in names if ".lora_" not in name}
        assert others == {
            f"head.{layer}.{kind}" for layer in ("pooler", "output") for kind in ("weight", "bias")
        }


def test_the_model_is_merged_and_needs_nothing_else(run, bert, load, tmp_path):
    alone = shutil.copytree(run.path / "model", tmp_path / "alone")
    assert load(alone).evaluate("sample").metrics["loss"] == pytest.approx(
        run.metrics["dev"]["loss"], abs=1e-5
    )
    merged, base = load_file(alone / "model.safetensors"), load_file(bert / "model.safetensors")
    assert not any("lora" in name for name in merged)
    np.testing.assert_array_equal(
        merged["encoder.embeddings.words.table"], base["embeddings.word_embeddings.weight"]
    )
    change = merged["encoder.blocks.0.expand.weight"] - base["encoder.layer.0.intermediate.dense.weight"].T
    assert np.linalg.matrix_rank(change, tol=1e-5) == 2


def test_a_resumed_run_ends_the_same(run, bert, train, tmp_path):
    resumed = train(
        "classification", bert, output=cut_short(run.path, tmp_path / "run"), resume=True, **RECIPE
    )
    assert read_lines(resumed.path / "steps.jsonl") == read_lines(run.path / "steps.jsonl")
    for name in ("model/model.safetensors", "adapter.safetensors"):
        np.testing.assert_equal(load_file(resumed.path / name), load_file(run.path / name))


def test_a_changed_base_is_refused_on_resume_and_on_export(bert, train, tmp_path):
    base = shutil.copytree(bert, tmp_path / "base")
    run = train("classification", base, **RECIPE)
    weights = load_file(base / "model.safetensors")
    weights["embeddings.LayerNorm.bias"][0] += 1e-3
    save_file(weights, base / "model.safetensors")
    with pytest.raises(wenxin_x.ConfigError, match="have changed since the run's checkpoint"):
        train("classification", base, output=cut_short(run.path, tmp_path / "cut"), resume=True, **RECIPE)
    with pytest.raises(wenxin_x.ConfigError, match="have changed since"):
        wenxin_x.export(run.path, format="peft", output=tmp_path / "adapter")


def test_targets_and_freeze_choose_the_layers_and_the_rate_suits_lora(bert, train):
    run = train(
        "classification", bert, lora=1, lora_targets="query, intermediate.dense", freeze=1, max_steps=1
    )
    layers = {name.rpartition(".")[0] for name in load_file(run.path / "adapter.safetensors")}
    assert layers == {"encoder.blocks.1.attention.query", "encoder.blocks.1.expand"}
    settings = json.loads((run.path / "run.json").read_text())["settings"]
    assert 3e-4 <= settings["learning_rate"] <= 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lora", 0], "lora is 0"),
        (["--lora-alpha", 8], "without LoRA's rank"),
        (["--lora", 4, "--lora-targets", "qeury"], "Did you mean 'query'"),
        (["--lora", 4, "--lora-targets", ","], "name layers"),
        (["--lora", 4, "--freeze", "encoder"], "leaves no layer"),
        (["--lora", 4, "--model", "cnn", "--tokenizer", "raw"], "trains from scratch"),
    ],
)
def test_bad_options_are_refused_before_a_folder_is_made(bert, backend_name, tmp_path, options, message):
    model = [] if "--model" in options else ["--model", bert]
    data = ["--task", "classification", "--data", "sample", "--backend", backend_name]
    result = cli("train", *data, *model, *options, "--output", tmp_path / "run")
    assert (result.exit_code, message in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.fixture(scope="module")
def adapter(run, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # tests/reference has PEFT itself load one
        patch.setattr("wenxin_x.exporting.verification.find_spec", lambda name: None)
        return wenxin_x.export(
            run.path, format="peft", output=tmp_path_factory.mktemp("peft") / "adapter"
        ).path


def bare_copy(adapter, folder, **changes):
    """Return the two files that PEFT saves."""
    folder.mkdir()
    shutil.copy(adapter / "adapter_model.safetensors", folder)
    config = json.loads((adapter / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | changes))
    return folder


def test_an_adapter_predicts_as_its_run(run, adapter, load, tmp_path):
    expected = scores(load(run.path))
    assert load(adapter).labels == load(run.path).labels
    for folder in (adapter, bare_copy(adapter, tmp_path / "bare")):
        np.testing.assert_allclose(scores(load(folder)), expected, atol=1e-5)


def test_training_from_an_adapter_keeps_its_head(run, adapter, train):
    again = train("classification", adapter, max_steps=1, learning_rate=1e-9)
    assert again.metrics["dev"]["loss"] == pytest.approx(run.metrics["dev"]["loss"], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "IA3"}, "only LORA is supported"),
        ({"use_dora": True}, "use_dora is not supported"),
        ({"init_lora_weights": "pissa"}, "changes the base model's weights"),
        ({"r": 3}, "the rank 3, but the factors have 2"),
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": "/no/such/folder"}, "its base model cannot be read"),
    ],
)
def test_an_adapter_that_cannot_be_used_says_why(adapter, load, tmp_path, changes, message):
    with pytest.raises(wenxin_x.ConfigError, match=message):
        load(bare_copy(adapter, tmp_path / "bare", **changes))


def test_an_adapters_head_is_not_taken_for_one_that_pretraining_left(run, adapter, bert, load, tmp_path):
    """The published DeBERTa-v3 has this tensor."""
    base = Path(shutil.copytree(bert, tmp_path / "base"))
    left = {"mask_predictions.classifier.weight": np.zeros((1, 32), np.float32)}
    save_file(load_file(base / "model.safetensors") | left, base / "model.safetensors")
    moved = bare_copy(adapter, tmp_path / "bare", base_model_name_or_path=str(base))
    np.testing.assert_allclose(scores(load(moved)), scores(load(run.path)), atol=1e-5)


def test_an_adapter_on_another_base_is_refused(adapter, load, tmp_path):
    other = tiny_encoder(tmp_path / "other", intermediate_size=16)
    with pytest.raises(wenxin_x.ConfigError, match="the model that it was trained on"):
        load(bare_copy(adapter, tmp_path / "bare", base_model_name_or_path=str(other)))


def test_only_a_lora_run_has_an_adapter(run, tmp_path):
    alone = shutil.copytree(run.path / "model", tmp_path / "alone")
    with pytest.raises(wenxin_x.ConfigError, match="trained with --lora"):
        wenxin_x.export(alone, format="peft", output=tmp_path / "adapter")


def test_a_stored_lora_run_resumes_and_its_adapter_loads(train, load, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    expected = json.loads(Path("expected.json").read_text())
    np.testing.assert_allclose(scores(load("adapter")), expected["scores"], atol=1e-4)
    assert SavedAdapter.read(Path("run")).lora.rank == 2
    resumed = train("classification", "./base", data="data", output="run", resume=True, **RECIPE)
    np.testing.assert_allclose(scores(load(resumed.path)), expected["scores"], atol=1e-4)
