"""Explicit SIMD for numba: values that hold one number for each of `LANES` images.

A `Lanes` value is a short row of vectors that stays in registers. Arithmetic works on whole
rows, and repeats a scalar or a single vector along them as NumPy would. Everything is portable
LLVM IR with IEEE rounding, apart from one exact integer instruction in `dot4`, so every
processor computes the same bits.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)

#: One AVX-512 or AVX2 register, or two of NEON's, of 32-bit numbers.
LANES = 16 if "+avx512bw" in _FEATURES else 8
#: Whether one instruction multiplies and adds four bytes a lane.
HAS_BYTE_DOT = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES
#: The vectors that hold one operand of `dot_row`. Without that instruction, bytes are widened.
OPERAND = 1 if HAS_BYTE_DOT else 2

_CACHE_LINE = 64
_INT = ir.VectorType(ir.IntType(32), LANES)
_FLOAT = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(ir.IntType(16), 2 * LANES)
_OPERAND = ir.ArrayType(_INT, OPERAND)


def vectors(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate `count` vectors of 32-bit zeros, none of which straddles two cache lines."""
    memory = np.zeros(count * LANES * 4 + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + count * LANES * 4].view(dtype).reshape(count, LANES)


class Lanes(types.Type):
    """numba's type for a row of `count` vectors of int32 or float32."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.vector = _FLOAT if dtype == types.float32 else _INT
        self.row = ir.ArrayType(self.vector, count)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.row)


def _splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(blank, scalar, _INT.element(0)), blank, _INT(None)
    )


def _call(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(
    context: Any, builder: ir.IRBuilder, array: Any, value: ir.Value, vector: ir.Type, at: ir.Value
) -> ir.Value:
    data = context.make_array(array)(context, builder, value).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [at])


def _elementwise(
    emit: Callable[..., ir.Value], *operands: Any, gives: Any = None
) -> tuple[Any, Any]:
    """Type and generate an operation that `emit` defines for one vector of each operand."""
    widest = max(
        (kind for kind in operands if isinstance(kind, Lanes)), key=lambda kind: kind.count
    )

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        def vector(kind: Any, value: ir.Value, index: int) -> ir.Value:
            if isinstance(kind, Lanes):
                return builder.extract_value(value, index % kind.count)
            return _splat(builder, context.cast(builder, value, kind, widest.dtype))

        pairs = list(zip(operands, values, strict=True))
        row = [
            emit(builder, *(vector(*pair, index) for pair in pairs))
            for index in range(widest.count)
        ]
        return cgutils.pack_array(builder, row)

    return Lanes(gives or widest.dtype, widest.count)(*operands), generate


# Memory


def _load(array: Any, count: int, *rest: Any) -> tuple[Any, Any]:
    lanes = Lanes(array.dtype, count)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        first = _address(context, builder, array, values[0], lanes.vector, values[1])
        row = [builder.load(builder.gep(first, [_INT.element(i)]), align=4) for i in range(count)]
        return cgutils.pack_array(builder, row)

    return lanes(array, types.intp, *rest), generate


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Read vector `at` of an array from `vectors`."""
    return _load(array, 1)


@intrinsic
def load_row(_: Any, array: Any, at: Any, like: Any) -> Any:
    """Read as many consecutive vectors as the tuple `like` has items."""
    return _load(array, len(like), like)


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """Make a row of integer zeros, with as many vectors as the tuple `like` has items."""
    lanes = Lanes(types.int32, len(like))
    return lanes(like), lambda *_: lanes.row(None)


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write a row to consecutive vectors of an array from `vectors`."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        first = _address(context, builder, array, values[0], lanes.vector, values[1])
        for i in range(lanes.count):
            builder.store(
                builder.extract_value(values[2], i), builder.gep(first, [_INT.element(i)]), align=4
            )

    return types.void(array, types.intp, lanes), generate


@intrinsic
def store_uint16(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Truncate one vector of floats and write it `at` bytes into an array."""
    narrow = ir.VectorType(ir.IntType(16), LANES)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        first = _address(context, builder, array, values[0], ir.IntType(8), values[1])
        whole = builder.fptosi(builder.extract_value(values[2], 0), _INT)
        builder.store(
            builder.trunc(whole, narrow), builder.bitcast(first, narrow.as_pointer()), align=2
        )

    return types.void(array, types.intp, lanes), generate


@intrinsic
def pick(_: Any, lanes: Any, index: Any) -> Any:
    """Take one vector of a row, which is free once the compiler knows the index."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        chosen = builder.extract_value(values[0], 0)
        for i in range(1, lanes.count):
            here = builder.icmp_signed("==", values[1], values[1].type(i))
            chosen = builder.select(here, builder.extract_value(values[0], i), chosen)
        return cgutils.pack_array(builder, [chosen])

    return Lanes(lanes.dtype, 1)(lanes, types.intp), generate


@intrinsic
def sum_at(_: Any, table: Any, indices: Any, at: Any) -> Any:
    """Sum the int64 entries of `table` that vector `at` of `indices` points to."""
    whole = ir.IntType(64)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        first = _address(context, builder, indices, values[1], _INT, values[2])
        first, terms = builder.bitcast(first, _INT.element.as_pointer()), []
        for lane in range(LANES):
            # Atomic, or LLVM makes these a gather instruction, which is slower than plain loads.
            index = builder.load_atomic(builder.gep(first, [whole(lane)]), "unordered", 4)
            entry = _address(context, builder, table, values[0], whole, builder.zext(index, whole))
            terms.append(builder.load(entry))
        return functools.reduce(builder.add, terms)

    return types.int64(table, indices, types.intp), generate


# Arithmetic


def _define(symbol: Any, on_ints: str, on_floats: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _elementwise(
            getattr(ir.IRBuilder, on_floats if a.dtype == types.float32 else on_ints), a, b
        )

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) else None)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.xor, "xor", "xor")
_define(operator.and_, "and_", "and_")


@intrinsic
def shift_right(_: Any, a: Any, places: Any) -> Any:
    """Shift integers right, bringing in zeros."""
    return _elementwise(ir.IRBuilder.lshr, a, places)


@intrinsic
def count_bits(_: Any, a: Any) -> Any:
    """Count the bits that are set in each integer."""
    return _elementwise(lambda builder, a: _call(builder, f"llvm.ctpop.v{LANES}i32", a), a)


@intrinsic
def to_float(_: Any, a: Any) -> Any:
    """Convert integers, exactly up to 2**24."""
    return _elementwise(lambda builder, a: builder.sitofp(a, _FLOAT), a, gives=types.float32)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute `a * b + c` with a single rounding."""
    return _elementwise(
        lambda builder, *abc: _call(builder, f"llvm.fma.v{LANES}f32", *abc), a, b, c
    )


def _on_bits(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Apply an integer operation to the bits of floats."""
    return lambda builder, *floats: builder.bitcast(
        emit(builder, *(builder.bitcast(f, _INT) for f in floats)), _FLOAT
    )


@intrinsic
def keep_bits(_: Any, a: Any, mask: Any) -> Any:
    """Clear the bits of floats that a vector of integers does not have."""
    return _elementwise(_on_bits(ir.IRBuilder.and_), a, mask)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Take the larger of two floats by their bits. If both are negative, take either."""
    return _elementwise(
        _on_bits(lambda builder, *ab: _call(builder, f"llvm.smax.v{LANES}i32", *ab)), a, b
    )


@intrinsic
def inverse_root(_: Any, a: Any) -> Any:
    """Compute `1 / sqrt(a)`, or 0 where `a` is 0."""

    def emit(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
        inverse = builder.fdiv(_FLOAT([1.0] * LANES), _call(builder, f"llvm.sqrt.v{LANES}f32", a))
        return builder.select(builder.fcmp_ordered(">", a, _FLOAT(None)), inverse, _FLOAT(None))

    return _elementwise(emit, a)


@intrinsic
def dot4(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """Add to `total` the dot product of the four unsigned and four signed bytes in each lane."""

    def emit(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return _dot(builder, total, _parts(builder, a, builder.lshr), b)

    return _elementwise(emit, total, unsigned, signed)


@intrinsic
def store_operand(_: Any, array: Any, at: Any, unsigned: Any) -> Any:
    """Write one vector of unsigned bytes as the `OPERAND` vectors that `dot_row` reads."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        first = _address(context, builder, array, values[0], _OPERAND, values[1])
        parts = _parts(builder, builder.extract_value(values[2], 0), builder.lshr)
        for i, part in enumerate(parts):
            builder.store(part, cgutils.gep_inbounds(builder, first, 0, i), align=4)

    return types.void(array, types.intp, unsigned), generate


@intrinsic
def dot_row(_: Any, total: Any, array: Any, at: Any, signed: Any) -> Any:
    """Do as `dot4` for consecutive operands from `store_operand`, and one int32 of signed bytes."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        first = _address(context, builder, array, values[1], _OPERAND, values[2])
        factor, row = _splat(builder, values[3]), []
        for i in range(total.count):
            places = (cgutils.gep_inbounds(builder, first, i, part) for part in range(OPERAND))
            parts = [builder.load(place, align=4) for place in places]
            row.append(_dot(builder, builder.extract_value(values[0], i), parts, factor))
        return cgutils.pack_array(builder, row)

    return total(total, array, types.intp, types.int32), generate


def _parts(builder: ir.IRBuilder, packed: ir.Value, extend: Any) -> list[ir.Value]:
    """Give bytes as the processor multiplies them: as they are, or widened to 16 bits."""
    if HAS_BYTE_DOT:
        return [packed]
    high, byte = builder.bitcast(packed, _WORDS), _WORDS([8] * 2 * LANES)
    return [builder.bitcast(extend(each, byte), _INT) for each in (builder.shl(high, byte), high)]


def _dot(builder: ir.IRBuilder, total: ir.Value, parts: list[ir.Value], signed: ir.Value) -> Any:
    if HAS_BYTE_DOT:
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", total, parts[0], signed)
    pairs = zip(parts, _parts(builder, signed, builder.ashr), strict=True)
    return builder.add(total, builder.add(*(_dot_words(builder, *pair) for pair in pairs)))


def _dot_words(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Multiply 16-bit halves and add each pair, in the form that LLVM knows as `pmaddwd`."""
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(each, _WORDS), wide) for each in (a, b)))
    even, odd = (
        builder.shuffle_vector(products, products, _INT(list(range(i, 2 * LANES, 2))))
        for i in (0, 1)
    )
    return builder.add(even, odd)
