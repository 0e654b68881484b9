"""Vectors of eight floats for Numba. LLVM maps them to whatever registers the processor has.

Numba's own vectoriser cannot keep a tile of a matrix product in registers, and reorders sums.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 8
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_LANE = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x8")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_vector = _Vector()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LANE, WIDTH), lanes))


def _filled(builder: Any, number: Any) -> Any:
    return _shuffled(builder, builder.insert_element(_FLOATS(ir.Undefined), number, _LANE(0)), [0] * WIDTH)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight floats of a contiguous array, from a flat index. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, array, *values), _FLOATS.as_pointer()), align=4)

    return _vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """Eight copies of the float at a flat index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _filled(builder, builder.load(_address(context, builder, array, *values)))

    return _vector(array, types.intp), emit


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _vector(types.float32), lambda _, builder, __, values: _filled(builder, values[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        folded = values[0]
        for distance in (4, 2, 1):
            folded = builder.fadd(folded, _shuffled(builder, folded, [lane ^ distance for lane in range(WIDTH)]))
        return builder.extract_element(folded, _LANE(0))

    return types.float32(_vector), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v8f32"), values)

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
