"""The configs that Baidu ships, unchanged, with stand-ins for the downloads that they name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli, cli_json
from tests.wenxin import test_senta as senta
from tests.wenxin.configs import (
    results,
    writable_copy,
    write,
    write_config,
    write_params,
    write_sentencepiece,
)

pytestmark = pytest.mark.paddle

AUGMENTED = "text_classification/cls_ernie_fc_ch_with_data_aug"
ERNIE_CONFIGS = [
    "text_classification/cls_ernie_fc_ch",
    AUGMENTED,
    "text_classification/cls_ernie_m_1.0_base_one_sent",
    "text_matching/mtch_ernie_fc_pointwise_ch",
    "text_matching/mtch_ernie_pairwise_simnet_ch",
    "sequence_labeling/seqlab_ernie_fc_ch",
    "information_extraction_many_to_many/many_to_many_ie_relation_ernie_fc_ch",
]
TEACHER = "data_distillation/cls_ernie_fc_ch"
STUDENTS = ["data_distillation/cls_bow_ch", "data_distillation/cls_cnn_ch"]
AS_SHIPPED = {"text_classification/cls_bow_ch": (21, 200), "text_matching/mtch_bow_pairwise_ch": (126, 500)}
GENERATION, GENERATED_ROWS = "text_generation/cls_ernie_gen_infilling_ch", 20
GENERATED_PIECES = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *map(chr, range(0x4E00, 0x9FA0, 2))]


def add_stand_ins(root):
    hub, tasks = root / "models_hub", root / "tasks"
    base = hub / "ernie_3.0_base_ch_dir"
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    ernie = json.loads((base / "ernie_config.json").read_bytes()) | small
    write_config(ernie, base / "ernie_config.json")
    write_params(base / "params", ernie)

    generator = hub / "ernie_gen_ch_dir"
    write(generator / "vocab_ernie_gen_ch.txt", GENERATED_PIECES)
    sizes = {"vocab_size": len(GENERATED_PIECES), "max_position_embeddings": 512, "sent_type_vocab_size": 8}
    write_config(ernie | sizes, generator / "ernie_gen_ch_config.json")
    write_params(generator / "params", ernie | sizes)
    questions = tasks / "text_generation" / "data" / "ernie_gen_dureader"
    shutil.copy(questions / "dev.tsv", questions / "train.tsv")
    for path in (questions / "dev.tsv", questions / "test.tsv"):  # a search over them all takes minutes
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: GENERATED_ROWS + 1]))

    data = tasks / "text_classification" / "data"
    texts = (data / "test_data_one_sent_multilingual" / "multi_test.tsv").read_text(encoding="utf-8")
    pieces = write_sentencepiece(data / "dict" / "sentencepiece.bpe.model", texts.splitlines()[:200], 400)
    multilingual = hub / "ernie_m_1.0_base_dir"
    write(multilingual / "erniem.vocab.txt", ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *pieces])
    ernie |= {"vocab_size": 404, "max_position_embeddings": 514, "use_sent_id": False}
    write_config(ernie, multilingual / "ernie_m_1.0_base_config.json")
    write_params(multilingual / "params", ernie)

    cli_json("augment", "--input", data / "train_data", "--output", data / "train_data_aug", "-n", 2)
    distill = tasks / "data_distillation" / "distill" / "chnsenticorp"
    for role in ("student", "teacher"):
        for split in ("train", "dev"):
            shutil.copytree(data / f"{split}_data", distill / role / split)
    shutil.copy(data / "dict" / "vocab.txt", distill / "student")


@pytest.fixture(scope="module")
def shipped(real_data, tmp_path_factory):
    source = real_data.parent / "wenxin"
    if not source.is_dir():
        pytest.skip("put Wenxin's examples in a folder wenxin beside WENXIN_X_DATA to run them")
    root = writable_copy(source, tmp_path_factory.mktemp("shipped") / "wenxin")
    add_stand_ins(root)
    return root


@pytest.fixture
def enter(shipped, monkeypatch):
    """Go to a config's task folder, and return its path and its prediction twin's."""

    def go(name):
        task, stem = name.split("/")
        monkeypatch.chdir(shipped / "tasks" / task)
        return Path(f"examples/{stem}.json"), Path(f"examples/{stem}_infer.json")

    return go


@pytest.mark.usefixtures("shipped")
def test_every_shipped_config_is_covered(real_data):
    """Any file with readers is a config, wherever it lies. Each named here is run below or for Senta."""
    source = real_data.parent / "wenxin"
    found = {path for path in source.rglob("*.json") if b'"dataset_reader"' in path.read_bytes()}
    trained = [*ERNIE_CONFIGS, *STUDENTS, *AS_SHIPPED, TEACHER, GENERATION]
    twins = [f"{name}_infer" for name in trained if name not in [*STUDENTS, AUGMENTED]]
    tried = [f"tasks/{name.replace('/', '/examples/')}" for name in trained + twins]
    tried += [f"senta/config/{each}" for name in senta.SHIPPED for each in (name, senta.twin_of(name))]
    assert found == {source / f"{name}.json" for name in tried}


@pytest.mark.parametrize("name", AS_SHIPPED)
def test_bow_configs_run_as_shipped(name, enter):
    config, twin = enter(name)
    last_step, rows = AS_SHIPPED[name]
    model = cli_json("train", "--param_path", config)["inference_model"]
    assert model == f"output/{config.stem}/save_inference_model/inference_step_{last_step}"

    stale = cli("predict", "--param_path", twin)
    assert stale.exit_code == 2
    assert model in stale.stderr

    static = cli("predict", "--param_path", twin, "--model", model)
    assert static.exit_code == 0, static.stderr
    assert ("of the tokens of text_a are unknown" in static.stderr) == ("cls" in name)
    expected = results()
    assert len(expected) == rows

    Path(model, "wenxin.pdmodel").unlink()
    assert not cli_json("predict", "--param_path", twin, "--model", model)["static"]
    np.testing.assert_allclose(
        *([json.loads(row[-1]) for row in each] for each in (results(), expected)), atol=1e-5
    )


@pytest.mark.parametrize("name", ERNIE_CONFIGS)
def test_other_configs_run_on_stand_ins(name, enter):
    config, twin = enter(name)
    run = cli_json("train", "--param_path", config, "--device", "cpu", "--max-steps", 2)
    steps = Path(run["checkpoint"]).parents[1] / "steps.jsonl"
    losses = [json.loads(line)["loss"] for line in steps.read_bytes().splitlines()]
    assert np.isfinite(losses).tolist() == [True, True]
    scored = [run[split] for split in ("dev", "test") if split in run]
    assert scored
    for scores in scored:
        # A ranker's loss needs triples, and this one is scored on pairs.
        assert np.isfinite(scores["auc" if "pairwise" in name else "loss"])
    assert "trainer.use_amp" in run["ignored"]
    if name == AUGMENTED:
        twin = Path(str(twin).replace("_with_data_aug", ""))
        splits = json.loads(Path(run["path"], "run.json").read_bytes())["data"]["splits"]
        assert splits["train"]["rows"] == 3 * len(results("data/train_data/train.txt"))  # with 2 variants
    done = cli_json("predict", "--param_path", twin, "--device", "cpu", "--model", run["inference_model"])
    assert done["static"]
    rows = json.loads(Path(done["output"]).read_bytes()) if "_ie_" in name else results()
    assert len(rows) == done["examples"] >= 24


def test_distillation_runs_in_its_four_steps(enter):
    config, twin = enter(TEACHER)
    quick, student = ("--device", "cpu", "--max-steps", 2), Path("distill/chnsenticorp/student")
    teacher = cli_json("train", "--param_path", config, *quick)
    assert np.isfinite(teacher["dev"]["loss"])

    labelled = results(student / "train" / "train.txt")
    write("unlabelled/part.0", [text for text, _ in labelled[:12]])
    cli_json("augment", "--input", "unlabelled", "--output", "varied", "--times", 2)
    texts = [text for [text] in results("varied/part_aug.0")]
    write("predict_input/part.0", [text.replace(" ", "") for text in texts])  # ERNIE needs no segmenting
    cli_json("predict", "--param_path", twin, "--device", "cpu", "--model", teacher["inference_model"])

    classes = [np.argmax(json.loads(row[-1])) for row in results()]
    write(student / "train" / "part.1", zip(texts, classes, strict=True))

    for name in STUDENTS:
        run = cli_json("train", "--param_path", enter(name)[0], *quick)
        splits = json.loads(Path(run["path"], "run.json").read_bytes())["data"]["splits"]
        assert splits["train"]["rows"] == len(labelled) + 12 * 3
        assert np.isfinite(run["dev"]["loss"])
        output = f"{run['path']}/answers.jsonl"
        assert (
            cli_json("predict", run["path"], "--input", "varied/part_aug.0", "--output", output)["examples"]
            == 12 * 3
        )


def test_one_command_replaces_those_steps(enter):
    config, _ = enter(TEACHER)
    quick, student = ("--device", "cpu", "--max-steps", 2), "distill/chnsenticorp/student"
    teacher = cli_json("train", "--param_path", config, *quick)
    write("unlabelled.txt", [text + " 不错" for text, _ in results(f"{student}/train/train.txt")[:12]])
    data = ("--task", "classification", "--data", f"{student}/train", "--dev", f"{student}/dev")
    more = ("--model", "cnn", "--tokenizer", "raw", "--unlabelled", "unlabelled.txt", "--augment", 1)
    found = cli_json("distill", teacher["path"], *data, *more, *quick)["distillation"]
    assert found["rows"]["unlabelled"]["used"] == 12
    assert found["teacher"]["metrics"]["accuracy"] == pytest.approx(teacher["dev"]["acc"], abs=1e-4)


def test_generation_runs_on_a_stand_in(enter):
    config, twin = enter(GENERATION)
    run = cli_json("train", "--param_path", config, "--device", "cpu", "--max-steps", 2)
    assert 0 <= run["dev"]["bleu"] < 1 < run["dev"]["loss"]
    assert len(results("output/ernie_gen_ch/evaluate_3")) == GENERATED_ROWS
    done = cli_json("predict", "--param_path", twin, "--device", "cpu", "--model", run["inference_model"])
    assert done["static"]
    assert len(results()) == done["examples"] == GENERATED_ROWS
    assert set().union(*results()) - {""} <= set(GENERATED_PIECES)
