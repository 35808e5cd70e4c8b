"""An edge's error and its derivatives."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.solver.jit import Record, fixed, fixed_row, leaf, shared
from robust_backend.solver.tables import POINT, RELATIVE


@shared
def dot(a: Components, b: Components) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@leaf
def estimate(pose: Record) -> Components:
    return group.retract(fixed(pose.point), fixed(pose.delta))


@shared
def residual(edge: Record, source: Components, target: Components) -> Components:
    """Translation and rotation vector of Z^-1 Xi^-1 Xj, or the miss of a point or direction."""
    if edge.form == RELATIVE:
        return group.log(group.between(fixed(edge.measurement), group.between(source, target)))
    reach = 1.0 if edge.form == POINT else 0.0
    return group.point_error(target, fixed(edge.arm), fixed(edge.measurement), reach)


@shared
def chi_square(edge: Record, error: Components) -> float:
    total = 0.0
    for k in range(len(error)):
        total += dot(fixed_row(edge.whitener, k), error) ** 2
    return total


@leaf
def linearise(edge: Record, poses: np.ndarray) -> None:
    """Store the whitened error and Jacobians at the poses' linearisation points."""
    source, target = fixed(poses[edge.source].point), fixed(poses[edge.target].point)
    edge.stale = False
    if edge.form != RELATIVE:
        error = residual(edge, source, target)
        reach = 1.0 if edge.form == POINT else 0.0
        for k in range(len(error)):
            row = fixed_row(edge.whitener, k)
            edge.error[k] = dot(row, error)
            by_target = group.row_times_point_jacobian(row, target, fixed(edge.arm), reach)
            for column in range(len(error)):
                edge.jacobians[1, k, column] = by_target[column]
        return
    relative = group.between(source, target)
    mismatch = group.between(fixed(edge.measurement), relative)
    error, back = group.log(mismatch), group.inverse(relative)
    for k in range(len(error)):
        row = fixed_row(edge.whitener, k)
        edge.error[k] = dot(row, error)
        by_target = group.row_times_log_jacobian(row, mismatch, error)
        by_source = group.row_times_adjoint(by_target, back)
        for column in range(len(error)):
            edge.jacobians[0, k, column] = -by_source[column]
            edge.jacobians[1, k, column] = by_target[column]


@leaf
def linear_error(edge: Record, poses: np.ndarray, k: int) -> float:
    """Component k of the whitened error that the linear system leaves on an edge."""
    source, target = poses[edge.source], poses[edge.target]
    total = edge.error[k]
    for column in range(len(edge.error)):
        total += edge.jacobians[0, k, column] * source.delta[column]
        total += edge.jacobians[1, k, column] * target.delta[column]
    return total


@leaf
def linear_square(edge: Record, poses: np.ndarray) -> float:
    total = 0.0
    for k in range(len(edge.error)):
        total += linear_error(edge, poses, k) ** 2
    return total
