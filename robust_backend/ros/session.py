"""Everything that exists while the node is configured."""

from __future__ import annotations

import time
from contextlib import ExitStack
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from robust_backend.config import Config
from robust_backend.formats.database.journals import open_journal
from robust_backend.ros.garbage import release_frozen
from robust_backend.ros.inputs.connections import check_connections
from robust_backend.ros.inputs.inbox import Inbox
from robust_backend.ros.log import Log
from robust_backend.ros.outputs.live import LiveOutputs
from robust_backend.ros.outputs.publishers import Publishers
from robust_backend.ros.outputs.solved import MapOutputs
from robust_backend.ros.parameters import NodeParameters
from robust_backend.ros.saving import Saver
from robust_backend.ros.settings import NodeConfig
from robust_backend.ros.worker import Worker
from robust_backend.stream.outputs import encode
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.status import ERROR, WARN, Diagnostic, Findings
from robust_backend.stream.topics import QUERY, Input, inputs

_MATCH_PERIOD = 0.2  # seconds between two looks at the inputs' publishers
_DIAGNOSTICS_PERIOD = 1.0
_FAULT_SHOWN_SECONDS = 60.0


class Session:
    """The pipeline, its database, its solving thread and its topics.

    Raises InputError, and leaves nothing behind, if the database or a topic cannot be used.
    """

    def __init__(self, node: Node, parameters: NodeParameters, log: Log) -> None:
        self._node = node
        self._parameters = parameters
        self._log = log
        self._stream = stream = parameters.get(StreamConfig)
        self._settings = settings = parameters.get(NodeConfig)
        self._while_active = ExitStack()
        with ExitStack() as stack:
            self.saver = Saver(settings.save_folder, log)
            stack.callback(self.saver.close)
            self.pipeline = pipeline = Pipeline(
                stream,
                parameters.get(Config),
                journal=open_journal(stream, log, parameters.get(Config)),
                log=log,
                on_graph_end=self._end_graph,
                simulated=self._is_simulated,
                clock=self._simulated_time,
            )
            stack.callback(pipeline.close)
            publishers = Publishers(node)
            stack.callback(publishers.close)
            self._diagnostics = publishers.stream(DiagnosticArray, "/diagnostics")
            self._live = LiveOutputs(node, publishers, pipeline, stream, settings)
            stack.callback(self._live.close)
            maps = MapOutputs(publishers, pipeline, stream, settings.publish_rate, self._now)
            pipeline.candidate_reach = lambda: settings.candidate_reach * maps.wants_candidates()
            self.worker = Worker(pipeline, maps, log.fault)
            self.worker.start()
            stack.callback(self.worker.stop)
            stack.callback(self.deactivate)
            self._while_configured = stack.pop_all()

    def activate(self) -> None:
        with ExitStack() as stack:
            self._inbox = Inbox(self._node, [*inputs(self._stream), QUERY], self._receive)
            stack.callback(self._inbox.close)
            self.worker.set_active(True)
            stack.callback(self.worker.set_active, False)
            # Steady time, because simulated time may be paused, or not have begun.
            clock = Clock(clock_type=ClockType.STEADY_TIME)
            for period, job in (
                (1.0 / self._settings.tf_rate, lambda: self._live.tick(self._now())),
                (_MATCH_PERIOD, self._inbox.match_publishers),
                (_MATCH_PERIOD, self.pipeline.retry_queries),
                (_DIAGNOSTICS_PERIOD, self._diagnose),
            ):
                timer = self._node.create_timer(period, job, clock=clock)
                stack.callback(self._node.destroy_timer, timer)
            self._while_active = stack.pop_all()
        self._own_statuses()

    def catch_up(self) -> None:
        """Take in the messages that wait, so that what follows comes after them."""
        self._inbox.catch_up()

    def deactivate(self) -> None:
        self._while_active.close()

    def close(self) -> None:
        try:
            self._while_configured.close()
        finally:
            release_frozen()

    def _end_graph(self, solution: Solution) -> None:
        if self._stream.persist or self._settings.save_folder:
            self.saver.save(solution)
        release_frozen()

    def _is_simulated(self) -> bool:
        node = self._node
        return bool(node.get_parameter("use_sim_time").value or node.count_publishers("/clock"))

    def _simulated_time(self) -> int | None:
        return (self._now() or None) if self._node.get_parameter("use_sim_time").value else None

    def _now(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def _receive(self, source: Input, message: Any) -> None:
        if self.pipeline.receive(source.role, message, source.robot) and source.role == "odom":
            self._live.on_odometry(source.robot, message.twist, self._now())

    def _diagnose(self) -> None:
        statuses = self.pipeline.diagnostics() + self._own_statuses()
        name = self._node.get_fully_qualified_name()
        message = encode.statuses(statuses, self._now(), name, prefix=f"{name.lstrip('/')}: ")
        self._diagnostics.publish(message)

    def _own_statuses(self) -> list[Diagnostic]:
        """The health of what the pipeline cannot see. New problems are logged too."""
        problems = [(WARN, text) for text in self._parameters.complaints()]
        if time.monotonic() - self._log.last_fault_time < _FAULT_SHOWN_SECONDS:
            problems.append((ERROR, f"Carried on after an internal error: {self._log.last_fault}"))
        findings = [
            check_connections(self._node, self._inbox, self._settings.silence_timeout),
            self._live.check(),
            Findings("node", problems, "Active", {"internal errors": str(self._log.faults)}),
        ]
        self._log.problems([problem for each in findings for problem in each.problems])
        return [each.status() for each in findings]
