"""The matrix products of a dense layer, in tiles that stay in registers.

They work on lines of LINE floats, and on a number of columns that is a multiple of TILE. Each sum has a fixed order,
so neither the size of a tile nor the width of a vector changes a bit of the result.
"""

import contextlib
from collections.abc import Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from scrimmage.kernels import simd
from scrimmage.kernels.simd import CACHE_LINE, FLOATS, WIDTH, floats

BLOCK = 256  # columns
LINE = BLOCK + CACHE_LINE  # not a power of two, which would crowd a column into few cache sets
TILE = 2 * WIDTH
PARTIAL_SUMS = 16  # a sum along a line adds every 16th column, and then those partial sums by halves
_SUMS = WIDTH  # vectors in a tile: half of the registers, on x86
_INDEX = cgutils.intp_t


@contextlib.contextmanager
def _loop(builder: Any, stop: Any, step: int, start: int = 0) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, _INDEX(start), stop, _INDEX(step)) as (index, _):
        yield index


def _tile(builder: Any, first: Any, count: int, stop: Any, step: Any) -> list[Any]:
    """The offsets of so many rows. Past the edge the last row repeats, which spares a loop for the remainder."""
    last = builder.sub(stop, _INDEX(1))
    rows = (builder.add(first, _INDEX(k)) for k in range(count))
    return [builder.mul(builder.select(builder.icmp_signed("<", row, last), row, last), step) for row in rows]


def _zeros(builder: Any, count: int) -> list[Any]:
    return [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(count)]


def _add_products(builder: Any, sums: list[Any], firsts: list[Any], seconds: list[Any]) -> None:
    for own, (a, b) in zip(sums, product(firsts, seconds), strict=True):
        builder.store(simd.emit_multiply_add(builder, a, b, builder.load(own)), own)


@intrinsic
def multiply_lines(
    _: Any, weights: Any, out_step: Any, in_step: Any, source: Any, inputs: Any, target: Any, outputs: Any, columns: Any
) -> Any:
    """Line o of the target becomes the sum, over the source's lines i, of weights[o * out_step + i * in_step] * i."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        weights, out_step, in_step, source, inputs, target, outputs, columns = values
        halves = _INDEX(0), _INDEX(WIDTH)
        with _loop(builder, columns, TILE) as column, _loop(builder, outputs, _SUMS // 2) as first:
            sums = _zeros(builder, _SUMS)
            offsets = _tile(builder, first, _SUMS // 2, outputs, out_step)
            with _loop(builder, inputs, 1) as i:
                line = builder.gep(source, [builder.add(builder.mul(i, _INDEX(LINE)), column)])
                own = builder.gep(weights, [builder.mul(i, in_step)])
                factors = [simd.emit_fill(builder, builder.load(builder.gep(own, [offset]))) for offset in offsets]
                _add_products(builder, sums, factors, [simd.emit_load(builder, line, half) for half in halves])
            lines = _tile(builder, first, _SUMS // 2, outputs, _INDEX(LINE))
            for own, (line, half) in zip(sums, product(lines, halves), strict=True):
                simd.emit_store(builder, builder.gep(target, [builder.add(line, column)]), half, builder.load(own))

    count = types.intp
    return types.void(floats, count, count, floats, count, floats, count, count), emit


def _dots(builder: Any, firsts: list[Any], seconds: list[Any], columns: Any) -> list[Any]:
    """For each pair of lines, a vector whose lanes add up to their dot product. A second of None is a line of ones."""
    passes = []
    ones = FLOATS([1.0] * WIDTH)
    for start in range(0, PARTIAL_SUMS, WIDTH):
        passes.append(sums := _zeros(builder, len(firsts) * len(seconds)))
        with _loop(builder, columns, PARTIAL_SUMS, start) as column:
            a = [simd.emit_load(builder, line, column) for line in firsts]
            b = [ones if line is None else simd.emit_load(builder, line, column) for line in seconds]
            _add_products(builder, sums, a, b)
    vectors = [map(builder.load, own) for own in zip(*passes, strict=True)]
    return [builder.fadd(*own) if len(passes) > 1 else next(own) for own in vectors]


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Adds the halves of each vector until one lane is left of it, with as many in a register as fit."""
    span = WIDTH
    while span > 1:
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True)) if len(vectors) > 1 else [vectors * 2]
        lanes = vectors[0].type.count * min(len(vectors), 2)
        span = span // 2
        halves = [[lane for lane in range(lanes) if lane // span % 2 == half] for half in (0, 1)]
        vectors = [builder.fadd(*(simd.emit_shuffle(builder, a, b, half) for half in halves)) for a, b in pairs]
    return vectors[0]


@intrinsic
def dot(_: Any, first: Any, second: Any, columns: Any) -> Any:
    """Of two lines, or with a `second` of None, the sum of the first."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vectors = _dots(builder, [values[0]], [values[1] if second == floats else None], values[2])
        return builder.extract_element(_totals(builder, vectors), ir.IntType(32)(0))

    return types.float32(floats, second, types.intp), emit


def _add_four(builder: Any, target: Any, count: Any, totals: Any) -> None:
    """Or only the first `count`."""
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(4)), likely=True) as (whole, edge):
        with whole:
            four = builder.bitcast(target, totals.type.as_pointer())
            builder.store(builder.fadd(builder.load(four, align=4), totals), four, align=4)
        with edge, _loop(builder, count, 1) as index:
            one = builder.gep(target, [index])
            builder.store(builder.fadd(builder.load(one), builder.extract_element(totals, index)), one)


@intrinsic
def add_dots(_: Any, grads: Any, outputs: Any, source: Any, inputs: Any, gradient: Any, columns: Any) -> Any:
    """gradient[o * inputs + i] += the dot product of line o of the grads and line i of the source."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        grads, outputs, source, inputs, gradient, columns = values
        with _loop(builder, inputs, 4) as i, _loop(builder, outputs, _SUMS // 4) as first:
            firsts = [builder.gep(grads, [at]) for at in _tile(builder, first, _SUMS // 4, outputs, _INDEX(LINE))]
            seconds = [builder.gep(source, [at]) for at in _tile(builder, i, 4, inputs, _INDEX(LINE))]
            vectors = _dots(builder, firsts, seconds, columns)
            for k in range(len(firsts)):
                o = builder.add(first, _INDEX(k))
                with builder.if_then(builder.icmp_signed("<", o, outputs), likely=True):
                    target = builder.gep(gradient, [builder.add(builder.mul(o, inputs), i)])
                    _add_four(builder, target, builder.sub(inputs, i), _totals(builder, vectors[4 * k : 4 * k + 4]))

    return types.void(floats, types.intp, floats, types.intp, floats, types.intp), emit
