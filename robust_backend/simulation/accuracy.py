"""How far a trajectory is from a reference, once rigidly aligned with it.

Poses are (n, 3) or (n, 7). Rows of the reference that hold NaN have no truth and are left out.
"""

from __future__ import annotations

import numpy as np


def positions(poses: np.ndarray) -> np.ndarray:
    """The (n, 2) or (n, 3) positions of poses."""
    return poses[:, :2] if poses.shape[1] == 3 else poses[:, :3]


def align(points: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and translation that bring `points @ rotation.T + translation` closest."""
    centre, reference_centre = points.mean(axis=0), reference.mean(axis=0)
    left, _, right = np.linalg.svd((reference - reference_centre).T @ (points - centre))
    if np.linalg.det(left @ right) < 0:  # the best fit is a mirror image
        left[:, -1] *= -1
    rotation = left @ right
    return rotation, reference_centre - rotation @ centre


def position_errors(poses: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The distance of each aligned pose from its reference, in metres."""
    known = ~np.isnan(reference).any(axis=1)
    points, targets = positions(poses[known]), positions(reference[known])
    rotation, translation = align(points, targets)
    return np.linalg.norm(points @ rotation.T + translation - targets, axis=1)


def absolute_error(poses: np.ndarray, reference: np.ndarray) -> float:
    """The absolute trajectory error (RMS, metres). Infinite for poses that are not finite."""
    if not np.isfinite(poses).all():
        return np.inf
    return float(np.sqrt(np.mean(position_errors(poses, reference) ** 2)))


def extent(poses: np.ndarray) -> float:
    """The diagonal of the box around a trajectory, in metres."""
    points = positions(poses)
    return float(np.linalg.norm(np.nanmax(points, axis=0) - np.nanmin(points, axis=0)))
