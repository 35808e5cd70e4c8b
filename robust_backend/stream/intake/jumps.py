"""Stamps or ids that jump: has the source started over, or has its clock only stepped?

A recording that loops, a simulator that restarts and a front-end that reuses its ids end the
graph. That takes evidence. Without it, a jump is a step of that robot's clock, and the map goes on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from robust_backend.errors import InputError
from robust_backend.geometry import compose
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance, normalised
from robust_backend.stream.fields import SECOND, format_stamp, read_pose, read_stamp
from robust_backend.stream.intake import chain
from robust_backend.stream.intake.closures import parse_constraint
from robust_backend.stream.intake.graph_messages.formats import read_graph_message
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.log.track import STAMP_TOLERANCE, Track
from robust_backend.stream.names import parse_name
from robust_backend.stream.topics import GRAPH_ROLES

_STEP_DURATION = SECOND // 10  # the time that is taken to have passed during a step back
LONGEST_UPTIME = 100_000_000 * SECOND  # three years: a larger stamp is a date
_SAME = 1e-6  # metres and radians


class Jumps:
    """Judges the jumps of one graph's inputs. `simulated` says whether time comes from `/clock`.

    `clock` gives that time, where it is known.
    """

    def __init__(
        self, ledger: Ledger, simulated: Callable[[], bool], clock: Callable[[], int | None]
    ) -> None:
        self._clock = clock
        self._ledger = ledger
        self._settings = ledger.settings
        self._simulated = simulated
        self._margin = round(ledger.settings.clock_jump * SECOND)
        self._graph_readings: dict[tuple[str, int], int] = {}

    def suspect(self, role: str, message: Any, robot: int, *, already: bool) -> int | None:
        """The message's stamp, if it jumps. `already` says that the one before it did."""
        track = self._ledger.tracks[robot]
        if role == "odom":
            reading = read_stamp(message.header.stamp)
            jumps = self._odom_goes_back(track, reading, message)
        elif role == "odometry_edge":
            reading = _edge_reading(self._ledger, message, robot)
            jumps = any(self._judge_edge(message, robot, already=already))
        elif role in GRAPH_ROLES:
            reading = read_graph_message(role, message, robot, self._settings).stamp()
            jumps = any(self._judge_graph(role, message, robot))
            if reading and not jumps:
                self._graph_readings[role, robot] = reading
        else:
            return None
        return reading if jumps or self._catches_up(track, reading) else None

    def is_restart(self, role: str, messages: Sequence[Any], robot: int) -> bool:
        """Whether suspects in a row come from a source that has started over."""
        if role == "odometry_edge":
            return self._judge_edge(messages[0], robot, already=False)[0]
        if role in GRAPH_ROLES:
            return all(self._judge_graph(role, each, robot)[0] for each in messages)
        track, first = self._ledger.tracks[robot], messages[0]
        if not self._odom_goes_back(track, read_stamp(first.header.stamp), first):
            return False
        # Two runs may both be at the origin a second after starting, but not on the same date.
        dated = read_stamp(first.header.stamp) > LONGEST_UPTIME
        if any(self._repeats_start(track, each, even_at_origin=dated) for each in messages):
            return True
        return self._simulated() and not self._carries_on(track, first)

    def is_known(self, message: Any, robot: int) -> bool:
        """Whether both keyframes of a suspect `odometry_edge` exist."""
        edge = parse_constraint(self._ledger, "odometry_edge", message, robot)
        return all(chain.find(self._ledger, name) for name in (edge.parent, edge.child))

    def has_looped(self, message: Any, robot: int) -> bool:
        """Whether odometry that was taken for a step has reached where the graph began.

        That is how a loop shows if the node missed the start of the recording.
        """
        track = self._ledger.tracks[robot]
        return (
            bool(track.clock.steps)
            and read_stamp(message.header.stamp) + track.clock.offset > (track.now() or 0)
            and self._repeats_start(track, message, even_at_origin=False)
        )

    def step(self, robot: int, reading: int) -> None:
        """Let the robot's time carry on from where it is, at this reading of its clock."""
        track = self._ledger.tracks[robot]
        now = track.now() or 0
        if reading + track.clock.offset < now + _STEP_DURATION:
            time = now + _STEP_DURATION
        else:  # as little ahead of the clock as keeps a long silence long
            time = max(reading, now + round(self._settings.max_gap * SECOND) + _STEP_DURATION)
        name = f"{self._settings.robots[robot]}: " if self._settings.robots else ""
        detail = f"{name}{format_stamp(track.clock.reading(now))} to {format_stamp(reading)}"
        self._ledger.tally.count("the clock stepped, and the map carries on", detail)
        self._ledger.write(records.ClockStep(robot, now + STAMP_TOLERANCE, time - reading))

    def _catches_up(self, track: Track, reading: int) -> bool:
        """Whether a clock that had stepped back is being set right."""
        offset = track.clock.offset
        leap = max(self._settings.max_gap * SECOND + _STEP_DURATION, offset / 2)
        return offset > 0 and reading + offset - (track.now() or 0) > leap

    def _odom_goes_back(self, track: Track, reading: int, message: Any) -> bool:
        time = reading + track.clock.offset
        if track.newest is None or time >= track.newest[0] - self._margin:
            return False
        # A publisher may send its last stretch again, as to a node that has just resumed.
        pose = normalised(read_pose(message.pose.pose))
        if pose is None or time <= self._end_of_start(track):
            return True
        sent = compose(track.frames[-1].shift, pose)
        return not _same(track.odometry_at(time), sent) or _same(track.newest[1], sent)

    def _end_of_start(self, track: Track) -> int:
        """The start lasts until the robot has moved."""
        moved = track.keyframes[1].stamp if len(track.keyframes) > 1 else 0
        return max(track.frames[0].stamp + self._margin, moved)

    def _repeats_start(self, track: Track, message: Any, *, even_at_origin: bool) -> bool:
        """Whether this very sample was among the graph's first, and the robot has moved since."""
        stamp, pose = read_stamp(message.header.stamp), normalised(read_pose(message.pose.pose))
        if pose is None or track.newest is None:
            return False
        return (
            track.frames[0].stamp <= stamp <= self._end_of_start(track)
            and (even_at_origin or not _same(pose, IDENTITY))
            and (len(track.keyframes) > 1 or not _same(pose, track.newest[1]))
            and track.archive.holds(stamp)
            and _same(track.archive.pose_at(stamp), pose)
        )

    def _carries_on(self, track: Track, message: Any) -> bool:
        """Whether the robot is where it was, and not where odometry begins."""
        pose, near = normalised(read_pose(message.pose.pose)), self._settings.jump_distance
        if pose is None or track.newest is None or distance(pose, IDENTITY) < near:
            return False
        start = track.odometry_at(track.frames[0].stamp) or IDENTITY
        here = compose(track.frames[-1].shift, pose)
        return distance(here, track.newest[1]) < near <= distance(pose, start)

    def _judge_edge(self, message: Any, robot: int, *, already: bool) -> tuple[bool, bool]:
        """Whether an edge suggests a restart, and whether a step back."""
        try:
            edge = parse_constraint(self._ledger, "odometry_edge", message, robot)
        except InputError:
            return False, False
        track = self._ledger.tracks[edge.child.robot]
        time = track.time_of_input(_edge_reading(self._ledger, message, robot))
        if chain.starts_over(self._ledger, edge, time, self._clock(), already=already):
            return True, False
        back = chain.goes_back(self._ledger, edge, time)
        return back and self._simulated() and chain.find(self._ledger, edge.parent) is None, back

    def _judge_graph(self, role: str, message: Any, robot: int) -> tuple[bool, bool]:
        """Whether a graph message suggests a restart, and whether a step back."""
        track = self._ledger.tracks[robot]
        graph = read_graph_message(role, message, robot, self._settings)
        if not (track.keyframes and graph.stamp() > 0):
            return False, False
        last = track.keyframes[-1]
        earlier = graph.stamp() < self._graph_readings.get((role, robot), 0) - self._margin
        back = track.time_of_input(graph.stamp()) < last.stamp - self._margin
        if not (earlier or back):
            return False, False
        newest = graph.newest_id()
        return earlier and 0 <= newest < last.id, back and newest > last.id


def _edge_reading(ledger: Ledger, message: Any, robot: int) -> int:
    """The stamp of an edge's child."""
    try:
        named = parse_name(message.child_frame_id, ledger.settings.robots, robot).stamp
    except InputError:
        named = None
    return read_stamp(message.header.stamp) if named is None else named


def _same(first: Pose | None, second: Pose) -> bool:
    return first is not None and distance(first, second) + angle(first, second) < _SAME
