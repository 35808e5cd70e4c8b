"""Operations on poses of either dimension. Compiled code keeps only the branch that it needs."""

from __future__ import annotations

from robust_backend.geometry import se2, se3
from robust_backend.geometry.se2 import Components


def compose(a: Components, b: Components) -> Components:
    """The pose `b`, given in frame `a`, in the frame that `a` is given in."""
    if len(a) == 3:
        return se2.compose(a, b)
    return se3.compose(a, b)


def inverse(pose: Components) -> Components:
    """The parent frame as seen from the pose."""
    if len(pose) == 3:
        return se2.inverse(pose)
    return se3.inverse(pose)


def between(a: Components, b: Components) -> Components:
    """The pose `b` as seen from `a`."""
    if len(a) == 3:
        return se2.between(a, b)
    return se3.between(a, b)


def log(pose: Components) -> Components:
    """Translation, then rotation vector: the form of every residual."""
    if len(pose) == 3:
        return se2.log(pose)
    return se3.log(pose)


def exp(tangent: Components) -> Components:
    """The inverse of `log`."""
    if len(tangent) == 3:
        return se2.exp(tangent)
    return se3.exp(tangent)


def expmap(twist: Components) -> Components:
    """The group's exponential: the pose reached by holding this velocity for unit time."""
    if len(twist) == 3:
        return se2.expmap(twist)
    return se3.expmap(twist)


def logmap(pose: Components) -> Components:
    """The inverse of `expmap`. Drift, which bends along arcs, is nearly Gaussian in this form."""
    if len(pose) == 3:
        return se2.logmap(pose)
    return se3.logmap(pose)


def adjoint(pose: Components, twist: Components) -> Components:
    """A twist in the pose's frame, expressed in the parent frame."""
    if len(pose) == 3:
        return se2.adjoint(pose, twist)
    return se3.adjoint(pose, twist)


def row_times_adjoint(row: Components, pose: Components) -> Components:
    """A row vector times the matrix of `adjoint`."""
    if len(row) == 3:
        return se2.row_times_adjoint(row, pose)
    return se3.row_times_adjoint(row, pose)


def row_times_log_jacobian(row: Components, pose: Components, tangent: Components) -> Components:
    """A row vector times the derivative of `tangent = log(pose)` by a step of `retract`."""
    if len(row) == 3:
        return se2.row_times_log_jacobian(row, pose, tangent)
    return se3.row_times_log_jacobian(row, pose, tangent)


def point_error(
    pose: Components, arm: Components, target: Components, reach: Components
) -> Components:
    """Where a body's point (`reach` 1) or direction (`reach` 0) is, less `target`, as a tangent."""
    if len(pose) == 3:
        return se2.point_error(pose, arm, target, reach)
    return se3.point_error(pose, arm, target, reach)


def row_times_point_jacobian(
    row: Components, pose: Components, arm: Components, reach: Components
) -> Components:
    """A row vector times the derivative of `point_error` by a step of `retract`."""
    if len(row) == 3:
        return se2.row_times_point_jacobian(row, pose, arm, reach)
    return se3.row_times_point_jacobian(row, pose, arm, reach)


def lengths(tangent: Components) -> Components:
    """The distance and the angle in a tangent."""
    if len(tangent) == 3:
        return se2.lengths(tangent)
    return se3.lengths(tangent)


def retract(pose: Components, twist: Components) -> Components:
    """Move a pose by a twist in its own frame. A rigid motion of many poses stays exact."""
    return compose(pose, expmap(twist))
