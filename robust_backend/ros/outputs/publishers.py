"""The node's publishers, with their QoS."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from robust_backend.errors import InputError
from robust_backend.ros.compatibility import PublisherEventCallbacks
from robust_backend.ros.inputs.channel import OVERRIDABLE


class Publishers:
    """Makes reliable publishers whose QoS can be overridden, and destroys them together."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._made: list[Any] = []

    def stream(self, message_class: Any, topic: str, depth: int = 100) -> Any:
        """For messages that each count."""
        return self._make(message_class, topic, QoSProfile(depth=depth))

    def latched(self, message_class: Any, topic: str) -> Any:
        """For a state, whose newest value reaches late subscribers too."""
        profile = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        return self._make(message_class, topic, profile)

    def close(self) -> None:
        while self._made:
            self._node.destroy_publisher(self._made.pop())

    def _make(self, message_class: Any, topic: str, profile: QoSProfile) -> Any:
        try:
            publisher = self._node.create_publisher(
                message_class,
                topic,
                profile,
                # Each event handler would slow every turn of the executor.
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                qos_overriding_options=OVERRIDABLE,
            )
        except RuntimeError as error:
            raise InputError(f"{topic}: {error}") from None
        self._made.append(publisher)
        return publisher
