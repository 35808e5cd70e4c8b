"""Every output as CDR bytes, for a publisher or a bag."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_backend.geometry.poses import IDENTITY, Pose
from robust_backend.stream.fields import SECOND
from robust_backend.stream.outputs.cdr import Writer
from robust_backend.stream.outputs.correction import Corrected
from robust_backend.stream.outputs.markers import markers
from robust_backend.stream.outputs.messages import (
    doubles,
    header,
    make,
    quaternion,
    serialised,
    text,
    vector,
)
from robust_backend.stream.outputs.tables import (
    cloud,
    edge_table,
    keyframe_table,
    spatial_poses,
    split_ids,
)
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.status import Diagnostic

__all__ = ["edges", "keyframes", "markers", "odometry", "path", "statuses", "transform"]


def path(solution: Solution, stamp: int, robot: int = 0) -> bytes:
    """A `nav_msgs/Path` of one robot's keyframes."""
    poses, stamps, frame = spatial_poses(solution), solution.stamps, solution.map_frame
    if solution.result is not None and solution.settings.robot_count > 1:
        own = split_ids(solution.result.ids)[0] == robot
        poses, stamps = poses[own], stamps[own]
    writer = Writer().header(stamp, frame).pack("I", len(poses))
    if len(poses):
        # The first pose ends on a multiple of eight, so all the others are laid out alike.
        writer.header(int(stamps[0]), frame).doubles(poses[0])
        template = Writer().header(0, frame).doubles(IDENTITY).done()[4:]
        rows = np.tile(np.frombuffer(template, np.uint8), (len(poses) - 1, 1))
        times = rows.view("<u4")
        times[:, 0], times[:, 1] = np.divmod(stamps[1:], SECOND)
        rows.view("<f8")[:, -7:] = poses[1:]
        writer.array(rows)
    return writer.done()


def keyframes(solution: Solution, stamp: int) -> bytes:
    """The keyframe table."""
    return cloud(keyframe_table(solution), stamp, solution.map_frame)


def edges(solution: Solution, stamp: int) -> bytes:
    """The edge table."""
    return cloud(edge_table(solution), stamp, solution.map_frame)


def odometry(corrected: Corrected, map_frame: str, twist: Any = None) -> bytes:
    """The corrected pose. The input's twist is in the body frame, so it passes through."""
    frames = (map_frame, corrected.body_frame)
    return odometry_message(corrected.stamp, frames, corrected.pose, corrected.covariance, twist)


def odometry_message(
    stamp: int,
    frames: tuple[str, str],
    pose: Sequence[float] | np.ndarray,
    covariance: np.ndarray,
    twist: Any = None,
) -> bytes:
    """Any `nav_msgs/Odometry`, a constraint included."""
    motion = np.zeros(6 + 36)
    if twist is not None:
        linear, angular = twist.twist.linear, twist.twist.angular
        motion[:6] = linear.x, linear.y, linear.z, angular.x, angular.y, angular.z
        motion[6:] = twist.covariance
        motion[~np.isfinite(motion)] = 0.0
    point = make("geometry_msgs/Point", *pose[:3])
    place = make("geometry_msgs/Pose", point, quaternion(pose[3:]))
    velocity = make("geometry_msgs/Twist", vector(motion[:3]), vector(motion[3:6]))
    return serialised(
        "nav_msgs/Odometry",
        header(stamp, frames[0]),
        text(frames[1]),
        make("geometry_msgs/PoseWithCovariance", place, doubles(covariance)),
        make("geometry_msgs/TwistWithCovariance", velocity, motion[6:]),
    )


def transform(corrected: Corrected, map_frame: str, stamp: int) -> bytes:
    """Map to odom, as a `tf2_msgs/TFMessage`."""
    pose: Pose = corrected.map_from_odom or IDENTITY
    motion = make("geometry_msgs/Transform", vector(pose[:3]), quaternion(pose[3:]))
    frames = header(stamp, map_frame), text(corrected.odom_frame)
    link = make("geometry_msgs/TransformStamped", *frames, motion)
    return serialised("tf2_msgs/TFMessage", [link])


def statuses(
    items: Sequence[Diagnostic], stamp: int, hardware_id: str = "", prefix: str = ""
) -> bytes:
    """A `diagnostic_msgs/DiagnosticArray`, with `prefix` before each name."""
    entries = []
    for status in items:
        words = map(text, (prefix + status.name, status.message, hardware_id))
        pairs = status.values.items()
        values = [make("diagnostic_msgs/KeyValue", text(key), text(value)) for key, value in pairs]
        entries.append(make("diagnostic_msgs/DiagnosticStatus", status.level, *words, values))
    return serialised("diagnostic_msgs/DiagnosticArray", header(stamp, ""), entries)
