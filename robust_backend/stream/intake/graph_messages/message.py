"""What the graph messages of all front-ends have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from robust_backend.geometry.conventions import (
    to_parent_axes,
)
from robust_backend.geometry.poses import Pose, normalised
from robust_backend.stream.fields import read_stamp
from robust_backend.stream.names import LOCAL_MASK, ROBOT_SHIFT, Name
from robust_backend.stream.settings import StreamConfig


class Link(NamedTuple):
    """An edge of a graph message. Most are known already, so `measure` reads the numbers lazily.

    `role` is None for what is not an edge between two poses of known robots, and `merged` for
    odometry that replaces several earlier edges.
    """

    role: str | None
    parent: Name
    child: Name
    source: Any


class NodeLocation(NamedTuple):
    """The robot's present node, at `offset` from a keyframe. `linked` if an edge says so."""

    node: Name
    keyframe: Name
    offset: Pose
    linked: bool


class GraphMessage:
    """One message. `robot` is the one whose topic the message came on."""

    def __init__(self, message: Any, robot: int, settings: StreamConfig) -> None:
        self.message = message
        self.robot = robot
        self.settings = settings

    def links(self) -> Iterator[Link]:
        """Every edge."""
        raise NotImplementedError

    def measure(self, link: Link) -> tuple[Pose, np.ndarray]:
        """An edge's pose, and its covariance in ROS's convention."""
        raise NotImplementedError

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        """The stamp (0 if there is none) and the `geometry_msgs/Pose` of each node."""
        raise NotImplementedError

    def stamp(self) -> int:
        """When the message was made."""
        return read_stamp(self.message.header.stamp)

    def location(self) -> NodeLocation | None:
        """Where the robot is, for a front-end whose newest keyframe does not always say it."""
        return None

    def newest_id(self) -> int:
        """The largest id of this robot, or -1."""
        names = [*self.nodes(), *(end for link in self.links() if link.role for end in link[1:3])]
        return max((name.id or 0 for name in names if name.robot == self.robot), default=-1)

    def _name(self, key: int) -> Name:
        return Name(self.robot, id=self.robot << ROBOT_SHIFT | int(key) & LOCAL_MASK)


def on_parent_axes(covariance: np.ndarray, pose: Pose) -> np.ndarray:
    """Turn a covariance from the child's axes, without smearing the marks of unused axes."""
    unit = normalised(pose)
    variances = covariance.diagonal()
    if unit is None or not (np.isfinite(covariance).all() and variances.min() > 0):
        return covariance
    if variances.max() > 1e8 * variances.min():
        heading = normalised((0.0, 0.0, 0.0, 0.0, 0.0, unit[5], unit[6]))
        unit = heading or unit
    return to_parent_axes(covariance, unit)
