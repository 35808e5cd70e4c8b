"""The intake of one graph: each message goes to its handler, and what waited for it follows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from robust_backend.geometry.poses import Pose
from robust_backend.stream.fields import read_stamp
from robust_backend.stream.intake import chain
from robust_backend.stream.intake.closures import Closures, read_constraint
from robust_backend.stream.intake.graph_messages.formats import read_graph_message
from robust_backend.stream.intake.graph_messages.new_edges import GraphIntake
from robust_backend.stream.intake.keyframer import Keyframer
from robust_backend.stream.intake.mountings import Mountings
from robust_backend.stream.intake.references import References
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.log.records import Constraint, Record
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally
from robust_backend.stream.topics import CLOSURE_ROLES, REFERENCE_TYPES


class Intake:
    """Turns messages into records. The same messages in the same order give the same records."""

    def __init__(
        self,
        settings: StreamConfig,
        tally: Tally,
        mountings: Mountings,
        sources: Sequence[str],
        stored: Ledger | None = None,
    ) -> None:
        self.ledger = Ledger(settings, tally, sources, stored)
        self.closures = Closures(self.ledger)
        self.references = References(self.ledger, mountings)
        self._keyframers = [Keyframer(self.ledger, robot) for robot in range(len(sources))]
        self._graphs = GraphIntake(self.ledger, self.closures, self._add_edge)

    def restore(self, stored: Iterable[Record], covered: Iterable[Record] = ()) -> Iterator[Record]:
        """Rebuild the state from a log, passing each record on but those of a checkpoint."""
        for record in covered:
            self._follow(record)
        for record in stored:
            self._follow(record)
            yield record
        for keyframer in self._keyframers:
            keyframer.resume()
        self.closures.retry(list(self.closures.room.items))

    def _follow(self, record: Record) -> None:
        self.ledger.note(record)
        if isinstance(record, records.Samples):
            self._keyframers[record.robot].restore(record)
        elif isinstance(record, records.Waiting | records.Released):
            self.closures.restore(record)

    def receive(self, role: str, message: Any, robot: int) -> bool:
        """Take a message. True if it is `odom` that gives the robot a newer pose."""
        if role == "odom":
            newer = self._keyframers[robot].receive(message)
            self._release(robot, 0)
            return newer
        if role == "initialpose":
            self.references.receive_initial_pose(message, robot)
        elif role in REFERENCE_TYPES:
            self.references.receive(role, message, robot)
        elif role in CLOSURE_ROLES:
            if constraint := read_constraint(self.ledger, role, message, None):
                self.closures.receive(constraint)
        elif role == "odometry_edge":
            if edge := read_constraint(self.ledger, role, message, robot):
                track = self.ledger.tracks[edge.child.robot]
                stamp = track.time_of_input(read_stamp(message.header.stamp))
                self._add_edge(edge, (stamp, stamp), None)
        else:
            self._graphs.receive(read_graph_message(role, message, robot, self.ledger.settings))
        return False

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
