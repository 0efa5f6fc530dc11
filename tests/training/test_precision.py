"""`--precision auto`, the warning for a slower choice, and prediction in bf16."""

import json

import pytest

import wenxin_x
from tests.fleet.runs import after_step
from tests.support import cli, cli_json, read_lines
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.runtime import host
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.cards import Card

SHORT = {"task": "classification", "max_steps": 4, "batch_size": 4, "learning_rate": 1e-2, "device": "cpu"}
TEXTS = ["a good film", "dull and far too long", "fine"]


@pytest.fixture
def processor(monkeypatch):
    return lambda *traits: monkeypatch.setattr(host, "processor_traits", lambda: frozenset(traits))


@pytest.fixture
def with_bf16(backend_name, processor):
    processor("avx512_bf16")
    if "bf16" not in open_backend(backend_name, "cpu").fast_precisions():
        pytest.skip("this back end cannot multiply in bf16 here")


@pytest.fixture(scope="module")
def run(bert, backend_name, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    return wenxin_x.train("sample", model=bert, backend=backend_name, output=output, **SHORT).path


def precision_of(folder):
    return json.loads((folder / "run.json").read_text())["settings"]["precision"]


def first_scores(predictions):
    return [next(iter(each["scores"].values())) for each in predictions]


@pytest.mark.parametrize(
    ("capability", "fast"), [((6, 1), []), ((7, 5), ["fp16"]), ((9, 0), ["bf16", "fp16"])]
)
def test_a_cards_fast_precisions_follow_its_tensor_cores(capability, fast):
    assert Card("card", capability).fast_precisions() == fast


@pytest.mark.backend
@pytest.mark.filterwarnings("error:.*slower")
def test_auto_is_fp32_without_bf16_instructions(run, bert, backend_name, processor, tmp_path):
    processor("avx512f")
    where = {"backend": backend_name, "precision": "auto"}
    wenxin_x.train("sample", model=bert, output=tmp_path, **where, **SHORT)
    assert precision_of(tmp_path) == "fp32"
    expected = wenxin_x.load(run, backend=backend_name, device="cpu").predict(TEXTS)
    assert wenxin_x.load(run, device="cpu", **where).predict(TEXTS) == expected


@pytest.mark.backend
@pytest.mark.usefixtures("with_bf16")
def test_a_resumed_run_keeps_what_auto_chose(bert, backend_name, processor, monkeypatch, tmp_path):
    options = {"model": bert, "backend": backend_name, "output": tmp_path}
    options |= {"precision": "auto", "save_every": 2}
    with monkeypatch.context() as patch:
        after_step(patch, 3, lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            wenxin_x.train("sample", **options, **SHORT)
    assert precision_of(tmp_path) == "bf16"
    processor("avx512f")
    with pytest.warns(WenxinXWarning, match="bf16, so it is slower here than fp32"):
        wenxin_x.train("sample", resume=True, **options, **SHORT)
    assert (precision_of(tmp_path), len(read_lines(tmp_path / "steps.jsonl"))) == ("bf16", 4)


@pytest.mark.backend
@pytest.mark.usefixtures("with_bf16")
def test_prediction_in_bf16_is_close_to_fp32_and_not_the_same(run, backend_name, processor, tmp_path):
    where = ["--backend", backend_name, "--device", "cpu"]
    (source := tmp_path / "texts.txt").write_text("\n".join(TEXTS))

    def scores(name, *options):
        cli_json("predict", run, "--input", source, "--output", tmp_path / name, *where, *options)
        return first_scores(read_lines(tmp_path / name))

    exact, rounded = scores("default"), scores("bf16", "--precision", "bf16")
    assert rounded == scores("auto", "--precision", "auto") != exact
    assert rounded == pytest.approx(exact, abs=0.02)
    processor("avx512f")
    result = cli(
        "evaluate", run, "--task", "classification", "--data", "sample", *where, "--precision", "bf16"
    )
    assert (result.exit_code, "slower here than fp32" in result.stderr) == (0, True)


@pytest.mark.paddle
def test_what_cannot_be_had_is_refused(run, tmp_path):
    with pytest.raises(ConfigError, match="'fp16'"):
        wenxin_x.load(run, precision="fp16")
    wenxin_x.export(run, format="onnx", output=tmp_path / "shipped")
    with pytest.raises(ConfigError, match="exported graph"):
        wenxin_x.load(tmp_path / "shipped", precision="bf16")
    assert len(wenxin_x.load(tmp_path / "shipped", precision="auto").predict(TEXTS)) == 3
