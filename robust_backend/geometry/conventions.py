"""Every outside convention for uncertainty, converted to ours and back.

Ours is over the residual ``(translation of E, rotation vector of E)`` with
``E = Z^-1 Xi^-1 Xj``: translation first, in radians, on the axes of the measured (child) pose.

Every function takes one matrix or a stack of them. A pose is ``(..., 3)`` or ``(..., 7)``.
"""

from __future__ import annotations

from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from robust_backend.geometry.arrays import rotation_matrices

PLANAR_AXES = (0, 1, 5)
"""Where x, y and yaw stand among the six axes of a pose in space."""

_QUATERNION_PER_RADIAN = np.kron([[1, 0.5], [0.5, 0.25]], np.ones((3, 3)))
_TORO_ORDER = (0, 1, 4, 2, 5, 3)  # xx xy yy tt xt yt, as xx xy xt yy yt tt
_LEAST_PITCH_COSINE = 1e-2  # keeps information over Euler angles finite at gimbal lock
_ROUNDING = 1e-3  # how far printing with few digits can move a correlation
_SINGULAR = 1e-12  # a correlation matrix with a smaller eigenvalue has no usable inverse
_triangle = cache(np.triu_indices)


def from_upper_triangle(values: ArrayLike) -> np.ndarray:
    """Symmetric matrices from their upper triangles, listed row by row."""
    values = np.asarray(values, dtype=float)
    size = int(np.sqrt(2 * values.shape[-1]))
    rows, columns = _triangle(size)
    place = np.empty((size, size), dtype=int)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return np.take(values, place, axis=-1)


def to_upper_triangle(matrices: np.ndarray) -> np.ndarray:
    """The upper triangles of matrices, row by row."""
    rows, columns = _triangle(matrices.shape[-1])
    return matrices[..., rows, columns]


def information_from_g2o(upper: ArrayLike) -> np.ndarray:
    """From g2o's upper triangle, which in 3D weighs a quaternion's vector part."""
    information = from_upper_triangle(upper)
    if information.shape[-1] == 6:
        information *= _QUATERNION_PER_RADIAN
    return information


def information_to_g2o(information: np.ndarray) -> np.ndarray:
    """The upper triangle that g2o expects."""
    if information.shape[-1] == 6:
        information = information / _QUATERNION_PER_RADIAN
    return to_upper_triangle(information)


def information_from_toro(values: ArrayLike, measurements: ArrayLike) -> np.ndarray:
    """From TORO's ``xx xy yy tt xt yt``, or its upper triangle over ``x y z roll pitch yaw``."""
    values = np.asarray(values, dtype=float)
    if values.shape[-1] == len(_TORO_ORDER):
        values = values[..., _TORO_ORDER]
    return _information_from_coordinates(from_upper_triangle(values), measurements)


def information_from_isam(values: ArrayLike, measurements: ArrayLike) -> np.ndarray:
    """From iSAM's upper-triangular square root of the information, listed row by row."""
    root = np.triu(from_upper_triangle(values))
    return _information_from_coordinates(_transposed(root) @ root, measurements)


def poses_from_euler(values: ArrayLike) -> np.ndarray:
    """Poses from ``x y z roll pitch yaw``, whose rotation is ``Rz(yaw) Ry(pitch) Rx(roll)``."""
    values = np.asarray(values, dtype=float)
    half_angles = np.moveaxis(values[..., 3:], -1, 0) / 2
    cos_roll, cos_pitch, cos_yaw = np.cos(half_angles)
    sin_roll, sin_pitch, sin_yaw = np.sin(half_angles)
    quaternion = [
        sin_roll * cos_pitch * cos_yaw - cos_roll * sin_pitch * sin_yaw,
        cos_roll * sin_pitch * cos_yaw + sin_roll * cos_pitch * sin_yaw,
        cos_roll * cos_pitch * sin_yaw - sin_roll * sin_pitch * cos_yaw,
        cos_roll * cos_pitch * cos_yaw + sin_roll * sin_pitch * sin_yaw,
    ]
    return np.concatenate([values[..., :3], np.stack(quaternion, axis=-1)], axis=-1)


def to_body_axes(matrices: ArrayLike, poses: ArrayLike) -> np.ndarray:
    """Covariance or information on the parent frame's fixed axes, turned onto the pose's own."""
    axes = _body_axes(poses)
    return _transposed(axes) @ np.asarray(matrices, dtype=float) @ axes


def to_parent_axes(matrices: ArrayLike, poses: ArrayLike) -> np.ndarray:
    """Covariance or information on the pose's own axes, turned onto its parent frame's."""
    axes = _body_axes(poses)
    return axes @ np.asarray(matrices, dtype=float) @ _transposed(axes)


def covariance_from_ros(covariance: ArrayLike, poses: ArrayLike) -> np.ndarray:
    """From a message's 36 numbers (or 6x6). A planar pose keeps x, y and yaw, as 3x3."""
    poses = np.asarray(poses, dtype=float)
    matrices = np.asarray(covariance, dtype=float).reshape(*poses.shape[:-1], 6, 6)
    return to_body_axes(planar_block(matrices) if poses.shape[-1] == 3 else matrices, poses)


def covariance_to_ros(covariance: ArrayLike, poses: ArrayLike) -> np.ndarray:
    """The 6x6 covariance of a message. A planar pose has zeros for z, roll and pitch."""
    matrices = to_parent_axes(covariance, poses)
    return matrices if matrices.shape[-1] == 6 else spatial_block(matrices)


def planar_block(matrices: np.ndarray) -> np.ndarray:
    """The rows and columns of x, y and yaw in 6x6 matrices."""
    return matrices[..., PLANAR_AXES, :][..., PLANAR_AXES]


def spatial_block(matrices: np.ndarray) -> np.ndarray:
    """6x6 matrices from 3x3 ones over x, y and yaw, with zeros on the other axes."""
    spatial = np.zeros((*matrices.shape[:-2], 6, 6))
    rows, columns = np.ix_(PLANAR_AXES, PLANAR_AXES)
    spatial[..., rows, columns] = matrices
    return spatial


def swap_rotation_first(matrices: ArrayLike) -> np.ndarray:
    """Between GTSAM's rotation-first order of a 6x6 matrix and ours, in either direction."""
    return np.roll(np.asarray(matrices, dtype=float), 3, axis=(-2, -1))


class Condition(IntEnum):
    """What `repair` found."""

    SOUND = 0
    REPAIRED = 1
    UNUSABLE = 2


def repair(matrices: ArrayLike, *, allow_singular: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Make covariance or information matrices symmetric and positive definite.

    The diagonal is kept, because it is what front-ends get right. Correlations beyond +-1 are
    dropped, and the others shrink until the matrix is as far inside the positive cone as it was
    outside. A matrix is unusable, and returned as it came, if it is not finite or its diagonal is
    not positive. With `allow_singular`, as for priors, semi-definite matrices are sound.

    Returns the matrices and a `Condition` for each (a 0-d array for a single matrix).
    """
    given = np.asarray(matrices, dtype=float)
    stack = given.reshape(-1, *given.shape[-2:])
    conditions = np.zeros(len(stack), dtype=np.uint8)
    if not _all_sound(stack):
        stack = stack.copy()
        diagonal = np.einsum("kii->ki", stack)
        positive = (diagonal >= 0) if allow_singular else (diagonal > 0)
        usable = np.isfinite(stack).all(axis=(1, 2)) & positive.all(axis=1) & diagonal.any(axis=1)
        conditions[~usable] = Condition.UNUSABLE
        stack[usable], conditions[usable] = _repair_usable(stack[usable], allow_singular)
    return stack.reshape(given.shape), conditions.reshape(given.shape[:-2])


def _all_sound(stack: np.ndarray) -> bool:
    """The quick test that nearly all input passes."""
    if not (np.isfinite(stack).all() and np.array_equal(stack, _transposed(stack))):
        return False
    try:
        pivots = np.einsum("kii->ki", np.linalg.cholesky(stack))
    except np.linalg.LinAlgError:
        return False
    return bool((pivots > np.sqrt(_ROUNDING**3 * np.einsum("kii->ki", stack))).all())


def _repair_usable(stack: np.ndarray, allow_singular: bool) -> tuple[np.ndarray, np.ndarray]:
    """Repair finite matrices that have no negative diagonal entry; say which ones changed."""
    identity = np.eye(stack.shape[-1], dtype=bool)
    symmetric = stack / 2 + _transposed(stack) / 2
    root = np.sqrt(np.einsum("kii->ki", stack))
    scale = root[:, :, None] * root[:, None, :]
    lopsided = (np.abs(stack - symmetric) > _ROUNDING**2 * scale).any(axis=(1, 2))

    impossible = np.abs(symmetric) / (1 + _ROUNDING) > scale
    symmetric[impossible] = 0.0
    correlation = np.where(identity, 1.0, symmetric / np.where(scale > 0, scale, 1.0))
    least = np.linalg.eigvalsh(correlation)[:, 0]
    indefinite = least < (-_SINGULAR if allow_singular else _SINGULAR)
    margin = np.clip(-least[indefinite], 0.0 if allow_singular else _ROUNDING, 1.0)
    shrink = (1 - margin) / (1 - least[indefinite])
    symmetric[indefinite] *= np.where(identity, 1.0, shrink[:, None, None])
    return symmetric, lopsided | impossible.any(axis=(1, 2)) | indefinite


def _information_from_coordinates(information: np.ndarray, measurements: ArrayLike) -> np.ndarray:
    """From information over the plain difference of position and Euler angles to ours."""
    jacobian = _body_axes(measurements)
    if jacobian.shape[-1] == 6:
        jacobian[..., 3:, 3:] = _euler_rates(jacobian[..., :3, :3])
    converted = _transposed(jacobian) @ information @ jacobian
    return converted / 2 + _transposed(converted) / 2


def _euler_rates(rotations: np.ndarray) -> np.ndarray:
    """How roll, pitch and yaw change with a small turn about each of the body's axes."""
    roll = np.arctan2(rotations[..., 2, 1], rotations[..., 2, 2])
    sin_pitch = -rotations[..., 2, 0]
    cos_pitch = np.sqrt(np.maximum(1 - sin_pitch**2, _LEAST_PITCH_COSINE**2))
    rates = np.zeros_like(rotations)
    rates[..., 2, 1], rates[..., 2, 2] = np.sin(roll) / cos_pitch, np.cos(roll) / cos_pitch
    rates[..., 1, 1], rates[..., 1, 2] = np.cos(roll), -np.sin(roll)
    rates[..., 0, :] = rates[..., 2, :] * sin_pitch[..., None]
    rates[..., 0, 0] = 1.0
    return rates


def _body_axes(poses: ArrayLike) -> np.ndarray:
    """The block-diagonal rotation that takes a small motion from body to parent axes."""
    poses = np.asarray(poses, dtype=float)
    if poses.shape[-1] == 3:
        axes = np.zeros((*poses.shape[:-1], 3, 3))
        axes[..., :2, :2] = rotation_matrices(poses)
        axes[..., 2, 2] = 1.0
    else:
        axes = np.zeros((*poses.shape[:-1], 6, 6))
        axes[..., :3, :3] = axes[..., 3:, 3:] = rotation_matrices(poses)
    return axes


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return np.swapaxes(matrices, -1, -2)
