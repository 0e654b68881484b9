"""exp, log, sine and cosine from arithmetic alone, to within two units in the last place.

The system's and NumPy's own round differently on each kind of machine. Whatever can reach a run's weights uses these.
"""

import math
from typing import Any

import numpy as np

from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.simd import multiply_add, polynomial

LOG_TWO = 0.6931471805599453
_LOG_TWO_REST = 2.3190468138462996e-17
_QUARTER_TURN_REST = 6.123233995736766e-17
_ROUNDER = 1.5 * 2**52  # adding it rounds a number to a whole one, which is then in the lowest bits
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_EVEN, _EXP_ODD = (tuple(1 / math.factorial(n) for n in range(last, 1, -2)) for last in (12, 13))
_ARTANH = tuple(2 / n for n in range(21, 1, -2))
_SINE = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(17, 1, -2))
_COSINE = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(16, -1, -2))


@helper
def exp(x: float) -> float:
    """It is 0 below -708, where the true value is less than 1e-307, and infinite above 709."""
    rounded = multiply_add(x, 1 / LOG_TWO, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = multiply_add(twos, -_LOG_TWO_REST, multiply_add(twos, -LOG_TWO, x))
    square = rest * rest
    series = multiply_add(rest, polynomial(square, _EXP_ODD), polynomial(square, _EXP_EVEN))  # two short chains
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708.0 else math.inf if x > 709.0 else (1.0 + multiply_add(square, series, rest)) * scale


@helper
def log(x: float) -> float:
    """Numbers below 1e-307 count as 0."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    rest = multiply_add(ratio * ratio * ratio, polynomial(ratio * ratio, _ARTANH), twos * _LOG_TWO_REST)
    if 1e-307 <= x < math.inf:
        return multiply_add(twos, LOG_TWO, 2.0 * ratio + rest)
    return math.nan if x < 0.0 else -math.inf if x < 1.0 else x


@helper
def sine_and_cosine(x: float) -> tuple[float, float]:
    """For angles up to a million."""
    rounded = multiply_add(x, 2 / math.pi, _ROUNDER)
    quarters = rounded - _ROUNDER
    rest = multiply_add(quarters, -_QUARTER_TURN_REST, multiply_add(quarters, -math.pi / 2, x))
    sine = multiply_add(rest * rest * rest, polynomial(rest * rest, _SINE), rest)
    cosine = polynomial(rest * rest, _COSINE)
    quadrant = np.float64(rounded).view(np.int64)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quadrant & 2 else (sine, cosine)


@kernel
def _apply(values: np.ndarray, is_log: bool) -> None:
    for index in range(len(values)):
        values[index] = log(values[index]) if is_log else exp(values[index])


def _of(values: Any, is_log: bool) -> Any:
    result = np.array(values, np.float64, order="C")
    _apply(result.reshape(-1), is_log)
    return result[()]


def exp_of(values: Any) -> Any:
    """For Python, of a number or an array, as float64. So are `log_of` and `power`."""
    return _of(values, False)


def log_of(values: Any) -> Any:
    return _of(values, True)


def power(bases: Any, exponent: float) -> Any:
    """The bases are not negative."""
    return exp_of(exponent * log_of(bases)) if exponent else np.ones_like(bases, np.float64)[()]
