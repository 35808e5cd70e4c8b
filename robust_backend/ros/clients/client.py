"""Talking to a running back-end from another process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from robust_backend.errors import BackendError, InputError
from robust_backend.settings import NODE_NAME

T = TypeVar("T")

PATIENCE = 900.0  # seconds: a first start compiles the solver, perhaps on a small computer


@contextmanager
def client_node(
    name: str, namespace: str = "", remappings: Sequence[str] = (), domain_id: int | None = None
) -> Iterator[Node]:
    """A node in a context of its own. Ctrl-C stays Python's KeyboardInterrupt."""
    context = rclpy.Context()
    rules = [f"__ns:=/{namespace.strip('/')}", *remappings]
    try:
        rclpy.init(
            args=["", "--ros-args", *(word for rule in rules for word in ("-r", rule))],
            context=context,
            domain_id=domain_id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
    except RuntimeError as error:
        raise InputError(f"ROS refused the namespace or a remapping: {error}") from None
    node = Node(name, context=context, start_parameter_services=False)
    try:
        yield node
    finally:
        node.destroy_node()
        context.try_shutdown()


class BackendClient:
    """Follows the back-end in the node's namespace. While waiting it calls `check`."""

    def __init__(
        self, node: Node, check: Callable[[], None] = lambda: None, patience: float = PATIENCE
    ) -> None:
        self.node = node
        self.statuses: dict[str, Any] = {}  # the newest diagnostics, by their short names
        self._check = check
        self._patience = patience
        self._backend = node.resolve_topic_name(NODE_NAME)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def wait(self, condition: Callable[[], T], what: str) -> T:
        """Spin until the condition gives something true, and return that."""
        deadline = time.monotonic() + self._patience
        while not (found := condition()):
            self._check()
            if time.monotonic() > deadline:
                raise BackendError(f"gave up after {self._patience:g} s of waiting for {what}")
            self._executor.spin_once(0.05)
        return found

    def values(self, status: str) -> dict[str, str]:
        found = self.statuses.get(status)
        return {item.key: item.value for item in found.values} if found else {}

    def wait_until_received(self, sent: Mapping[str, int]) -> None:
        """Wait until the back-end has taken in that many messages on each topic."""

        def arrived() -> bool:
            received = self.values("connections")
            return all(int(received.get(topic, 0)) >= count for topic, count in sent.items())

        self.wait(arrived, "the back-end to receive every message")

    def request(self, service_type: Any, name: str, request: Any) -> Any:
        """Call one of the back-end's services, and return the response."""
        client: Any = self.node.create_client(service_type, f"{self._backend}/{name}")
        self.wait(client.service_is_ready, client.srv_name)
        future = client.call_async(request)
        self.wait(future.done, f"an answer from {client.srv_name}")
        self.node.destroy_client(client)
        return future.result()

    def trigger(self, name: str) -> str:
        """Call `optimize`, `save` or `reset`, and return its message."""
        response = self.request(Trigger, name, Trigger.Request())
        if not response.success:
            raise BackendError(f"{name} failed: {response.message}")
        return str(response.message)

    def latest(self, message_class: Any, name: str) -> Any:
        """The message that the back-end holds on one of its latched outputs."""
        found: list[bytes] = []
        profile = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        topic = f"{self._backend}/{name}"
        listener = self.node.create_subscription(
            message_class, topic, lambda data: found.append(data), profile, raw=True
        )
        self.wait(lambda: found, topic)
        self.node.destroy_subscription(listener)
        return deserialize_message(found[-1], message_class)

    def path(self, name: str = "path") -> tuple[np.ndarray, np.ndarray]:
        """The back-end's path, as stamps (n,) in seconds and poses (n, 7)."""
        return _path_arrays(self.latest(Path, name))

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            if status.hardware_id == self._backend:
                self.statuses[status.name.rpartition(": ")[2]] = status


def _path_arrays(path: Any) -> tuple[np.ndarray, np.ndarray]:
    rows = []
    for item in path.poses:
        stamp, place, turn = item.header.stamp, item.pose.position, item.pose.orientation
        seconds = stamp.sec + stamp.nanosec / 1e9
        rows.append((seconds, place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w))
    table = np.array(rows).reshape(-1, 8)
    return table[:, 0], table[:, 1:]
