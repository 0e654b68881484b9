"""A multi-layer perceptron, forward and backward, over blocks of rows that stay in the cache.

Parameters are one flat array: for each layer its [outputs, inputs] weight and its bias, and for a hidden layer with
layer normalisation its gain and its shift.

A block's activations are a [lines, LINE] buffer: a line for each unit of each layer, inputs first, and a column for
each row. Vectors run along the rows, so any layer width works and a row's result does not depend on its neighbours.

`extras` is a sum of LAYER_NORM and RESIDUAL, or None for a plain network, for which their code is not even compiled.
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
LAYER_NORM, RESIDUAL = 1, 2
NORM_EPSILON = 1e-5
INPUT_LIMIT = 10.0  # normalised inputs are clipped to this
TANH_ABOVE = (78.0, 75075.0, 18378360.0, 1571349780.0, 45831035250.0, 316234143225.0)
TANH_BELOW = (1.0, 3003.0, 1351350.0, 192972780.0, 9820936125.0, 151242416325.0, 316234143225.0)

Arguments = tuple[np.ndarray, np.ndarray, bool, int | None, np.ndarray]  # parameters, sizes, relu, extras, normaliser


@helper
def padded(count: int) -> int:
    return (count + TILE - 1) // TILE * TILE


@helper
def units(sizes: np.ndarray) -> int:
    total_units = 0
    for size in sizes:
        total_units += size
    return total_units


@helper
def buffer_lines(sizes: np.ndarray, extras: int | None) -> int:
    """With extras, each layer also keeps its normalised sums, its activations and its inverse deviation."""
    if extras is None:
        return units(sizes)
    return 3 * units(sizes) + len(sizes)


@helper
def new_buffer(lines: int) -> np.ndarray:
    """It begins where a cache line does, so that no vector lies across two."""
    room = np.empty(lines * LINE + CACHE_LINE, np.float32)
    first = -np.int64(room.ctypes.data) // 4 % CACHE_LINE
    return room[first : first + lines * LINE].reshape(lines, LINE)


@helper
def _tanh(x: object) -> object:
    # The [11/12] Pade approximant, within 7e-7 of tanh.
    x = at_most(at_least(x, fill(-7.5)), fill(7.5))
    square = multiply(x, x)
    above = fill(TANH_ABOVE[0])
    below = fill(TANH_BELOW[0])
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
            o1 = min(o0 + 1, last)
            o2 = min(o0 + 2, last)
            o3 = min(o0 + 3, last)
            a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = fill(0.0)
            for i in range(len(source)):
                a = load(source, i * LINE + column)
                b = load(source, i * LINE + column + WIDTH)
                w = spread(weights, o0 * out_step + i * in_step)
                a0 = multiply_add(w, a, a0)
                b0 = multiply_add(w, b, b0)
                w = spread(weights, o1 * out_step + i * in_step)
                a1 = multiply_add(w, a, a1)
                b1 = multiply_add(w, b, b1)
                w = spread(weights, o2 * out_step + i * in_step)
                a2 = multiply_add(w, a, a2)
                b2 = multiply_add(w, b, b2)
                w = spread(weights, o3 * out_step + i * in_step)
                a3 = multiply_add(w, a, a3)
                b3 = multiply_add(w, b, b3)
            _store_pair(target, o0 * LINE + column, a0, b0)
            _store_pair(target, o1 * LINE + column, a1, b1)
            _store_pair(target, o2 * LINE + column, a2, b2)
            _store_pair(target, o3 * LINE + column, a3, b3)


@helper
def _store_pair(target: np.ndarray, index: int, a: object, b: object) -> None:
    store(target, index, a)
    store(target, index + WIDTH, b)


@helper
def _add_outer(grads: np.ndarray, source: np.ndarray, gradient: np.ndarray, columns: int) -> None:
    """gradient[o, i] += slopes[o] . source[i], in tiles of 2 by 4."""
    inputs = len(source)
    outputs = len(grads)
    for i0 in range(0, inputs, 4):
        i1 = min(i0 + 1, inputs - 1)
        i2 = min(i0 + 2, inputs - 1)
        i3 = min(i0 + 3, inputs - 1)
        for o0 in range(0, outputs, 2):
            o1 = min(o0 + 1, outputs - 1)
            a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = fill(0.0)
            for column in range(0, columns, WIDTH):
                a = load(grads, o0 * LINE + column)
                b = load(grads, o1 * LINE + column)
                x = load(source, i0 * LINE + column)
                a0 = multiply_add(x, a, a0)
                b0 = multiply_add(x, b, b0)
                x = load(source, i1 * LINE + column)
                a1 = multiply_add(x, a, a1)
                b1 = multiply_add(x, b, b1)
                x = load(source, i2 * LINE + column)
                a2 = multiply_add(x, a, a2)
                b2 = multiply_add(x, b, b2)
                x = load(source, i3 * LINE + column)
                a3 = multiply_add(x, a, a3)
                b3 = multiply_add(x, b, b3)
            add_totals(gradient, o0 * inputs + i0, inputs - i0, a0, a1, a2, a3)
            if o1 > o0:
                add_totals(gradient, o1 * inputs + i0, inputs - i0, b0, b1, b2, b3)


@helper
def gather(inputs: np.ndarray, rows: np.ndarray, normaliser: np.ndarray, lines: np.ndarray) -> None:
    """Writes the first len(lines) inputs of the rows into a buffer, normalised."""
    whole_lines = len(lines) // WIDTH * WIDTH
    whole_columns = len(rows) // WIDTH * WIDTH
    for i in range(len(lines)):
        for column in range(0, whole_columns if i < whole_lines and i % WIDTH == 0 else 0, WIDTH):
            transpose(inputs, rows, column, i, lines)
        for column in range(whole_columns if i < whole_lines else 0, len(rows)):
            lines[i, column] = inputs[np.uint64(rows[column]), i]
        for column in range(len(rows), padded(len(rows))):
            lines[i, column] = 0.0
        mean = fill(normaliser[0, i])
        scale = fill(normaliser[1, i])
        for at in range(i * LINE, i * LINE + padded(len(rows)), WIDTH):
            x = multiply(subtract(load(lines, at), mean), scale)
            store(lines, at, at_most(at_least(x, fill(-INPUT_LIMIT)), fill(INPUT_LIMIT)))


@helper
def _kept(buffer: np.ndarray, sizes: np.ndarray, layer: int, line: int) -> np.ndarray:
    """The extra lines of the layer whose outputs begin at `line`."""
    first = units(sizes) + 2 * line + layer
    return buffer[first : first + 2 * sizes[layer + 1] + 1]


@helper
def _skips(sizes: np.ndarray, layer: int, extras: int) -> bool:
    """Whether a layer's input is added to its output: so it is between two hidden layers of one width."""
    return extras & RESIDUAL != 0 and 0 < layer < len(sizes) - 2 and sizes[layer] == sizes[layer + 1]


@helper
def _layer_norm(parameters: np.ndarray, sums: np.ndarray, kept: np.ndarray, columns: int) -> None:
    """Adds the bias, normalises each column and applies the gain. `parameters` begin at the bias."""
    width = len(sums)
    share = fill(1.0 / width)
    inverse = kept[-1]
    for column in range(0, columns, WIDTH):
        mean = variance = fill(0.0)
        for o in range(width):
            mean = multiply_add(add(load(sums, o * LINE + column), spread(parameters, o)), share, mean)
        for o in range(width):
            x = subtract(add(load(sums, o * LINE + column), spread(parameters, o)), mean)
            store(kept, o * LINE + column, x)
            variance = multiply_add(multiply(x, x), share, variance)
        store(inverse, column, variance)
        for at in range(column, column + WIDTH):
            inverse[at] = np.float32(1) / np.sqrt(inverse[at] + np.float32(NORM_EPSILON))
        for o in range(width):
            x = multiply(load(kept, o * LINE + column), load(inverse, column))
            store(kept, o * LINE + column, x)
            store(sums, o * LINE + column, multiply(x, spread(parameters, width + o)))


@helper
def _layer_norm_backward(
    gains: np.ndarray, kept: np.ndarray, grads: np.ndarray, columns: int, gradient: np.ndarray
) -> None:
    """Takes `grads` back through the normalisation, in place. `gradient` begins at the gain."""
    width = len(grads)
    share = fill(1.0 / width)
    for o in range(width):
        gain_sum = shift_sum = fill(0.0)
        for cell in range(o * LINE, o * LINE + columns, WIDTH):
            gain_sum = multiply_add(load(grads, cell), load(kept, cell), gain_sum)
            shift_sum = add(shift_sum, load(grads, cell))
            store(grads, cell, multiply(load(grads, cell), spread(gains, o)))
        gradient[o] += total(gain_sum)
        gradient[width + o] += total(shift_sum)
    for column in range(0, columns, WIDTH):
        mean = along = fill(0.0)
        for cell in range(column, width * LINE, LINE):
            grad = multiply(load(grads, cell), share)
            mean = add(mean, grad)
            along = multiply_add(grad, load(kept, cell), along)
        for cell in range(column, width * LINE, LINE):
            grad = subtract(subtract(load(grads, cell), mean), multiply(load(kept, cell), along))
            store(grads, cell, multiply(grad, load(kept[-1], column)))


@helper
def _add_lines(first: np.ndarray, second: np.ndarray, target: np.ndarray, columns: int) -> None:
    for line in range(len(target)):
        for cell in range(line * LINE, line * LINE + columns, WIDTH):
            store(target, cell, add(load(first, cell), load(second, cell)))


@helper
def _forward_block(
    parameters: np.ndarray, sizes: np.ndarray, relu: bool, extras: int | None, activations: np.ndarray, count: int
) -> None:
    """Fills the activations from their input lines."""
    columns = padded(count)
    line = at = 0
    for layer in range(len(sizes) - 1):
        inputs = sizes[layer]
        outputs = sizes[layer + 1]
        is_hidden = layer < len(sizes) - 2
        source = activations[line : line + inputs]
        line += inputs
        target = activated = activations[line : line + outputs]
        _product(parameters[at:], inputs, variable(1), source, target, columns)
        at += inputs * outputs
        if extras is not None:
            kept = _kept(activations, sizes, layer, line)
            if is_hidden and extras & LAYER_NORM:
                _layer_norm(parameters[at:], target, kept, columns)
                at += 2 * outputs  # so that the shift is added below, as a bias is
            if _skips(sizes, layer, extras):
                activated = kept[outputs : 2 * outputs]
        for o in range(outputs):
            bias = spread(parameters, at + o)
            for cell in range(o * LINE, o * LINE + columns, WIDTH):
                x = add(load(target, cell), bias)
                if is_hidden:
                    x = at_least(x, fill(0.0)) if relu else _tanh(x)
                store(activated, cell, x)
        at += outputs
        if extras is not None:  # noqa: SIM102  (Numba prunes only this plain form)
            if _skips(sizes, layer, extras):
                _add_lines(source, activated, target, columns)


@helper
def _backward_block(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    extras: int | None,
    activations: np.ndarray,
    grads: np.ndarray,
    count: int,
    gradient: np.ndarray,
    to_inputs: bool,
) -> None:
    """Adds to `gradient`. `grads` is laid out as the activations are, and its output lines hold d loss / d output."""
    columns = padded(count)
    line = units(sizes)
    at = len(parameters)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs = sizes[layer]
        outputs = sizes[layer + 1]
        is_hidden = layer < len(sizes) - 2
        line -= outputs
        above = own = grads[line : line + outputs]
        below = grads[line - inputs : line]
        activated = activations[line : line + outputs]
        if extras is not None:  # noqa: SIM102
            if _skips(sizes, layer, extras):
                activated = _kept(activations, sizes, layer, line)[outputs : 2 * outputs]
                own = _kept(grads, sizes, layer, line)[:outputs]
        for o in range(outputs if is_hidden else 0):
            for cell in range(o * LINE, o * LINE + columns, WIDTH):
                y = load(activated, cell)
                grad = load(above, cell)
                store(own, cell, where_positive(y, grad) if relu else subtract(grad, multiply(multiply(y, y), grad)))
        if extras is not None:  # noqa: SIM102
            if is_hidden and extras & LAYER_NORM:
                at -= 2 * outputs
                _layer_norm_backward(
                    parameters[at:], _kept(activations, sizes, layer, line), own, columns, gradient[at:]
                )
        at -= (inputs + 1) * outputs
        for o in range(outputs):
            line_sum = fill(0.0)
            for cell in range(o * LINE, o * LINE + columns, WIDTH):
                line_sum = add(line_sum, load(own, cell))
            gradient[at + inputs * outputs + o] += total(line_sum)
        _add_outer(own, activations[line - inputs : line], gradient[at:], columns)
        if layer > 0 or to_inputs:
            _product(parameters[at:], variable(1), inputs, own, below, columns)
        if extras is not None:  # noqa: SIM102
            if _skips(sizes, layer, extras):
                _add_lines(below, above, below, columns)


@kernel
def forward(network: Arguments, inputs: np.ndarray, rows: np.ndarray, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """The [rows, outputs] outputs for these rows of float32 inputs, and, to `keep` for `backward`, all activations."""
    parameters, sizes, relu, extras, normaliser = network
    lines = buffer_lines(sizes, extras)
    tape = new_buffer(lines * ((len(rows) + BLOCK - 1) // BLOCK if keep else 1))
    result = np.empty((len(rows), sizes[-1]), np.float32)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        activations = tape[keep * start // BLOCK * lines :]
        gather(inputs, block, normaliser, activations[: sizes[0]])
        _forward_block(parameters, sizes, relu, extras, activations, len(block))
        outputs = activations[units(sizes) - sizes[-1] :]
        for column in range(len(block)):
            for o in range(sizes[-1]):
                result[start + column, o] = outputs[o, column]
    return result, tape


@kernel
def backward(
    network: Arguments, tape: np.ndarray, output_grads: np.ndarray, gradient: np.ndarray, to_inputs: bool
) -> np.ndarray:
    """Adds d loss / d parameters to `gradient`. With `to_inputs`, it returns the [rows, inputs] d loss / d inputs."""
    parameters, sizes, relu, extras, normaliser = network
    lines = buffer_lines(sizes, extras)
    grads = new_buffer(lines)
    last = grads[units(sizes) - sizes[-1] :]
    input_grads = np.empty((len(output_grads) * to_inputs, sizes[0]), np.float32)
    for start in range(0, len(output_grads), BLOCK):
        count = min(BLOCK, len(output_grads) - start)
        activations = tape[start // BLOCK * lines :]
        for o in range(sizes[-1]):
            for column in range(padded(count)):
                last[o, column] = output_grads[start + column, o] if column < count else 0.0
        _backward_block(parameters, sizes, relu, extras, activations, grads, count, gradient, to_inputs)
        for column in range(count * to_inputs):
            for i in range(sizes[0]):
                is_clipped = abs(activations[i, column]) >= INPUT_LIMIT
                input_grads[start + column, i] = 0.0 if is_clipped else grads[i, column] * normaliser[1, i]
    return input_grads
