"""Pointers, and vectors of floats as wide as the processor's registers, for Numba.

Numba's own vectoriser cannot keep a tile of a matrix product in registers, and reorders sums. Pointers compile several
times sooner than slices of arrays. Nothing here checks a bound, and a pointer does not keep its array alive.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


def instructions() -> set[str]:
    """That kernels are compiled for."""
    features = numba.config.CPU_FEATURES
    with contextlib.suppress(RuntimeError):  # a system on which LLVM cannot tell
        features = binding.get_host_cpu_features().flatten() if features is None else features
    return {name[1:] for name in (features or "").split(",") if name.startswith("+")}


WIDTH = 16 if "avx512f" in instructions() else 8  # it changes no result
CACHE_LINE = 16  # floats
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_LANE = ir.IntType(32)

Pointer = Any


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{WIDTH}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


_vector = _Vector()
floats = types.CPointer(types.float32)


# These emit instructions, for the intrinsics below and in products.py.


def emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), FLOATS.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(pointer, [index]), FLOATS.as_pointer()), align=4)


def emit_shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def emit_fill(builder: Any, number: Any) -> Any:
    first = builder.insert_element(FLOATS(ir.Undefined), number, _LANE(0))
    return emit_shuffle(builder, first, first, [0] * WIDTH)


def emit_multiply_add(builder: Any, *operands: Any) -> Any:
    """Rounded once, on every processor."""
    kind = operands[0].type
    name = f"llvm.fma.v{WIDTH}f32" if kind == FLOATS else "llvm.fma.f64"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
    return builder.call(function, operands)


@intrinsic
def address(_: Any, source: Any, index: Any) -> Any:
    """A pointer to an element of a contiguous array, or so many elements past another pointer."""
    is_array = isinstance(source, types.Array)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = context.make_array(source)(context, builder, values[0]).data if is_array else values[0]
        return builder.gep(first, [values[1]])

    if is_array and source.layout != "C":
        return None  # which Numba refuses
    return types.CPointer(source.dtype)(source, types.intp), emit


@intrinsic
def aligned(_: Any, pointer: Any) -> Any:
    """The next address at which a cache line begins, so that no vector lies across two."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        number = builder.ptrtoint(values[0], cgutils.intp_t)
        rounded = builder.and_(builder.add(number, number.type(4 * CACHE_LINE - 1)), number.type(-4 * CACHE_LINE))
        return builder.inttoptr(rounded, values[0].type)

    return floats(floats), emit


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    return _vector(floats, types.intp), lambda _, builder, __, values: emit_load(builder, *values)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    return types.void(floats, types.intp, _vector), lambda _, builder, __, values: emit_store(builder, *values)


@intrinsic
def transpose(_: Any, source: Any, rows: Any, row_step: Any, target: Any, line_step: Any) -> Any:
    """target[i * line_step + k] = source[rows[k] * row_step + i], for i and k below WIDTH."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        source, rows, row_step, target, line_step = values
        half = WIDTH // 2
        chosen = (builder.load(builder.gep(rows, [row_step.type(k)])) for k in range(WIDTH))
        vectors = [emit_load(builder, source, builder.mul(row, row_step)) for row in chosen]
        zips = [[start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)] for start in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [emit_shuffle(builder, a, b, lanes) for a, b in pairs for lanes in zips]
        for i, vector in enumerate(vectors):
            emit_store(builder, target, builder.mul(line_step, line_step.type(i)), vector)

    return types.void(floats, types.CPointer(types.intp), types.intp, floats, types.intp), emit


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _vector(types.float32), lambda _, builder, __, values: emit_fill(builder, values[0])


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, of vectors or of numbers."""
    kind = _vector if a == _vector else types.float64
    return kind(kind, kind, kind), lambda _, builder, __, values: emit_multiply_add(builder, *values)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Of a vector or a number, by Horner's rule. The tuple of coefficients begins with the highest power's."""
    kind = _vector if x == _vector else types.float64

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        result, *others = (
            emit_fill(builder, builder.fptrunc(own, ir.FloatType())) if kind == _vector else own
            for own in cgutils.unpack_tuple(builder, values[1])
        )
        for coefficient in others:
            result = emit_multiply_add(builder, result, values[0], coefficient)
        return result

    return kind(kind, coefficients), emit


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
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, FLOATS(None)), b, FLOATS(None))
)
