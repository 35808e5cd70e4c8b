"""The outputs that wait for the solver: its answers, its events and the map."""

from __future__ import annotations

import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from robust_backend.ros.outputs.publishers import Publishers
from robust_backend.stream.outputs import encode
from robust_backend.stream.outputs.moved_keyframes import MovedKeyframes
from robust_backend.stream.outputs.tables import cloud
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.tally import EVENT_LIMIT
from robust_backend.stream.topics import output_topic

_REST = 20  # after publishing, rest for this many times the processor time that it took


class MapOutputs:
    """Publishes events as they come, and the map when it has changed and the throttle allows."""

    def __init__(
        self,
        publishers: Publishers,
        pipeline: Pipeline,
        stream: StreamConfig,
        rate: float,
        now: Callable[[], int],
    ) -> None:
        self._solver = pipeline.solver
        self._period = 1.0 / rate
        self._now = now
        self._paths = [
            publishers.latched(Path, output_topic(stream, robot, "path"))
            for robot in range(stream.robot_count)
        ]
        self._keyframes = publishers.latched(PointCloud2, "~/keyframes")
        self._edges = publishers.latched(PointCloud2, "~/edges")
        self._markers = publishers.latched(MarkerArray, "~/markers")
        self._events = publishers.stream(DiagnosticArray, "~/edge_events", depth=1000)
        self._moved = publishers.stream(PointCloud2, "~/moved_keyframes")
        self._candidates = publishers.stream(Odometry, "~/candidates", depth=EVENT_LIMIT)
        self._answers = publishers.stream(Odometry, "~/pose_answer", depth=EVENT_LIMIT)
        self._revision = self._solver.revision
        self._viewers = self._mappers = 0  # subscribers to the markers, and to the moved keyframes
        self._moves = MovedKeyframes()
        self._has_published = False
        self._not_before = self._publishing_seconds = 0.0

    def wants_candidates(self) -> bool:
        return bool(self._candidates.get_subscription_count())

    def seconds_until_due(self) -> float | None:
        """None when the published map is up to date, or a stored one is only partly solved."""
        viewers = self._markers.get_subscription_count()
        self._viewers = min(self._viewers, viewers)
        mappers = self._moved.get_subscription_count()
        self._mappers = min(self._mappers, mappers)
        joined = viewers > self._viewers or mappers > self._mappers
        unchanged = self._solver.revision == self._revision and not joined
        if unchanged or self._solver.resuming:
            return None
        return max(self._not_before - time.monotonic(), 0.0)

    def publish_events(self) -> None:
        """And the answers to the front-end."""
        for publisher, queue in (
            (self._answers, self._solver.answers),
            (self._candidates, self._solver.candidates),
        ):
            while queue:
                publisher.publish(encode.odometry_message(*queue.popleft()))
        if events := self._solver.events():
            self._events.publish(encode.statuses(events, self._now()))

    def mark_due(self) -> None:
        """The map that was taken last has not been published."""
        self._revision = -1

    def take_map(self) -> Solution:
        """On the solving thread. It gives a copy, which another thread may publish."""
        started, spent = time.monotonic(), time.thread_time()
        self._revision = self._solver.revision
        self._viewers = self._markers.get_subscription_count()
        try:
            return self._solver.solution()
        finally:
            spent = time.thread_time() - spent + self._publishing_seconds
            self._not_before = started + max(self._period, _REST * spent)

    def publish_map(self, solution: Solution) -> None:
        stamp, spent = self._now(), time.thread_time()
        self._publish_moved(solution, stamp)
        if solution.result is None and not self._has_published:
            return
        self._has_published = True  # so a reset replaces the latched map with an empty one
        for robot, publisher in enumerate(self._paths):
            publisher.publish(encode.path(solution, stamp, robot))
        self._keyframes.publish(encode.keyframes(solution, stamp))
        self._edges.publish(encode.edges(solution, stamp))
        if self._viewers:
            self._markers.publish(encode.markers(solution, stamp))
        self._publishing_seconds = time.thread_time() - spent

    def _publish_moved(self, solution: Solution, stamp: int) -> None:
        mappers = self._moved.get_subscription_count()
        if mappers > self._mappers:
            self._moves.forget()
        self._mappers = mappers
        for table in self._moves.tables(solution) if mappers else ():
            self._moved.publish(cloud(table, stamp, solution.map_frame))
