"""Cholesky on one small matrix, for compiled code."""

from __future__ import annotations

import numpy as np

from robust_backend.solver.jit import leaf


@leaf
def factorise(matrix: np.ndarray) -> float:
    """Replace the lower triangle by its factor, and return the log determinant.

    The matrix is the identity plus a covariance, so a pivot below 1 is a rounding error.
    """
    determinant = 1.0
    for row in range(len(matrix)):
        for column in range(row + 1):
            value = matrix[row, column]
            for k in range(column):
                value -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column] = value / matrix[column, column]
            else:
                matrix[row, row] = np.sqrt(max(value, 1.0))
                determinant *= matrix[row, row]
    return 2 * np.log(determinant)


@leaf
def whiten(factor: np.ndarray, vector: np.ndarray) -> float:
    """Solve with the factor alone, in place, and return the squared length of the solution."""
    square = 0.0
    for row in range(len(vector)):
        for k in range(row):
            vector[row] -= factor[row, k] * vector[k]
        vector[row] /= factor[row, row]
        square += vector[row] ** 2
    return square


@leaf
def solve_transposed(factor: np.ndarray, vector: np.ndarray) -> float:
    """After `whiten`, finish solving with the matrix. Returns the solution's squared length."""
    square = 0.0
    for row in range(len(vector) - 1, -1, -1):
        for k in range(row + 1, len(vector)):
            vector[row] -= factor[k, row] * vector[k]
        vector[row] /= factor[row, row]
        square += vector[row] ** 2
    return square
