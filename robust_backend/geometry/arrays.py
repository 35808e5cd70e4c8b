"""The group operations on arrays whose last axis is a pose or a tangent. They broadcast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components


def _apply(operation: Callable[..., Components], *arrays: np.ndarray) -> np.ndarray:
    components = operation(*(np.moveaxis(np.asarray(array, float), -1, 0) for array in arrays))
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


def adjoint(poses: np.ndarray) -> np.ndarray:
    """(..., dof, dof) matrices that take a twist from each pose's frame to its parent's."""
    poses = np.asarray(poses, float)
    rows = np.eye(3 if poses.shape[-1] == 3 else 6)
    return _apply(group.row_times_adjoint, rows, poses[..., None, :])


def rotation_matrices(poses: np.ndarray) -> np.ndarray:
    """(..., 2, 2) or (..., 3, 3)."""
    side = 2 if np.shape(poses)[-1] == 3 else 3
    rows = np.eye(3 * side - 3)[:side]
    return _apply(group.row_times_adjoint, rows, np.asarray(poses)[..., None, :])[..., :side]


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
    if poses.shape[-1] == 7:
        return poses
    x, y, yaw = np.moveaxis(poses, -1, 0)
    zero = np.zeros_like(x)
    return np.stack([x, y, zero, zero, zero, np.sin(yaw / 2), np.cos(yaw / 2)], axis=-1)


def to_2d(poses: np.ndarray) -> np.ndarray:
    """Spatial poses seen from above. Planar ones pass through."""
    poses = np.asarray(poses, float)
    if poses.shape[-1] == 3:
        return poses
    x, y, _, qx, qy, qz, qw = np.moveaxis(poses, -1, 0)
    yaw = np.arctan2(2 * (qw * qz + qx * qy), qw * qw + qx * qx - qy * qy - qz * qz)
    return np.stack([x, y, yaw], axis=-1)
