"""From closures and overrides, named by id or by time, to edges between keyframes."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.arrays import carried
from robust_backend.geometry.poses import IDENTITY, Pose, flattened, is_level
from robust_backend.stream.covariances import packed_inverse, relative_covariance
from robust_backend.stream.fields import read_pose
from robust_backend.stream.intake.keyframer import checked_pose
from robust_backend.stream.intake.waiting import WaitingRoom
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger, pair
from robust_backend.stream.log.records import Constraint
from robust_backend.stream.log.track import STAMP_TOLERANCE, DoubtfulTime, Place
from robust_backend.stream.names import Name, format_name, parse_name

OUTSIDE = "outside the recorded time"
SOURCE_ADVICE = "keyframes come from odom, unless keyframe_source is odometry_edge"
AMBIGUOUS = f"its ids are ambiguous: {SOURCE_ADVICE}"


def is_ambiguous(ledger: Ledger, name: Name) -> bool:
    """Is it an id of a front-end whose edges are ignored? It would name an unrelated keyframe."""
    ignored = ledger.settings.keyframe_source == "auto" and ledger.tracks[name.robot].ignores_edges
    return ignored and name.id is not None


def parse_constraint(ledger: Ledger, role: str, message: Any, robot: int | None) -> Constraint:
    """A constraint message, with the times that its names mean. Raises `InputError`."""
    texts = (message.header.frame_id, message.child_frame_id)
    parent, child = (parse_name(text, ledger.settings.robots, robot) for text in texts)
    covariance = np.asarray(message.pose.covariance, dtype=float).reshape(36).tolist()
    pose = tuple(map(float, read_pose(message.pose.pose)))
    return Constraint(
        role, _timed(ledger, role, parent), _timed(ledger, role, child), pose, covariance
    )


def _is_match(ledger: Ledger, role: str) -> bool:
    """Its names keep their readings, which may be of the stored clock or the present one."""
    return ledger.stored is not None and role != "odometry_edge"


def _timed(ledger: Ledger, role: str, name: Name) -> Name:
    if name.stamp is None or _is_match(ledger, role):
        return name
    track = ledger.tracks[name.robot]
    if role != "odometry_edge":
        return name._replace(stamp=track.time_of_name(name.stamp))
    for last in track.keyframes[-1:]:  # the edge across a step starts from before it
        if abs(track.clock.reading(last.stamp) - name.stamp) <= STAMP_TOLERANCE:
            return name._replace(stamp=last.stamp)
    return name._replace(stamp=track.time_of_input(name.stamp))


def read_constraint(
    ledger: Ledger, role: str, message: Any, robot: int | None
) -> Constraint | None:
    """Read a constraint message. One whose names mean nothing is refused."""
    try:
        return parse_constraint(ledger, role, message, robot)
    except InputError as error:
        cause = (
            "its time is in doubt" if isinstance(error, DoubtfulTime) else "unreadable pose name"
        )
        texts = (message.header.frame_id, message.child_frame_id)
        ledger.tally.refuse(role, *texts, cause, str(error))
        return None


def refuse(ledger: Ledger, constraint: Constraint, cause: str, detail: str = "") -> None:
    """Count and report a constraint that will not reach the graph."""
    as_sent = partial(format_name, robots=ledger.settings.robots)
    parent, child = map(
        as_sent if _is_match(ledger, constraint.role) else ledger.label, constraint[1:3]
    )
    ledger.tally.refuse(constraint.role, parent, child, cause, detail)


class Closures:
    """Attaches closures and overrides, and holds those that come early."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._tickets = 0
        self._waiting_pairs: Counter[frozenset[Name]] = Counter()
        self.room: WaitingRoom[Constraint] = WaitingRoom(ledger.settings.max_waiting)

    def restore(self, record: records.Waiting | records.Released) -> None:
        """Follow a stored record. `retry` then finds what each constraint still awaits."""
        self._tickets = max(self._tickets, record.ticket + 1)
        if isinstance(record, records.Waiting):
            self._put(record.ticket, record.constraint, record.constraint.parent)
        else:
            self._take(record.ticket)

    def knows(self, parent: Name, child: Name) -> bool:
        """Whether a closure between two keyframe ids is in the graph or waiting."""
        attached = pair(parent.id or 0, child.id or 0) in self._ledger.closures
        return attached or frozenset((parent, child)) in self._waiting_pairs

    def receive(self, constraint: Constraint) -> None:
        """Attach a constraint, refuse it, or let it wait."""
        awaited = self._attempt(constraint)
        if awaited is None:
            return
        self._ledger.write(records.Waiting(self._tickets, constraint))
        self._put(self._tickets, constraint, awaited)
        self._tickets += 1
        while (oldest := self.room.overflow()) is not None:
            self._give_up(oldest, "too many wait for their poses", "see max_waiting")

    def retry(self, tickets: list[int]) -> None:
        """Try waiting constraints again, in the order in which they came."""
        for ticket in sorted(tickets):
            constraint = self._take(ticket)
            awaited = self._attempt(constraint)
            if awaited is None:
                self._ledger.write(records.Released(ticket))
            else:
                self._put(ticket, constraint, awaited)

    def finish(self) -> None:
        """No more poses will come: refuse what still waits."""
        for ticket, (_, awaited) in list(self.room.items.items()):
            name = self._ledger.label(awaited)
            cause = "unknown keyframe" if awaited.stamp is None else OUTSIDE
            self._give_up(ticket, cause, f"{name} never came")

    def _put(self, ticket: int, constraint: Constraint, awaited: Name) -> None:
        self.room.put(ticket, constraint, awaited)
        if constraint.role == "loop_closure":
            self._waiting_pairs[frozenset(constraint[1:3])] += 1

    def _take(self, ticket: int) -> Constraint:
        constraint = self.room.take(ticket)
        if constraint.role == "loop_closure":
            names = frozenset(constraint[1:3])
            self._waiting_pairs[names] -= 1
            if not self._waiting_pairs[names]:
                del self._waiting_pairs[names]
        return constraint

    def _give_up(self, ticket: int, cause: str, detail: str) -> None:
        refuse(self._ledger, self._take(ticket), cause, detail)
        self._ledger.write(records.Released(ticket))

    def _attempt(self, constraint: Constraint) -> Name | None:
        """Attach or refuse a constraint, or else say which pose it awaits."""
        if any(is_ambiguous(self._ledger, name) for name in constraint[1:3]):
            refuse(self._ledger, constraint, AMBIGUOUS)
            return None
        if self._ledger.stored is not None:
            return self._attempt_match(constraint)
        try:
            parent = self._ledger.place(constraint.parent)
            child = self._ledger.place(constraint.child)
        except InputError as error:
            refuse(self._ledger, constraint, OUTSIDE, str(error))
            return None
        if parent is None or child is None:
            return constraint.parent if parent is None else constraint.child
        if parent.keyframe is child.keyframe and constraint.parent != constraint.child:
            refuse(self._ledger, constraint, "both ends are at the same keyframe")
        else:
            self._attach(constraint, parent, child)
        return None

    def _attempt_match(self, constraint: Constraint) -> Name | None:
        """One end must be in the stored map: the first, if its name could be."""
        ledger, role = self._ledger, constraint.role
        from_map = (stored := ledger.stored_place(constraint.parent)) is not None
        stored = stored or ledger.stored_place(constraint.child)
        name = constraint.child if from_map else constraint.parent
        pose = checked_pose(constraint.pose, role, ledger.tally)
        if stored is None:
            refuse(ledger, constraint, "neither pose is in the stored map")
            return None
        if pose is None or role == "vetoed_closure":
            refuse(ledger, constraint, "the map is fixed" if pose else "null or non-finite pose")
            return None
        try:
            if name.stamp is not None:
                name = name._replace(stamp=ledger.tracks[name.robot].time_of_name(name.stamp))
            if (new := ledger.place(name)) is None:
                return name
        except InputError as error:
            refuse(ledger, constraint, OUTSIDE, str(error))
            return None
        ends = (stored, new) if from_map else (new, stored)
        stated = self._between_keyframes(constraint, pose, *ends)
        trusted = role == "trusted_closure"
        ledger.write(records.Match(stored.keyframe.id, new.keyframe.id, from_map, *stated, trusted))
        return None

    def _attach(self, constraint: Constraint, parent: Place, child: Place) -> None:
        ledger, role = self._ledger, constraint.role
        ends = (parent.keyframe.id, child.keyframe.id)
        trusted = role == "trusted_closure"
        pose = checked_pose(constraint.pose, role, ledger.tally)
        only_names = pose in (None, IDENTITY) and not any(constraint.covariance)
        if role == "vetoed_closure" or (trusted and only_names and pair(*ends) in ledger.closures):
            ledger.write(records.Override(*ends, trusted))
        elif trusted and only_names:
            refuse(
                ledger, constraint, "no closure joins these poses, and it carries no measurement"
            )
        elif pose is None:
            ledger.tally.count(f"{role} invalid: null or non-finite pose")
            ledger.write(records.Closure(*ends, None, None))
        else:
            stated = self._between_keyframes(constraint, pose, parent, child)
            ledger.write(records.Closure(*ends, *stated, trusted, pair(*ends) in ledger.closures))

    def _between_keyframes(
        self, constraint: Constraint, pose: Pose, parent: Place, child: Place
    ) -> tuple[Pose, list[float] | None]:
        """The closure's measurement and information, as those of the edge between the keyframes."""
        pose = flattened(pose, self._ledger.settings.dimension)
        measurement = compose(compose(parent.offset, pose), inverse(child.offset))
        covariance = relative_covariance(
            constraint.covariance,
            pose,
            planar=is_level(pose) and is_level(between(parent.keyframe.pose, child.keyframe.pose)),
            dimension=self._ledger.settings.dimension,
            role=constraint.role,
            closure=True,
            tally=self._ledger.tally,
        )
        if covariance is None:
            return measurement, None
        return measurement, packed_inverse(carried(covariance, child.offset))
