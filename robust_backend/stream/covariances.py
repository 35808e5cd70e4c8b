"""Covariances as robots really send them, made usable."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robust_backend.geometry.conventions import (
    PLANAR_AXES,
    Condition,
    covariance_from_ros,
    repair,
    to_upper_triangle,
)
from robust_backend.geometry.poses import Pose
from robust_backend.stream.tally import Tally

HUGE_VARIANCE = 9999.0
"""From here up, a variance is a driver's way to say that it does not measure that axis."""
OUT_OF_PLANE = [2, 3, 4]

_LEAST_VARIANCE = 1e-18
_UNMEASURED = np.array([100.0, 100.0, 100.0, 0.25, 0.25, 0.25])
_FREE = 1e8
_IN_PLANE = list(PLANAR_AXES)


def measured_axes(matrix: np.ndarray) -> np.ndarray:
    """Which axes have a variance that is neither zero, negative, huge nor NaN."""
    variances = matrix.diagonal()
    return (variances > _LEAST_VARIANCE) & (variances < HUGE_VARIANCE)


def relative_covariance(
    values: Sequence[float] | np.ndarray,
    measurement: Pose,
    *,
    planar: bool,
    dimension: int,
    role: str,
    tally: Tally,
    closure: bool = False,
) -> np.ndarray | None:
    """A constraint's covariance on its child's axes, or None if it states none.

    Height, roll and pitch that are not measured are as certain as the other axes if the motion
    is `planar`, and otherwise almost free. No chain depends on a `closure`, so its are quite free.
    """
    matrix = np.array(values, dtype=float).reshape(6, 6)
    measured = measured_axes(matrix)
    stated = (measured | (matrix.diagonal() >= HUGE_VARIANCE))[_IN_PLANE]
    if not (stated.all() and measured[_IN_PLANE].any()):
        if matrix.any():
            tally.count(f"{role} repaired: unusable covariance, so the noise is estimated")
        else:
            tally.count(f"{role} repaired: zero covariance, so the noise is estimated", "", "info")
        return None
    if dimension == 2:
        measured[OUT_OF_PLANE] = False
    if not measured[_IN_PLANE if dimension == 2 else slice(None)].all():
        tally.count(f"{role} repaired: axes that are not measured", level="info")
    variances = np.where(measured, matrix.diagonal(), _FREE if closure else _UNMEASURED)
    if planar:
        alike = [variances[:2].min(), variances[5], variances[5]]
        variances[OUT_OF_PLANE] = np.where(measured[OUT_OF_PLANE], variances[OUT_OF_PLANE], alike)
    usable = np.diag(variances)
    block = np.ix_(measured, measured)
    usable[block] = _positive(matrix[block], role, tally)
    return covariance_from_ros(usable, measurement)


def partial_information(
    matrix: np.ndarray, measured: np.ndarray, role: str, tally: Tally
) -> np.ndarray:
    """The inverse of a reference's covariance on its measured axes, and zero on the others."""
    information = np.zeros_like(matrix)
    block = np.ix_(measured, measured)
    information[block] = np.linalg.inv(_positive(matrix[block], role, tally))
    return information


def packed(information: np.ndarray) -> list[float]:
    """An information matrix as a record holds it."""
    return list(to_upper_triangle(information / 2 + information.T / 2).tolist())


def packed_inverse(covariance: np.ndarray) -> list[float]:
    """The information of a covariance as a record holds it."""
    scale = np.outer(*2 * [covariance.diagonal() ** -0.5])
    # Turning very unequal variances can round the smallest away: the ridge stands in for it.
    return packed(np.linalg.inv(covariance * scale + 1e-12 * np.eye(6)) * scale)


def _positive(matrix: np.ndarray, role: str, tally: Tally) -> np.ndarray:
    """Repair a matrix whose diagonal is sound."""
    finite = np.abs(matrix) < HUGE_VARIANCE
    repaired, condition = repair(np.where(finite, matrix, 0.0))
    if condition != Condition.SOUND or not finite.all():
        tally.count(f"{role} repaired: covariance asymmetric, indefinite or partly not finite")
    return repaired
