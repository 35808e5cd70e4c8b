"""The diagnostic that says whether the inputs are connected, and what to do if not."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from rclpy.node import Node

from robust_backend.ros.inputs.channel import Channel
from robust_backend.ros.inputs.inbox import Inbox
from robust_backend.stream.status import ERROR, WARN, Findings
from robust_backend.stream.topics import GRAPH_ROLES

_MOTION = ("odom", "odometry_edge", *GRAPH_ROLES)  # a robot needs one of these
_STEADY = ("odom", "fix", "imu")  # these never pause, even on a parked robot


def check_connections(node: Node, inbox: Inbox, timeout: float) -> Findings:
    """Its values count the messages received on each topic."""
    channels = inbox.channels
    problems = [(ERROR, text) for channel in channels for text in channel.mismatches()]
    problems += [
        (WARN, f"{source.topic} is not read: {_remedy(source.type)}")
        for source in inbox.unavailable
    ]
    problems += [(WARN, text) for text in _silences(node, channels, timeout)]
    values = {channel.topic: str(channel.received) for channel in channels}
    values["undecodable messages"] = str(sum(channel.unreadable for channel in channels))
    return Findings("connections", problems, "Listening", values)


def _remedy(message_type: str) -> str:
    package, _, name = message_type.split("/")
    if find_spec(package) is None:
        return f"install {package}"
    return (
        f"this release of {package} has no {name} message. See docs/front-ends.md for one that has"
    )


def _silences(node: Node, channels: Sequence[Channel], timeout: float) -> Iterator[str]:
    for channel in channels:
        if channel.source.role not in _STEADY or time.monotonic() - channel.last_heard < timeout:
            continue
        if channel.received:
            yield f"{channel.topic} has gone silent. {_advice(node, channel, channels)}"
        elif channel.source.role != "odom" or not _has_moved(channel.source.robot, channels):
            yield f"Nothing has arrived on {channel.topic}. {_advice(node, channel, channels)}"


def _has_moved(robot: int, channels: Sequence[Channel]) -> bool:
    return any(
        channel.received and channel.source.role in _MOTION and channel.source.robot == robot
        for channel in channels
    )


def _advice(node: Node, channel: Channel, channels: Sequence[Channel]) -> str:
    if channel.publishers:
        names = ", ".join(sorted({publisher.node_name for publisher in channel.publishers}))
        return f"Check the node that publishes it ({names})"
    if channel.received:
        return "Its publisher has gone"
    ours = {other.topic for other in channels}
    ours.update(publisher.topic_name for publisher in node.publishers)
    candidates = sorted(
        topic
        for topic, types in node.get_topic_names_and_types()
        if channel.source.type in types and topic not in ours
    )
    if candidates:
        listed = ", ".join(candidates[:5])
        return f"It has no publisher: remap `{channel.source.topic}`, perhaps to {listed}"
    return "It has no publisher: start the source, and check ROS_DOMAIN_ID and the namespace"
