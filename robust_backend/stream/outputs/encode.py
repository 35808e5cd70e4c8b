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
    writer = Writer().header(stamp, frames[0]).string(frames[1])
    return writer.doubles(pose).doubles(covariance).doubles(motion).done()


def transform(corrected: Corrected, map_frame: str, stamp: int) -> bytes:
    """Map to odom, as a `tf2_msgs/TFMessage`."""
    pose: Pose = corrected.map_from_odom or IDENTITY
    writer = Writer().pack("I", 1).header(stamp, map_frame).string(corrected.odom_frame)
    return writer.doubles(pose).done()


def statuses(
    items: Sequence[Diagnostic], stamp: int, hardware_id: str = "", prefix: str = ""
) -> bytes:
    """A `diagnostic_msgs/DiagnosticArray`, with `prefix` before each name."""
    writer = Writer().header(stamp, "").pack("I", len(items))
    for status in items:
        writer.pack("B", status.level).string(prefix + status.name).string(status.message)
        writer.string(hardware_id).pack("I", len(status.values))
        for key, value in status.values.items():
            writer.string(key).string(value)
    return writer.done()
