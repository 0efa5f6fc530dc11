"""Vectors, losses, scores and exports agree with Sentence Transformers'."""

import numpy as np
import pytest

import wenxin_x
from tests.embedding.sentence_models import PROMPTS, TEXTS, sentence_model
from tests.support import read_lines
from tests.training.tiny_models import tiny_decoder

pytestmark = pytest.mark.reference

MODES = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
WORDS = ["film", "meal", "room", "book", "good", "bad", "Anna", "Paris", "talk", "day", "poor", "dull"]


@pytest.fixture(scope="module")
def theirs():
    from sentence_transformers import SentenceTransformer

    return lambda folder: SentenceTransformer(str(folder), device="cpu")


def assert_same_vectors(ours, reference, prompts=(None,)):
    for name in prompts:
        expected = reference.encode(TEXTS, prompt_name=name)
        np.testing.assert_allclose(ours.embed(TEXTS, prompt=name), expected, atol=1e-5)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_of_an_early_folder(theirs, bert, tmp_path, include_prompt):
    inner = "" if include_prompt else "0_Transformer"
    folder = sentence_model(tmp_path, bert, pooling=MODES, include_prompt=include_prompt, inner=inner)
    ours = wenxin_x.load(folder)
    assert_same_vectors(ours, theirs(folder), (None, "query", "passage"))
    assert ours.prompts == PROMPTS | {"document": PROMPTS["passage"]}


def test_a_folder_that_the_installed_release_saved(theirs, bert, tmp_path):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    layers = [
        modules.Transformer(str(bert), max_seq_length=20),
        modules.Pooling(32, ("mean", "cls")),
        modules.Dropout(0.5),
        modules.Dense(64, 16, bias=False, activation_function=torch.nn.GELU(), use_residual=True),
        modules.LayerNorm(16),
        modules.Normalize(),
    ]
    torch.nn.init.normal_(layers[4].norm.weight)
    options = {"prompts": PROMPTS, "default_prompt_name": "query", "truncate_dim": 10}
    SentenceTransformer(modules=layers, device="cpu", **options).save(str(tmp_path / "saved"))
    ours = wenxin_x.load(tmp_path / "saved")
    assert_same_vectors(ours, theirs(tmp_path / "saved"), (None, "passage"))
    exported = wenxin_x.export(tmp_path / "saved", format="hf", output=tmp_path / "again")
    assert_same_vectors(ours, theirs(exported.path), (None, "passage"))


def test_a_plain_encoder_is_pooled_as_there(theirs, bert):
    assert_same_vectors(wenxin_x.load(bert), theirs(bert))


@pytest.mark.parametrize("kind", ["llama", "qwen3"])
def test_a_decoder_gives_its_last_token(theirs, tmp_path, kind):
    decoder = tiny_decoder(tmp_path / "plain", template=None, model_type=kind)
    folder = sentence_model(tmp_path / "model", decoder, pooling=("lasttoken",))
    assert_same_vectors(wenxin_x.load(folder), theirs(folder), ("query", "passage"))


@pytest.mark.parametrize("encoder", ["bert", "t5"])
def test_a_run_loads_there_after_export(theirs, request, tmp_path, encoder):
    start = sentence_model(tmp_path / "start", request.getfixturevalue(encoder), include_prompt=False)
    assert_same_vectors(wenxin_x.load(start), theirs(start), ("query",))
    rows = [{"query": word, "answer": f"{word} {word}"} for word in WORDS]
    run = wenxin_x.train(
        rows, task="embedding", model=start, output=tmp_path / "run", max_steps=2, learning_rate=1e-2,
        dev_fraction=0, progress=False,
    )  # fmt: skip
    exported = wenxin_x.export(run.path, format="hf", output=tmp_path / "hf")
    assert exported.check["transformers_difference"] < 1e-5
    assert_same_vectors(wenxin_x.load(run.path), theirs(exported.path), (None, "query", "passage"))
    assert not np.allclose(theirs(exported.path).encode(TEXTS), theirs(start).encode(TEXTS), atol=1e-3)


@pytest.mark.parametrize("kind", ["triples", "scored"])
def test_the_loss_is_theirs(theirs, bert, tmp_path, kind):
    import torch
    from sentence_transformers.sentence_transformer import losses

    reference, columns = theirs(bert).eval(), [WORDS[:4], WORDS[4:8], WORDS[8:]]
    features = [reference.preprocess(column) for column in columns]
    if kind == "triples":
        rows = [
            dict(zip(("anchor", "positive", "negative"), row, strict=True))
            for row in zip(*columns, strict=True)
        ]
        expected = losses.MultipleNegativesRankingLoss(reference)(features, None)
    else:  # only the first pair matches, so it alone must also be picked from the batch
        scores = [5.0, 1.0, 2.0, 1.0]
        rows = [
            {"sentence1": a, "sentence2": b, "score": score}
            for a, b, _, score in zip(*columns, scores, strict=True)
        ]
        cosines = reference.similarity(*map(reference.encode, columns[:2]))
        expected = losses.CoSENTLoss(reference)(features[:2], torch.tensor(scores))
        expected = expected - torch.log_softmax(20 * cosines[0], 0)[0] / 4
    options = {"max_steps": 1, "dropout": 0.0, "dev_fraction": 0, "progress": False}
    run = wenxin_x.train(rows, task="embedding", model=bert, output=tmp_path / "run", **options)
    assert read_lines(run.path / "steps.jsonl")[0]["loss"] == pytest.approx(expected.item(), abs=1e-4)


def test_retrieval_scores_are_theirs(theirs, bert):
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    random = np.random.default_rng(0)
    passages = {f"{a} {b} was": f"{a} {b} was" for a in WORDS[:6] for b in WORDS[6:]}
    relevant = {query: set() for query in WORDS}
    for passage in passages:
        for query in (passage.split()[0], random.choice(WORDS[6:])):
            relevant[query].add(passage)
    expected = InformationRetrievalEvaluator({each: each for each in WORDS}, passages, relevant)(theirs(bert))

    rows = [{"query": query, "passage": each} for query, own in relevant.items() for each in sorted(own)]
    found = wenxin_x.load(bert).evaluate(rows).metrics
    assert 0.1 < found["ndcg_at_10"] < 0.95
    assert found == pytest.approx({name: expected["cosine_" + name.replace("_at_", "@")] for name in found})
