"""The group operations on arrays whose last axis is a pose or a tangent. They broadcast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from robust_backend.geometry import group, se2, se3
from robust_backend.geometry.se2 import Components


def _apply(operation: Callable[..., Components], *arrays: np.ndarray) -> np.ndarray:
    operands = [np.asarray(array, float) for array in arrays]
    if all(each.ndim == 1 for each in operands):
        return np.array(operation(*map(tuple, operands)))
    components = operation(*(each.transpose(-1, *range(each.ndim - 1)) for each in operands))
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def identity(dimension: int) -> np.ndarray:
    return np.zeros(3) if dimension == 2 else np.array([0.0, 0, 0, 0, 0, 0, 1])


def compose(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _apply(group.compose, a, b)


def inverse(poses: np.ndarray) -> np.ndarray:
    return _apply(group.inverse, poses)


def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _apply(group.between, a, b)


def log(poses: np.ndarray) -> np.ndarray:
    return _apply(group.log, poses)


def exp(tangents: np.ndarray) -> np.ndarray:
    return _apply(group.exp, tangents)


def retract(poses: np.ndarray, twists: np.ndarray) -> np.ndarray:
    return _apply(group.retract, poses, twists)


def adjoint(poses: ArrayLike) -> np.ndarray:
    """(..., dof, dof) matrices that take a twist from each pose's frame to its parent's."""
    poses = np.asarray(poses, float)
    axes = np.eye(3 if poses.shape[-1] == 3 else 6)
    if poses.ndim == 1:
        return np.array(group.adjoint(poses.tolist(), axes))
    return _apply(group.row_times_adjoint, axes, poses[..., None, :])


def carried(covariances: np.ndarray, poses: ArrayLike) -> np.ndarray:
    """From the axes of these poses to those of the parent, to which they are rigidly fixed."""
    adjoints = adjoint(poses)
    return adjoints @ covariances @ adjoints.swapaxes(-1, -2)


def carried_information(information: np.ndarray, poses: ArrayLike) -> np.ndarray:
    """From some axes to those of the poses that are seen from them."""
    adjoints = adjoint(poses)
    return adjoints.swapaxes(-1, -2) @ information @ adjoints


def rotation_matrices(poses: np.ndarray) -> np.ndarray:
    """(..., 2, 2) or (..., 3, 3)."""
    poses = np.asarray(poses, float)
    side, unrotate = (2, se2.unrotate) if poses.shape[-1] == 3 else (3, se3.unrotate)
    if poses.ndim == 1:
        return np.array([unrotate(poses.tolist(), axis) for axis in np.eye(side).tolist()])
    return _apply(unrotate, poses[..., None, :], np.eye(side))


def accumulate(steps: np.ndarray) -> np.ndarray:
    """Dead reckoning: row k is steps[0] * ... * steps[k]."""
    poses, stride = np.array(steps, float), 1
    while stride < len(poses):
        poses[stride:] = compose(poses[:-stride], poses[stride:])
        stride *= 2
    return poses


def to_3d(poses: np.ndarray) -> np.ndarray:
    """Planar poses in space. Spatial ones pass through."""
    poses = np.asarray(poses, float)
    return poses if poses.shape[-1] == 7 else _apply(se2.to_space, poses)


def to_2d(poses: np.ndarray) -> np.ndarray:
    """Spatial poses seen from above. Planar ones pass through."""
    poses = np.asarray(poses, float)
    return poses if poses.shape[-1] == 3 else _apply(se3.to_plane, poses)
