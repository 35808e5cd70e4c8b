"""Partial Cholesky of one front, three rows at a time. `tables.CLIQUE` gives the layout."""

from __future__ import annotations

from typing import Any

import numpy as np

from robust_backend.solver.jit import Record, at, dgemm, dsyrk, leaf

PANEL = 24  # rows eliminated by plain loops before BLAS updates the rest
BLAS_WORK = 5000  # multiplications from which the call pays off


@leaf
def read_block(values: np.ndarray, start: int, row_step: int, column_step: int) -> Any:
    """A 3x3 block as nine numbers, by rows."""
    second, third = start + row_step, start + 2 * row_step
    return (
        values[at(start)],
        values[at(start + column_step)],
        values[at(start + 2 * column_step)],
        values[at(second)],
        values[at(second + column_step)],
        values[at(second + 2 * column_step)],
        values[at(third)],
        values[at(third + column_step)],
        values[at(third + 2 * column_step)],
    )


@leaf
def subtract_product(
    out: np.ndarray, target: int, block: Any, rows: np.ndarray, source: int, stride: int, count: int
) -> None:
    """Three rows of `out` lose the 3x3 `block` times three rows of `rows`, over `count` columns."""
    for column in range(count):
        first = rows[at(source + column)]
        second = rows[at(source + stride + column)]
        third = rows[at(source + 2 * stride + column)]
        for k in range(3):
            change = block[3 * k] * first + block[3 * k + 1] * second + block[3 * k + 2] * third
            out[at(target + k * stride + column)] -= change


@leaf
def _inverse_root(pivot: float) -> float:
    """Where rounding has eaten a pivot, that one coordinate is held still."""
    return 1.0 / np.sqrt(pivot) if pivot > 0 else 0.0


@leaf
def _factor_rows(fronts: np.ndarray, corner: int, stride: int, count: int) -> None:
    """Turn three rows, `count` long from their diagonal, into rows of the factor."""
    block = read_block(fronts, corner, stride, 1)
    inverse_0 = _inverse_root(block[0])
    factor_01, factor_02 = block[1] * inverse_0, block[2] * inverse_0
    inverse_1 = _inverse_root(block[4] - factor_01 * factor_01)
    factor_12 = (block[5] - factor_01 * factor_02) * inverse_1
    inverse_2 = _inverse_root(block[8] - factor_02 * factor_02 - factor_12 * factor_12)
    middle, bottom = corner + stride, corner + 2 * stride
    for column in range(3, count):
        first = fronts[at(corner + column)] * inverse_0
        second = (fronts[at(middle + column)] - factor_01 * first) * inverse_1
        third = (fronts[at(bottom + column)] - factor_02 * first - factor_12 * second) * inverse_2
        fronts[at(corner + column)] = first
        fronts[at(middle + column)] = second
        fronts[at(bottom + column)] = third
    fronts[at(corner)] = inverse_0
    fronts[at(corner + 1)] = factor_01
    fronts[at(corner + 2)] = factor_02
    fronts[at(middle + 1)] = inverse_1
    fronts[at(middle + 2)] = factor_12
    fronts[at(bottom + 2)] = inverse_2


@leaf
def _blas_update(
    fronts: np.ndarray, front: int, side: int, begin: int, end: int, workspace: Record
) -> None:
    """Subtract rows begin..end from all that follow. To Fortran our upper triangle is the lower."""
    workspace.blas_sizes[0] = side - end
    workspace.blas_sizes[1] = end - begin
    workspace.blas_sizes[2] = side
    letters, sizes = workspace.blas_letters.ctypes.data, workspace.blas_sizes.ctypes.data
    factors, stride = workspace.blas_factors.ctypes.data, sizes + at(8)
    panel = fronts.ctypes.data + at(8 * (front + begin * side + end))
    rest = fronts.ctypes.data + at(8 * (front + end * side + end))
    dsyrk(
        letters,
        letters + at(1),
        sizes,
        sizes + at(4),
        factors,
        panel,
        stride,
        factors + at(8),
        rest,
        stride,
    )


@leaf
def multiply_panel(
    factor: np.ndarray, square: np.ndarray, side: int, begin: int, end: int, workspace: Record
) -> None:
    """Past column `end`, set rows begin..end of `square` to minus those of `factor` times the rest
    of `square`. The right-hand side is left out."""
    workspace.blas_sizes[0] = side - 1 - end
    workspace.blas_sizes[1] = end - begin
    workspace.blas_sizes[2] = side
    plain, sizes = workspace.blas_letters.ctypes.data + at(1), workspace.blas_sizes.ctypes.data
    factors, stride = workspace.blas_factors.ctypes.data, sizes + at(8)
    panel, rest = at(8 * (begin * side + end)), at(8 * (end * side + end))
    dgemm(
        plain,
        plain,
        sizes,
        sizes + at(4),
        sizes,
        factors,
        square.ctypes.data + rest,
        stride,
        factor.ctypes.data + panel,
        stride,
        factors + at(16),
        square.ctypes.data + panel,
        stride,
    )


@leaf
def eliminate(fronts: np.ndarray, front: int, side: int, pivots: int, workspace: Record) -> None:
    """Factor the first `pivots` rows, and leave their Schur complement in the rest."""
    for begin in range(0, pivots, PANEL):
        end = min(begin + PANEL, pivots)
        by_blas = (end - begin) * (side - end) ** 2 > BLAS_WORK
        for row in range(begin, end, 3):
            _factor_rows(fronts, front + row * side + row, side, side - row)
            for below in range(row + 3, end if by_blas else side - 1, 3):
                source = front + row * side + below
                block = read_block(fronts, source, 1, side)
                target = front + below * side + below
                subtract_product(fronts, target, block, fronts, source, side, side - below)
        if by_blas:
            _blas_update(fronts, front, side, begin, end, workspace)
