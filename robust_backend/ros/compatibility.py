"""What differs between ROS installations."""

from __future__ import annotations

import importlib
from typing import Any

from rclpy.subscription import Subscription

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import (  # type: ignore[no-redef]
        PublisherEventCallbacks,
        SubscriptionEventCallbacks,
    )

__all__ = [
    "CALLBACKS_GET_MESSAGE_INFO",
    "PublisherEventCallbacks",
    "SubscriptionEventCallbacks",
    "message_class",
    "take_waiting",
]

CALLBACKS_GET_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # not on Humble


def take_waiting(subscription: Any) -> tuple[bytes, Any] | None:
    """A waiting message and its information, ahead of the executor.

    rclpy has no public way. Where this one has gone, the executor delivers every message.
    """
    try:
        with subscription.handle:
            return subscription.handle.take_message(subscription.msg_type, True)
    except (AttributeError, TypeError):
        return None


def message_class(name: str) -> Any:
    """The class of a type such as `nav_msgs/msg/Path`, or None if it is not installed."""
    package, _, short_name = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), short_name, None)
    except ImportError:
        return None
