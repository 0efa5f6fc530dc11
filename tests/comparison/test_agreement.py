"""Paddle and MindSpore compute the same thing for every network."""

import random
import statistics

import pytest

from tests.training.tiny_models import tiny_decoder, tiny_encoder, tiny_t5
from wenxin_x.architectures.base import ARCHITECTURES

pytestmark = pytest.mark.compare

ENCODERS = {
    "bert": {},
    "ernie": {"model_type": "ernie", "use_task_id": True, "hidden_act": "relu"},
    "roberta": {"model_type": "roberta", "pad_token_id": 0, "type_vocab_size": 1},
    "xlm-roberta": {"model_type": "xlm-roberta", "pad_token_id": 0, "hidden_act": "gelu_new"},
    "distilbert": {
        "model_type": "distilbert",
        **{"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 64, "max_position_embeddings": 512},
        **{"activation": "gelu", "dropout": 0.1, "attention_dropout": 0.1, "seq_classif_dropout": 0.2},
    },
}
SHORT = {"max_target_length": 10}
NETWORKS = [
    *(("classification", model, {}) for model in ("bert", "bow", "cnn", "lstm")),
    ("classification", "distilbert", {"class_weights": {"negative": 3}, "accumulate": 2, "dropout": 0.1}),
    ("multilabel", "roberta", {}),
    ("regression", "xlm-roberta", {}),
    ("classification", "bert", {"lora": 2}),
    ("multilabel", "bert", {"few_shot": True}),
    ("pair", "ernie", {}),
    ("pair", "bert", {"separate_pair": True}),
    ("pair", "cnn", {}),
    ("ranking", "bow", {}),
    ("embedding", "bow", {"accumulate": 2, "hard_negatives": 1}),
    ("tagging", "bert", {}),
    ("tagging", "bert", {"crf": True}),
    ("tagging", "bilstm-crf", {}),
    ("relations", "bert", {}),
    ("reading", "bert", {}),
    ("generation", "seq2seq", SHORT),
    ("generation", "t5", SHORT),
    ("generation", "qwen3", SHORT),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    encoders = {name: tiny_encoder(folder / name, **config) for name, config in ENCODERS.items()}
    return encoders | {
        "qwen3": tiny_decoder(folder / "qwen3", model_type="qwen3"),
        "t5": tiny_t5(folder / "t5"),
    }


def triples(path):
    draw = random.Random(0)
    texts = (
        [" ".join(draw.choices("abcdefghijkl", k=draw.randint(2, 6))) for _ in "abc"] for _ in range(120)
    )
    path.write_text("\n".join(map(",".join, [("query", "better", "worse"), *texts])))
    return {"data": path, "text": "query", "text_pair": "better", "text_negative": "worse"}


def test_no_model_is_left_out():
    presets = {each.name for each in ARCHITECTURES if each.preset}
    assert len(presets) == 5
    assert {*presets, *ENCODERS} <= {model for _, model, _ in NETWORKS}


@pytest.mark.parametrize(("task", "model", "options"), NETWORKS, ids=str)
def test_paddle_and_mindspore_agree(compare, models, tmp_path, task, model, options):
    if task == "ranking":
        task, options = "pair", triples(tmp_path / "triples.csv")
    found = compare(task, models.get(model, model), max_steps=20, learning_rate=1e-3, **options)

    assert found.agree, found.verdict
    checks = {check["check"]: check for check in found.results["checks"]}
    assert {check["result"] for check in checks.values()} == {"agree"}
    # In absolute terms too, which is stricter than the comparison's own rule.
    [logits] = (each for each in checks["layers"]["places"] if each["place"] == "logits")
    for gap in (logits, *checks["gradients"]["places"]):
        assert gap["difference"] * gap["scale"] <= 1e-4, gap
    paddle, mindspore = (side["losses"] for side in found.results["backends"])
    assert len(paddle) == 20
    assert paddle == pytest.approx(mindspore, abs=1e-3)
    assert found.max_loss_difference == max(abs(a - b) for a, b in zip(paddle, mindspore, strict=True))


def test_each_seed_scores_as_a_comparison_with_that_seed_alone(compare, ernie, tmp_path):
    settings = {"max_steps": 3, "metric": "loss", "learning_rate": 1e-2}
    found = compare("classification", ernie, seeds=3, seed=7, **settings)
    alone = compare("classification", ernie, seed=9, output=tmp_path / "alone", **settings)

    assert found.results["seeds"] == [7, 8, 9]
    assert len(found.results["backends"]) == 2
    for side, single in zip(found.results["backends"], alone.results["backends"], strict=True):
        assert len(set(side["scores"])) == 3
        assert side["scores"][2:] == pytest.approx(single["scores"], abs=1e-6)
        assert side["mean_score"] == pytest.approx(statistics.mean(side["scores"]))
        assert side["score_deviation"] == pytest.approx(statistics.stdev(side["scores"]))
        assert len(side["losses"]) == 3


def test_dropout_is_off_unless_asked_for(compare, tmp_path):
    def first_loss(name, **options):
        found = compare("classification", "bow", max_steps=1, output=tmp_path / name, **options)
        return found.results["backends"][0]["losses"]

    assert first_loss("usual") == first_loss("off", dropout=0) != first_loss("on", dropout=0.5)
