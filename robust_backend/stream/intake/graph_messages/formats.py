"""The graph messages of Kimera and Hydra, RTAB-Map and slam_toolbox, as constraints.

All three measure the edge's target as seen from its source. They differ in what the matrix means.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from robust_backend.geometry.conventions import (
    spatial_block,
    swap_rotation_first,
)
from robust_backend.geometry.poses import Pose
from robust_backend.stream.fields import read_pose, read_stamp
from robust_backend.stream.intake.graph_messages.message import GraphMessage, Link, on_parent_axes
from robust_backend.stream.intake.graph_messages.rtabmap import Rtabmap
from robust_backend.stream.names import LOCAL_MASK, ROBOT_SHIFT, Name
from robust_backend.stream.settings import StreamConfig

_KIMERA_ROLES = {0: "odometry_edge", 1: "loop_closure", 3: "loop_closure"}  # 3: it rejected this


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
        return pose, on_parent_axes(covariance, pose)

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {
            self._keyed(node.robot_id, node.key): (read_stamp(node.header.stamp), node.pose)
            for node in self.message.nodes
        }

    def _keyed(self, robot: int, key: int) -> Name:
        """The message numbers the robots. A key may be a GTSAM symbol, whose letter is dropped."""
        pose_id = int(robot) << ROBOT_SHIFT | int(key) & LOCAL_MASK
        return Name(int(robot) if len(self.settings.robots) > 1 else 0, id=pose_id)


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
