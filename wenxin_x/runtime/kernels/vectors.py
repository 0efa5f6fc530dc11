"""A vector of floats as a type of Numba's, for loops that must not be left to the compiler.

The compiler would use half of AVX-512's width, and is free to add in another order at each place where it
copies a loop. With these, every value is the result of the same steps wherever it is computed.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

Vector: TypeAlias = Any


def _features() -> frozenset[str]:
    listed = numba.config.CPU_FEATURES
    listed = codegen.get_host_cpu_features() if listed is None else listed
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


FEATURES = _features()  # what Numba compiles for; its cache is keyed by them too
LANES = 32 if "avx512f" in FEATURES else 16  # two registers
_WORD = ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_WORD, LANES)
ROUNDER = 1.5 * 2**23  # adding this rounds to a whole number, and leaves that in the lowest bits


class _VectorType(numba.types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    """For code that emits LLVM's instructions: a vector with `value` in each lane."""
    blank = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = builder.insert_element(blank, value, _WORD(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_WORD, lanes)(None))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """For the same code: call one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def multiply_add(builder: Any, first: Any, second: Any, third: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{first.type.count}f32", first.type, first, second, third)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` takes a builder and vectors. A number stands for a vector that is full of it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == _vector
            else repeated(builder, context.cast(builder, value, kind, numba.float32), LANES)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _vector if _vector in (left, right) else None)
    lower = _lowering(lambda builder, left, right: getattr(builder, instruction)(left, right))
    for kinds in (_VectorType,) * 2, (_VectorType, numba.types.Number), (numba.types.Number, _VectorType):
        lower_builtin(function, *kinds)(lower)


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.truediv, "fdiv")


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", right, left), right, left)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", right, left), right, left)


def _of_one(emit: Callable[..., Any], result: Any = _vector) -> Any:
    return intrinsic(lambda _context, x: (result(x), _lowering(emit)))


def _of_two(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _context, left, right: (_vector(left, right), _lowering(emit)))


def _across(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        while half := x.type.count // 2:
            places = (ir.VectorType(_WORD, half)(list(range(at, at + half))) for at in (0, half))
            x = combine(builder, *(builder.shuffle_vector(x, x, each) for each in places))
        return builder.extract_element(x, _WORD(0))

    return _of_one(emit, numba.float32)


def _two_to_the(builder: Any, rounded: Any) -> Any:
    exponents = builder.add(builder.bitcast(rounded, _WORDS), _WORDS([127] * LANES))
    return builder.bitcast(builder.shl(exponents, _WORDS([23] * LANES)), _FLOATS)


full = _of_one(lambda _, x: x)
magnitude = _of_one(lambda builder, x: call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, x))
larger, smaller = _of_two(_larger), _of_two(_smaller)  # each keeps a NaN on its left
largest, smallest = _across(_larger), _across(_smaller)
summed = _across(lambda builder, left, right: builder.fadd(left, right))
_power_of_two = _of_one(_two_to_the)


@intrinsic  # type: ignore[untyped-decorator]
def fma(_context: Any, first: Any, second: Any, third: Any) -> Any:
    """`first * second + third`."""
    return _vector(first, second, third), _lowering(multiply_add)


@intrinsic  # type: ignore[untyped-decorator]
def where_below(_context: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(builder: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), chosen, otherwise)

    return _vector(left, right, chosen, otherwise), _lowering(emit)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def exp2(x: Vector) -> Vector:
    """Two to the power of values from -126 to 126, to five digits."""
    rounded = x + ROUNDER
    rest = x - (rounded - ROUNDER)
    series = fma(fma(fma(rest, _SERIES[4], _SERIES[3]), rest, _SERIES[2]), rest, _SERIES[1])
    return fma(fma(series, rest, _SERIES[0]), rest, 1.0) * _power_of_two(rounded)


_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(1, 6))


def _reach(context: Any, builder: Any, kinds: Any, arguments: Any, item: Any) -> tuple[Any, Any, Any]:
    """Return where the vector at [row, at] lies, whether all of it is inside its row, and which lanes are."""
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    row, at = (context.cast(builder, arguments[n], kinds[n], numba.intp) for n in (1, 2))
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    first = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    address = builder.gep(builder.bitcast(first, item.as_pointer()), [at])
    left = builder.sub(builder.extract_value(array.shape, 1), at)
    lanes = _WORDS(list(range(LANES)))
    inside = builder.icmp_signed("<", lanes, repeated(builder, builder.trunc(left, _WORD), LANES))
    whole = builder.icmp_signed(">=", left, left.type(LANES))
    return builder.bitcast(address, ir.VectorType(item, LANES).as_pointer()), whole, inside


@intrinsic  # type: ignore[untyped-decorator]
def load(_context: Any, matrix: Any, row: Any, at: Any) -> Any:
    """The floats from `matrix[row, at]` on, and zeros past the row's end. A row has no gaps."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, whole, inside = _reach(context, builder, signature.args, arguments, ir.FloatType())
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(address, align=4), result)
            with some_lanes:
                name = f"llvm.masked.load.v{LANES}f32.p0"
                builder.store(call(builder, name, _FLOATS, address, _WORD(4), inside, _FLOATS(None)), result)
        return builder.load(result)

    return _vector(matrix, row, at), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_context: Any, matrix: Any, row: Any, at: Any, values: Any) -> Any:
    """The reverse of `load`. A matrix of bytes gets the lowest byte of each float's bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored, item = arguments[3], "f32"
        if matrix.dtype == numba.uint8:
            stored = builder.trunc(builder.bitcast(stored, _WORDS), ir.VectorType(ir.IntType(8), LANES))
            item = "i8"
        address, whole, inside = _reach(context, builder, signature.args, arguments, stored.type.element)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(stored, address, align=1)
            with some_lanes:
                name = f"llvm.masked.store.v{LANES}{item}.p0"
                call(builder, name, ir.VoidType(), stored, address, _WORD(1), inside)

    return numba.void(matrix, row, at, values), emit
