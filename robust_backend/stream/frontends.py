"""The graph messages of Kimera and Hydra, RTAB-Map and slam_toolbox, as constraints.

All three measure the edge's target as seen from its source. They differ in what the matrix means.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robust_backend.geometry import between, inverse
from robust_backend.geometry.conventions import (
    Condition,
    repair,
    spatial_block,
    swap_rotation_first,
    to_parent_axes,
)
from robust_backend.stream.names import LOCAL_MASK, ROBOT_SHIFT, Name
from robust_backend.stream.poses import (
    IDENTITY,
    Pose,
    angle,
    distance,
    normalised,
    read_pose,
    read_stamp,
    read_transform,
)
from robust_backend.stream.settings import StreamConfig

_KIMERA_ROLES = {0: "odometry_edge", 1: "loop_closure", 3: "loop_closure"}  # 3: it rejected this
_RTABMAP_ROLES = {0: "odometry_edge", 6: "merged", **dict.fromkeys((1, 2, 3, 4), "loop_closure")}
# RTAB-Map deletes a node within 0.1 m and 0.1 rad of the last on each axis, after announcing it.
_RTABMAP_STILL = 0.2


class Link(NamedTuple):
    """An edge of a graph message. Most are known already, so `measure` reads the numbers lazily.

    `role` is None for what is not an edge between two poses of known robots, and `merged` for
    odometry that replaces several earlier edges.
    """

    role: str | None
    parent: Name
    child: Name
    source: Any


class Location(NamedTuple):
    """The robot's present node, at `offset` from a keyframe. `linked` if an edge says so."""

    node: Name
    keyframe: Name
    offset: Pose
    linked: bool


class GraphMessage:
    """What the three have in common. `robot` is the one whose topic the message came on."""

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

    def location(self) -> Location | None:
        """Where the robot is, for a front-end whose newest keyframe does not always say it."""
        return None

    def newest_id(self) -> int:
        """The largest id of this robot, or -1."""
        names = [*self.nodes(), *(end for link in self.links() if link.role for end in link[1:3])]
        return max((name.id or 0 for name in names if name.robot == self.robot), default=-1)

    def _name(self, key: int) -> Name:
        return Name(self.robot, id=self.robot << ROBOT_SHIFT | int(key) & LOCAL_MASK)


class PoseGraphTools(GraphMessage):
    """`pose_graph_tools_msgs/PoseGraph`. Kimera copies GTSAM's covariance as it stands."""

    def links(self) -> Iterator[Link]:
        for edge in self.message.edges:
            parent = self._keyed(edge.robot_from, edge.key_from)
            child = self._keyed(edge.robot_to, edge.key_to)
            known = all(
                0 <= robot < (self.settings.robot_count if len(self.settings.robots) > 1 else 256)
                for robot in (edge.robot_from, edge.robot_to)
            )
            yield Link(_KIMERA_ROLES.get(edge.type) if known else None, parent, child, edge)

    def measure(self, link: Link) -> tuple[Pose, np.ndarray]:
        pose = read_pose(link.source.pose)
        covariance = np.asarray(link.source.covariance, dtype=float).reshape(6, 6)
        if self.settings.graph_axis_order == "rotation_first":
            covariance = swap_rotation_first(covariance)
        return pose, _on_parent_axes(covariance, pose)

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {
            self._keyed(node.robot_id, node.key): (read_stamp(node.header.stamp), node.pose)
            for node in self.message.nodes
        }

    def _keyed(self, robot: int, key: int) -> Name:
        """The message numbers the robots. A key may be a GTSAM symbol, whose letter is dropped."""
        pose_id = int(robot) << ROBOT_SHIFT | int(key) & LOCAL_MASK
        return Name(int(robot) if len(self.settings.robots) > 1 else 0, id=pose_id)


class Rtabmap(GraphMessage):
    """`rtabmap_msgs/MapGraph`, whose links carry information, translation first.

    The pose with the largest id is the robot's. In localisation mode no link leads to it.
    """

    def links(self) -> Iterator[Link]:
        for link, ends in self._links:
            if not self._is_provisional(link, ends):
                role = _RTABMAP_ROLES.get(link.type) if min(ends) > 0 else None
                yield Link(role, self._name(ends[0]), self._name(ends[1]), link)

    def measure(self, link: Link) -> tuple[Pose, np.ndarray]:
        pose = read_transform(link.source.transform)
        information = np.array(link.source.information, dtype=float).reshape(6, 6)
        free = np.flatnonzero(information.diagonal() == 0)
        information[free, free] = 1e-12
        information, condition = repair(information)
        if condition == Condition.UNUSABLE:
            return pose, np.full((6, 6), np.nan)
        return pose, _on_parent_axes(np.linalg.inv(information), pose)

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {self._name(key): (0, pose) for key, pose in self._poses.items()}

    def location(self) -> Location | None:
        if not self._poses:
            return None
        key, node = self._present, self._name(self._present)
        for link, ends in self._links:
            if key in ends and self._is_provisional(link, ends):
                motion = normalised(read_transform(link.transform)) or IDENTITY
                offset = motion if key == ends[1] else inverse(motion)
                return Location(node, self._name(min(ends)), offset, linked=True)
        if key in self._neighbours:
            return Location(node, node, IDENTITY, linked=True)
        poses = {each: normalised(read_pose(pose)) for each, pose in self._poses.items()}
        here = poses[key]
        stored = [(each, pose) for each, pose in poses.items() if pose and each in self._neighbours]
        if here is None or not stored:
            return None
        nearest, there = min(stored, key=lambda item: distance(item[1], here))
        return Location(node, self._name(nearest), between(there, here), linked=False)

    @cached_property
    def _poses(self) -> dict[int, Any]:
        """Without the landmarks, whose ids are negative."""
        message = self.message
        ids = message.poses_id if hasattr(message, "poses_id") else message.posesId
        return {int(key): pose for key, pose in zip(ids, message.poses) if key > 0}

    @cached_property
    def _links(self) -> list[tuple[Any, tuple[int, int]]]:
        """Each link with its ends. ROS 1 spells the fields in camel case."""
        return [
            (
                link,
                (link.from_id, link.to_id)
                if hasattr(link, "from_id")
                else (link.fromId, link.toId),
            )
            for link in self.message.links
        ]

    @cached_property
    def _neighbours(self) -> dict[int, set[int]]:
        neighbours = defaultdict(set)
        for link, (first, second) in self._links:
            if link.type in _RTABMAP_ROLES and min(first, second) > 0:
                neighbours[first].add(second)
                neighbours[second].add(first)
        return neighbours

    @cached_property
    def _present(self) -> int:
        return max(self._poses, default=0)

    def _is_provisional(self, link: Any, ends: tuple[int, int]) -> bool:
        """Whether a link leads to a node that has been deleted, or may be by the next message."""
        node = max(ends)
        if link.type != 0 or len(self._neighbours.get(node, ())) != 1:
            return False
        if node < self._present:
            return node not in self._poses
        motion = normalised(read_transform(link.transform))
        return bool(
            motion and max(distance(motion, IDENTITY), angle(motion, IDENTITY)) < _RTABMAP_STILL
        )


class SlamToolbox(GraphMessage):
    """`slam_toolbox/PoseGraph`: a covariance over x, y and yaw, on the source's axes."""

    def links(self) -> Iterator[Link]:
        for edge in self._edges():
            role = "odometry_edge" if edge.target_id - edge.source_id == 1 else "loop_closure"
            yield Link(role, self._name(edge.source_id), self._name(edge.target_id), edge)

    def measure(self, link: Link) -> tuple[Pose, np.ndarray]:
        covariance = np.asarray(link.source.covariance, dtype=float).reshape(3, 3)
        return read_pose(link.source.relative_pose), spatial_block(covariance)

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {self._name(node.node_id): (0, node.pose) for node in self.message.nodes}

    def _edges(self) -> list[Any]:
        return list(self.message.edges)


class SlamToolboxEvent(SlamToolbox):
    """`slam_toolbox/NewNodeEvent`: one node, and the edge into it, left blank for the first."""

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {self._name(self.message.new_node_id): (self.stamp(), self.message.pose)}

    def stamp(self) -> int:
        return read_stamp(self.message.stamp)

    def _edges(self) -> list[Any]:
        edge = self.message.edge
        return [] if edge.source_id == edge.target_id else [edge]


_READERS: dict[tuple[str, str], Callable[[Any, int, StreamConfig], GraphMessage]] = {
    ("pose_graph_tools", "graph"): PoseGraphTools,
    ("rtabmap", "graph"): Rtabmap,
    ("slam_toolbox", "graph"): SlamToolbox,
    ("slam_toolbox", "graph_event"): SlamToolboxEvent,
}


def read_graph_message(role: str, message: Any, robot: int, settings: StreamConfig) -> GraphMessage:
    """A message on one of the `GRAPH_ROLES`, in the format that the settings name."""
    return _READERS[settings.graph_type, role](message, robot, settings)


def _on_parent_axes(covariance: np.ndarray, pose: Pose) -> np.ndarray:
    """Turn a covariance from the child's axes, without smearing the marks of unused axes."""
    unit = normalised(pose)
    variances = covariance.diagonal()
    if unit is None or not (np.isfinite(covariance).all() and variances.min() > 0):
        return covariance
    if variances.max() > 1e8 * variances.min():
        heading = normalised((0.0, 0.0, 0.0, 0.0, 0.0, unit[5], unit[6]))
        unit = heading or unit
    return to_parent_axes(covariance, unit)
