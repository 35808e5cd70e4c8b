"""The intake of one graph: each message goes to its handler, and what waited for it follows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from robust_backend.stream import chain, records
from robust_backend.stream.closures import Closures, read_constraint
from robust_backend.stream.frontends import READERS, GraphMessage, Link
from robust_backend.stream.keyframer import Keyframer
from robust_backend.stream.ledger import Ledger, pair
from robust_backend.stream.mountings import Mountings
from robust_backend.stream.names import Name, parse_name
from robust_backend.stream.poses import SECOND, Pose, normalised, read_pose, read_stamp
from robust_backend.stream.records import Constraint, Record
from robust_backend.stream.references import References
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally
from robust_backend.stream.topics import CLOSURE_ROLES, REFERENCE_TYPES


class Intake:
    """Turns messages into records. The same messages in the same order give the same records."""

    def __init__(
        self, settings: StreamConfig, tally: Tally, mountings: Mountings, sources: Sequence[str]
    ) -> None:
        self.ledger = Ledger(settings, tally, sources)
        self.closures = Closures(self.ledger)
        self.references = References(self.ledger, mountings)
        self._keyframers = [Keyframer(self.ledger, robot) for robot in range(len(sources))]
        self._graph_stamps: dict[tuple[str, int], int] = {}
        self._first_nodes: dict[Name, tuple[int, Any]] = {}

    def restore(self, stored: Iterable[Record]) -> Iterator[Record]:
        """Rebuild the state from a log, passing each record on."""
        for record in stored:
            self.ledger.note(record)
            if isinstance(record, records.Samples):
                self._keyframers[record.robot].restore(record)
            elif isinstance(record, records.Waiting | records.Released):
                self.closures.restore(record)
            yield record
        for keyframer in self._keyframers:
            keyframer.resume()
        self.closures.retry(list(self.closures.room.items))

    def receive(self, role: str, message: Any, robot: int) -> bool:
        """Take a message. True if it is `odom` that gives the robot a newer pose."""
        if role == "odom":
            newer = self._keyframers[robot].receive(message)
            self._release(robot, 0)
            return newer
        if role in REFERENCE_TYPES:
            self.references.receive(role, message, robot)
        elif role in CLOSURE_ROLES:
            if constraint := read_constraint(self.ledger, role, message, None):
                self.closures.receive(constraint)
        elif role == "odometry_edge":
            if edge := read_constraint(self.ledger, role, message, robot):
                stamp = read_stamp(message.header.stamp)
                self._add_edge(edge, (stamp, stamp), None)
        else:
            self._add_graph(role, self._read_graph(role, message, robot))
        return False

    def goes_back(self, role: str, message: Any, robot: int, *, already: bool) -> int | None:
        """The message's stamp, if it suggests that its source has started again."""
        settings = self.ledger.settings
        if role == "odom":
            back = self._keyframers[robot].goes_back(message)
            return read_stamp(message.header.stamp) if back else None
        if role == "odometry_edge":
            stamp = read_stamp(message.header.stamp)
            try:
                parent = parse_name(message.header.frame_id, settings.robots, robot)
                child = parse_name(message.child_frame_id, settings.robots, robot)
            except ValueError:
                return None
            edge = Constraint(role, parent, child, read_pose(message.pose.pose), ())
            return stamp if chain.starts_over(self.ledger, edge, stamp, already=already) else None
        if (role, robot) in self._graph_stamps:
            stamp = self._read_graph(role, message, robot).stamp()
            if 0 < stamp < self._graph_stamps[role, robot] - settings.clock_jump * SECOND:
                return stamp
        return None

    def _add_edge(self, edge: Constraint, stamps: tuple[int, int], origin: Pose | None) -> None:
        written = len(self.ledger.outbox)
        chain.add_edge(self.ledger, edge, stamps, origin)
        self._release(edge.child.robot, written)

    def _release(self, robot: int, written: int) -> None:
        """Retry what waited for the robot's time, or for keyframes among the newest records."""
        closures, references = self.closures.room, self.references.room
        if not (closures.items or references.items):
            return
        until = self.ledger.tracks[robot].settled_until()
        if until is None:
            return
        tickets = closures.awaiting_time(robot, until)
        for record in self.ledger.outbox[written:]:
            if isinstance(record, records.Keyframe):
                tickets += closures.awaiting_id(record.id)
        self.closures.retry(tickets)
        self.references.retry(references.awaiting_time(robot, until))

    def _read_graph(self, role: str, message: Any, robot: int) -> GraphMessage:
        settings = self.ledger.settings
        return READERS[settings.graph_type, role](message, robot, settings)

    def _add_graph(self, role: str, graph: GraphMessage) -> None:
        """Add the edges that are new, in the order in which a front-end would have made them."""
        key = (role, graph.robot)
        self._graph_stamps[key] = max(graph.stamp(), self._graph_stamps.get(key, 0))
        links = list(graph.links())
        if any(link.role is None for link in links):
            cause = "graph messages hold landmarks, priors or unknown robots, which are ignored"
            self.ledger.tally.count(cause, level="info")
        new = sorted(filter(self._is_new, links), key=_arrival_order)
        if not links:  # a first node, which becomes a keyframe with its first edge
            self._first_nodes = graph.nodes()
        nodes = self._first_nodes | graph.nodes() if new else {}
        for link in filter(self._is_new, new):
            pose, covariance = graph.measure(link)
            kind = "loop_closure" if link.role == "loop_closure" else "odometry_edge"
            numbers = (tuple(map(float, pose)), covariance.ravel().tolist())
            constraint = Constraint(kind, link.parent, link.child, *numbers)
            if kind == "loop_closure":
                self.closures.receive(constraint)
                continue
            (start, origin), (end, _) = (nodes.get(name, (0, None)) for name in link[1:3])
            stamps = (start or end or graph.stamp(), end or graph.stamp())
            self._add_edge(constraint, stamps, origin and normalised(read_pose(origin)))

    def _is_new(self, link: Link) -> bool:
        ends = (link.parent.id or 0, link.child.id or 0)
        if link.role == "loop_closure":
            return not self.closures.knows(link.parent, link.child)
        if link.role == "merged":
            return not all(end in self.ledger.keyframes for end in ends)
        return link.role is not None and pair(*ends) not in self.ledger.odometry


def _arrival_order(link: Link) -> tuple[int, bool]:
    return max(link.parent.id or 0, link.child.id or 0), link.role == "loop_closure"
