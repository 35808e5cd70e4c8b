"""One pose at a time, as a tuple of floats, which is far quicker than an array of one.

A pose here is always `(x, y, z, qx, qy, qz, qw)`. In two dimensions it is flattened.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robust_backend.geometry import se2, se3
from robust_backend.geometry.group import between, compose, exp, log

Pose = tuple[float, ...]

IDENTITY: Pose = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
FARTHEST = 1e9  # metres: well beyond UTM and Earth-centred coordinates
_LEVEL = 1e-4


def normalised(values: Sequence[float]) -> Pose | None:
    """The pose with a unit quaternion, or None if it is null, not finite or absurdly far."""
    x, y, z, qx, qy, qz, qw = values
    norm = math.hypot(qx, qy, qz, qw)
    if not (1e-6 < norm < 1e6 and math.hypot(x, y, z) < FARTHEST):
        return None
    return (x, y, z, qx / norm, qy / norm, qz / norm, qw / norm)


def to_plane(pose: Sequence[float]) -> Pose:
    """`(x, y, yaw)` of a pose in space."""
    return tuple(map(float, se3.to_plane(pose)))


def to_space(pose: Sequence[float] | np.ndarray) -> Pose:
    """Seven numbers, from three or seven."""
    return tuple(map(float, pose if len(pose) == 7 else se2.to_space(pose)))


def flattened(pose: Pose, dimension: int) -> Pose:
    """In two dimensions, the pose without its height, roll and pitch."""
    return pose if dimension == 3 else to_space(to_plane(pose))


def is_level(pose: Pose) -> bool:
    """Whether a motion stays in the plane."""
    return abs(pose[2]) < _LEVEL and math.hypot(pose[3], pose[4]) < _LEVEL


def distance(first: Pose, second: Pose) -> float:
    """Metres between two poses."""
    return math.hypot(first[0] - second[0], first[1] - second[1], first[2] - second[2])


def angle(first: Pose, second: Pose) -> float:
    """Radians between two poses."""
    dot = first[3] * second[3] + first[4] * second[4] + first[5] * second[5] + first[6] * second[6]
    return 2 * math.acos(min(1.0, abs(dot)))


def interpolate(first: Pose, second: Pose, share: float) -> Pose:
    """The pose part of the way along a straight line and an even turn."""
    turn = log(between(first, second))[3:]
    turned = compose(first, exp((0.0, 0.0, 0.0, *(share * value for value in turn))))
    position = (start + share * (end - start) for start, end in zip(first[:3], second[:3]))
    return (*position, *turned[3:])
