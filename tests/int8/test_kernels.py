"""Each kernel of int8 against its plain form, on one thread and on several."""

import math
import platform
import re
from functools import partial

import numpy as np
import pytest

from tests.kernels.test_paddle_cpu import arrays, threads
from wenxin_x.graphs.host import HostOps
from wenxin_x.networks import Layout
from wenxin_x.networks.ops import Stored

pytestmark = pytest.mark.paddle

PLAIN = HostOps({})


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_every_form_of_the_tile_gives_the_exact_sums(int8):
    """Inputs at their top where a column has one sign are the most that a 16-bit sum can meet."""
    from wenxin_x.runtime.kernels.int8.tile import ALL_FORMS, DEPTH, FORMS, GAP

    random = np.random.default_rng(0)
    weight = random.choice(np.float32([-1, -0.9, 0.01, 0.7, 1]), (50, 64))
    weight[:, :3], weight[:, 3] = [1, -1, 0], np.eye(50)[7]
    # The loops of the form for VNNI, with plain arithmetic in the place of its one instruction.
    like_vnni = ALL_FORMS[0]._replace(emit=ALL_FORMS[-1].emit)
    for form in *FORMS, like_vnni:
        run = _caller(form)
        for fine, rows in (False, form.rows), (True, form.rows - 1):
            packed = int8.pack(weight, fine=fine, form=form)
            whole = packed.panels[0].transpose(0, 2, 1).reshape(-1, 64)[:50].astype(np.int64)
            inputs = random.integers(
                0, packed.top + 1, (rows, DEPTH * packed.panels.shape[1] + GAP), np.uint8
            )
            inputs[::2, :50] = packed.top * (weight[:, :rows:2].T > 0)
            assert error(packed.unpacked(), weight) < 0.02
            packed.columns[:, 0] = 1
            out, zeros = np.zeros((rows, 64), np.float32), np.zeros(64, np.float32)
            places = np.array([[row.ctypes.data, zeros.ctypes.data] for row in out])
            factors = np.tile(np.float32([1, -5]), (rows, 1))
            given = inputs, factors, places, packed.panels, packed.columns, packed.panels
            run(rows, tuple(each.ctypes.data for each in given), packed.panels.shape[1])
            np.testing.assert_array_equal(out, (inputs[:, :50] - 5.0) @ whole, form.needs)


def _caller(form):
    import numba

    from wenxin_x.runtime.kernels.int8.tile import tile_of

    tile = tile_of(form)
    return numba.njit(lambda rows, addresses, steps: tile(rows, addresses, steps, 0, 0))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="LLVM knows only the host's kind")
@pytest.mark.parametrize(
    ("number", "processor", "instruction"),
    [
        (0, "cascadelake", "vpdpbusd.*zmm"),
        (1, "alderlake", "vpdpbusd.*ymm"),
        (2, "skylake-avx512", "vpmaddubsw.*zmm"),
        (3, "haswell", "vpmaddubsw.*ymm"),
    ],
)
def test_each_form_compiles_for_its_processor(int8, number, processor, instruction):
    from llvmlite import binding, ir

    from wenxin_x.runtime.kernels.int8.tile import ALL_FORMS, _Given

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    module, long, form = ir.Module(), ir.IntType(64), ALL_FORMS[number]
    kind = ir.FunctionType(ir.VoidType(), [long, *[ir.IntType(8).as_pointer()] * 6, long, long, long])
    builder = ir.IRBuilder(ir.Function(module, kind, "tile").append_basic_block())
    form.emit(builder, form, _Given(*builder.function.args))
    builder.ret_void()
    machine = binding.Target.from_default_triple().create_target_machine(processor)
    assert re.search(instruction, machine.emit_assembly(binding.parse_assembly(str(module))))


def test_a_weight_loses_bits_only_to_sums_of_16_bits(int8):
    from wenxin_x.runtime.kernels.int8.tile import ALL_FORMS

    (weight,) = arrays((768, 70))
    with_vnni, without = (partial(int8.pack, weight, form=ALL_FORMS[number]) for number in (0, 3))
    assert (np.abs(with_vnni().unpacked() - weight) <= np.abs(weight).max(axis=0) / 253.9).all()
    assert error(without(fine=True).unpacked(), weight) < 0.01 < error(without().unpacked(), weight) < 0.02


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 70), (5, 512, 700), (413, 130, 192), (0, 8, 8)])
def test_a_product_is_near_the_plain_one_whatever_the_threads_and_the_other_rows(int8, shape):
    x, weight, bias = arrays(shape[:2], shape[1:], shape[2:])
    packed = int8.pack(weight)
    assert error(packed.unpacked(), weight) < 0.02
    np.testing.assert_array_equal(int8.pack(weight.T.copy().T).panels, packed.panels)
    with threads(1):
        found = int8.product(x, packed, bias)
    np.testing.assert_allclose(found, x @ packed.unpacked() + bias, atol=0.05 * math.sqrt(shape[1]))
    finely = int8.product(x, packed, coarsest=0)
    np.testing.assert_allclose(finely, x @ packed.unpacked(), atol=3e-4 * math.sqrt(shape[1]))
    fine = int8.pack(weight, fine=True)
    finely = int8.product(x, fine, coarsest=0)
    np.testing.assert_allclose(finely, x @ fine.unpacked(), atol=8e-4 * math.sqrt(shape[1]))
    with threads(3):
        np.testing.assert_array_equal(int8.product(x, packed, bias), found)
        np.testing.assert_array_equal(int8.product(x[-1:], packed, bias), found[-1:])


def test_an_outlier_does_not_round_the_rest_of_its_row_away(int8):
    x, weight = arrays((9, 512), (512, 64))
    x[::2, 5], weight[5] = 3000, 0
    packed = int8.pack(weight)
    assert error(int8.product(x, packed, coarsest=math.inf), x @ weight) > 0.5
    assert error(int8.product(x, packed), x @ packed.unpacked()) < 0.015


def test_zeros_and_tiny_rows_are_right_and_what_is_not_finite_spreads(int8):
    x, weight = arrays((5, 50), (50, 9))
    x[0], x[1], x[2, 49], x[3, 0], weight[:, 0], weight[7, 1] = 0, x[1] * 1e-20, np.nan, np.inf, 0, np.nan
    found = int8.product(x, int8.pack(weight))
    assert np.isnan(found[:, 1]).all()
    assert not np.isfinite(found[2:4]).any()
    assert not found[0, 2:].any()
    assert not found[[0, 1, 4], 0].any()
    assert error(found[1, 2:] * 1e20, x[1] @ weight[:, 2:] * 1e20) < 0.02


def test_shapes_that_do_not_fit_are_refused(int8):
    x, weight = arrays((3, 8), (9, 4))
    with pytest.raises(ValueError, match="cannot multiply"):
        int8.product(x, int8.pack(weight))
    with pytest.raises(IndexError):
        int8.pack(weight).take_columns(np.array([4]))


@pytest.mark.parametrize("function", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations(int8_ops, function):
    x = np.append(np.linspace(-12, 12, 998), [-1e4, 1e4, np.nan]).astype(np.float32).reshape(7, 143)
    with np.errstate(all="ignore"):
        expected = PLAIN.apply(function, x)
    np.testing.assert_allclose(int8_ops.apply(function, x), expected, atol=5e-5)


@pytest.mark.parametrize("count", [1, 3])
def test_norms_and_pools(int8_ops, count):
    x, branch, scale, bias = arrays((1500, 75), (1500, 75), (75,), (75,))
    layout = Layout(np.array([1, 499, 1000]))
    for operation in (
        lambda ops: ops.layer_norm(x + 30, scale, bias, 1e-5),
        lambda ops: ops.residual_norm(x, branch, scale, bias, 0.1, 0.0),
        lambda ops: ops.mean_pool(x, layout),
    ):
        with threads(count):
            np.testing.assert_allclose(operation(int8_ops), operation(PLAIN), atol=5e-5)


def test_the_fused_tail_of_a_block_equals_its_parts_to_the_last_bit(int8):
    from wenxin_x.runtime.kernels.int8.products import Norm, block_tail, layer_norm

    x, attended, first, second, *vectors = arrays((301, 64), (301, 64), (64, 128), (128, 64), *[(64,)] * 5)
    norms = Norm(*vectors[:2], 1e-5), Norm(*vectors[2:4], 1e-3)
    expand, contract = (int8.pack(first), None), (int8.pack(second), vectors[4])
    normed = layer_norm(x, norms[0], attended)
    expected = layer_norm(
        normed, norms[1], int8.product(int8.product(normed, *expand, activation="gelu"), *contract)
    )
    for count in (1, 3):
        with threads(count):
            np.testing.assert_array_equal(block_tail(x, attended, norms, expand, "gelu", contract), expected)


OWN, LONGER = Layout(np.array([3, 70, 1, 18])), Layout(np.array([9, 70, 50, 33]))
QUERIES, KEYS, VALUES, BIAS, *TABLES = arrays(
    (92, 120), (162, 120), (162, 120), (3, 70, 70), (9, 120), (9, 120)
)
PLACES = np.random.default_rng(0).permutation(162)


def attend(keys=OWN, heads=3, width=120, **options):
    cells = keys.lengths.sum()
    return lambda ops: ops.attention(
        QUERIES,
        OWN,
        ops.memory(KEYS[:cells, :width], VALUES[:cells, :width], keys, heads),
        scale=0.2,
        **options,
    )


ATTENTION = {
    "self": attend(),
    "cross": attend(LONGER),
    "narrow heads": attend(heads=24),
    "bias": attend(bias=BIAS),
    "causal": attend(LONGER, causal=True),
    "near": attend(reach=4),
    "grouped": attend(heads=2, width=40, causal=True, reach=20),
    "cached": lambda ops: ops.cached_attention(
        QUERIES, OWN, Stored(KEYS[:, :40], VALUES[:, :40], PLACES, LONGER, 1), scale=0.2, reach=30
    ),
    **{
        f"distances {number}": lambda ops, tables=tables: ops.relative_attention(
            (QUERIES, KEYS[:92], VALUES[:92]), OWN, 3, tables, scale=0.2
        )
        for number, tables in enumerate([TABLES, (TABLES[0], None), (None, TABLES[1])])
    },
}


@pytest.mark.parametrize("case", ATTENTION)
@pytest.mark.parametrize("count", [1, 3])
def test_attention(int8_ops, case, count):
    with threads(count):
        np.testing.assert_allclose(ATTENTION[case](int8_ops), ATTENTION[case](PLAIN), atol=3e-5)
