"""`Model.embed` and the embed command, for each kind of model."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import wenxin_x
from tests.embedding.sentence_models import TEXTS, sentence_model, write
from tests.support import cli, cli_json, read_lines

STORED = Path(__file__).parent / "version1"


@pytest.fixture(scope="module")
def published(bert, tmp_path_factory):
    modes = ("cls_token", "max_tokens", "weightedmean_tokens", "lasttoken")
    return sentence_model(tmp_path_factory.mktemp("published"), bert, pooling=modes, include_prompt=False)


@pytest.fixture(scope="module")
def model(published, backend_name):
    return wenxin_x.load(published, backend=backend_name)


@pytest.mark.backend
def test_a_vector_does_not_depend_on_its_company(model):
    together = model.embed(TEXTS, prompt="query")
    assert (together.shape, together.dtype, model.embed([]).shape) == ((6, 8), np.float32, (0, 8))
    alone = np.concatenate([model.embed([text], prompt="Who was: ") for text in TEXTS])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    assert not np.allclose(together, model.embed(TEXTS), atol=1e-3)


@pytest.mark.backend
def test_a_stored_model_gives_the_vectors_that_it_first_gave(backend_name):
    expected = json.loads((STORED / "expected.json").read_bytes())
    stored = wenxin_x.load(STORED / "model", backend=backend_name)
    np.testing.assert_allclose(
        stored.embed(expected["texts"], prompt="query"), expected["vectors"], atol=1e-5
    )


@pytest.mark.paddle
@pytest.mark.parametrize("run", ["run", "tagger"])
def test_a_run_of_another_family_gives_vectors_and_still_predicts(run):
    other = wenxin_x.load(STORED.parents[1] / "training/version1" / run)
    before, vectors = other.predict(["good film"]), other.embed(["好 good", "差 bad", "好 good"])
    assert (vectors[0] == vectors[2]).all()
    assert not np.allclose(vectors[0], vectors[1])
    assert other.predict(["good film"]) == before


@pytest.mark.paddle
def test_each_format_holds_the_vectors_in_order(model, published, tmp_path):
    texts = [f"talk {number}" for number in range(1100)]
    source = tmp_path / "in.csv"
    source.write_text("id,question\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))
    expected = model.embed(texts, prompt="document")

    options = ["--input", source, "--output", tmp_path / "out.npy", "--prompt", "document"]
    counts = cli_json("embed", published, *options)
    assert (counts["examples"], counts["width"]) == (1100, 8)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    for name, read in {
        "o.jsonl": read_lines,
        "o.parquet": lambda path: pq.read_table(path).to_pylist(),
    }.items():
        model.embed_file(source, tmp_path / name, prompt="document")
        rows = read(tmp_path / name)
        assert [(int(row["id"]), row["text"]) for row in rows] == list(enumerate(texts))
        np.testing.assert_array_equal(np.array([row["vector"] for row in rows], np.float32), expected)


@pytest.mark.paddle
@pytest.mark.parametrize("format", ["onnx", "paddle"])
def test_an_exported_graph_pools_as_its_model_does(model, published, tmp_path, format):
    exported = wenxin_x.load(wenxin_x.export(published, format=format, output=tmp_path / format).path)
    for prompt in (None, "query"):
        np.testing.assert_allclose(
            exported.embed(TEXTS, prompt=prompt), model.embed(TEXTS, prompt=prompt), atol=1e-5
        )


@pytest.mark.paddle
def test_a_slip_is_refused_and_writes_nothing(model, published, bert, tmp_path):
    (source := tmp_path / "in.txt").write_text("a\n")
    for output, more, cause in (("o.csv", [], "end it in .npy"), ("o.npy", ["--prompt", "qeury"], "'query'")):
        result = cli("embed", published, "--input", source, "--output", tmp_path / output, *more)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert list(tmp_path.iterdir()) == [source]
    for texts in ("one text", [("two", "texts")], [None]):
        with pytest.raises(wenxin_x.DataError, match="Fix:"):
            model.embed(texts)
    with pytest.raises(wenxin_x.ConfigError, match=r"(?s)no head.*embed"):
        wenxin_x.load(bert).predict(["a"])


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "pooling_mode is 'median'"),
        ("2_Dense/config.json", {"out_features": 9}, "has the shape"),
        ("modules.json", [{"path": "", "type": "their.Own"}], "modules are their.Own"),
        ("modules.json", [{"path": "../up", "type": "Pooling"}], "leads out"),
    ],
)
def test_a_model_that_cannot_be_followed_is_refused(bert, tmp_path, file, content, cause):
    from wenxin_x.model_io.load import open_trained

    write(sentence_model(tmp_path, bert) / file, content)
    with pytest.raises(wenxin_x.ConfigError, match=f"(?s){cause}.*Fix:"):
        dict(open_trained(str(tmp_path)).weights)
