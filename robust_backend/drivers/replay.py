"""A bag through the node's own pipeline, as fast as it can be read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.formats.bags.reader import Bag
from robust_backend.formats.bags.wiring import Wiring
from robust_backend.formats.database.reader import ReadOnlyJournal
from robust_backend.stream.fields import SECOND
from robust_backend.stream.intake.jumps import LONGEST_UPTIME
from robust_backend.stream.outputs import encode
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.topics import ODOMETRY_TYPE, TRANSFORMS_TYPE, Timed, output_topic

_BATCH = 1000  # messages between two runs of the solver, when nothing reads its state
_KEYFRAMES_PER_SECOND_OF_PAUSE = 20  # a growing map is recorded ever less often
_DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
_CLOUD = "sensor_msgs/msg/PointCloud2"
_MARKERS = "visualization_msgs/msg/MarkerArray"
_NODE = "/robust_backend"


def latched_topics(settings: StreamConfig) -> list[str]:
    """The outputs that a late subscriber still gets."""
    paths = [_topic(settings, robot, "path") for robot in range(settings.robot_count)]
    return [*paths, *(f"{_NODE}/{name}" for name in ("keyframes", "edges", "markers"))]


def replay(
    bag: Bag,
    wiring: Wiring,
    config: Config,
    *,
    write: Callable[[Timed], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Solution]:
    """The final solution of each graph: one, unless the source restarts. `write` takes outputs."""
    solutions: list[Solution] = []
    topics, stamp = bag.topics, 0

    def simulated() -> bool:
        """Few bags record `/clock`, but a simulator's time also shows by counting from zero."""
        times = (track.now() or 0 for track in pipeline.intake.ledger.tracks)
        return "/clock" in topics or max(times) < LONGEST_UPTIME

    journal = ReadOnlyJournal(wiring.settings, config) if wiring.settings.localize else None
    pipeline: Pipeline = Pipeline(
        wiring.settings, config, journal, on_graph_end=solutions.append, simulated=simulated
    )
    pipeline.solver.keeps_trail = True
    recorder = None if write is None else Recorder(pipeline, write)
    total = sum(topics[topic].messages for topic in wiring.inputs)
    try:
        for done, (topic, stamp, message) in enumerate(bag.messages(wiring.inputs), 1):
            _, role, _, robot = wiring.inputs[topic]
            moved = pipeline.receive(role, message, robot)
            if recorder is not None:
                pipeline.solver.work()
                recorder.follow(stamp, robot, message if moved else None)
            if done % _BATCH == 0:
                pipeline.solver.work()
                if progress is not None:
                    progress(done, total)
        pipeline.finish()
        for topic, count in bag.undecodable.items():
            pipeline.tally.counts[f"{topic} dropped: cannot be decoded"] = count
        if not pipeline.intake.ledger.keyframes:
            causes = "; ".join([*pipeline.tally.counts, *bag.notes]) or "no edges were sent"
            raise InputError(
                f"{bag.name}: no usable odometry on {', '.join(wiring.inputs)}: {causes}"
            )
        final = pipeline.optimize()
        pipeline.solver.work()
        if recorder is not None:
            recorder.finish(stamp, final.result())
        return [*solutions, _with_timing(final.result(), pipeline)]
    finally:
        pipeline.close()


def _with_timing(solution: Solution, pipeline: Pipeline) -> Solution:
    assert solution.result is not None
    seconds = np.array(pipeline.solver.update_seconds)
    return replace(solution, result=replace(solution.result, update_seconds=seconds))


def _topic(settings: StreamConfig, robot: int, name: str) -> str:
    return output_topic(settings, robot, name).replace("~", _NODE)


class Recorder:
    """Writes what the node would publish, by the bag's clock."""

    def __init__(self, pipeline: Pipeline, write: Callable[[Timed], None]) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.settings
        self._write = write
        self._next_map = self._next_diagnostics = 0
        self._revision = 0

    def follow(self, stamp: int, robot: int, odometry: Any) -> None:
        """Write what is due after an input. `odometry` is that input, if it moved the robot."""
        pipeline, frame = self._pipeline, self._settings.map_frame
        if odometry is not None and (pose := pipeline.corrected(robot)):
            data = encode.odometry(pose, frame, odometry.twist)
            self._write(Timed(stamp, _topic(self._settings, robot, "odom"), ODOMETRY_TYPE, data))
            if pose.odom_frame not in ("", frame):
                data = encode.transform(pose, frame, pose.stamp)
                self._write(Timed(stamp, "/tf", TRANSFORMS_TYPE, data))
        self._write_events(stamp)
        if stamp >= self._next_diagnostics:
            self._write_diagnostics(stamp)
        if stamp >= self._next_map and pipeline.solver.revision != self._revision:
            self._write_map(stamp, pipeline.solver.solution())

    def finish(self, stamp: int, solution: Solution) -> None:
        """Write the final state."""
        self._write_events(stamp)
        self._write_diagnostics(stamp)
        self._write_map(stamp + 1, solution)

    def _write_events(self, stamp: int) -> None:
        if events := self._pipeline.solver.events():
            data = encode.statuses(events, stamp)
            self._write(Timed(stamp, f"{_NODE}/edge_events", _DIAGNOSTICS, data))

    def _write_diagnostics(self, stamp: int) -> None:
        data = encode.statuses(self._pipeline.diagnostics(), stamp, prefix=f"{_NODE[1:]}: ")
        self._write(Timed(stamp, "/diagnostics", _DIAGNOSTICS, data))
        self._next_diagnostics = stamp + SECOND

    def _write_map(self, stamp: int, solution: Solution) -> None:
        robots = range(self._settings.robot_count)
        messages = [
            *(("nav_msgs/msg/Path", encode.path(solution, stamp, robot)) for robot in robots),
            (_CLOUD, encode.keyframes(solution, stamp)),
            (_CLOUD, encode.edges(solution, stamp)),
            (_MARKERS, encode.markers(solution, stamp)),
        ]
        for topic, message in zip(latched_topics(self._settings), messages):
            self._write(Timed(stamp, topic, *message))
        self._revision = self._pipeline.solver.revision
        pause = 1 + len(solution.stamps) // _KEYFRAMES_PER_SECOND_OF_PAUSE
        self._next_map = stamp + pause * SECOND
