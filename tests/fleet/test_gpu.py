"""Whole runs on a real card, against the CPU."""

import pytest

from tests.fleet.runs import losses

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_gpu_follows_the_cpu(train, bert, precision):
    expected = losses(train("cpu", model=bert, dropout=0.0))
    options = {"device": "gpu", "precision": precision, "loss_scaling": {"init_loss_scaling": 128.0}}
    run = train("gpu", model=bert, dropout=0.0, recompute=True, **options)
    assert losses(run) == pytest.approx(expected, abs=5e-3 if precision == "fp32" else 5e-2)


@pytest.mark.parametrize("shard", [False, True])
def test_two_gpus_follow_one(train, bert, shard):
    expected = losses(train("one", model=bert, dropout=0.0, device="gpu"))
    import paddle

    if paddle.device.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    run = train("two", model=bert, dropout=0.0, device="gpu", workers=2, shard=shard)
    assert losses(run) == pytest.approx(expected, abs=1e-3)
