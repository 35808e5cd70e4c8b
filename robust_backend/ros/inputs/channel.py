"""One input topic, subscribed to in the way that its publishers offer."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSPolicyKind,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from rclpy.qos_overriding_options import QoSOverridingOptions

from robust_backend.errors import InputError
from robust_backend.ros.compatibility import (
    CALLBACKS_GET_MESSAGE_INFO,
    SubscriptionEventCallbacks,
    take_waiting,
)
from robust_backend.ros.parameters import overrides_of
from robust_backend.stream.topics import Input

QUEUE_DEPTH = 10_000
_WHOLE_GRAPH_DEPTH = 100  # a front-end's graph message may hold megabytes
OVERRIDABLE = QoSOverridingOptions(
    (
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
    )
)


def input_profile(
    source: Input, reliability: ReliabilityPolicy = ReliabilityPolicy.RELIABLE
) -> QoSProfile:
    """The QoS of an input, with a queue that holds a burst."""
    latched = source.role == "tf_static"
    return QoSProfile(
        depth=_WHOLE_GRAPH_DEPTH if source.role == "graph" else QUEUE_DEPTH,
        reliability=reliability,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Channel:
    """The subscriptions of one input.

    A reliable subscription never hears a best-effort publisher, and a best-effort one loses
    messages that a reliable publisher would have repeated. So a channel starts with a reliable one
    and adds the other when a publisher needs it. What then arrives on both is passed on once.
    """

    def __init__(
        self,
        node: Node,
        source: Input,
        message_class: Any,
        on_message: Callable[[Channel, bytes, int], None],
    ) -> None:
        self.source = source
        self.message_class = message_class
        self.topic = node.resolve_topic_name(source.topic)
        self.received = 0
        self.unreadable = 0
        self.last_heard = time.monotonic()
        self.publishers: list[Any] = []
        self._node = node
        self._on_message = on_message
        self._subscriptions: list[Any] = []
        self._unpaired: OrderedDict[int, int] = OrderedDict()
        self._last_arrival = 0
        self._override = f"qos_overrides.{self.topic}.subscription"
        self._subscribe(ReliabilityPolicy.RELIABLE, OVERRIDABLE)

    def match_publishers(self) -> None:
        """Look at the topic's publishers, and listen to best-effort ones unless told not to."""
        self.publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = {publisher.qos_profile.reliability for publisher in self.publishers}
        if (
            ReliabilityPolicy.BEST_EFFORT in offered
            and len(self._subscriptions) == 1
            and f"{self._override}.reliability" not in overrides_of(self._node)
        ):
            self._subscribe(ReliabilityPolicy.BEST_EFFORT, None)

    def mismatches(self) -> Iterator[str]:
        """For each publisher that cannot be heard, why, and what to do."""
        for publisher in self.publishers:
            who = f"{self.topic}: {publisher.node_name}"
            if publisher.topic_type != self.source.type:
                yield (
                    f"{who} publishes {publisher.topic_type}, not {self.source.type}. "
                    f"Remap `{self.source.topic}` to a topic of that type"
                )
                continue
            verdicts = [
                qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
                for subscription in self._subscriptions
            ]
            if all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
                reason = verdicts[0][1].replace("ERROR: ", "").strip(";")
                yield (
                    f"{who} has an incompatible QoS ({reason}). "
                    f"Remove or change the parameters under {self._override}"
                )

    def take(self) -> bool:
        """Pass on one waiting message of each subscription. False if there was none."""
        found = False
        for index, subscription in enumerate(self._subscriptions):
            if (taken := take_waiting(subscription)) is not None:
                found = True
                self._arrive(index, *taken)
        return found

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())

    def _subscribe(self, reliability: ReliabilityPolicy, options: Any) -> None:
        index = len(self._subscriptions)

        def with_info(data: bytes, info: Mapping[str, Any]) -> None:
            self._arrive(index, data, info)

        def without_info(data: bytes) -> None:
            self._arrive(index, data, {"received_timestamp": 0})

        try:
            subscription = self._node.create_subscription(
                self.message_class,
                self.source.topic,
                with_info if CALLBACKS_GET_MESSAGE_INFO else without_info,
                input_profile(self.source, reliability),
                raw=True,  # so that a message that cannot be decoded fails in our hands
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
                qos_overriding_options=options,
            )
        except RuntimeError as error:
            raise InputError(f"{self._override}: {error}") from None
        self._subscriptions.append(subscription)

    def _arrive(self, index: int, data: bytes, info: Mapping[str, Any]) -> None:
        if len(self._subscriptions) > 1 and self._is_second_copy(index, data):
            return
        # A repeated packet arrives late, yet must keep its place within the topic.
        self._last_arrival = max(self._last_arrival, info["received_timestamp"])
        self._on_message(self, data, self._last_arrival)

    def _is_second_copy(self, index: int, data: bytes) -> bool:
        """Keep, for recent contents, how many more came on one subscription than on the other."""
        key, side = hash(data), 1 if index else -1
        lead = self._unpaired.pop(key, 0)
        if lead + side:
            self._unpaired[key] = lead + side
        if len(self._unpaired) > QUEUE_DEPTH:
            self._unpaired.popitem(last=False)
        return lead * side < 0
