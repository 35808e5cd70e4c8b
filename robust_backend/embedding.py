"""How the caller's poses map onto the solver's: as they are, or from space into the plane."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays

PLANE = np.array([0, 1, 5])  # x, y and yaw among the six
FLAT = 1e-12  # the variance reported for height, roll and pitch in the plane


def flatten_poses(poses: np.ndarray) -> np.ndarray:
    """Spatial poses seen from above. One that is unusable stays so."""
    usable = np.isfinite(poses).all(-1) & (np.abs(poses[..., 3:]).max(-1) > 1e-3)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(usable[..., None], arrays.to_2d(poses), np.nan)


def flatten_information(information: np.ndarray) -> np.ndarray:
    """The information on x, y and yaw, given that the rest is zero."""
    return information[..., PLANE[:, None], PLANE]


def lift_matrices(matrices: np.ndarray, rest: float) -> np.ndarray:
    """Planar covariances or information in space, for one pose or jointly for several."""
    poses = matrices.shape[-1] // 3
    index = (6 * np.arange(poses)[:, None] + PLANE).ravel()
    lifted = np.zeros((*matrices.shape[:-2], 6 * poses, 6 * poses)) + rest * np.eye(6 * poses)
    lifted[..., index[:, None], index] = matrices
    return lifted
