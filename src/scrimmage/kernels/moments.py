"""Column statistics in one pass, without a float64 copy of the matrix."""

import numpy as np

from scrimmage.kernels.jit import kernel


@kernel
def column_moments(matrix: np.ndarray) -> np.ndarray:
    """The mean and the variance of each column, as [2, columns]."""
    rows, columns = matrix.shape
    result = np.zeros((2, columns))
    sums = result[0]
    squares = result[1]
    for row in range(rows):
        for column in range(columns):
            # Measured from the first row, so that a large offset does not swamp a small spread.
            distance = np.float64(matrix[row, column]) - np.float64(matrix[0, column])
            sums[column] += distance
            squares[column] += distance * distance
    for column in range(columns):
        mean = sums[column] / rows
        squares[column] = max(squares[column] / rows - mean * mean, 0.0)
        sums[column] = mean + np.float64(matrix[0, column])
    return result
