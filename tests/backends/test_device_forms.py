"""The forms that an adapter keeps for a card, as far as a CPU can run them. See test_gpu.py for the rest."""

import inspect
from functools import partial

import numpy as np
import pytest

from tests.backends.checks import arrays, assert_all_close, open_session
from wenxin_x import ConfigError
from wenxin_x.doctor.checks import CHECKS, TOLERANCES, Subject
from wenxin_x.networks import Layout, Ops
from wenxin_x.runtime.backend import AdamW, Execution, open_backend
from wenxin_x.runtime.precision import LossScale, LossScaling


class WithOps:
    """A back end on the CPU whose sessions use other operations."""

    def __init__(self, name, make_ops):
        self.backend, self.make_ops = open_backend(name, "cpu"), make_ops

    def session(self, params, weights):
        session = self.backend.session(params, weights)

        def swap():
            session._ops = self.make_ops(session._tensors)

        configure = session.configure
        session.configure = lambda execution: (configure(execution), swap())
        swap()
        return session


def failures(backend, precision="fp32", names=CHECKS):
    errors = {name: CHECKS[name](Subject(backend, precision)) for name in names}
    return {name: error for name, error in errors.items() if not error <= TOLERANCES[precision]}


@pytest.fixture
def paddle_gpu():
    open_backend("paddle", "cpu")
    from wenxin_x_paddle import gpu

    return gpu


@pytest.mark.paddle
def test_paddles_gpu_operations_pass_the_self_test(paddle_gpu):
    assert failures(WithOps("paddle", paddle_gpu.GpuOps)) == {}


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("card", "paddle", "cuda", "widest"),
    [
        ((7, 5), 3, 12, 0),
        ((8, 0), 2, 11, 192),
        ((8, 9), 2, 11, 192),
        ((9, 0), 2, 12, 0),
        ((9, 0), 3, 11, 0),
        ((9, 0), 3, 12, 192),
        ((12, 0), 3, 12, 0),
    ],
)
def test_flash_attention_is_kept_to_the_cards_that_have_it(paddle_gpu, card, paddle, cuda, widest):
    widths = paddle_gpu.flash_head_widths(card, paddle_major=paddle, cuda_major=cuda)
    assert max(widths, default=0) == widest
    assert 26 not in widths  # TinyBERT's


@pytest.fixture
def flash_calls(paddle_gpu, monkeypatch):
    """Stands in for the CUDA kernel, to test what is handed to it. This does not test the kernel."""
    import paddle

    signature, calls = inspect.signature(paddle_gpu.flash_attn_unpadded), []

    def row_by_row(*arguments, **named):
        given = signature.bind(*arguments, **named).arguments
        calls.append(given)
        parts = []
        for name, side in (("query", "q"), ("key", "k"), ("value", "k")):
            bounds = given[f"cu_seqlens_{side}"].numpy()
            assert (bounds.dtype, bounds[0], np.diff(bounds).max()) == (
                np.int32,
                0,
                given[f"max_seqlen_{side}"],
            )
            parts.append([row.transpose([1, 0, 2]) for row in given[name].split(np.diff(bounds).tolist())])
        rows = []
        for query, key, value in zip(*parts, strict=True):
            scores = paddle.matmul(query, key, transpose_y=True) * given["scale"]
            if given["causal"]:
                scores += paddle.full(scores.shape[1:], -1e9).triu(1)
            rows.append((paddle.nn.functional.softmax(scores) @ value).transpose([1, 0, 2]))
        return paddle.concat(rows), None

    monkeypatch.setattr(paddle_gpu, "flash_attn_unpadded", row_by_row)
    monkeypatch.setattr(paddle_gpu, "_HALVES", [paddle.float32])
    return calls


def flashing(paddle_gpu, tensors):
    ops = paddle_gpu.GpuOps(tensors)
    ops._flash_widths = paddle_gpu.flash_head_widths((8, 0), paddle_major=3, cuda_major=12)
    return ops


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("name", "flashes"),
    [
        ("attention", True),
        ("causal attention", True),
        ("cross attention", True),
        ("first-token attention", True),
        ("self-attention", True),
        ("grouped attention", True),
        ("window attention", False),
        ("biased attention", False),
        ("cached attention", False),
    ],
)
def test_packed_rows_reach_flash_attention_or_fall_back(paddle_gpu, flash_calls, name, flashes):
    assert failures(WithOps("paddle", partial(flashing, paddle_gpu)), names=[name]) == {}
    assert bool(flash_calls) == flashes


@pytest.mark.paddle
def test_flash_attention_takes_its_seed_from_the_step_and_no_case_that_it_lacks(paddle_gpu, flash_calls):
    import paddle

    def attend(seed=None, width=16, padded=False, learning=False, keys=(2, 2), **options):
        ops, x = flashing(paddle_gpu, {}), paddle.ones([4, width])
        ops.random = None if seed is None else np.random.default_rng(seed)
        memory = ops.memory(x, x, Layout(np.array(keys), padded), 2)
        queries = paddle.to_tensor(x.numpy(), stop_gradient=not learning)
        ops.attention(queries, Layout(np.array([2, 2]), padded), memory, scale=1, dropout=0.1, **options)
        return flash_calls.pop() if flash_calls else None

    assert "dropout" not in attend()
    first, again, other = (attend(seed)["fixed_seed_offset"] for seed in (0, 0, 1))
    assert (first.dtype, first.shape, first.place.is_cpu_place()) == (paddle.int64, [2], True)
    assert first.tolist() == again.tolist() != other.tolist()
    assert attend(width=12) is attend(padded=True) is None
    assert attend(keys=(3, 1), causal=True) is None
    assert not attend(learning=True)["key"].stop_gradient


@pytest.mark.mindspore
def test_mindspores_operations_for_any_device_pass_the_self_test():
    open_backend("mindspore", "cpu")
    from wenxin_x_mindspore.device import DeviceOps

    assert failures(WithOps("mindspore", DeviceOps)) == {}


@pytest.mark.mindspore
def test_mindspore_draws_independent_masks_on_a_card_from_the_steps_generator(monkeypatch):
    open_backend("mindspore", "cpu")
    from wenxin_x_mindspore.session import MindSporeSession

    monkeypatch.setattr(Ops, "dropout_mask", None)  # the host's draws

    def masks(seed):
        def twice(ops):
            ops.random, ones = np.random.default_rng(seed), ops.from_numpy(np.ones((4, 64, 256)))
            return np.array([ops.to_numpy(ops.dropout(ones, 0.3)) == 0 for _ in range(2)])

        return MindSporeSession([], {}, "gpu").run(twice)

    first, other = masks(0), masks(1)
    np.testing.assert_array_equal(masks(0), first)
    assert first.mean() == pytest.approx(0.3, abs=0.006)
    for unrelated in other, *(np.roll(first, 1, axis) for axis in range(4)):
        assert np.mean(first & unrelated) == pytest.approx(0.3**2, abs=0.005)


@pytest.mark.mindspore
def test_mindspores_kernels_give_the_same_on_several_threads(monkeypatch):
    backend = open_backend("mindspore", "cpu")
    from wenxin_x.runtime.kernels import threads
    from wenxin_x_mindspore.kernels import thread_team

    (x, weight, bias), results = arrays((500, 400), (400, 300), (300,)), []
    for members in (1, 3):
        monkeypatch.setattr(threads, "_team", thread_team(members))
        session, read = open_session(backend, [x, weight / 20, bias])
        session.start_training(AdamW())
        session.backward(lambda ops, read=read: ops.total(ops.apply("gelu", ops.linear(*read(ops)))), None)
        session.update(0.1)
        results.append(session.optimizer_state().means.values())
    assert len(results[0]) == 3
    for one, several in zip(*results, strict=True):
        np.testing.assert_allclose(several, one, atol=1e-5 * np.abs(one).max())


@pytest.mark.mindspore
def test_mindspore_refuses_half_precision():
    session, _ = open_session(open_backend("mindspore", "cpu"), arrays((2,)))
    with pytest.raises(ConfigError, match=r"MindSpore cannot train with bf16.\nFix"):
        session.configure(Execution(precision="bf16"))


@pytest.mark.reference
@pytest.mark.parametrize("precision", TOLERANCES)
def test_pytorchs_gpu_operations_pass_the_self_test_and_leave_its_generator_alone(precision):
    import torch

    from wenxin_x_torch.gpu import GpuOps

    before = torch.get_rng_state()
    assert failures(WithOps("torch", partial(GpuOps, device="cpu")), precision) == {}
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.reference
def test_pytorch_skips_a_step_that_overflows_fp16_and_lowers_the_scale():
    inputs = [np.full((2, 2), 0.5), np.full((2, 2), 0.5)]
    session, read = open_session(open_backend("torch", "cpu"), inputs)
    scaling = LossScaling(init_loss_scaling=2.0**16, incr_every_n_steps=2)
    session.configure(Execution(precision="fp16", loss_scaling=scaling))
    session.start_training(AdamW())
    seen = []
    for _ in range(4):
        session.backward(lambda ops: ops.total(ops.linear(*read(ops))), None)
        session.update(0.01)
        seen.append((session.loss_scale, session.optimizer_state().steps))
    # 65,536 is past fp16's largest number.
    assert seen == [
        (LossScale(2**15), 0),
        (LossScale(2**15, 1), 1),
        (LossScale(2**16), 2),
        (LossScale(2**15), 2),
    ]
    assert_all_close(session.weights().values(), np.full((2, 2, 2), 0.48), "weight", tolerance=1e-3)
