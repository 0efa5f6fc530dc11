"""ERNIE-GEN, against a dense NumPy computation of the same network."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.wenxin.configs import LETTERS, predicting, results, training, write, write_config, write_params
from tests.wenxin.dense_infilling import ENCODER, MASK, PIECES, SEP, Dense, ids, log_softmax
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks import Batch, Layout, Tokens
from wenxin_x.runtime.backend import open_backend
from wenxin_x.wenxin import open_reader, predict, train
from wenxin_x.wenxin.check_config import Overrides
from wenxin_x.wenxin.infilling.scoring import bleu, join_pieces
from wenxin_x.wenxin.job import translate

ROWS = [("a", "b c d e f g", "g f"), ("b c", "d", "a b c d e"), ("h", "a", "z"), ("x y z", "v w", "w v a")]
TALK = [("a b __eou__ c __eou__ d e", "f g", "h a"), ("b", "", "c d e"), ("z __eou__ y x", "v", "w")]
VARIANTS = {
    "plain": ({}, {}),
    "untied, own positions": ({"continuous_position": False, "tgt_type_id": 2}, {"weight_sharing": False}),
    "dialog": ({"task_type": "dialog"}, {}),
    "dialog, own positions": ({"task_type": "dialog", "continuous_position": False}, {}),
}


@pytest.fixture(autouse=True)
def _with_a_mask_token(task_folder):
    write("vocab.txt", PIECES)
    write_config(ENCODER, "ernie_config.json")


def section(rows, name="train", header=None, batching=None, **params):
    header = header or ("question", "knowledge" if params.get("task_type") == "dialog" else "passage", "tgt")
    params = {"vocab_path": "vocab.txt", "tgt_type_id": 3, "max_dec_len": 4, **params}
    config = {"data_path": write(f"{name}.tsv", [header, *rows]), "extra_params": params, **(batching or {})}
    return {"type": "InfillingGenReader", "fields": [], "config": config}


def generation(rows=ROWS, params=None, **model):
    readers = (section(rows, name, **params or {}) for name in ("train", "dev"))
    return training("ErnieInfillingGeneration", *readers, **model)


def pretrained(params, model):
    """Return a config that starts from a whole model and leaves it unchanged, its rows, and that model."""
    import paddle

    weights, random, width = write_params("params", ENCODER), np.random.default_rng(2), ENCODER["hidden_size"]
    shapes = {"mask_lm_trans_fc.w_0": (width, width), "mask_lm_out_fc.b_0": (len(PIECES),)}
    shapes |= {
        f"mask_lm_trans_{name}": (width,) for name in ("fc.b_0", "layer_norm_scale", "layer_norm_bias")
    }
    shapes |= {"role_embedding": (16, width), "turn_embedding": (16, width)}
    shapes |= {} if model.get("weight_sharing", True) else {"mask_lm_out_fc.w_0": (width, len(PIECES))}
    for name, shape in shapes.items():
        weights[name] = (random.normal(0, 0.3, shape) + name.endswith("scale")).astype(np.float32)
        if name == "mask_lm_out_fc.b_0":
            weights[name][SEP] += 2.5  # so that texts end at several lengths
        paddle.save(paddle.to_tensor(weights[name]), f"params/{name}", use_binary_format=True)
    rows = TALK if params.get("task_type") == "dialog" else ROWS
    config = generation(rows, params, trainer={"pre_train_model": [{"params_path": "params"}]}, **model)
    config["model"]["optimization"] |= {"use_lr_decay": True, "warmup_steps": 1}  # the first rate is 0
    return config, rows, Dense(weights, **params)


def opened(config, backend="paddle"):
    job = translate(config, Overrides(backend=backend))
    network, split = job.blueprint.network, job.data.splits["train"]
    session = open_backend(backend, "cpu").session(network.params, job.blueprint.weights)

    def logits(rows):
        return session.run(lambda ops: ops.to_numpy(network.logits(ops, Batch(rows))))

    return network, session, split.take(np.arange(split.num_rows)), logits


def losses():
    return [json.loads(line)["loss"] for line in Path("out/steps.jsonl").read_bytes().splitlines()]


@pytest.mark.paddle
@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_equal_those_under_dense_masks(variant):
    config, rows, dense = pretrained(*VARIANTS[variant])
    network, _, batch, logits = opened(config)
    expected = [dense.logits(cells, [*ids(target), SEP]) for *cells, target in rows]
    np.testing.assert_allclose(logits(batch), np.concatenate(expected), atol=2e-5)

    for two_stream in (True, False):
        settings = network.settings | {"two_stream": two_stream, "random_noise": True}
        noisy = network.but(settings=settings).with_noise(batch, [5])
        assert (noisy["noisy_ids"].values != batch["target_ids"].values).any()
        expected = [
            dense.logits(cells, noisy["noisy_ids"].row(number), two_stream=two_stream)
            for number, (*cells, _) in enumerate(rows)
        ]
        predicted = slice(None) if two_stream else noisy["predicted"].values
        np.testing.assert_allclose(logits(noisy), np.concatenate(expected)[predicted], atol=2e-5)
        np.testing.assert_array_equal(noisy["target_ids"].values, batch["target_ids"].values[predicted])


@pytest.mark.backend
def test_logits_do_not_depend_on_their_own_or_later_tokens(backend_name):
    _, _, batch, logits = opened(generation(), backend_name)
    before, targets = logits(batch), batch["target_ids"]
    start, end = targets.offsets[1:3]
    for place in range(start, end - 1):
        changed = targets[np.arange(len(targets))]
        changed.values[place:end] = MASK
        moved = np.abs(logits({**batch, "target_ids": changed}) - before).max(axis=1) > 1e-6
        assert np.flatnonzero(moved).tolist() == list(range(place + 1, end))


@pytest.mark.backend
@pytest.mark.parametrize("continuous", [True, False])
def test_cached_steps_equal_the_whole_target(backend_name, continuous):
    rows = [(*cells, "c a b"[:: 1 - 2 * (number % 2)]) for number, (*cells, _) in enumerate(ROWS)]
    network, session, batch, logits = opened(
        generation(rows, {"continuous_position": continuous}), backend_name
    )

    def stepwise(ops):
        source, past = network.encode(ops, Batch(batch).inputs)
        for last in [np.full(len(rows), network.start_id), *batch["target_ids"].padded(0).T[:-1]]:
            step, past = network.decode(ops, Tokens(last, last * 0, Layout.uniform(len(rows))), source, past)
            yield ops.to_numpy(step)

    steps = np.stack(session.run(lambda ops: list(stepwise(ops))), axis=1)
    np.testing.assert_allclose(steps.reshape(-1, len(PIECES)), logits(batch), atol=2e-5)


@pytest.mark.paddle
@pytest.mark.parametrize("variant", ["plain", "dialog, own positions"])
def test_a_run_gives_the_dense_losses_and_the_uncached_search(variant):
    params, model = VARIANTS[variant]
    keys = {"beam_size": 3, "length_penalty": 4.0, "label_smooth": 0.2, "is_dygraph": variant != "plain"}
    config, rows, dense = pretrained(params | {"mask_prob": 1.0}, model | keys)
    run = train(config, dropout=0.0)

    labels = np.concatenate([[*ids(target), SEP] for *_, target in rows])
    clean, masked = (
        -log_softmax(np.concatenate([dense.logits(cells, read(ids(target))) for *cells, target in rows]))
        for read in (lambda target: [*target, SEP], lambda target: [MASK] * (len(target) + 1))
    )
    right = np.arange(len(labels)), labels
    assert losses() == pytest.approx([0.8 * masked[right].mean() + 0.2 * masked.mean()], abs=1e-4)
    assert run.metrics["dev"]["ppl"] == pytest.approx(np.exp(clean[right].mean()), rel=1e-4)

    likeliest, penalised = (
        [dense.search(cells, beams=3, limit=4, penalty=penalty) for *cells, _ in rows] for penalty in (0, 4)
    )
    assert likeliest != penalised
    written = [" ".join(pieces).replace(" ##", "").removeprefix("##") for pieces in penalised]
    assert Path("out/evaluate_2").read_text(encoding="utf-8").splitlines() == written

    header = ("question", "knowledge" if params else "passage")
    inputs = section([row[:2] for row in rows], "test", header, **params)
    assert predict(predicting(inputs, run.metrics["inference_model"]))["static"]
    assert results() == [pieces or [""] for pieces in likeliest]

    wenxin_x.export("out", format="onnx", output="shipped")
    for folder in ("out", "shipped"):
        answers = wenxin_x.load(folder).predict([row[:2] for row in rows])
        assert [[PIECES[index] for index in each["outputs"][0]] for each in answers] == penalised


@pytest.mark.backend
@pytest.mark.usefixtures("without_static_models")
@pytest.mark.parametrize("two_stream", [True, False])
def test_noise_survives_resuming_accumulation_and_recomputation(backend_name, two_stream):
    config = generation(params={"two_stream": two_stream, "random_noise": True, "do_dec": False})
    options = {"backend": backend_name, "epochs": 3, "dropout": 0.0, "save_every": 1}
    run = train(config, **options)
    expected, weights = losses(), load_file(Path(run.metrics["checkpoint"], "model.safetensors"))
    assert run.metrics["dev"].keys() == {"ppl", "loss"}
    assert not list(Path("out").glob("evaluate_*"))

    write("out/evaluate_9", ["an earlier run's text"])
    train(config, accumulate=3, recompute=backend_name == "paddle", **options)
    assert losses() == pytest.approx(expected, abs=1e-4)
    assert Path("out/replaced/1/evaluate_9").is_file()

    config["trainer"]["load_checkpoint"] = "out/replaced/1/checkpoints_step_1"
    resumed = load_file(
        Path(train(config, output="resumed", **options).metrics["checkpoint"], "model.safetensors")
    )
    assert all(np.array_equal(resumed[name], value) for name, value in weights.items())


@pytest.mark.backend
@pytest.mark.usefixtures("without_static_models")
def test_it_learns_to_translate_from_another_vocabulary(backend_name):
    """The encoder has four segment types, so the target's is a new one. Batches count tokens."""
    write("foreign.txt", ["[UNK]", *(f"-{number}" for number in range(5)), "一", "二", "三"])
    rows = [("一二", "a b"), ("二一", "b a"), ("三", "c"), ("三二一", "c ba")]
    params = {"task_type": "trans", "src_vocab_path": "foreign.txt", "tgt_type_id": 7, "in_tokens": True}
    config = generation(rows, params | {"header": ("zh", "tgt"), "batching": {"batch_size": 40}}, beam_size=2)
    train(config, backend=backend_name, epochs=60, dropout=0.0)
    model = wenxin_x.load("out", backend=backend_name)
    assert [each["output"] for each in model.predict([row[0] for row in rows])] == [row[1] for row in rows]
    model.predict_file("dev.tsv", "answers.tsv")
    assert [row[-1] for row in results("answers.tsv")[1:]] == [row[1] for row in rows]
    assert model.evaluate("dev.tsv").metrics["ppl"] < 1.5
    assert len(model.predict(["一" * 36])[0]["outputs"][0]) <= 1  # it has no further position
    with pytest.raises(DataError, match="more than ERNIE's 40 positions"):
        model.predict(["一" * 37])


@pytest.mark.backend
def test_a_stored_model_writes_what_the_dense_search_found_for_it(backend_name):
    model = wenxin_x.load(Path(__file__).with_name("infilling_version1"), backend=backend_name)
    written = [each["output"] for each in model.predict([ROWS[0][:2], ROWS[3][:2]])]
    assert written == ["[MASK] [MASK] f g", "[MASK] ] [MASK]"]


@pytest.mark.paddle
def test_berts_masked_word_head_is_loaded_with_it():
    _, _, dense = pretrained({}, {})
    stored = {name: np.ascontiguousarray(value) for name, value in read_weights("params").items()}
    for theirs, berts in {
        "trans_fc.w_0": "transform.dense.weight",
        "trans_fc.b_0": "transform.dense.bias",
        "trans_layer_norm_scale": "transform.LayerNorm.weight",
        "trans_layer_norm_bias": "transform.LayerNorm.bias",
        "out_fc.b_0": "bias",
    }.items():
        stored[f"cls.predictions.{berts}"] = stored.pop(f"mask_lm_{theirs}").T.copy()
    Path("bert").mkdir()
    save_file(stored, "bert/model.safetensors")
    _, _, batch, logits = opened(generation(ROWS[:1], trainer={"pre_train_model": [{"params_path": "bert"}]}))
    np.testing.assert_allclose(logits(batch), dense.logits(ROWS[0][:2], [*ids(ROWS[0][2]), SEP]), atol=2e-5)


def batches(rows, **params):
    reader = open_reader({"dataset_reader": {"train_reader": section(rows, **params)}})
    return [reader.convert_fields_to_dict(arrays) for arrays in reader]


def test_texts_are_cut_as_in_wenxin():
    [batch] = batches([("a b c", "d ##a", "e f g h")], max_src_len=4, max_tgt_len=4, tokenized_input=True)
    assert batch["src"]["id"]["src_ids"].tolist() == [ids("[CLS] a b [SEP] d ##a [SEP]")]
    assert batch["src"]["id"]["sent_ids"].tolist() == [[0, 0, 0, 0, 1, 1, 1]]
    assert batch["tgt"]["id"]["src_ids"].tolist() == [ids("e f g")]

    talk = [("a __eou__ b c __eou__ d", "e f", "g")]
    [batch] = batches(talk, task_type="dialog", turn_type_size=3, max_src_len=7)
    assert batch["src"]["id"]["src_ids"].tolist() == [ids("f [SEP] b c [SEP] d [SEP]")]


def test_only_knowledge_may_be_empty_without_a_warning():
    with warnings.catch_warnings(action="error", category=WenxinXWarning):
        batches(TALK, task_type="dialog")
    for row, kind in ((("", "a", "b"), "dialog"), (("a", "", "b"), "normal")):
        with pytest.warns(WenxinXWarning, match="empty text"):
            batches([row], task_type=kind)


def test_in_tokens_counts_the_target_and_random_seed_orders_the_rows():
    rows = [(letter, "a", "b") for letter in LETTERS]  # five tokens and three

    def firsts(**params):
        found = batches(rows, batching={"batch_size": 24, "shuffle": True}, **params)
        return [batch["src"]["id"]["src_ids"][:, 1].tolist() for batch in found]

    assert sorted(map(len, firsts(in_tokens=True))) == [1, 3, 3, 3, 3]
    assert firsts(random_seed=0) == firsts() != firsts(random_seed=1)


@pytest.mark.backend
@pytest.mark.parametrize(
    ("params", "shares"),
    [
        ({}, (0.4, 0.0)),
        ({"random_noise": True}, (0.4 / 26, 0.4 * 24 / 26)),
        ({"two_stream": False}, (0.32, 0.04)),
    ],
)
def test_noise_has_the_stated_shares(backend_name, params, shares):
    config = generation([("a", "b", "c " * 30)] * 200, params | {"mask_prob": 0.4})
    network, _, batch, _ = opened(config, backend_name)
    noisy, other = (network.with_noise(batch, [step])["noisy_ids"].values for step in (1, 2))
    replaced = (noisy != MASK) & (noisy != batch["target_ids"].values)
    assert ((noisy == MASK).mean(), replaced.mean()) == pytest.approx(shares, abs=0.015)
    assert (noisy != other).any()


def test_bleu_is_unsmoothed_and_over_basic_tokens():
    # 4 of 5 tokens match, 3 of 4 pairs, 2 of 3 triples and 1 of 2 fours; the reference has 6 tokens.
    assert bleu(["XPE爬行垫,好"], ["xpe 爬 行 垫 坏"]) == pytest.approx(0.2**0.25 * np.exp(1 - 6 / 5))
    assert bleu(["a b c d"], ["a b c e"]) == bleu(["a"], [""]) == 0
    assert join_pieces(["un", "##done", "好"]) == join_pieces(["▁un", "done", "▁", "好"]) == "undone 好"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a\ttgt", "b\tc", "", "b"], r"train.tsv:4: expected 2 columns \(a, tgt\), found 1"),
        (["a\tTgt", "b\t "], "train.tsv:2: tgt is empty"),
        (["b\tc", "d\te"], "train.tsv:1: the header .* has no column tgt"),
        (["knowledge\ttgt", "b\tc"], "names no source"),
        (["\ta\ttgt", "0\tb\tc"], "a column with no name"),
        (["a\ttgt"], "holds no row"),
        ([], "is empty"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(lines, message):
    reader = open_reader({"dataset_reader": {"train_reader": section([])}})
    write("train.tsv", lines)
    with pytest.raises(DataError, match=f"(?s){message}.*Fix:"):
        list(reader)


@pytest.mark.parametrize(
    ("params", "model", "place"),
    [
        ({"tgt_type_id": 1}, {}, "extra_params.tgt_type_id"),
        ({"two_stream": False, "mask_prob": 0}, {}, "extra_params.mask_prob"),
        ({"task_type": "trans"}, {}, "no src_vocab_path"),
        ({"vocab_path": "tags.txt"}, {}, r"lacks the token \[PAD\]"),
        ({}, {"label_smooth": 1.5}, "model.label_smooth"),
        ({}, {"type": "ErnieClassification"}, "serves only ErnieInfillingGeneration"),
        ({}, {"trainer": {"is_do_train": 0}}, "trainer.is_do_train"),
    ],
)
def test_a_faulty_config_is_refused(params, model, place):
    with pytest.raises(ConfigError, match=place):
        train(generation(params=params, **model))


def test_sources_in_another_order_are_refused():
    config = generation()
    config["dataset_reader"]["dev_reader"] = section(ROWS, "dev", ("passage", "question", "tgt"))
    with pytest.raises(ConfigError, match="the model reads question, passage"):
        train(config)
