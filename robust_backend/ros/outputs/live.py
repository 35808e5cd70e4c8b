"""The outputs that never wait for the solver: `~/odom` and `/tf`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node

from robust_backend.ros.compatibility import message_class
from robust_backend.ros.outputs.publishers import Publishers
from robust_backend.ros.outputs.tf_watch import TransformWatch
from robust_backend.ros.outputs.transform_clock import TransformClock
from robust_backend.ros.settings import NodeConfig
from robust_backend.stream.fields import SECOND
from robust_backend.stream.outputs import encode
from robust_backend.stream.outputs.correction import Corrected
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.status import ERROR, WARN, Findings, Problem
from robust_backend.stream.topics import input_topic, output_topic

_NO_TF = "tf2_msgs is not installed, so /tf is not published. Everything else works"


@dataclass
class _Robot:
    publisher: Any
    clock: TransformClock
    frame: str | None = None  # of its odometry
    was_placed: bool = False
    has_odom: bool = False
    last_keyframe: Any = None  # as last published, when there is no `odom` to correct


class LiveOutputs:
    """Applies the newest correction to the newest odometry, on the executor's thread."""

    def __init__(
        self,
        node: Node,
        publishers: Publishers,
        pipeline: Pipeline,
        stream: StreamConfig,
        settings: NodeConfig,
    ) -> None:
        self._pipeline = pipeline
        self._map_frame = stream.map_frame
        self._robots = [
            _Robot(
                publishers.stream(Odometry, output_topic(stream, robot, "odom")),
                TransformClock(round(settings.transform_tolerance * SECOND)),
            )
            for robot in range(stream.robot_count)
        ]
        message = message_class("tf2_msgs/msg/TFMessage")
        left_to_front_end = settings.publish_tf == "auto" and stream.graph_type != "none"
        wanted = settings.publish_tf != "false" and not left_to_front_end
        self._lacks_tf = wanted and message is None
        self._tf = publishers.stream(message, "/tf") if wanted and message else None
        self._watch = None
        if left_to_front_end and message:
            self._watch = TransformWatch(node, message, stream.map_frame)
        self._otherwise = "Left to the front-end" if left_to_front_end else "Off"
        self._transforms = 0

    def close(self) -> None:
        if self._watch is not None:
            self._watch.close()

    def on_odometry(self, index: int, twist: Any, now: int) -> None:
        """Publish the sample that the pipeline has just taken."""
        corrected, robot = self._pipeline.corrected(index), self._robots[index]
        robot.has_odom = True
        if corrected is not None:
            robot.publisher.publish(encode.odometry(corrected, self._map_frame, twist))
            robot.clock.observe(corrected.stamp, now)

    def tick(self, now: int) -> None:
        for index, robot in enumerate(self._robots):
            corrected = self._pipeline.corrected(index)
            if corrected is None:
                robot.frame, robot.was_placed = None, False
            elif corrected.map_from_odom is None:
                self._publish_keyframe(robot, corrected)
            else:
                robot.frame = corrected.odom_frame
                robot.was_placed |= corrected.placed
                self._publish_transform(robot, corrected, now)

    def check(self) -> Findings:
        values = {"transforms published": str(self._transforms)}
        state = "Publishing" if self._transforms else "Waiting for odometry"
        return Findings(
            "tf", list(self._problems()), state if self._tf else self._otherwise, values
        )

    def _publish_keyframe(self, robot: _Robot, corrected: Corrected) -> None:
        if robot.last_keyframe != (corrected.stamp, corrected.pose):
            robot.last_keyframe = corrected.stamp, corrected.pose
            robot.publisher.publish(encode.odometry(corrected, self._map_frame))

    def _publish_transform(self, robot: _Robot, corrected: Corrected, now: int) -> None:
        if self._tf is None or not robot.was_placed or self._frame_fault(robot):
            return
        stamp = robot.clock.next_stamp(now)
        if stamp is not None:
            self._tf.publish(encode.transform(corrected, self._map_frame, stamp))
            self._transforms += 1

    def _frame_fault(self, robot: _Robot) -> str | None:
        """Why a transform to this robot's frame would corrupt the TF tree."""
        if not robot.frame:
            return "The odometry names no frame. Set its header.frame_id"
        if robot.frame == self._map_frame:
            return f"The odometry is already in {robot.frame!r}. Choose another `map_frame`"
        if any(other.frame == robot.frame for other in self._robots if other is not robot):
            return f"Two robots name the frame {robot.frame!r}. Give each its own"
        return None

    def _problems(self) -> Iterator[Problem]:
        if self._lacks_tf:
            yield WARN, _NO_TF
        ledger = self._pipeline.intake.ledger
        if self._watch is not None and not self._watch.has_heard() and ledger.keyframes:
            advice = "Turn the front-end's on, or set `publish_tf: true`"
            yield WARN, f"Nobody publishes a transform from {self._map_frame!r}. {advice}"
        for index, robot in enumerate(self._robots):
            if self._tf is not None and ledger.tracks[index].keyframes and not robot.has_odom:
                topic = input_topic(ledger.settings, index, "odom")
                yield (
                    WARN,
                    f"No transform without odometry. Remap `{topic}`, or set `publish_tf: false`",
                )
            if robot.clock.disagrees:
                yield WARN, "Odometry stamps are far from the node's clock. Check `use_sim_time`"
            if self._tf is None or robot.frame is None:
                continue
            if fault := self._frame_fault(robot):
                yield ERROR, fault
            elif not robot.was_placed:
                yield WARN, f"No transform to {robot.frame!r} until closures place it in the map"
