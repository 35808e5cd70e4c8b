"""The times and poses in messages. A stamp is a whole number of nanoseconds."""

from __future__ import annotations

from typing import Any

from robust_backend.geometry.poses import Pose

SECOND = 1_000_000_000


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
