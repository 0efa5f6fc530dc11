"""Models that plain Paddle 1 and 2 saved, as the original toolkit and Senta do. See `original/`."""

import json
import pickle
import shutil
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import wenxin_x
from datasets_cache import Ragged
from tests.support import cli, cli_json, read_lines
from tests.wenxin.configs import (
    TOKENS,
    ernie_text,
    label,
    predicting,
    reader,
    results,
    tags,
    text,
    training,
    write,
    write_config,
)
from tests.wenxin.original.common import CHECKPOINT, INFERENCE, MASK, RATE, ROWS, TRAIN
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.data.examples import Example
from wenxin_x.model_io.load import open_trained, start_trained
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.model_io.weights.paddle_saves import open_paddle_save
from wenxin_x.networks import Batch
from wenxin_x.wenxin import convert_model, predict, train

pytestmark = pytest.mark.usefixtures("without_static_models")

ERNIE = {
    "vocab_size": 25,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 16,
    "hidden_act": "gelu",
    "sent_type_vocab_size": 4,
}
WORDS = {"vocab_size": 25, "emb_dim": 6, "hid_dim": 5}
TASKS = {"hidden_act": "relu", "use_task_id": True}
PAIR = [text(name, "ErnieClassificationFieldReader") for name in ("text_a", "text_b")]
THREE = ["text_a", "text_b", "text_c"]
# The training fields, the keys of the model section, and the keys of ERNIE's config.
MODELS = {
    "BowClassification": ([text(), label()], WORDS | {"hid_dim2": 4, "num_labels": 3}, {}),
    "CNNClassification": (
        [text(), label()],
        WORDS | {"hid_dim2": 4, "num_labels": 3, "filter_sizes": [3, 2]},
        {},
    ),
    "BowMatchingPairwise": ([*map(text, THREE)], WORDS, {}),
    "ErnieClassification": (
        [ernie_text(), label()],
        {"num_labels": 3},
        TASKS | {"num_hidden_layers": 2, "num_attention_heads": 4},
    ),
    "MultiLabelClassification": (
        [ernie_text(), label("labels", "MultiLabelFieldReader", num_labels=3)],
        {},
        {},
    ),
    "ErnieMatchingFcPointwise": ([*PAIR, label()], {"num_labels": 3}, {}),
    "ErnieMatchingSiamesePointwise": ([*map(ernie_text, THREE[:2]), label()], {"num_labels": 3}, {}),
    "ErnieMatchingSiamesePairwise": ([*map(ernie_text, THREE)], {}, {}),
    "ErnieFcSeqLabel": ([ernie_text(), tags("tags")], {}, {}),
    "ErnieFcIe": ([], {"num_labels": 4}, {}),
    "ErnieOneSentClassificationCh": ([ernie_text(), label()], {}, TASKS),
    "RobertaOneSentClassificationEn": ([ernie_text(), label()], {}, {"use_sentence_id": False}),
    "ErnieTwoSentClassificationCh": ([*PAIR, label()], {}, TASKS),
    "ErnieCrfSeqLabel": ([ernie_text(), tags("tags")], {}, {}),
}
SENTA = list(MODELS)[-4:]
SAVES = [(name, mode) for name in MODELS for mode in ("static", "dynamic")[: 1 if name in SENTA else 2]]
BOW, CLASSIFIER = "BowClassification", "ErnieClassification"


@pytest.fixture(scope="module")
def saves(tmp_path_factory):
    root = tmp_path_factory.mktemp("saves")
    for archive in Path(__file__).with_name("original").glob("*.tar.xz"):
        shutil.unpack_archive(archive, root, filter="data")
    return root


@pytest.fixture
def copy(saves):
    """Give a step's folder that a test may damage."""
    return lambda name, mode, step: Path(shutil.copytree(saves / name / mode / step, Path("old", step)))


def expected(folder, key="saved"):
    return json.loads((folder / "expected.json").read_text())[key]


def words(ids):
    return " ".join(TOKENS[index] for index in ids)


def extraction(folder, rows):
    triples = [{"predicate": "p", "subject": [0, 1], "object": [4, 5]}]
    write(f"{folder}/part.json", [json.dumps({"text": words(row[0]), "spo_list": triples}) for row in rows])
    write_config({"O": 0, "I": 1, "B-p@S": 2, "B-p@O": 3}, "map.json")
    keys = {"vocab_path": "vocab.txt", "label_map_config": "map.json"}
    return {"type": "IEReader", "config": {"data_path": folder, "epoch": 3, "extra_params": keys}}


def training_config(name, **trainer):
    """Three epochs of the one batch that the saved model took two steps on."""
    fields, keys, ernie = MODELS[name]
    rows = [
        dict(zip(THREE, map(words, row), strict=False))
        | {"label": row[3], "labels": " ".join(map(str, np.flatnonzero(row[4])))}
        | {"tags": " ".join(["B-X", "I-X", "O"][tag] for tag in row[5])}
        for row in TRAIN
    ]
    cells = [[row[field["name"]] for field in fields] for row in rows]
    section = reader(fields, cells, epoch=3) if fields else extraction("train", TRAIN)
    config = training(name, section, trainer=trainer)
    described = {"embedding": {"config_path": write_config(ERNIE | ernie, "ernie_config.json")}}
    optimization = {"learning_rate": RATE, "weight_decay": 0, "lr_scheduler": None}
    model = {"type": name, "is_dygraph": 1, "optimization": optimization}
    return config | {"model": model | keys | ({} if "vocab_size" in keys else described)}


def text_fields(name):
    return [field for field in MODELS[name][0] if field["name"] in THREE[:2]]


def prediction_config(name, model):
    fields = text_fields(name)
    rows = [[*map(words, row[: len(fields)])] for row in ROWS]
    section = reader(fields, rows, "new") if fields else extraction("new", ROWS)
    return predicting(section, str(model), is_ernie=0)


def check_result_file(name, wanted):
    if name == "ErnieFcIe":  # its file has no probabilities; they are compared in `check_model`
        assert len(json.loads(Path("output/predict_result.txt").read_text())) == len(ROWS)
        return
    for cells, each in zip(results(), wanted, strict=True):
        each = np.argmax(each, 1) if name == "ErnieFcSeqLabel" else each
        np.testing.assert_allclose(json.loads(cells[-1]), each, atol=1e-5, rtol=0)


def check_model(name, folder, wanted, backend="paddle"):
    """Compare every probability, or a CRF's emissions, with all rows in one batch."""
    saved = open_trained(str(folder))
    network, session = start_trained(saved, backend, "cpu")
    count = max(len(text_fields(name)), 1)
    examples = [Example(words(row[0]), None, words(row[1]) if count > 1 else None, "", 1) for row in ROWS]
    batch = Batch(saved.preprocessor.tokenizer.rows(examples))
    found = session.run(lambda ops: ops.to_numpy(network.outputs(ops, network.logits(ops, batch))[0]))
    np.testing.assert_allclose(found, np.vstack(wanted), atol=1e-5, rtol=0)


@pytest.mark.backend
@pytest.mark.parametrize(("name", "mode"), SAVES)
def test_an_inference_model_predicts_with_nothing_but_a_reader(saves, name, mode, backend_name):
    done = predict(prediction_config(name, saves / name / mode / INFERENCE), backend=backend_name)
    assert not done["static"]
    check_result_file(name, expected(saves / name / mode))


@pytest.mark.backend
@pytest.mark.parametrize(("name", "mode"), SAVES)
def test_every_format_gives_paddles_probabilities(saves, name, mode, backend_name):
    folder, config = saves / name / mode, training_config(name)
    archive = shutil.make_archive(CHECKPOINT, "gztar", folder, CHECKPOINT)
    wanted = expected(folder, "emissions" if "Crf" in name else "saved")
    for number, source in enumerate([folder / CHECKPOINT, folder / INFERENCE, archive]):
        with warnings.catch_warnings(action="error", category=WenxinXWarning):
            done = convert_model(source, config, output=f"model{number}")
        assert bool(done["unused"]) <= (name in ("ErnieFcSeqLabel", "ErnieFcIe"))
        check_model(name, done["path"], wanted, backend=backend_name)


@pytest.mark.paddle
@pytest.mark.parametrize(("name", "mode"), [*SAVES[:8], *(each for each in SAVES[8:-1] if "static" in each)])
def test_a_checkpoint_takes_the_step_that_paddle_takes_next(saves, name, mode):
    folder = saves / name / mode
    config = training_config(name, load_checkpoint=str(folder / CHECKPOINT))
    if name in SENTA:  # Paddle 1 adds epsilon before the correction for bias
        config["model"]["optimization"]["epsilon"] = 1e-6 / (1 - 0.999**3) ** 0.5
    run = train(config, dropout=0.0)
    assert [each["step"] for each in read_lines(run.path / "steps.jsonl")] == [3]
    check_model(name, run.path, expected(folder, "continued"))


@pytest.mark.paddle
@pytest.mark.parametrize("name", SENTA[:1] + list(MODELS)[:9])
def test_without_model_meta_the_weights_tell_the_type(saves, copy, name):
    folder = copy(name, "static", INFERENCE)
    (folder / "model.meta").unlink(missing_ok=True)
    predict(prediction_config(name, folder))
    check_result_file(name, expected(saves / name / "static"))


@pytest.mark.paddle
def test_sentas_tagger_keeps_its_gru_through_training_and_export(saves):
    name, folder = SENTA[-1], saves / SENTA[-1] / "static"
    first = train(
        training_config(name, load_parameters=str(folder / INFERENCE)), learning_rate=1e-12, max_steps=1
    )
    config = training_config(name, load_parameters=first.metrics["checkpoint"])
    run = train(config, learning_rate=1e-12, max_steps=1, output="again")
    check_model(name, run.path, expected(folder, "emissions"))
    for kind in ("onnx", "paddle"):
        exported = wenxin_x.load(wenxin_x.export(run.path, format=kind, output=kind).path)
        assert [each["outputs"][0] for each in exported.predict([words(row[0]) for row in ROWS])] == expected(
            folder
        )


@pytest.mark.paddle
def test_a_converted_model_is_scored_and_exported(saves):
    folder, config = saves / CLASSIFIER / "dynamic", training_config(CLASSIFIER, is_eval_dev=1)
    labels = np.argmax(expected(folder), 1) + np.array([0, 0, 1])
    rows = [(words(row[0]), each % 3) for row, each in zip(ROWS, labels, strict=True)]
    config["dataset_reader"]["dev_reader"] = reader(MODELS[CLASSIFIER][0], rows, "dev")
    config["trainer"]["pre_train_model"] = [{"params_path": "long/gone"}]
    assert "wenxin-x convert" in cli("evaluate", folder / INFERENCE).stderr
    cli_json("convert", folder / INFERENCE, "--param_path", write_config(config), "--output", "kept")
    assert cli_json("evaluate", "kept")["metrics"]["acc"] == pytest.approx(2 / 3)
    cli_json("export", "kept", "--format", "onnx", "--output", "shipped")
    found = wenxin_x.load("shipped").predict([row[0] for row in rows])
    np.testing.assert_allclose([each["outputs"][0] for each in found], expected(folder), atol=1e-5, rtol=0)
    assert (
        "not an empty folder"
        in cli("convert", folder, "--param_path", "config.json", "--output", "kept").stderr
    )


def started(config, **options):
    """Return the weights that a run lists as new and as unused, and its steps."""
    run = train(config, **options)
    steps = [each["step"] for each in read_lines(run.path / "steps.jsonl")]
    return json.loads((run.path / "run.json").read_text())["weights"], steps


@pytest.mark.paddle
def test_a_classifier_is_loaded_or_else_named(saves):
    folder = saves / CLASSIFIER / "static"
    config = training_config(CLASSIFIER, load_parameters=str(folder / CHECKPOINT))
    assert started(config, learning_rate=1e-12) == ({"new": [], "unused": []}, [1, 2, 3])
    check_model(CLASSIFIER, "out", expected(folder))
    config["model"]["num_labels"] = 5
    with pytest.warns(WenxinXWarning, match=r"Left out: cls\.b_0, cls\.w_0\. Starting anew: head\.fields"):
        assert started(config)[0]["unused"] == ["cls.b_0", "cls.w_0"]
    config["trainer"] |= {"load_parameters": "", "load_checkpoint": str(folder / CHECKPOINT)}
    with pytest.raises(ConfigError, match=r"cls\.w_0 has the shape \(8, 3\), not \(8, 5\)"):
        train(config)


@pytest.mark.paddle
@pytest.mark.parametrize("file", ["by_attribute", "by_internal_name", "joined", "archive"])
def test_params_path_may_name_a_file(saves, file):
    name = SENTA[-1] if file == "joined" else CLASSIFIER
    folder = saves / name / ("static" if file == "joined" else "dynamic")
    path = folder / INFERENCE / "params" if file == "joined" else folder / CHECKPOINT / "wenxin.pdparams"
    if file == "by_internal_name":
        state = pickle.loads(path.read_bytes())
        renamed = {internal: state[key] for key, internal in state["StructuredToParameterName@@"].items()}
        (path := Path("persistables.pkl")).write_bytes(pickle.dumps(renamed, protocol=2))
    elif file == "archive":
        path = shutil.make_archive("saved", "gztar", folder, CHECKPOINT)
    config = training_config(name, pre_train_model=[{"name": "ernie", "params_path": str(path)}])
    assert started(config, learning_rate=1e-12, max_steps=1)[0] == {"new": [], "unused": []}
    check_model(name, "out", expected(folder, "emissions" if file == "joined" else "saved"))


@pytest.mark.paddle
@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_what_a_checkpoint_cannot_give_is_said(copy, mode):
    # The last folder of a run is numbered one past its batches.
    folder = copy(BOW, mode, CHECKPOINT).rename("old/checkpoints_step_3")
    config = training_config(BOW, load_checkpoint=str(folder))
    assert started(config)[1] == [3]
    with pytest.warns(
        WenxinXWarning, match="at step 2, and this config has 2 steps, so training starts at step 1"
    ):
        assert started(config, epochs=2)[1] == [1, 2]
    config["trainer"]["load_checkpoint"] = str(folder := folder.rename("best"))
    with pytest.warns(WenxinXWarning, match="no step in its name"):
        assert started(config)[1] == [1, 2, 3]
    for path in [*folder.glob("*_moment*"), *folder.glob("*.pdopt")]:
        path.unlink()
    with pytest.warns(WenxinXWarning, match="only its weights are taken"):
        train(config)


@pytest.mark.paddle
def test_weights_without_moments_were_frozen(copy):
    folder = copy(BOW, "static", CHECKPOINT)
    for path in folder.glob("embedding_0.w_0_*"):
        path.unlink()
    with pytest.warns(WenxinXWarning, match="no state of Adam for encoder.words"):
        train(training_config(BOW, load_checkpoint=str(folder)))
    run = train(training_config(BOW, load_checkpoint=str(folder), is_freeze=1))
    design = json.loads(Path(run.metrics["checkpoint"], "wenxin_x.json").read_text())
    assert design["frozen"] == ["encoder.words.table"]


@pytest.mark.paddle
def test_ernie_m_keeps_the_positions_that_it_was_trained_with(saves):
    folder, config = saves / CLASSIFIER / "dynamic", training_config(CLASSIFIER)
    config["dataset_reader"]["train_reader"]["fields"] = [
        text(reader="ErnieTextFieldReaderForMultilingual"),
        label(),
    ]
    with pytest.warns(WenxinXWarning, match="ERNIE-M's \\[CLS\\], for padding"):
        convert_model(folder / CHECKPOINT, config, output="kept")
    check_model(CLASSIFIER, "kept", expected(folder))


@pytest.mark.parametrize(
    ("keys", "step", "message"),
    [
        ({"num_attention_heads": 2}, INFERENCE, "trained with num_attention_heads 4, and this model has 2"),
        ({"hidden_act": "gelu"}, INFERENCE, "trained with hidden_act relu"),
        ({"num_hidden_layers": 1}, CHECKPOINT, "no place for encoder_layer_1_"),
        ({"num_hidden_layers": 3}, CHECKPOINT, "nothing for encoder.blocks.2"),
        ({"use_task_id": False}, CHECKPOINT, "no place for task_embedding"),
        ({"has_pooler": False}, CHECKPOINT, "no place for pooled_fc"),
        ({"vocab_size": 30}, CHECKPOINT, r"word_embedding has the shape \(25, 8\), not \(30, 8\)"),
    ],
)
def test_another_ernie_is_refused(saves, keys, step, message):
    config = training_config(CLASSIFIER)
    write_config(ERNIE | MODELS[CLASSIFIER][2] | keys, "ernie_config.json")
    with pytest.raises(ConfigError, match=f"(?s){message}.*Fix:"):
        convert_model(saves / CLASSIFIER / "static" / step, config, output="kept")
    assert not Path("kept").exists()


@pytest.mark.parametrize(
    ("mode", "step", "file"),
    [
        ("dynamic", CHECKPOINT, "wenxin.pdparams"),
        ("static", CHECKPOINT, "linear_1.w_0"),
        ("static", INFERENCE, "wenxin.pdmodel"),
        ("static", INFERENCE, "wenxin.pdiparams"),
    ],
)
def test_a_damaged_file_is_named(copy, mode, step, file):
    folder, config = copy(BOW, mode, step), training_config(BOW)
    whole = (folder / file).read_bytes()
    for damaged in [b"", whole[:10], whole[: len(whole) // 2], b"version https://git-lfs.github.com/spec/v1"]:
        (folder / file).write_bytes(damaged)
        with pytest.raises(ConfigError, match=f"(?s){file}: .*Fix:"):
            convert_model(folder, config, output="kept")
        with pytest.raises(ConfigError, match=f"(?s)packed.tar.gz/{file}: .*Fix:"):
            convert_model(shutil.make_archive("packed", "gztar", folder), config, output="kept")
    (folder / file).unlink()
    with pytest.raises(
        ConfigError, match=r"(?s)(no saved model|is missing|nothing for encoder\.second).*Fix:"
    ):
        convert_model(folder, config, output="kept")


def test_a_users_notes_beside_the_weights_are_no_damage(copy):
    folder, config = copy(BOW, "static", CHECKPOINT), training_config(BOW)
    write_config(config, folder / "config.json")
    write(folder / "vocab.txt", TOKENS)
    for number, source in enumerate([folder, shutil.make_archive("packed", "gztar", folder)]):
        assert convert_model(source, config, output=f"kept{number}")["unused"] == []


def test_a_save_says_when_it_is_all_in_memory(copy):
    folder = copy(BOW, "dynamic", CHECKPOINT)
    state = pickle.loads((folder / "wenxin.pdparams").read_bytes())
    for protocol in (2, 4):
        (folder / "wenxin.pdparams").write_bytes(pickle.dumps(state, protocol))
        assert open_paddle_save(folder).in_memory == (protocol == 2)
    assert open_paddle_save(Path(shutil.make_archive("packed", "gztar", folder))).in_memory


def test_the_originals_output_folder_is_told_which_step_to_convert(saves):
    Path("old/save_inference_model").mkdir(parents=True)
    step = shutil.copytree(saves / BOW / "static" / INFERENCE, Path("old/save_inference_model", INFERENCE))
    with pytest.raises(ConfigError, match=f"Fix: make a model folder with `wenxin-x convert {step} "):
        wenxin_x.export("old", format="onnx", output="shipped")


def test_the_same_weights_under_another_kind_of_label_are_refused(saves):
    write_config(ERNIE, "plain.json")
    config = training_config(CLASSIFIER)
    config["model"]["embedding"] = {"config_path": "plain.json"}
    with pytest.raises(ConfigError, match=r"another kind of label\. Its model\.meta says MultiLabel"):
        convert_model(saves / "MultiLabelClassification/static" / CHECKPOINT, config, output="kept")


@pytest.mark.paddle
def test_sentas_own_reader_and_result_file_work_with_its_model_folder(saves):
    name, fields = SENTA[2], [label("qid"), label(), *map(ernie_text, THREE[:2])]
    rows = [("qid", "label", *THREE[:2]), *((7, 0, *map(words, row)) for row in ROWS)]
    section = reader(fields, rows, "new", extra_params={"vocab_path": "vocab.txt", "max_seq_len": 16})
    model = str(saves / name / "static" / INFERENCE)
    config = predicting(section | {"type": "TwoSentClassifyReaderEn"}, model, test_save="out.tsv")
    predict(config | {"model": {"type": name}})
    found = [json.loads(cells[2]) for cells in results("out.tsv")]
    np.testing.assert_allclose(found, expected(saves / name / "static"), atol=1e-5, rtol=0)


def test_weights_of_another_program_or_not_finite_are_refused(saves, copy):
    folder, config = copy(BOW, "static", INFERENCE), training_config(BOW)
    whole = (folder / "wenxin.pdiparams").read_bytes()
    (folder / "wenxin.pdiparams").write_bytes(whole[:-4] + np.float32("nan").tobytes())
    with pytest.raises(ConfigError, match=r"linear_2\.w_0 holds values that are not finite"):
        convert_model(folder, config, output="kept")
    shutil.copy(saves / "CNNClassification/static" / INFERENCE / "wenxin.pdiparams", folder)
    with pytest.raises(ConfigError, match=r"wenxin\.pdiparams: .* in the program"):
        convert_model(folder, config, output="kept")


def test_an_archive_must_be_whole_and_hold_one_model(saves):
    folder, config = saves / BOW / "static", training_config(BOW)
    archive = Path(shutil.make_archive("one", "gztar", folder, CHECKPOINT))
    whole = archive.read_bytes()
    for damaged in (whole[:-4], whole[:200], whole[:-8] + bytes(8), b"text"):
        archive.write_bytes(damaged)
        with pytest.raises(ConfigError, match=r"one\.tar\.gz: this weight file is cut short or damaged"):
            convert_model(archive, config, output="kept")
    with tarfile.open("two.tar.gz", "w:gz") as both:
        both.add(folder, "run")
    with pytest.raises(ConfigError, match="holds several folders"):
        convert_model("two.tar.gz", config, output="kept")


def test_a_params_folder_goes_before_other_files_and_may_hold_only_a_part(saves):
    params = shutil.copytree(saves / CLASSIFIER / "static" / CHECKPOINT, Path("ernie/params"))
    shutil.copy(saves / BOW / "dynamic" / CHECKPOINT / "wenxin.pdparams", "ernie")
    assert "embeddings.word_embeddings.weight" in read_weights("ernie")
    Path("ernie/wenxin.pdparams").unlink()
    for path in set(params.iterdir()) - {params / "pooled_fc.w_0"}:
        path.unlink()
    assert list(read_weights("ernie")) == ["pooler.dense.weight"]


class MakesAFile:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.paddle
@pytest.mark.parametrize("file", ["wenxin.pdparams", "wenxin.pdopt"])
def test_a_pickle_runs_no_code(copy, file):
    folder = copy(BOW, "dynamic", CHECKPOINT)
    (folder / file).write_bytes(pickle.dumps({"weight": MakesAFile()}))
    with pytest.raises(ConfigError, match=f"{file}: refused to load pathlib"):
        train(training_config(BOW, load_checkpoint=str(folder)))
    assert not Path("ran").exists()


@pytest.mark.paddle
def test_a_folder_above_the_steps_is_told_one(saves):
    folder = saves / BOW / "dynamic"
    with pytest.raises(ConfigError, match=f"such as {folder / CHECKPOINT}"):
        convert_model(folder, training_config(BOW), output="kept")


@pytest.mark.paddle
def test_prediction_says_what_it_lacks(saves, copy):
    folder = saves / CLASSIFIER / "dynamic"
    config = prediction_config(CLASSIFIER, folder / CHECKPOINT)
    with pytest.raises(ConfigError, match="does not say how many attention heads"):
        predict(config)
    predict(config | {"model": {"embedding": training_config(CLASSIFIER)["model"]["embedding"]}})
    check_result_file(CLASSIFIER, expected(folder))

    mine = copy("ErnieMatchingFcPointwise", "static", INFERENCE)
    write_config({"net_type": "MyOwnModel"}, mine / "model.meta")
    with pytest.raises(ConfigError, match="is a MyOwnModel, whose weights are not known"):
        predict(prediction_config(CLASSIFIER, mine))
    with pytest.raises(
        ConfigError, match="does not fit this ErnieClassification: the model has no place for linear_"
    ):
        predict(prediction_config(CLASSIFIER, mine) | {"model": {"type": CLASSIFIER}})
    with pytest.raises(ConfigError, match="reads 2 text field"):
        predict(prediction_config(BOW, saves / "BowMatchingPairwise/static" / INFERENCE))


@pytest.mark.paddle
def test_a_generator_writes_what_paddle_decodes(saves):
    name = "ErnieInfillingGeneration"
    folder, tokens = saves / name / "static", [*TOKENS[:MASK], "[MASK]", *TOKENS[MASK + 1 :]]
    keys = {"vocab_path": write("masked.txt", tokens), "tgt_type_id": 3, "max_dec_len": 4, "max_src_len": 8}
    config = {"data_path": write("new.tsv", ["src", *(words(row[0]) for row in ROWS)]), "extra_params": keys}
    ernie = write_config(ERNIE | {"num_hidden_layers": 2}, "ernie_config.json")
    model = {"type": name, "embedding": {"config_path": ernie}}
    for step in (INFERENCE, CHECKPOINT):
        predict(
            predicting({"type": "InfillingGenReader", "config": config}, str(folder / step))
            | {"model": model}
        )
        assert results() == [[tokens[index] for index in np.argmax(steps, 1)] for steps in expected(folder)]

    rows = [(words(row[0]), " ".join(cells)) for row, cells in zip(ROWS, results(), strict=True)]
    config["data_path"] = write("train.tsv", [("src", "tgt"), *rows])
    trained = training(name, {"type": "InfillingGenReader", "config": config})
    saved = open_trained(convert_model(folder / CHECKPOINT, trained, output="kept")["path"])
    network, session = start_trained(saved, "paddle", "cpu")
    sources = saved.preprocessor.tokenizer.rows([Example(row[0], None, None, "", 1) for row in rows])
    batch = Batch({**sources, "target_ids": Ragged.from_lists(np.argmax(expected(folder), 2).tolist())})
    found = session.run(lambda ops: ops.to_numpy(ops.softmax(network.logits(ops, batch))))
    np.testing.assert_allclose(found, np.vstack(expected(folder)), atol=1e-5, rtol=0)


@pytest.mark.paddle
def test_resume_names_an_evaluated_reader_whose_data_changed():
    config = training_config(BOW, is_eval_dev=1)
    config["dataset_reader"]["dev_reader"] = reader(MODELS[BOW][0], [("a b", 0)], "dev")
    train(config)
    write("dev/part.txt", [("a b", 1)])
    with pytest.raises(ConfigError, match="cannot be resumed: dev_reader's data or fields changed"):
        train(config, resume=True)
