"""Where sensors sit on the robot, from `/tf_static`."""

from __future__ import annotations

from typing import Any

from robust_backend.geometry import between, compose
from robust_backend.geometry.poses import IDENTITY, Pose, normalised
from robust_backend.stream.fields import read_transform

_MOST_FRAMES = 10_000
_DEEPEST = 100


class Mountings:
    """The tree of fixed frames."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Pose]] = {}

    def receive(self, message: Any) -> None:
        """Take a `tf2_msgs/TFMessage`."""
        for link in message.transforms:
            child, pose = (
                link.child_frame_id.lstrip("/"),
                normalised(read_transform(link.transform)),
            )
            if pose is not None and (child in self._parents or len(self._parents) < _MOST_FRAMES):
                self._parents[child] = (link.header.frame_id.lstrip("/"), pose)

    def find(self, body_frame: str, sensor_frame: str) -> Pose | None:
        """The sensor as seen from the body, if fixed transforms join them."""
        body_root, body = self._from_root(body_frame)
        sensor_root, sensor = self._from_root(sensor_frame or body_frame)
        return between(body, sensor) if body_root == sensor_root else None

    def _from_root(self, frame: str) -> tuple[str, Pose]:
        pose = IDENTITY
        for _ in range(_DEEPEST):
            if frame not in self._parents:
                break
            frame, step = self._parents[frame]
            pose = compose(step, pose)
        return frame, pose
