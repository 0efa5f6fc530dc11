"""Reading the cards, and matching a wheel to them. A script stands in for nvidia-smi."""

import json
import logging
import re
import time
from ctypes.util import find_library
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.doctor.planted import list_cards
from tests.support import cli
from wenxin_x import ConfigError
from wenxin_x.doctor import collective
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.cards import Build, Card, Wheel, driver_problem, visible_cards
from wenxin_x.runtime.team import launched_rank
from wenxin_x_cli.doctor_command import _verdict
from wenxin_x_paddle.startup import least_log_level

ROOT = Path(__file__).parents[2]
H100, T4 = ("NVIDIA H100 80GB HBM3", "9.0", "550.54.15"), ("Tesla T4", "7.5", "550.54.15")
PYPI = Build("11.8", (61, 70, 75, 80, 86))


@pytest.fixture
def paddle_wheel():
    open_backend("paddle", "cpu")
    from wenxin_x_paddle import wheel

    return wheel


@pytest.mark.parametrize(
    ("chosen", "capabilities"),
    [(None, [(9, 0), (7, 5)]), ("1", [(7, 5)]), ("GPU-0a", [(9, 0)]), ("", []), ("-1", [])],
)
def test_only_visible_cards_count(monkeypatch, tmp_path, chosen, capabilities):
    list_cards(monkeypatch, tmp_path, H100, T4)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert [card.capability for card in visible_cards()] == capabilities
    assert driver_problem() is None


@pytest.mark.parametrize(("status", "words"), [(18, "version mismatch"), (0, "N/A")])
def test_a_broken_driver_is_reported_and_raises_nothing(monkeypatch, tmp_path, status, words):
    list_cards(monkeypatch, tmp_path, ("GRID", "[N/A]", "470.82"), status=status)
    assert visible_cards() == []
    assert words in driver_problem()


@pytest.mark.parametrize(
    ("build", "capability", "driver", "fault"),
    [
        (PYPI, (8, 9), "550.1", None),
        (PYPI, (9, 0), "550.1", "only for 6.1, 7.0, 7.5, 8.0, 8.6"),
        (PYPI, (6, 0), "550.1", "only for"),
        (Build("12.6", (80,), portable=(80,)), (12, 0), "570.1", None),
        (Build("12.6"), (9, 0), "525.60.13", None),
        (Build("12.6", (80,)), (8, 0), "470.82", "needs driver 525"),
        (Build("13.0", (90,)), (9, 0), "570.1", "needs driver 580"),
        (Build(None), (9, 0), "570.1", "not built for CUDA"),
    ],
)
def test_a_wheel_covers_the_cards_and_drivers_that_cuda_says(build, capability, driver, fault):
    found = build.fault(Card("card", capability, driver))
    assert found is None if fault is None else fault in found


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("capability", "driver", "advice"),
    [
        ((9, 0), "550.54.15", "^run pip uninstall -y paddlepaddle paddlepaddle-gpu && .*/cu126/$"),
        ((12, 0), "575.51", "/cu129/$"),
        ((8, 0), "470.82", "^run .*/cu118/$"),
        ((6, 1), "550.54.15", "/cu118/$"),
        ((9, 0), "520.61", "^install NVIDIA's driver 525 or later, then .*/cu126/$"),
        ((3, 7), "470.82", "from source"),
    ],
)
def test_the_advised_wheel_suits_the_card_and_the_driver(paddle_wheel, capability, driver, advice):
    assert re.search(advice, paddle_wheel.installed().remedy([Card("card", capability, driver)]))


@pytest.mark.paddle
@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_a_wheel_without_code_for_the_card_is_refused(paddle_wheel, device):
    old = Wheel("Paddle", "2.6.2", PYPI, paddle_wheel.installed().offers)
    with pytest.raises(ConfigError, match=r"(?s)2.6.2 cannot use the H100.*\nFix: run .*cu126/$"):
        old.choose_device(device, lambda: Card("H100", (9, 0)))
    assert old.choose_device(device, lambda: Card("A100", (8, 0))) == "gpu"
    assert old.choose_device("cpu", lambda: Card("H100", (9, 0))) == "cpu"


@pytest.mark.paddle
def test_the_wheel_that_lacks_a_card_is_not_advised_again(monkeypatch, paddle_wheel):
    monkeypatch.setattr(paddle_wheel, "RELEASE", paddle_wheel.installed().version)
    monkeypatch.setattr(paddle_wheel, "_build", lambda: Build("12.6", (75, 80, 90)))
    assert paddle_wheel.installed().complaint([Card("V100", (7, 0))]).endswith("/cu118/")


@pytest.mark.paddle
def test_a_card_without_cudnn_is_refused(monkeypatch, paddle_wheel):
    import paddle

    if (paddle.device.get_cudnn_version() or -1) > 0:
        pytest.skip("this machine has cuDNN")
    monkeypatch.setattr(paddle_wheel, "card_in_use", lambda: Card("A100", (8, 0)))
    for device in ("auto", "gpu"):
        with pytest.raises(ConfigError, match=r"(?s)cannot load cuDNN.*\nFix: run .*/cu126/$"):
            open_backend("paddle", device)


@pytest.mark.paddle
def test_workers_on_cards_without_nccl_are_refused(monkeypatch, paddle_wheel):
    if paddle_wheel.installed().build != PYPI or find_library("nccl"):
        pytest.skip("needs PyPI's GPU build, on a machine without NCCL")
    monkeypatch.setattr(backend := open_backend("paddle", "cpu"), "device", "gpu")
    with pytest.raises(ConfigError, match=r"(?s)cannot load NCCL.*\nFix: run .*/cu126/$"):
        backend.join()


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("types", "kernels"),
    [
        ("int64", "arange searchsorted gather clip scale add subtract multiply cast"),
        ("float16 bfloat16", "flash_attn_unpadded flash_attn_unpadded_grad split_with_num unbind stack gelu"),
        ("float32", "rnn rnn_grad cross_entropy_with_softmax embedding layer_norm dropout"),
        ("float32", "adamw squared_l2_norm update_loss_scaling isfinite expand where minimum rsqrt fill"),
    ],
)
def test_a_gpu_build_has_each_kernel_for_the_type_that_it_is_given(paddle_wheel, types, kernels):
    from paddle.base import core

    if not paddle_wheel.installed().build.cuda:
        pytest.skip("needs a GPU build, though no card")
    registered = core._get_registered_phi_kernels()
    for kernel, number in product(kernels.split(), types.split()):
        assert any(re.match(rf"\(GPU.*, {number}\)", each) for each in registered[kernel]), (kernel, number)


def test_a_card_left_idle_is_noted_and_one_that_was_asked_for_is_an_error(monkeypatch, tmp_path, caplog):
    list_cards(monkeypatch, tmp_path, H100)
    wheel = Wheel("Abacus", "1", Build("13.0", (90,)), {Build("12.6", (90,)): "pip install abacus"})
    with caplog.at_level(logging.INFO, "wenxin_x"):
        assert wheel.choose_device("auto", lambda: None) == "cpu"
    assert "needs driver 580" in caplog.text
    with pytest.raises(ConfigError, match="Fix: run pip install abacus"):
        wheel.choose_device("gpu", lambda: None)
    with pytest.raises(ConfigError, match=r"The driver lists the NVIDIA H100.*cannot open it"):
        Wheel("Abacus", "1", Build("12.6", (90,)), {}).choose_device("gpu", lambda: None)


@pytest.mark.paddle
def test_the_manual_and_the_image_install_what_doctor_advises(paddle_wheel):
    for page in ("README.md", "README.zh.md"):
        text = (ROOT / page).read_text("utf-8")
        assert all(paddle_wheel.install_command(build) in text for build in paddle_wheel.BUILDS)
    for name in ("Dockerfile", "tox.ini"):
        assert f"paddlepaddle-gpu=={paddle_wheel.RELEASE}" in (ROOT / name).read_text()


@pytest.mark.paddle
def test_doctor_names_the_card_and_runs_an_all_reduce(monkeypatch, tmp_path, paddle_wheel):
    list_cards(monkeypatch, tmp_path, H100)
    result = cli("doctor", "--backend", "paddle", "--device", "cpu", "--workers", 2, "--json")
    report = json.loads(result.stdout)
    (backend,) = report["backends"]
    assert (result.exit_code, backend["collective"]) == (0, {"workers": 2, "problem": None})
    assert report["cards"] == [{"name": H100[0], "capability": [9, 0], "driver": H100[2]}]
    if paddle_wheel.installed().build.cuda in (None, "11.8"):
        assert not backend["wheel"]["covers"]
        assert backend["wheel"]["advice"].endswith(paddle_wheel.install_command(paddle_wheel.BUILDS[0]))


def test_a_gpu_build_keeps_paddles_warnings(monkeypatch, tmp_path):
    (record := tmp_path / "paddlepaddle_gpu-3.3.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: paddlepaddle-gpu\nVersion: 3.3.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert least_log_level() == "1"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert least_log_level() == "2"


def one_never_comes(**_):
    time.sleep(600 * launched_rank())


@pytest.mark.paddle
def test_an_all_reduce_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(collective, "_wrong_ranks", one_never_comes)
    problem = collective.collective_problem("paddle", "cpu", 2, seconds=2)
    assert problem.startswith("The 2 workers did not finish in 2 seconds.\nFix: ")


def test_a_driver_too_old_to_tell_the_capability_still_gets_its_wheel(monkeypatch, tmp_path):
    list_cards(monkeypatch, tmp_path, ("Tesla V100", "470.82.01"))
    start, rest = (program := tmp_path / "nvidia-smi").read_text().split("\n", 1)
    refusal = """case "$1" in *compute_cap*) echo 'Field "compute_cap" is not valid'; exit 2;; esac"""
    program.write_text(f"{start}\n{refusal}\n{rest}")
    assert (visible_cards(), driver_problem()) == ([Card("Tesla V100", None, "470.82.01")], None)
    wheel = Wheel("Abacus", "1", Build(None), {Build("12.6", (70,)): "new", Build("11.8", (70,)): "old"})
    with pytest.raises(ConfigError, match=r"V100 .*unknown, driver 470.*\nFix: run old"):
        wheel.choose_device("gpu", lambda: None)


def test_a_broken_driver_is_named_as_the_reason_for_the_cpu(monkeypatch, tmp_path, caplog):
    list_cards(monkeypatch, tmp_path, status=18)
    wheel = Wheel("Abacus", "1", Build("12.6", (90,)), {})
    with pytest.raises(ConfigError, match=r"version mismatch\nFix: restart"):
        wheel.choose_device("gpu", lambda: None)
    with caplog.at_level(logging.INFO, "wenxin_x"):
        with monkeypatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            assert (wheel.choose_device("auto", lambda: None), caplog.text) == ("cpu", "")
        assert wheel.choose_device("auto", lambda: None) == "cpu"
    assert "Using the CPU. nvidia-smi lists no card" in caplog.text


def test_doctor_does_not_call_a_machine_with_a_broken_driver_sound(monkeypatch, tmp_path):
    list_cards(monkeypatch, tmp_path, status=18)
    backend = SimpleNamespace(device="cpu", installed=True, checks=[])
    backend.wheel = backend.collective = backend.problem = None
    report = SimpleNamespace(cards=[], driver_problem=driver_problem(), problems=[], passed=True)
    report.backends = [backend]
    assert list(_verdict(report))[-1] == "Every check passed, but none ran on a card."
