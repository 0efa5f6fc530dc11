"""Each fast CPU operation of the Paddle adapter equals the plain one, on one thread and on several."""

import gc
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from wenxin_x.networks import LayerNorm, Linear, Scope
from wenxin_x.networks.batch import Layout
from wenxin_x.networks.layers import BlockTail
from wenxin_x.runtime.backend import open_backend

pytestmark = pytest.mark.paddle

QUERIES, KEYS = Layout(np.array([3, 70, 1, 18])), Layout(np.array([9, 1, 50, 33]))


@pytest.fixture(scope="module")
def paddle():
    open_backend("paddle", "cpu")
    import paddle

    paddle.set_device("cpu")
    return paddle


@contextmanager
def threads(count):
    from wenxin_x_paddle.cpu.libraries import openmp

    before = openmp.omp_get_max_threads()
    openmp.omp_set_num_threads(count)
    try:
        yield
    finally:
        openmp.omp_set_num_threads(before)


def arrays(*shapes, scale=1.0):
    random = np.random.default_rng(0)
    return [(random.standard_normal(shape) * scale).astype(np.float32) for shape in shapes]


def differentiate(paddle, ops, operation, inputs):
    """Return the output, then each input's gradient, with dropout on."""
    ops.random = np.random.default_rng(1)
    tensors = [paddle.to_tensor(each, stop_gradient=False) for each in inputs]
    output = operation(ops, *tensors)
    above = np.random.default_rng(2).standard_normal(output.shape).astype(np.float32)
    (output * paddle.to_tensor(above)).sum().backward()
    return [output.numpy(), *(tensor.grad.numpy() for tensor in tensors)]


def assert_close(found, expected, tolerance=1e-5):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=tolerance * np.abs(other).max(), rtol=0)


def attend(keys=KEYS, heads=3, **options):
    def operation(ops, query, key, value, bias=None):
        memory = ops.memory(key, value, keys, heads)
        return ops.attention(query, QUERIES, memory, scale=0.2, bias=bias, **options)

    return operation


CROSS, SELF = ((92, 96), (93, 96), (93, 96)), ((92, 96),) * 3
CASES = {
    "linear": (lambda ops, *given: ops.linear(*given), arrays((301, 48), (48, 421), (421,))),
    "linear, one row": (lambda ops, *given: ops.linear(*given), arrays((1, 48), (48, 5), (5,))),
    "linear, one column": (lambda ops, *given: ops.linear(*given), arrays((9, 48), (48, 1))),
    "linear, strided": (lambda ops, x, w: ops.linear(x[:, 3:9], w), arrays((9, 48), (6, 4))),
    "transposed": (lambda ops, *given: ops.matmul(*given, transpose_right=True), arrays((99, 48), (421, 48))),
    "transposed, in slices": (
        lambda ops, *given: ops.matmul(*given, transpose_right=True),
        arrays((9, 48), (7001, 48)),
    ),
    "gelu": (lambda ops, x: ops.apply("gelu", x), arrays((301, 97), scale=5)),
    "layer norm": (lambda ops, *given: ops.layer_norm(*given, 1e-12), arrays((301, 131), (131,), (131,))),
    "RMS norm": (lambda ops, *given: ops.rms_norm(*given, 1e-6), arrays((301, 131), (131,))),
    **{
        f"residual norm, dropout {rate}": (
            lambda ops, *given, rate=rate: ops.residual_norm(*given, 1e-5, rate),
            arrays((301, 131), (301, 131), (131,), (131,)),
        )
        for rate in (0, 0.3)
    },
    "cross-entropy": (lambda ops, x: ops.cross_entropy(x, np.arange(301)), arrays((301, 333), scale=5)),
    "largest": (lambda ops, x: ops.largest(x), arrays((9, 13, 21))),
    "attention": (attend(), arrays(*CROSS)),
    "attention, one head": (attend(heads=1), arrays(*CROSS)),
    "attention, bias and dropout": (attend(dropout=0.3), arrays(*CROSS, (3, 70, 50))),
    "attention, causal": (attend(QUERIES, causal=True, dropout=0.3), arrays(*SELF)),
}


@pytest.mark.parametrize(("operation", "inputs"), CASES.values(), ids=CASES)
def test_values_and_gradients_equal_the_plain_ones_on_any_number_of_threads(paddle, operation, inputs):
    from wenxin_x_paddle.cpu import CpuOps
    from wenxin_x_paddle.ops import PaddleOps

    expected = differentiate(paddle, PaddleOps({}), operation, inputs)
    for count in (1, 3):
        with threads(count):
            assert_close(differentiate(paddle, CpuOps({}), operation, inputs), expected)


@pytest.mark.parametrize(("operation", "inputs"), CASES.values(), ids=CASES)
def test_nan_reaches_the_output_so_that_a_diverged_run_is_noticed(paddle, operation, inputs):
    from wenxin_x_paddle.cpu import CpuOps

    spoiled = inputs[0].copy()
    spoiled[0, 4] = np.nan
    assert np.isnan(differentiate(paddle, CpuOps({}), operation, [spoiled, *inputs[1:]])[0]).any()


def test_a_blocks_tail_without_gradients_equals_the_plain_one(paddle):
    from wenxin_x_paddle.cpu import CpuOps
    from wenxin_x_paddle.ops import PaddleOps

    scope = Scope()
    first, last = (LayerNorm(scope / name, 48, 1e-5) for name in ("first", "last"))
    expand, contract = Linear(scope / "expand", 48, 101), Linear(scope / "contract", 101, 48)
    tail = BlockTail(first, expand, "gelu", contract, last, 0.0, "gelu")
    x, attended, *values = map(
        paddle.to_tensor, arrays((301, 48), (301, 48), *(each.shape for each in scope.params), scale=0.5)
    )
    tensors = {param.name: value for param, value in zip(scope.params, values, strict=True)}
    with paddle.no_grad(), threads(3):
        found, expected = (kind(tensors).finish_block(tail, x, attended) for kind in (CpuOps, PaddleOps))
    assert_close([found.numpy()], [expected.numpy()])


def test_a_decoders_memory_grows_and_is_reordered_as_the_plain_one_is(paddle):
    from wenxin_x_paddle.cpu import CpuOps
    from wenxin_x_paddle.ops import PaddleOps

    def decode(ops):
        queries, *parts = map(paddle.to_tensor, arrays((3, 96), (2000, 96), (2000, 96), (3, 96), (3, 96)))
        past = ops.select_memory(ops.memory(*parts[:2], Layout.uniform(4, 500), 3), np.array([3, 1, 1]))
        memory = ops.extend_memory(past, ops.memory(*parts[2:], Layout.uniform(3), 3))
        return [ops.attention(queries, Layout.uniform(3), memory, scale=0.2).numpy()]

    with threads(3):
        assert_close(decode(CpuOps({})), decode(PaddleOps({})))


@pytest.mark.parametrize("name", ["linear", "transposed", "attention, bias and dropout"])
def test_a_build_without_onednn_takes_the_plain_forms(paddle, monkeypatch, name):
    from wenxin_x_paddle.cpu import CpuOps, libraries, products

    expected = differentiate(paddle, CpuOps({}), *CASES[name])
    for module in (libraries, products):
        monkeypatch.setattr(module, "float32_gemm", None)
    assert_close(differentiate(paddle, CpuOps({}), *CASES[name]), expected)


def test_bfloat16_products_equal_float32_ones_of_the_rounded_factors(paddle):
    from wenxin_x_paddle.cpu import CpuOps, products

    if not products.has_bfloat16():
        pytest.skip("this processor has no AVX-512")

    def rounded(array):
        return paddle.to_tensor(array).astype("bfloat16").astype("float32").numpy()

    operation, inputs = CASES["linear"]
    exact = differentiate(paddle, CpuOps({}), operation, inputs)
    found = differentiate(paddle, CpuOps({}, bfloat16=True), operation, inputs)
    assert_close(found, exact, tolerance=2**-7)
    assert np.abs(found[0] - exact[0]).max() > 1e-3
    x, weight = (rounded(each) for each in inputs[:2])
    found = differentiate(paddle, CpuOps({}, bfloat16=True), operation, [x, weight, inputs[2]])
    assert_close(found[:1], [x @ weight + inputs[2]])


@pytest.mark.parametrize("limit", [0.5, 1e4])
def test_the_fused_step_equals_paddles_own_clipping_and_adamw(paddle, limit):
    from wenxin_x_paddle.cpu import CpuAdamW, squared_norm

    def train(kind, **options):
        params = [paddle.base.framework.EagerParamBase.from_tensor(paddle.to_tensor(each)) for each in start]
        optimizer = kind(0.05, epsilon=1e-3, parameters=params, weight_decay=0.3, **options)
        for step in range(1, 5):
            slopes = (paddle.to_tensor(np.sin(each * step)) for each in start)
            sum((param * slope).sum() for param, slope in zip(params, slopes, strict=True)).backward()
            optimizer.gradient_scale = min(1, limit / squared_norm([param.grad for param in params]) ** 0.5)
            optimizer.step()
            optimizer.clear_grad()
        return [param.numpy() for param in params]

    start = arrays((301, 421), (21,))
    expected = train(paddle.optimizer.AdamW, grad_clip=paddle.nn.ClipGradByGlobalNorm(limit))
    with threads(3):
        assert_close(train(CpuAdamW), expected)


def test_an_error_on_any_thread_reaches_the_caller(paddle):
    from wenxin_x.runtime.kernels.threads import spread

    def fail_on_the_last_slice(_, stop):
        if stop == 9:
            raise MemoryError("no room")

    with threads(3), pytest.raises(MemoryError, match="no room"):
        spread(fail_on_the_last_slice, 9, 10**9)


def test_tensors_made_from_arrays_leave_no_objects_behind(paddle):
    from wenxin_x_paddle.cpu import CpuOps
    from wenxin_x_paddle.cpu.tensors import as_tensor

    ops, [array] = CpuOps({}), arrays((3, 4))
    copied, shared = ops.from_numpy(array), as_tensor(array)
    assert copied.data_ptr() != array.ctypes.data == shared.data_ptr()
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(2000):
        ops.from_numpy(array), as_tensor(array)
    assert sys.getallocatedblocks() - before < 500


UNDER_SIGNALS = """
import signal
from wenxin_x.runtime.backend import open_backend
open_backend("paddle", "cpu")
import paddle
from wenxin_x_paddle.cpu import CpuOps

paddle.base.core.disable_signal_handler()  # it would hang on a damaged heap
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
for rows in range(2000, 2100):
    x, weight = paddle.ones([rows, 256]), paddle.ones([256, 128])
    weight.stop_gradient = False
    CpuOps({}).linear(x, weight).sum().backward()
    assert (weight.grad.numpy() == rows).all()
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_signal_such_as_ctrl_c_in_the_middle_of_a_product_damages_nothing():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "KMP_BLOCKTIME": "0"}
    subprocess.run([sys.executable, "-c", UNDER_SIGNALS], env=environment, check=True, timeout=120)
