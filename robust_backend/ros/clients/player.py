"""Publishing recorded or simulated messages, as a front-end would."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from robust_backend.errors import BackendError
from robust_backend.ros.compatibility import message_class
from robust_backend.ros.inputs.channel import input_profile
from robust_backend.stream.topics import Input, Timed

_POLL_SECONDS = 0.01
# The other side finds us a moment after we find it. What is sent in between still arrives, but
# only with the next heartbeat, seconds later.
_HANDSHAKE_SECONDS = 0.3
_CLOCK_PERIOD = 0.01  # in seconds of real time
_LONGEST_PAUSE = 10.0  # seconds; a longer gap in the stamps is cut to this
_DELIVERY_SECONDS = 10.0


class Player:
    """Has a reliable publisher for each of the inputs."""

    def __init__(self, node: Node, sources: Iterable[Input], clock: bool = False) -> None:
        self.sent: dict[str, int] = {}  # by full topic name
        self._node = node
        self._publishers = {source.topic: _publisher(node, source) for source in set(sources)}
        self._clock = node.create_publisher(Clock, "/clock", 10) if clock else None
        self._last_tick = 0.0

    def connect(self, seconds: float, check: Callable[[], None] = lambda: None) -> None:
        """Wait for a back-end, or the first messages would be lost. `check` may raise."""
        deadline = time.monotonic() + seconds
        while unheard := self._unheard():
            check()
            if time.monotonic() > deadline:
                raise BackendError(
                    f"no back-end subscribed to {', '.join(unheard)} within {seconds:g} s: "
                    "start backend_node with the same settings, namespace and ROS_DOMAIN_ID"
                )
            time.sleep(_POLL_SECONDS)
        time.sleep(_HANDSHAKE_SECONDS)

    def play(
        self,
        messages: Iterable[Timed],
        rate: float,
        progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Publish at `rate` times the pace of the stamps. `progress` gets the count so far."""
        due, previous = time.monotonic(), None
        for done, message in enumerate(messages, 1):
            if previous is not None:
                due += min(max(message.stamp - previous, 0) / 1e9 / rate, _LONGEST_PAUSE)
            while (left := due - time.monotonic()) > 0:
                self._tick(max(message.stamp - round(left * rate * 1e9), previous or 0))
                time.sleep(min(left, _CLOCK_PERIOD))
            previous = message.stamp
            self._tick(message.stamp)
            self.publish(message.topic, message.data)
            progress(done)

    def publish(self, topic: str, message: Any) -> None:
        publisher = self._publishers[topic]
        publisher.publish(message)
        self.sent[publisher.topic_name] = self.sent.get(publisher.topic_name, 0) + 1

    def flush(self) -> bool:
        """Wait until the subscribers have everything. False if one did not confirm it."""
        patience = Duration(seconds=_DELIVERY_SECONDS)
        return all(each.wait_for_all_acked(patience) for each in self._publishers.values())

    def close(self) -> None:
        while self._publishers:
            self._node.destroy_publisher(self._publishers.popitem()[1])

    def _unheard(self) -> list[str]:
        publishers = self._publishers.values()
        return sorted(each.topic_name for each in publishers if not each.get_subscription_count())

    def _tick(self, stamp: int) -> None:
        if self._clock is not None and time.monotonic() - self._last_tick >= _CLOCK_PERIOD:
            self._last_tick = time.monotonic()
            self._clock.publish(Clock(clock=Time(nanoseconds=max(stamp, 0)).to_msg()))


def _publisher(node: Node, source: Input) -> Any:
    found = message_class(source.type)
    if found is None:
        raise BackendError(f"cannot publish {source.topic}: {source.type} is not installed")
    return node.create_publisher(found, source.topic, input_profile(source))
