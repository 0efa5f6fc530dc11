"""The innermost step of an int8 product: a few rows by one panel of a weight, with their sums in registers.

This is all that differs between processors. Each form gives the exact sums. (x86's older instruction for
bytes saturates at 16 bits, so a processor without VNNI multiplies them as 16-bit numbers.)
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from wenxin_x.runtime.kernels.vectors import FEATURES, call, multiply_add, repeated

PANEL, DEPTH = 64, 4  # a panel's columns, and how many inputs of each lie together
_BYTE, _SHORT, _WORD, _LONG, _FLOAT = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()


def _with_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, inputs, weights)


def _as_shorts(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    shorts = ir.VectorType(_SHORT, 2 * sums.type.count)
    name = "llvm.x86.avx512.pmaddw.d.512" if sums.type.count == 16 else "llvm.x86.avx2.pmadd.wd"
    inputs, weights = builder.bitcast(inputs, shorts), builder.bitcast(weights, shorts)
    eight = shorts([8] * shorts.count)
    for left, right in (builder.shl(inputs, eight), builder.shl(weights, eight)), (inputs, weights):
        pairs = call(builder, name, sums.type, builder.lshr(left, eight), builder.ashr(right, eight))
        sums = builder.add(sums, pairs)
    return sums


def _as_words(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    down = sums.type([24] * sums.type.count)
    for bits in range(0, 32, 8):
        left, right = (builder.shl(each, sums.type([bits] * sums.type.count)) for each in (inputs, weights))
        sums = builder.add(sums, builder.mul(builder.lshr(left, down), builder.ashr(right, down)))
    return sums


class Form(NamedTuple):
    needs: str | None  # one of the processor's features
    # Adds to each 32-bit lane the products of its four unsigned inputs and its four signed weights.
    add_products: Callable[..., Any]
    lanes: int
    across: int  # registers of sums for each row
    rows: int


FORMS = [
    each
    for each in (
        Form("avx512vnni", _with_vnni, lanes=16, across=4, rows=6),
        Form("avxvnni", _with_vnni, lanes=8, across=2, rows=6),
        Form("avx512bw", _as_shorts, lanes=16, across=4, rows=4),
        Form("avx2", _as_shorts, lanes=8, across=2, rows=4),
        Form(None, _as_words, lanes=4, across=2, rows=2),
    )
    if each.needs is None or each.needs in FEATURES
]  # that this processor can run, the fastest first


def has_int8_instructions() -> bool:
    return FORMS[0].add_products is _with_vnni


class _Addresses(NamedTuple):
    inputs: Any  # bytes, [rows, DEPTH * steps]
    factors: Any  # floats, [rows, 2]: each row's step, and its zero negated
    places: Any  # addresses, [rows, 2]: of the row's result, and of the floats that are added to it
    panel: Any  # bytes, [steps, PANEL, DEPTH]
    columns: Any  # floats, [2, PANEL]: each column's scale, and the sum of its bytes
    ahead: Any  # what is fetched into the cache meanwhile


def _emit(builder: Any, form: Form, rows: int, given: _Addresses, steps: Any, first: Any, pace: Any) -> None:
    words, floats = ir.VectorType(_WORD, form.lanes), ir.VectorType(_FLOAT, form.lanes)

    def at(address: Any, kind: Any, *terms: tuple[Any, int]) -> Any:
        """The place that lies past `address` by the sum of each term's count times its bytes."""
        for count, size in terms:
            count = _LONG(count) if isinstance(count, int) else count
            address = builder.gep(address, [builder.mul(count, _LONG(size))])
        return builder.bitcast(address, kind.as_pointer())

    def read(address: Any, kind: Any, *terms: tuple[Any, int]) -> Any:
        return builder.load(at(address, kind, *terms), align=4)

    with cgutils.for_range(builder, _LONG(PANEL // (form.lanes * form.across))) as strip:
        parts = [
            ((strip.index, 4 * form.lanes * form.across), (n, 4 * form.lanes)) for n in range(form.across)
        ]
        sums = [[cgutils.alloca_once_value(builder, words(None)) for _ in parts] for _ in range(rows)]
        with cgutils.for_range(builder, steps) as step:
            wanted = at(given.ahead, _BYTE, (builder.mul(step.index, pace), 1))
            call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, _WORD(0), _WORD(2), _WORD(1))
            weights = [read(given.panel, words, (step.index, PANEL * DEPTH), *part) for part in parts]
            for row, own in enumerate(sums):
                four = read(given.inputs, _WORD, (steps, DEPTH * row), (step.index, DEPTH))
                inputs = repeated(builder, four, form.lanes)
                for total, each in zip(own, weights, strict=True):
                    builder.store(form.add_products(builder, builder.load(total), inputs, each), total)
        # A row may be added to an earlier one's result, so they are finished in order.
        for row, own in enumerate(sums):
            size, shift = (read(given.factors, _FLOAT, (2 * row + n, 4)) for n in range(2))
            size, shift = repeated(builder, size, form.lanes), repeated(builder, shift, form.lanes)
            target, base = (read(given.places, cgutils.voidptr_t, (2 * row + n, 8)) for n in range(2))
            for total, part in zip(own, parts, strict=True):
                scales, column_sums = (read(given.columns, floats, (n, 4 * PANEL), *part) for n in range(2))
                whole = multiply_add(builder, shift, column_sums, builder.sitofp(builder.load(total), floats))
                added = read(base, floats, (first, 4), *part)
                result = multiply_add(builder, builder.fmul(whole, size), scales, added)
                builder.store(result, at(target, floats, (first, 4), *part), align=4)


def tile_of(form: Form) -> Any:
    """Return the step, for up to `form.rows` rows.

    `addresses` are as in `_Addresses`, and `first` is the panel's first column. What is fetched ahead moves
    on by `pace` bytes with each of the `steps`.
    """

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        count, addresses, *others = arguments
        given = [
            builder.inttoptr(each, cgutils.voidptr_t) for each in cgutils.unpack_tuple(builder, addresses)
        ]
        for rows in range(1, form.rows + 1):
            with builder.if_then(builder.icmp_signed("==", count, _LONG(rows))):
                _emit(builder, form, rows, _Addresses(*given), *others)

    long = numba.int64
    signature = numba.void(long, numba.types.UniTuple(long, len(_Addresses._fields)), long, long, long)
    return intrinsic(lambda _context, rows, addresses, steps, first, pace: (signature, emit))


tile, TILE_ROWS = tile_of(FORMS[0]), FORMS[0].rows
