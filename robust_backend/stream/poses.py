"""Poses and times as the stream holds them.

A pose is always `(x, y, z, qx, qy, qz, qw)`. In two dimensions it is flattened, and only the
solving half sees `(x, y, yaw)`. A stamp is a whole number of nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_backend.geometry import between, compose, exp, group, log

Pose = tuple[float, ...]

IDENTITY: Pose = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
SECOND = 1_000_000_000
FARTHEST = 1e9  # metres: well beyond UTM and Earth-centred coordinates
_LEVEL = 1e-4


def read_stamp(time: Any) -> int:
    """From a `builtin_interfaces/Time`."""
    return int(time.sec) * SECOND + int(time.nanosec)


def format_stamp(stamp: int) -> str:
    """Seconds with all nine decimals."""
    seconds, nanoseconds = divmod(abs(stamp), SECOND)
    return f"{'-' if stamp < 0 else ''}{seconds}.{nanoseconds:09d}"


def read_pose(pose: Any) -> Pose:
    """The seven numbers of a `geometry_msgs/Pose`, unchecked."""
    point, turn = pose.position, pose.orientation
    return (point.x, point.y, point.z, turn.x, turn.y, turn.z, turn.w)


def read_transform(transform: Any) -> Pose:
    """The seven numbers of a `geometry_msgs/Transform`, unchecked."""
    point, turn = transform.translation, transform.rotation
    return (point.x, point.y, point.z, turn.x, turn.y, turn.z, turn.w)


def normalised(values: Sequence[float]) -> Pose | None:
    """The pose with a unit quaternion, or None if it is null, not finite or absurdly far."""
    x, y, z, qx, qy, qz, qw = values
    norm = math.hypot(qx, qy, qz, qw)
    if not (1e-6 < norm < 1e6 and math.hypot(x, y, z) < FARTHEST):
        return None
    return (x, y, z, qx / norm, qy / norm, qz / norm, qw / norm)


def to_plane(pose: Sequence[float]) -> Pose:
    """`(x, y, yaw)` of a pose in space."""
    x, y, _, qx, qy, qz, qw = pose
    return (x, y, math.atan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz)))


def to_space(pose: Sequence[float] | np.ndarray) -> Pose:
    """Seven numbers, from three or seven."""
    if len(pose) == 7:
        return tuple(map(float, pose))
    x, y, yaw = map(float, pose)
    return (x, y, 0.0, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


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


def adjoint(pose: Pose) -> np.ndarray:
    """The 6x6 matrix that takes a small motion of a pose to the same motion of its parent."""
    return np.array(group.adjoint(pose, np.eye(6)))


def carried(covariance: np.ndarray, pose: Pose) -> np.ndarray:
    """The covariance of a pose, as that of the parent to which it is rigidly fixed."""
    matrix = adjoint(pose)
    return matrix @ covariance @ matrix.T


def carried_information(information: np.ndarray, pose: Pose) -> np.ndarray:
    """From some axes to those of a pose that is seen from them."""
    transform = adjoint(pose)
    return transform.T @ information @ transform
