"""A multi-layer perceptron, forward and backward, over blocks of rows that stay in the cache.

Parameters are one flat array: for each layer its [outputs, inputs] weight and its bias, and for a hidden layer with
layer normalisation its gain and its shift.

A block's activations are a buffer with a line for each unit of each layer, inputs first, and a column for each row.
Vectors run along the rows, so any layer width works and a row's result does not depend on its neighbours.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.products import BLOCK, LINE, TILE, add_dots, dot, multiply_lines
from scrimmage.kernels.simd import (
    CACHE_LINE,
    WIDTH,
    Pointer,
    add,
    address,
    aligned,
    at_least,
    at_most,
    divide,
    fill,
    load,
    multiply,
    multiply_add,
    polynomial,
    store,
    subtract,
    transpose,
    where_positive,
)

SHARD = 512  # rows for a thread: with much fewer, handing them over costs as much as it saves
NORM_EPSILON = 1e-5
INPUT_LIMIT = 10.0  # normalised inputs are clipped to this
# The [11/12] Pade approximant of tanh, which is within 7e-7 of it.
TANH_ABOVE = (78.0, 75075.0, 18378360.0, 1571349780.0, 45831035250.0, 316234143225.0)
TANH_BELOW = (1.0, 3003.0, 1351350.0, 192972780.0, 9820936125.0, 151242416325.0, 316234143225.0)

Extras = bool | None  # None without layer normalisation and residual links, whose code is then not even compiled
# The parameters, the table and the size from `lay_out`, whether the activation is ReLU, extras, and the normaliser.
Arguments = tuple[np.ndarray, np.ndarray, int, bool, Extras, np.ndarray]


class Layer(NamedTuple):
    """Its widths, and then offsets: into the parameters, and into a block's buffer."""

    inputs: int
    outputs: int
    weight: int
    source: int
    target: int
    activated: int  # the target, unless a residual link adds the source to that
    normalised: int  # its normalised sums, then a line of inverse deviations; 0 without layer normalisation


_INPUTS, _OUTPUTS, _WEIGHT, _SOURCE, _TARGET, _ACTIVATED, _NORMALISED, _FIELDS = range(8)


def lay_out(sizes: Sequence[int], layer_norm: bool, residual: bool) -> tuple[np.ndarray, int]:
    """A table with a `Layer` in each row, and the floats in a block's buffer."""
    layers = []
    weight = source = 0
    free = sizes[0] * LINE
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        is_hidden = index < len(sizes) - 2
        is_linked = residual and is_hidden and index > 0 and inputs == outputs
        is_normalised = layer_norm and is_hidden
        activated = free + is_linked * outputs * LINE
        after = activated + outputs * LINE
        layers.append(Layer(inputs, outputs, weight, source, free, activated, is_normalised * after))
        weight += (inputs + 1 + 2 * is_normalised) * outputs
        source = free
        free = after + is_normalised * (outputs + 1) * LINE
    return np.array(layers, np.int64), free


@helper
def _gather(inputs: np.ndarray, rows: Pointer, count: int, normaliser: np.ndarray, width: int, lines: Pointer) -> None:
    """Writes the first `width` inputs of so many rows into lines, normalised."""
    step = inputs.shape[1]
    columns = (count + TILE - 1) // TILE * TILE
    for i in range(width):
        line = address(lines, i * LINE)
        source = address(inputs, i)
        transposed = count // WIDTH * WIDTH if i < width // WIDTH * WIDTH else 0
        for column in range(0, transposed if i % WIDTH == 0 else 0, WIDTH):
            transpose(source, address(rows, column), step, address(line, column), LINE)
        for column in range(transposed, columns):
            line[column] = source[rows[column] * step] if column < count else np.float32(0)
        mean = fill(address(normaliser, i)[0])
        scale = fill(address(normaliser, i)[normaliser.shape[1]])
        for column in range(0, columns, WIDTH):
            x = multiply(subtract(load(line, column), mean), scale)
            store(line, column, at_most(at_least(x, fill(-INPUT_LIMIT)), fill(INPUT_LIMIT)))


@helper
def _layer_norm(extras: Extras, bias: Pointer, sums: Pointer, width: int, normalised: Pointer, columns: int) -> None:
    """Adds the bias, normalises each column, and applies the gain, which follows the bias."""
    if extras is None:
        return
    share = fill(1.0 / width)
    inverse = address(normalised, width * LINE)
    for left in range(0, columns, TILE):  # two vectors at a time, so that one's sum need not wait for the other's
        right = left + WIDTH
        left_mean = right_mean = left_variance = right_variance = fill(0.0)
        for o in range(width):
            left_mean = multiply_add(add(load(sums, o * LINE + left), fill(bias[o])), share, left_mean)
            right_mean = multiply_add(add(load(sums, o * LINE + right), fill(bias[o])), share, right_mean)
        for o in range(width):
            x = subtract(add(load(sums, o * LINE + left), fill(bias[o])), left_mean)
            y = subtract(add(load(sums, o * LINE + right), fill(bias[o])), right_mean)
            store(sums, o * LINE + left, x)
            store(sums, o * LINE + right, y)
            left_variance = multiply_add(multiply(x, x), share, left_variance)
            right_variance = multiply_add(multiply(y, y), share, right_variance)
        store(inverse, left, left_variance)
        store(inverse, right, right_variance)
        for column in range(left, left + TILE):
            inverse[column] = np.float32(1) / np.sqrt(inverse[column] + np.float32(NORM_EPSILON))
        for o in range(width):
            for column in (left, right):
                x = multiply(load(sums, o * LINE + column), load(inverse, column))
                store(normalised, o * LINE + column, x)
                store(sums, o * LINE + column, multiply(x, fill(bias[width + o])))


@helper
def _layer_norm_backward(
    extras: Extras, gain: Pointer, grads: Pointer, width: int, normalised: Pointer, columns: int, gradient: np.ndarray
) -> None:
    """Takes `grads` back through the gain and the normalisation, in place. Any `gradient` begins at the gain's."""
    if extras is None:
        return
    for o in range(width if len(gradient) else 0):
        line = address(grads, o * LINE)
        address(gradient, 0)[o] += dot(line, address(normalised, o * LINE), columns)
        address(gradient, width)[o] += dot(line, None, columns)
    share = fill(1.0 / width)
    for column in range(0, columns, WIDTH):
        mean = along = fill(0.0)
        for o in range(width):
            grad = multiply(multiply(load(grads, o * LINE + column), fill(gain[o])), share)
            mean = add(mean, grad)
            along = multiply_add(grad, load(normalised, o * LINE + column), along)
        for o in range(width):
            grad = subtract(multiply(load(grads, o * LINE + column), fill(gain[o])), mean)
            grad = subtract(grad, multiply(load(normalised, o * LINE + column), along))
            store(grads, o * LINE + column, multiply(grad, load(normalised, width * LINE + column)))


@helper
def _add_lines(extras: Extras, first: Pointer, second: Pointer, target: Pointer, lines: int, columns: int) -> None:
    if extras is None:
        return
    for line in range(lines):
        for cell in range(line * LINE, line * LINE + columns, WIDTH):
            store(target, cell, add(load(first, cell), load(second, cell)))


@kernel
def forward(network: Arguments, inputs: np.ndarray, rows: np.ndarray, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """The [rows, outputs] outputs for these rows of float32 inputs, and, to `keep` for `backward`, a tape.

    The tape has a buffer for each block, after one that is left free for its gradients.
    """
    parameters, layers, size, relu, extras, normaliser = network
    tape = np.empty((1 + keep * ((len(rows) + BLOCK - 1) // BLOCK)) * size + CACHE_LINE, np.float32)
    result = np.empty((len(rows), address(layers, (len(layers) - 1) * _FIELDS)[_OUTPUTS]), np.float32)
    for start in range(0, len(rows), BLOCK):
        count = len(rows) - start if len(rows) - start < BLOCK else BLOCK
        columns = (count + TILE - 1) // TILE * TILE
        buffer = target = aligned(address(tape, keep * (1 + start // BLOCK) * size))
        outputs = address(layers, 0)[_INPUTS]
        _gather(inputs, address(rows, start), count, normaliser, outputs, buffer)
        for index in range(len(layers)):
            layer = address(layers, index * _FIELDS)
            width = layer[_INPUTS]
            outputs = layer[_OUTPUTS]
            is_hidden = index < len(layers) - 1
            source = address(buffer, layer[_SOURCE])
            target = address(buffer, layer[_TARGET])
            activated = address(buffer, layer[_ACTIVATED])
            weight = address(parameters, layer[_WEIGHT])
            bias = address(weight, width * outputs)
            multiply_lines(weight, width, 1, source, width, activated, outputs, columns)
            if layer[_NORMALISED]:
                _layer_norm(extras, bias, activated, outputs, address(buffer, layer[_NORMALISED]), columns)
                bias = address(bias, 2 * outputs)  # the shift
            for o in range(outputs):
                own_bias = fill(bias[o])
                for cell in range(o * LINE, o * LINE + columns, WIDTH):
                    x = add(load(activated, cell), own_bias)
                    if is_hidden and relu:
                        x = at_least(x, fill(0.0))
                    elif is_hidden:
                        x = at_most(at_least(x, fill(-7.5)), fill(7.5))
                        square = multiply(x, x)
                        x = divide(multiply(x, polynomial(square, TANH_ABOVE)), polynomial(square, TANH_BELOW))
                    store(activated, cell, x)
            if layer[_ACTIVATED] != layer[_TARGET]:
                _add_lines(extras, source, activated, target, outputs, columns)
        for column in range(count):
            row = address(result, (start + column) * outputs)
            for o in range(outputs):
                row[o] = target[o * LINE + column]
    return result, tape


@kernel
def backward(
    network: Arguments, tape: np.ndarray, output_grads: np.ndarray, gradient: np.ndarray, wanted: int
) -> np.ndarray:
    """Adds d loss / d parameters to `gradient`, unless that is empty. Returns that of the last `wanted` inputs."""
    parameters, layers, size, relu, extras, normaliser = network
    input_grads = np.empty((len(output_grads), wanted), np.float32)
    first = address(layers, 0)[_INPUTS] - wanted
    grads = aligned(address(tape, 0))  # laid out as a block's activations are
    for start in range(0, len(output_grads), BLOCK):
        count = len(output_grads) - start if len(output_grads) - start < BLOCK else BLOCK
        columns = (count + TILE - 1) // TILE * TILE
        buffer = aligned(address(tape, (1 + start // BLOCK) * size))
        last = address(layers, (len(layers) - 1) * _FIELDS)
        for o in range(last[_OUTPUTS]):
            line = address(grads, last[_TARGET] + o * LINE)
            given = address(output_grads, start * last[_OUTPUTS] + o)
            for column in range(columns):
                line[column] = given[column * last[_OUTPUTS]] if column < count else np.float32(0)

        for index in range(len(layers) - 1, -1, -1):
            layer = address(layers, index * _FIELDS)
            width = layer[_INPUTS]
            outputs = layer[_OUTPUTS]
            above = address(grads, layer[_TARGET])
            own = address(grads, layer[_ACTIVATED])
            below = address(grads, layer[_SOURCE])
            activated = address(buffer, layer[_ACTIVATED])
            bias = layer[_WEIGHT] + width * outputs
            for o in range(outputs if index < len(layers) - 1 else 0):
                for cell in range(o * LINE, o * LINE + columns, WIDTH):
                    y = load(activated, cell)
                    grad = load(above, cell)
                    grad = where_positive(y, grad) if relu else subtract(grad, multiply(multiply(y, y), grad))
                    store(own, cell, grad)
            if layer[_NORMALISED]:
                gain = bias + outputs
                normalised = address(buffer, layer[_NORMALISED])
                _layer_norm_backward(
                    extras, address(parameters, gain), own, outputs, normalised, columns, gradient[gain:]
                )
            if len(gradient):
                for o in range(outputs):
                    address(gradient, bias)[o] += dot(address(own, o * LINE), None, columns)
                source = address(buffer, layer[_SOURCE])
                add_dots(own, outputs, source, width, address(gradient, layer[_WEIGHT]), columns)
            skipped = 0 if index else first
            weight = address(parameters, layer[_WEIGHT] + skipped)
            multiply_lines(weight, 1, width, own, outputs, address(below, skipped * LINE), width - skipped, columns)
            if layer[_ACTIVATED] != layer[_TARGET]:
                _add_lines(extras, below, above, below, width, columns)

        scales = address(normaliser, normaliser.shape[1])
        for i in range(first, first + wanted):
            for column in range(count):
                is_clipped = abs(buffer[i * LINE + column]) >= INPUT_LIMIT
                grad = np.float32(0) if is_clipped else grads[i * LINE + column] * scales[i]
                address(input_grads, (start + column) * wanted)[i - first] = grad
    return input_grads
