"""From a front-end's graph messages to the constraints that are new in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robust_backend.geometry.poses import Pose, flattened, normalised
from robust_backend.stream.fields import read_pose
from robust_backend.stream.intake.closures import Closures
from robust_backend.stream.intake.graph_messages.message import GraphMessage, Link
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger, pair
from robust_backend.stream.log.records import Constraint
from robust_backend.stream.log.track import STAMP_TOLERANCE
from robust_backend.stream.names import Name

AddEdge = Callable[[Constraint, tuple[int, int], Pose | None], None]


class GraphIntake:
    """Adds each edge once, however often the graph is sent."""

    def __init__(self, ledger: Ledger, closures: Closures, add_edge: AddEdge) -> None:
        self._ledger = ledger
        self._closures = closures
        self._add_edge = add_edge
        self._first_nodes: dict[Name, tuple[int, Any]] = {}
        self._last_seen: dict[int, tuple[Name, int]] = {}  # each robot's node, and its time

    def receive(self, graph: GraphMessage) -> None:
        """Add the edges that are new, in the order in which a front-end would have made them."""
        links = list(graph.links())
        if any(link.role is None for link in links):
            cause = "graph messages hold landmarks, priors or unknown robots, which are ignored"
            self._ledger.tally.count(cause, level="info")
        new = sorted(filter(self._is_new, links), key=_arrival_order)
        if not links:  # a first node, which becomes a keyframe with its first edge
            self._first_nodes = graph.nodes()
        nodes = self._first_nodes | graph.nodes() if new else {}
        now = self._ledger.tracks[graph.robot].time_of_input(graph.stamp())
        times = self._times(new, nodes)
        self._locate(graph, now, len(times))
        for link in filter(self._is_new, new):
            pose, covariance = graph.measure(link)
            kind = "loop_closure" if link.role == "loop_closure" else "odometry_edge"
            numbers = (tuple(map(float, pose)), covariance.ravel().tolist())
            constraint = Constraint(kind, link.parent, link.child, *numbers)
            if kind == "loop_closure":
                self._closures.receive(constraint)
                continue
            start, end = times.get(link.parent), times.get(link.child) or now
            _, origin = nodes.get(link.parent, (0, None))
            self._add_edge(
                constraint, (start or end, end), origin and normalised(read_pose(origin))
            )

    def _times(self, links: list[Link], nodes: dict[Name, tuple[int, Any]]) -> dict[Name, int]:
        """The time of each keyframe that these links make, or 0 for that of its message."""
        ledger, seen, times = self._ledger, dict(self._last_seen.values()), {}
        for name in (end for link in links if link.role != "loop_closure" for end in link[1:3]):
            if name.id in ledger.keyframes:
                continue
            track, (reading, _) = ledger.tracks[name.robot], nodes.get(name, (0, None))
            if reading:
                times[name] = track.time_of_input(reading)
            elif track.keyframes and (name.id or 0) < track.keyframes[-1].id:
                # It is of an earlier session, and must not pass for where the robot is.
                times[name] = track.keyframes[0].stamp - 2 * STAMP_TOLERANCE
            else:
                times[name] = seen.get(name, 0)
        if list(times.values()).count(0) > 2:
            cause = "keyframes came without their times, so they share that of their message"
            ledger.tally.count(cause, level="info")
        return times

    def _locate(self, graph: GraphMessage, now: int, new_keyframes: int) -> None:
        """Say where the robot is, unless the one keyframe that is new says it."""
        location = graph.location()
        if location is None:
            return
        self._last_seen[graph.robot] = (location.node, now)
        if not location.linked or new_keyframes > (location.keyframe == location.node):
            offset = flattened(location.offset, self._ledger.settings.dimension)
            near = location.keyframe.id or 0
            self._ledger.write(records.Location(graph.robot, now, near, offset, location.linked))

    def _is_new(self, link: Link) -> bool:
        ends = (link.parent.id or 0, link.child.id or 0)
        if link.role == "loop_closure":
            return not self._closures.knows(link.parent, link.child)
        if link.role == "merged":
            return not all(end in self._ledger.keyframes for end in ends)
        return link.role is not None and pair(*ends) not in self._ledger.odometry


def _arrival_order(link: Link) -> tuple[int, bool]:
    return max(link.parent.id or 0, link.child.id or 0), link.role == "loop_closure"
