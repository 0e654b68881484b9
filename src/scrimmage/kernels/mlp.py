"""A multi-layer perceptron, forward and backward, over blocks of rows that stay in the cache.

Parameters are one flat array: for each layer its [outputs, inputs] weight, then its bias.
Activations lie on a *sheet*: a line for each unit of each layer, inputs first, and a column for each
row of the block. Vectors run along the rows, so any layer width works and a row's result does not
depend on its neighbours.
"""

import numpy as np

from scrimmage.kernels.jit import helper, kernel, variable
from scrimmage.kernels.simd import (
    WIDTH,
    add,
    add_totals,
    at_least,
    at_most,
    divide,
    fill,
    load,
    multiply,
    multiply_add,
    spread,
    store,
    subtract,
    total,
    transpose,
    where_positive,
)

BLOCK = 256
SHARD = 512  # rows for a thread: with much fewer, handing them over costs as much as it saves
TILE = 2 * WIDTH
CACHE_LINE = 16  # floats
LINE = BLOCK + CACHE_LINE  # not a power of two, which would crowd a column into few cache sets
INPUT_LIMIT = 10.0  # normalised inputs are clipped to this
TANH_ABOVE = (78.0, 75075.0, 18378360.0, 1571349780.0, 45831035250.0, 316234143225.0)
TANH_BELOW = (1.0, 3003.0, 1351350.0, 192972780.0, 9820936125.0, 151242416325.0, 316234143225.0)


@helper
def padded(count: int) -> int:
    return (count + TILE - 1) // TILE * TILE


@helper
def units(sizes: np.ndarray) -> int:
    """The lines that a sheet needs."""
    lines = 0
    for size in sizes:
        lines += size
    return lines


@helper
def blank_sheet(lines: int) -> np.ndarray:
    """It begins where a cache line does, so that no vector lies across two."""
    room = np.empty(lines * LINE + CACHE_LINE, np.float32)
    first = -np.int64(room.ctypes.data) // 4 % CACHE_LINE
    return room[first : first + lines * LINE].reshape(lines, LINE)


@helper
def _tanh(x: object) -> object:
    # The [11/12] Pade approximant, within 7e-7 of tanh.
    x = at_most(at_least(x, fill(-7.5)), fill(7.5))
    square = multiply(x, x)
    above, below = fill(TANH_ABOVE[0]), fill(TANH_BELOW[0])
    for coefficient in TANH_ABOVE[1:]:
        above = multiply_add(above, square, fill(coefficient))
    for coefficient in TANH_BELOW[1:]:
        below = multiply_add(below, square, fill(coefficient))
    return divide(multiply(x, above), below)


@helper
def _product(
    weights: np.ndarray, out_step: int, in_step: int, source: np.ndarray, target: np.ndarray, columns: int
) -> None:
    """target[o] = sum over i of weights[o * out_step + i * in_step] * source[i], in tiles of 4 by TILE."""
    last = len(target) - 1
    for column in range(0, columns, TILE):
        for o0 in range(0, last + 1, 4):
            # Past the edge a tile repeats the last line, which spares a loop for the remainder.
            o1, o2, o3 = min(o0 + 1, last), min(o0 + 2, last), min(o0 + 3, last)
            a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = fill(0.0)
            for i in range(len(source)):
                a, b = load(source, i * LINE + column), load(source, i * LINE + column + WIDTH)
                w = spread(weights, o0 * out_step + i * in_step)
                a0, b0 = multiply_add(w, a, a0), multiply_add(w, b, b0)
                w = spread(weights, o1 * out_step + i * in_step)
                a1, b1 = multiply_add(w, a, a1), multiply_add(w, b, b1)
                w = spread(weights, o2 * out_step + i * in_step)
                a2, b2 = multiply_add(w, a, a2), multiply_add(w, b, b2)
                w = spread(weights, o3 * out_step + i * in_step)
                a3, b3 = multiply_add(w, a, a3), multiply_add(w, b, b3)
            _store_pair(target, o0 * LINE + column, a0, b0)
            _store_pair(target, o1 * LINE + column, a1, b1)
            _store_pair(target, o2 * LINE + column, a2, b2)
            _store_pair(target, o3 * LINE + column, a3, b3)


@helper
def _store_pair(target: np.ndarray, index: int, a: object, b: object) -> None:
    store(target, index, a)
    store(target, index + WIDTH, b)


@helper
def _add_outer(slopes: np.ndarray, source: np.ndarray, gradient: np.ndarray, columns: int) -> None:
    """gradient[o, i] += slopes[o] . source[i], in tiles of 2 by 4."""
    inputs, outputs = len(source), len(slopes)
    for i0 in range(0, inputs, 4):
        i1, i2, i3 = min(i0 + 1, inputs - 1), min(i0 + 2, inputs - 1), min(i0 + 3, inputs - 1)
        for o0 in range(0, outputs, 2):
            o1 = min(o0 + 1, outputs - 1)
            a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = fill(0.0)
            for column in range(0, columns, WIDTH):
                a, b = load(slopes, o0 * LINE + column), load(slopes, o1 * LINE + column)
                x = load(source, i0 * LINE + column)
                a0, b0 = multiply_add(x, a, a0), multiply_add(x, b, b0)
                x = load(source, i1 * LINE + column)
                a1, b1 = multiply_add(x, a, a1), multiply_add(x, b, b1)
                x = load(source, i2 * LINE + column)
                a2, b2 = multiply_add(x, a, a2), multiply_add(x, b, b2)
                x = load(source, i3 * LINE + column)
                a3, b3 = multiply_add(x, a, a3), multiply_add(x, b, b3)
            add_totals(gradient, o0 * inputs + i0, inputs - i0, a0, a1, a2, a3)
            if o1 > o0:
                add_totals(gradient, o1 * inputs + i0, inputs - i0, b0, b1, b2, b3)


@helper
def gather(inputs: np.ndarray, rows: np.ndarray, normaliser: np.ndarray, lines: np.ndarray) -> None:
    """Writes the first len(lines) inputs of the rows onto a sheet, normalised."""
    whole_lines, whole_columns = len(lines) // WIDTH * WIDTH, len(rows) // WIDTH * WIDTH
    for i in range(len(lines)):
        for column in range(0, whole_columns if i < whole_lines and i % WIDTH == 0 else 0, WIDTH):
            transpose(inputs, rows, column, i, lines)
        for column in range(whole_columns if i < whole_lines else 0, len(rows)):
            lines[i, column] = inputs[np.uint64(rows[column]), i]
        for column in range(len(rows), padded(len(rows))):
            lines[i, column] = 0.0
        mean, scale = fill(normaliser[0, i]), fill(normaliser[1, i])
        for at in range(i * LINE, i * LINE + padded(len(rows)), WIDTH):
            x = multiply(subtract(load(lines, at), mean), scale)
            store(lines, at, at_most(at_least(x, fill(-INPUT_LIMIT)), fill(INPUT_LIMIT)))


@helper
def forward(parameters: np.ndarray, sizes: np.ndarray, relu: bool, sheet: np.ndarray, count: int) -> np.ndarray:
    """Fills the sheet from its input lines, and returns its output lines."""
    columns, line, at = padded(count), 0, 0
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        target = sheet[line + inputs : line + inputs + outputs]
        _product(parameters[at:], inputs, variable(1), sheet[line : line + inputs], target, columns)
        at += inputs * outputs
        for o in range(outputs):
            bias = spread(parameters, at + o)
            for cell in range(o * LINE, o * LINE + columns, WIDTH):
                x = add(load(target, cell), bias)
                if layer < len(sizes) - 2:
                    x = at_least(x, fill(0.0)) if relu else _tanh(x)
                store(target, cell, x)
        at += outputs
        line += inputs
    return sheet[line : line + sizes[-1]]


@helper
def backward(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    sheet: np.ndarray,
    slopes: np.ndarray,
    count: int,
    gradient: np.ndarray,
) -> None:
    """Adds to `gradient`. `slopes` is a second sheet whose output lines hold d loss / d output."""
    columns, line, at = padded(count), units(sizes), len(parameters)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        line -= outputs
        at -= (inputs + 1) * outputs
        above, source, below = slopes[line : line + outputs], sheet[line - inputs : line], slopes[line - inputs : line]
        for o in range(outputs):
            for column in range(count, columns):
                above[o, column] = 0.0
            line_sum = fill(0.0)
            for cell in range(o * LINE, o * LINE + columns, WIDTH):
                line_sum = add(line_sum, load(above, cell))
            gradient[at + inputs * outputs + o] += total(line_sum)
        _add_outer(above, source, gradient[at:], columns)
        if layer > 0:
            _product(parameters[at:], variable(1), inputs, above, below, columns)
            for i in range(inputs):
                for cell in range(i * LINE, i * LINE + columns, WIDTH):
                    y, slope = load(source, cell), load(below, cell)
                    slope = where_positive(y, slope) if relu else subtract(slope, multiply(multiply(y, y), slope))
                    store(below, cell, slope)


@kernel
def evaluate(
    parameters: np.ndarray, sizes: np.ndarray, relu: bool, normaliser: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """The network's outputs for each row of float32 inputs."""
    sheet = blank_sheet(units(sizes))
    result = np.empty((len(inputs), sizes[-1]), np.float32)
    rows = np.empty(BLOCK, np.int64)
    for start in range(0, len(inputs), BLOCK):
        count = min(BLOCK, len(inputs) - start)
        for column in range(count):
            rows[column] = start + column
        gather(inputs, rows[:count], normaliser, sheet[: sizes[0]])
        outputs = forward(parameters, sizes, relu, sheet, count)
        for column in range(count):
            for o in range(len(outputs)):
                result[start + column, o] = outputs[o, column]
    return result
