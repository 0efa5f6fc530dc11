"""The innermost step of an int8 product: a few rows by one panel of a weight.

This is all that differs between processors, and each form gives the exact sums. Without VNNI, x86 multiplies
bytes into 16-bit sums, and widening those costs as much again. So they are widened only after a run of
several steps, and `weights.pack` scales each column so that no run can overflow, whatever the inputs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from wenxin_x.runtime.kernels.vectors import FEATURES, call, multiply_add, repeated

PANEL, DEPTH = 64, 4  # a panel's columns, and how many inputs of each lie together
GAP = 64  # bytes after each row of inputs; rows that lie a power of two apart evict each other from the cache
_BYTE, _SHORT, _WORD, _LONG, _FLOAT = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()
_Term: TypeAlias = tuple[Any, int]  # a count, and the bytes of each


class Form(NamedTuple):
    needs: str | None  # one of the processor's features
    emit: Callable[..., None]
    lanes: int
    across: int  # registers of sums for each row
    rows: int
    run: int = 0  # steps that are added up in 16 bits, if any are


class _Given(NamedTuple):
    rows: Any
    inputs: Any  # bytes, [rows, DEPTH * steps + GAP]
    factors: Any  # floats, [rows, 2]: each row's step, and its zero negated
    places: Any  # addresses, [rows, 2]: of the row's result, and of the floats that are added to it
    panel: Any  # bytes, [steps, PANEL, DEPTH]
    columns: Any  # floats, [2, PANEL]: each column's scale, and the sum of its bytes
    ahead: Any  # what is fetched into the cache meanwhile
    steps: Any
    first: Any  # the panel's first column
    pace: Any  # bytes by which `ahead` moves on with each step


def _at(builder: Any, address: Any, kind: Any, *terms: _Term) -> Any:
    for count, size in terms:
        count = _LONG(count) if isinstance(count, int) else count
        address = builder.gep(address, [builder.mul(count, _LONG(size))])
    return builder.bitcast(address, kind.as_pointer())


def _read(builder: Any, address: Any, kind: Any, *terms: _Term) -> Any:
    return builder.load(_at(builder, address, kind, *terms), align=4)


def _fetch(builder: Any, given: _Given, step: Any) -> None:
    wanted = _at(builder, given.ahead, _BYTE, (builder.mul(step, given.pace), 1))
    call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, _WORD(0), _WORD(2), _WORD(1))


def _inputs(builder: Any, form: Form, given: _Given, row: Any, *steps: Any) -> Any:
    """The four bytes of a row at the sum of `steps`, in every lane."""
    terms = (builder.mul(given.steps, row), DEPTH), (row, GAP), *((step, DEPTH) for step in steps)
    return repeated(builder, _read(builder, given.inputs, _WORD, *terms), form.lanes)


def _parts(form: Form, strip: Any) -> list[Sequence[_Term]]:
    """Where each register's columns start in a row of the panel."""
    return [((strip, 4 * form.lanes * form.across), (n, 4 * form.lanes)) for n in range(form.across)]


def _finish(builder: Any, given: _Given, row: Any, sums: Sequence[tuple[Any, Sequence[_Term]]]) -> None:
    """Turn a row's sums into floats. It may be added to an earlier row's result, so rows go in order."""
    read, lanes = partial(_read, builder), sums[0][0].type.count
    floats = ir.VectorType(_FLOAT, lanes)
    size, shift = (repeated(builder, read(given.factors, _FLOAT, (row, 8), (n, 4)), lanes) for n in range(2))
    target, base = (read(given.places, cgutils.voidptr_t, (row, 16), (n, 8)) for n in range(2))
    for total, part in sums:
        scales, column_sums = (read(given.columns, floats, (n, 4 * PANEL), *part) for n in range(2))
        whole = multiply_add(builder, shift, column_sums, builder.sitofp(total, floats))
        added = read(base, floats, (given.first, 4), *part)
        result = multiply_add(builder, builder.fmul(whole, size), scales, added)
        builder.store(result, _at(builder, target, floats, (given.first, 4), *part), align=4)


def _with_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, inputs, weights)


def _as_words(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    down = sums.type([24] * sums.type.count)
    for bits in range(0, 32, 8):
        left, right = (builder.shl(each, sums.type([bits] * sums.type.count)) for each in (inputs, weights))
        sums = builder.add(sums, builder.mul(builder.lshr(left, down), builder.ashr(right, down)))
    return sums


def _in_registers(add_products: Callable[..., Any], builder: Any, form: Form, given: _Given) -> None:
    """`add_products` adds to each lane the products of its four unsigned inputs and four signed weights."""
    words = ir.VectorType(_WORD, form.lanes)
    for rows in range(1, form.rows + 1):
        with (
            builder.if_then(builder.icmp_signed("==", given.rows, _LONG(rows))),
            cgutils.for_range(builder, _LONG(PANEL // (form.lanes * form.across))) as strip,
        ):
            parts = _parts(form, strip.index)
            sums = [[cgutils.alloca_once_value(builder, words(None)) for _ in parts] for _ in range(rows)]
            with cgutils.for_range(builder, given.steps) as step:
                _fetch(builder, given, step.index)
                weights = [_read(builder, given.panel, words, (step.index, PANEL * DEPTH), *p) for p in parts]
                for row, own in enumerate(sums):
                    inputs = _inputs(builder, form, given, _LONG(row), step.index)
                    for total, each in zip(own, weights, strict=True):
                        builder.store(add_products(builder, builder.load(total), inputs, each), total)
            for row, own in enumerate(sums):
                _finish(builder, given, row, list(zip(map(builder.load, own), parts, strict=True)))


def _sum_of_run(builder: Any, inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
    words = weights[0].type
    shorts, octets = ir.VectorType(_SHORT, 2 * words.count), ir.VectorType(_BYTE, 4 * words.count)
    of_bytes, of_shorts = {
        8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    }[words.count]
    total = shorts(None)
    for pair in zip(inputs, weights, strict=True):
        total = builder.add(
            total, call(builder, of_bytes, shorts, *(builder.bitcast(x, octets) for x in pair))
        )
    return call(builder, of_shorts, words, total, shorts([1] * shorts.count))


def _in_runs(builder: Any, form: Form, given: _Given) -> None:
    """The registers hold a run's weights while the rows go by, and the 32-bit sums lie in memory."""
    words, count = ir.VectorType(_WORD, form.lanes), PANEL // form.lanes
    room = cgutils.alloca_once(builder, words, size=form.rows * count)
    sums = builder.bitcast(room, cgutils.voidptr_t)
    cgutils.memset(builder, sums, builder.mul(given.rows, _LONG(4 * PANEL)), 0)
    with cgutils.for_range_slice(builder, _LONG(0), given.steps, _LONG(form.run)) as (start, _):
        steps, panel = range(form.run), _at(builder, given.panel, _BYTE, (start, PANEL * DEPTH))
        for step in steps:
            _fetch(builder, given, builder.add(start, _LONG(step)))
        with cgutils.for_range(builder, _LONG(count // form.across)) as strip:
            parts = _parts(form, strip.index)
            weights = [
                [_read(builder, panel, words, (step, PANEL * DEPTH), *part) for step in steps]
                for part in parts
            ]
            with cgutils.for_range(builder, given.rows) as row:
                inputs = [_inputs(builder, form, given, row.index, start, step) for step in steps]
                found = [_sum_of_run(builder, inputs, own) for own in weights]
                for more, part in zip(found, parts, strict=True):
                    total = _at(builder, sums, words, (row.index, 4 * PANEL), *part)
                    builder.store(builder.add(builder.load(total), more), total)
    with cgutils.for_range(builder, given.rows) as row:
        places = [[(n, 4 * form.lanes)] for n in range(count)]
        totals = [_read(builder, sums, words, (row.index, 4 * PANEL), *place) for place in places]
        _finish(builder, given, row.index, list(zip(totals, places, strict=True)))


# The fastest first. A run of three steps is as fast as a longer one, and costs the weights about one bit.
ALL_FORMS = (
    Form("avx512vnni", partial(_in_registers, _with_vnni), lanes=16, across=4, rows=6),
    Form("avxvnni", partial(_in_registers, _with_vnni), lanes=8, across=2, rows=6),
    Form("avx512bw", _in_runs, lanes=16, across=4, rows=24, run=3),
    Form("avx2", _in_runs, lanes=8, across=2, rows=24, run=3),
    Form(None, partial(_in_registers, _as_words), lanes=4, across=2, rows=2),
)
FORMS = [each for each in ALL_FORMS if each.needs is None or each.needs in FEATURES]  # that can run here


def has_int8_instructions() -> bool:
    return FORMS[0].needs is not None


def tile_of(form: Form) -> Any:
    """Return `tile(rows, addresses, steps, first, pace)`, for up to `form.rows` rows. See `_Given`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        rows, addresses, *others = arguments
        places = (builder.inttoptr(x, cgutils.voidptr_t) for x in cgutils.unpack_tuple(builder, addresses))
        form.emit(builder, form, _Given(rows, *places, *others))

    long = numba.int64
    signature = numba.void(long, numba.types.UniTuple(long, 6), long, long, long)
    return intrinsic(lambda _context, rows, addresses, steps, first, pace: (signature, emit))


tile, TILE_ROWS = tile_of(FORMS[0]), FORMS[0].rows
ROW_UNIT = 1 if FORMS[0].run else TILE_ROWS  # a block of rows is best a multiple of this
