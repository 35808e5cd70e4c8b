"""Whether another node publishes a transform from the map frame."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

_PROFILES = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class TransformWatch:
    """Listens only until it has heard one, because `/tf` is busy."""

    def __init__(self, node: Node, message_class: Any, frame: str) -> None:
        self._node = node
        self._message_class = message_class
        self._frame = frame.lstrip("/")
        self._heard = False
        self._subscriptions = [
            node.create_subscription(message_class, topic, self._listen, profile, raw=True)
            for topic, profile in _PROFILES.items()
        ]

    def has_heard(self) -> bool:
        if self._heard:
            self.close()
        return self._heard

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())

    def _listen(self, data: bytes) -> None:
        """Only what names the frame is decoded. It may be the child, as of `earth`."""
        if not self._heard and self._frame.encode() + b"\0" in data:
            links = deserialize_message(data, self._message_class).transforms
            self._heard = any(link.header.frame_id.lstrip("/") == self._frame for link in links)
