"""A start on a card uses no kernel that has not agreed with its plain form. A CPU stands in for the card."""

import json
import math

import pytest

import wenxin_x
from tests.doctor.planted import as_card
from tests.fleet.runs import losses
from wenxin_x import ConfigError, WenxinXWarning
from wenxin_x.doctor import start
from wenxin_x.doctor.checks import CHECKS, PREDICTION_CHECKS
from wenxin_x.runtime.fused import measured

pytestmark = pytest.mark.filterwarnings("error::wenxin_x.WenxinXWarning")

SHORT = {"task": "classification", "max_steps": 3, "batch_size": 4, "dropout": 0.0, "learning_rate": 1e-2}
TEXTS = ["a good film", "dull and far too long"]


@pytest.fixture
def card(backend_name, monkeypatch):
    """From this call on, `train` and `load` find a card with these faults, and make only the named checks."""

    def install(faults, *names):
        backend = as_card(backend_name, faults)
        for module in ("running.api", "running.run", "model_io.load"):
            monkeypatch.setattr(f"wenxin_x.{module}.open_backend", lambda *_: backend)
        for table, checks in (("CHECKS", CHECKS), ("PREDICTION_CHECKS", PREDICTION_CHECKS)):
            monkeypatch.setattr(
                start, table, {name: checks[name] for name in names or checks if name in checks}
            )

    return install


@pytest.fixture(scope="module")
def sound(bert, backend_name, tmp_path_factory):
    output = tmp_path_factory.mktemp("sound")
    return wenxin_x.train(
        "sample", model=bert, backend=backend_name, device="cpu", output=output, **SHORT
    ).path


def zero_attention(sound, _):
    return {"attention": lambda *given, **named: sound.attention(*given, **named) * 0.0}


def norm_with_a_wrong_gradient(sound, _):
    def layer_norm(ops, x, scale, bias, epsilon):
        constant = scale * 0.0 + ops.from_numpy(ops.to_numpy(scale))
        return sound.layer_norm(ops, x, constant, bias, epsilon)

    return {"layer_norm": layer_norm}


def crashing_attention(*_):
    return {"memory": lambda *_: 1 / 0}


def rough_gelu(sound, _):
    return {"apply": lambda ops, function, x: sound.apply(ops, "relu" if function == "gelu" else function, x)}


@pytest.mark.backend
@pytest.mark.parametrize(
    ("fault", "checks", "kernel"),
    [
        (zero_attention, (), "attention"),
        (crashing_attention, ("attention",), "attention"),
        (norm_with_a_wrong_gradient, ("layer norm",), "layer_norm"),
    ],
)
def test_a_wrong_kernel_is_switched_off_and_the_run_is_right(
    card, sound, bert, tmp_path, fault, checks, kernel
):
    card(fault, *checks)
    with pytest.warns(WenxinXWarning, match=f"The {kernel} kernel in fp32 disagrees") as caught:
        run = wenxin_x.train("sample", model=bert, output=tmp_path, **SHORT)
    assert sum("disagrees" in str(each.message) for each in caught) == 1
    assert losses(run.path) == pytest.approx(losses(sound), abs=1e-4)


@pytest.mark.backend
def test_a_key_store_that_loses_its_keys_is_switched_off(card, sound):
    card(lambda *_: {"put": lambda ops, x, places, rows: x}, "key store")
    with pytest.warns(WenxinXWarning, match="The put kernel in fp32 disagrees"):
        wenxin_x.load(sound)


@pytest.mark.backend
def test_prediction_is_checked_too(card, sound, backend_name):
    expected = wenxin_x.load(sound, backend=backend_name, device="cpu").predict(TEXTS)
    card(zero_attention, "attention")
    with pytest.warns(WenxinXWarning, match="switched off"):
        found = wenxin_x.load(sound).predict(TEXTS)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["scores"] == pytest.approx(theirs["scores"], abs=1e-5)


@pytest.mark.backend
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda sound, _: {"read": lambda *given: sound.read(*given) * 0.0 - 1.0}, r"1 \+ 1 gives 0"),
        (lambda *_: {"softmax": lambda *_: open("libcudnn.so.9")}, "basic arithmetic.*libcudnn"),  # noqa: PTH123, SIM115
        (rough_gelu, "fails the check of gelu in fp32"),
    ],
    ids=["zeros", "no library", "no plain form"],
)
def test_a_card_that_cannot_be_mended_stops_the_run(card, sound, bert, tmp_path, fault, words):
    card(fault, "gelu")
    with pytest.raises(ConfigError, match=f"(?s){words}.*\nFix: "):
        wenxin_x.train("sample", model=bert, output=tmp_path / "run", **SHORT)
    assert not (tmp_path / "run").exists()
    with pytest.raises(ConfigError, match=words):
        wenxin_x.load(sound)


@pytest.mark.backend
def test_the_checks_can_be_left_out_but_not_in_silence(card, sound, monkeypatch):
    card(rough_gelu)
    monkeypatch.setenv("WENXIN_X_START_CHECKS", "0")
    with pytest.warns(WenxinXWarning, match="unchecked"):
        wenxin_x.load(sound)


@pytest.mark.paddle
def test_paddles_own_forms_for_a_card_pass_and_its_wrong_lstm_kernel_is_switched_off(monkeypatch):
    backend = as_card("paddle", lambda *_: {})
    from wenxin_x_paddle.gpu import GpuOps
    from wenxin_x_paddle.session import GpuSession

    def doubled(*given):
        outputs, last = kernel(*given)
        return outputs * 2.0, last

    kernel = GpuOps._run_cell
    monkeypatch.setattr(backend, "session", lambda params, weights: GpuSession(params, weights, "cpu"))
    monkeypatch.setattr(
        GpuOps,
        "_run_cell",
        lambda ops, cell, *given: (doubled if cell == "LSTM" else kernel)(ops, cell, *given),
    )
    with pytest.warns(WenxinXWarning, match="The recurrent kernel"):
        assert start._failing_kernels(backend, "fp32", False) == (("recurrent",),)


@pytest.mark.reference
def test_auto_takes_fp32_where_autocast_is_wrong(bert, tmp_path, monkeypatch):
    backend = as_card(
        "torch", lambda sound, precision: rough_gelu(sound, None) if precision == "bf16" else {}
    )
    for module in ("running.api", "running.run"):
        monkeypatch.setattr(f"wenxin_x.{module}.open_backend", lambda *_: backend)
    with pytest.raises(ConfigError, match=r"(?s)gelu in bf16.*Fix: use --precision fp32"):
        wenxin_x.train("sample", model=bert, precision="bf16", output=tmp_path, **SHORT)
    with pytest.warns(WenxinXWarning, match="Taking fp32"):
        wenxin_x.train("sample", model=bert, precision="auto", output=tmp_path, **SHORT)
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["precision"] == "fp32"


@pytest.mark.parametrize("measure", [lambda: 0.1, lambda: math.nan, lambda: 1 / 0])
def test_a_large_error_a_nan_and_a_crash_all_fail_a_check(measure):
    assert measured(lambda: 1e-6, 1e-4) == (1e-6, None)
    assert measured(measure, 1e-4)[1]
