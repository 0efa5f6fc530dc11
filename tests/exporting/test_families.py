"""Every family and network, from a run to an export that predicts and scores as the run does."""

import pytest

import wenxin_x
from tests.exporting.answers import approximately

pytestmark = pytest.mark.paddle

TEXT, OTHER = "In New York we met Anna.", "The meal was very bad."
LONG = " ".join([TEXT, OTHER] * 8)  # past the length limit: cut, or read in windows
SINGLES, PAIRS = [TEXT, "", LONG], [(TEXT, OTHER), (LONG, "Where?"), ("", "")]
GRAPHS, ALL = ("onnx", "paddle"), ("onnx", "paddle", "hf")
CASES = [
    ("classification", "bert", {}, SINGLES, ALL),
    ("classification", "lstm", {}, SINGLES, GRAPHS),
    ("multilabel", "bert", {}, SINGLES, ("hf",)),
    ("multilabel", "cnn", {}, SINGLES, GRAPHS),
    ("pair", "bert", {"separate_pair": True}, PAIRS, GRAPHS),
    ("pair", "bow", {}, PAIRS, GRAPHS),
    ("embedding", "bert", {}, PAIRS, ("onnx", "hf")),
    ("regression", "bert", {}, PAIRS, ALL),
    ("tagging", "bert", {}, SINGLES, ("onnx", "hf")),
    ("tagging", "bilstm-crf", {}, SINGLES, GRAPHS),
    ("reading", "bert", {}, PAIRS, ALL),
    ("generation", "seq2seq", {"max_target_length": 8}, SINGLES, GRAPHS),
    ("generation", "t5", {"max_target_length": 8, "prefix": "two "}, SINGLES, ALL),
]


@pytest.fixture(autouse=True)
def _without_pytorch(monkeypatch):
    """As in an installation of Paddle alone; the reference tests run Transformers."""
    monkeypatch.setattr("wenxin_x.exporting.verification.find_spec", lambda name: None)


def check_exports(run, inputs, formats, folder, **options):
    own = wenxin_x.load(run.path, **options)
    predictions, metrics = own.predict(inputs), own.evaluate().metrics
    for format in formats:
        done = wenxin_x.export(run.path, format=format, output=folder / format)
        assert done.check["real_texts"] > 7
        exported = wenxin_x.load(done.path, **options)
        assert exported.predict(inputs) == approximately(predictions), format
        assert exported.evaluate().metrics == pytest.approx(metrics, abs=1e-3), format


@pytest.mark.parametrize(
    ("family", "model", "options", "inputs", "formats"), CASES, ids=[f"{each[0]}-{each[1]}" for each in CASES]
)
def test_an_export_predicts_and_scores_as_its_run(
    checkpoints, tmp_path, family, model, options, inputs, formats
):
    options = options | ({} if model in checkpoints else {"tokenizer": "raw"})
    settings = {"max_steps": 4, "learning_rate": 5e-3, "max_length": 32, "progress": False, **options}
    run = wenxin_x.train(
        "sample", task=family, model=checkpoints.get(model, model), output=tmp_path / "run", **settings
    )
    check_exports(run, inputs, formats, tmp_path, beams=2 if model == "t5" else 1)


def test_ranking_towers_score_triples(tmp_path):
    rows = "".join(f"a{n % 7} b{n}\ta{n % 7}\tc{n % 5} a{n % 3}\n" for n in range(120))
    (tmp_path / "triples.tsv").write_text("query\tpositive\tunrelated\n" + rows)
    settings = {"max_steps": 2, "tokenizer": "raw", "text_negative": "unrelated", "progress": False}
    run = wenxin_x.train(
        tmp_path / "triples.tsv", task="pair", model="bow", output=tmp_path / "run", **settings
    )
    check_exports(run, [("a1 b1", "a1"), ("a2", "c3 a0")], GRAPHS, tmp_path)
