"""Vectors of floats for Numba, as wide as the processor's registers.

Numba's own vectoriser cannot keep a tile of a matrix product in registers, and reorders sums.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


def instructions() -> set[str]:
    with contextlib.suppress(RuntimeError):
        return {name for name, present in binding.get_host_cpu_features().items() if present}
    return set()


WIDTH = 16 if "avx512f" in instructions() else 8  # it changes the bits of totals, and of nothing else
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_LANE = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{WIDTH}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_vector = _Vector()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _wide(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, _FLOATS.as_pointer())


def _shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def _filled(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), number, _LANE(0))
    return _shuffled(builder, first, first, [0] * WIDTH)


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Adds the halves of each vector until one lane is left of it, with as many in a register as fit."""
    packed = list(vectors)
    span = WIDTH
    while span > 1:
        pairs = list(zip(packed[::2], packed[1::2], strict=True)) if len(packed) > 1 else [(packed[0], packed[0])]
        lanes = packed[0].type.count * min(len(packed), 2)
        span = span // 2
        halves = [[lane for lane in range(lanes) if lane // span % 2 == half] for half in (0, 1)]
        packed = [builder.fadd(*(_shuffled(builder, a, b, half) for half in halves)) for a, b in pairs]
    return packed[0]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Floats of a contiguous array, from a flat index. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_wide(builder, _address(context, builder, array, *values)), align=4)

    return _vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _wide(builder, _address(context, builder, array, *values[:2])), align=4)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def transpose(_: Any, source: Any, rows: Any, column: Any, line: Any, target: Any) -> Any:
    """target[line + i, column + k] = source[rows[column + k], line + i], for i and k below WIDTH."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def cell(argument: int, *indices: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, indices)

        column, line = values[2:4]
        half = WIDTH // 2
        chosen = (builder.load(cell(1, builder.add(column, column.type(k)))) for k in range(WIDTH))
        vectors = [builder.load(_wide(builder, cell(0, row, line)), align=4) for row in chosen]
        zips = [[start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)] for start in (0, half)]
        for _ in range(half.bit_length()):
            vectors = [_shuffled(builder, vectors[k], vectors[k + half], lanes) for k in range(half) for lanes in zips]
        for i, vector in enumerate(vectors):
            builder.store(vector, _wide(builder, cell(4, builder.add(line, line.type(i)), column)), align=4)

    if (source.layout, source.dtype, rows.dtype) != ("C", types.float32, types.intp):
        return None  # which Numba refuses
    return types.void(source, rows, types.intp, types.intp, target), emit


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """Copies of the float at a flat index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _filled(builder, builder.load(_address(context, builder, array, *values)))

    return _vector(array, types.intp), emit


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _vector(types.float32), lambda _, builder, __, values: _filled(builder, values[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(_totals(builder, values), _LANE(0))

    return types.float32(_vector), emit


@intrinsic
def add_totals(_: Any, array: Any, index: Any, count: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Adds the totals of the first `count` of the vectors to the floats from a flat index on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        sums = _totals(builder, values[3:])
        first = _address(context, builder, array, *values[:2])
        with builder.if_else(builder.icmp_signed(">=", values[2], values[2].type(4)), likely=True) as (whole, edge):
            with whole:
                four = builder.bitcast(first, sums.type.as_pointer())
                builder.store(builder.fadd(builder.load(four, align=4), sums), four, align=4)
            with edge, cgutils.for_range(builder, values[2]) as loop:
                one = builder.gep(first, [loop.index])
                builder.store(builder.fadd(builder.load(one), builder.extract_element(sums, loop.index)), one)

    return types.void(array, types.intp, types.intp, *[_vector] * 4), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        name = f"llvm.fmuladd.v{WIDTH}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)

    return _vector(_vector, _vector, _vector), emit


def _binary(operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, values: operation(builder, *values)

    return apply


add = _binary(lambda builder, a, b: builder.fadd(a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
divide = _binary(lambda builder, a, b: builder.fdiv(a, b))
# Both keep a NaN in `a`, so that a diverged network is noticed.
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
where_positive = _binary(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, _FLOATS(None)), b, _FLOATS(None))
)
