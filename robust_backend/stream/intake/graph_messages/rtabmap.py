"""RTAB-Map's graph message, which also holds nodes that will not stay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from robust_backend.geometry import between, inverse
from robust_backend.geometry.conventions import (
    Condition,
    repair,
)
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance, normalised
from robust_backend.stream.fields import read_pose, read_transform
from robust_backend.stream.intake.graph_messages.message import (
    GraphMessage,
    Link,
    NodeLocation,
    on_parent_axes,
)
from robust_backend.stream.names import Name

_RTABMAP_ROLES = {0: "odometry_edge", 6: "merged", **dict.fromkeys((1, 2, 3, 4), "loop_closure")}
# RTAB-Map deletes a node within 0.1 m and 0.1 rad of the last on each axis, after announcing it.
_RTABMAP_STILL = 0.2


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
        return pose, on_parent_axes(np.linalg.inv(information), pose)

    def nodes(self) -> dict[Name, tuple[int, Any]]:
        return {self._name(key): (0, pose) for key, pose in self._poses.items()}

    def location(self) -> NodeLocation | None:
        if not self._poses:
            return None
        key, node = self._present, self._name(self._present)
        for link, ends in self._links:
            if key in ends and self._is_provisional(link, ends):
                motion = normalised(read_transform(link.transform)) or IDENTITY
                offset = motion if key == ends[1] else inverse(motion)
                return NodeLocation(node, self._name(min(ends)), offset, linked=True)
        if key in self._neighbours:
            return NodeLocation(node, node, IDENTITY, linked=True)
        poses = {each: normalised(read_pose(pose)) for each, pose in self._poses.items()}
        here = poses[key]
        stored = [(each, pose) for each, pose in poses.items() if pose and each in self._neighbours]
        if here is None or not stored:
            return None
        nearest, there = min(stored, key=lambda item: distance(item[1], here))
        return NodeLocation(node, self._name(nearest), between(there, here), linked=False)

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
