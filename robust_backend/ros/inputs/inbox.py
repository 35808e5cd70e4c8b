"""All inputs, decoded and handed on in the order in which they reached this machine."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from rclpy.node import Node
from rclpy.serialization import deserialize_message

from robust_backend.ros.compatibility import message_class
from robust_backend.ros.inputs.channel import QUEUE_DEPTH, Channel
from robust_backend.stream.topics import Input

_TURN_SECONDS = 0.005  # the longest that a backlog may keep the timers waiting


class Inbox:
    """Subscribes to the inputs, and calls `deliver(source, message)` on the executor's thread.

    The executor takes one message of each topic in turn, at a cost above that of the message
    itself. In a burst that would be slow and would shuffle the topics, so whatever waits is
    taken at once and merged by its time of arrival.
    """

    def __init__(
        self, node: Node, sources: Iterable[Input], deliver: Callable[[Input, Any], None]
    ) -> None:
        self.channels: list[Channel] = []
        self.unavailable: list[Input] = []  # their message packages are not installed
        self._node = node
        self._deliver = deliver
        self._backlog: list[tuple[int, int, Channel, bytes]] = []
        self._order = itertools.count()
        self._busy = False
        self._resume = node.create_guard_condition(self._take_turn)
        try:
            for source in sources:
                self._subscribe(source)
        except BaseException:
            self.close()
            raise

    def match_publishers(self) -> None:
        for channel in self.channels:
            channel.match_publishers()

    def catch_up(self) -> None:
        """Hand on what has arrived, however long that takes."""
        self._take_turn(math.inf)

    def close(self) -> None:
        self.catch_up()
        for channel in self.channels:
            channel.close()
        self._node.destroy_guard_condition(self._resume)

    def _subscribe(self, source: Input) -> None:
        found = message_class(source.type)
        if found is None:
            self.unavailable.append(source)
        else:
            self.channels.append(Channel(self._node, source, found, self._on_message))

    def _on_message(self, channel: Channel, data: bytes, arrival: int) -> None:
        heapq.heappush(self._backlog, (arrival, next(self._order), channel, data))
        if not self._busy:
            self._take_turn()

    def _take_turn(self, seconds: float = _TURN_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        self._busy = True
        try:
            self._collect()
            while self._backlog:
                _, _, channel, data = heapq.heappop(self._backlog)
                self._hand_on(channel, data)
                if time.monotonic() > deadline:
                    break
        finally:
            self._busy = False
            if self._backlog:
                self._resume.trigger()

    def _collect(self) -> None:
        while len(self._backlog) < QUEUE_DEPTH:
            if not sum(channel.take() for channel in self.channels):
                return

    def _hand_on(self, channel: Channel, data: bytes) -> None:
        channel.received += 1
        channel.last_heard = time.monotonic()
        try:
            message = deserialize_message(data, channel.message_class)
        except Exception as error:  # the type depends on the middleware and on the damage
            channel.unreadable += 1
            self._node.get_logger().warning(
                f"Dropped a message on {channel.topic} that cannot be decoded: {error}",
                throttle_duration_sec=10.0,
            )
        else:
            self._deliver(channel.source, message)
