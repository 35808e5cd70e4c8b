"""Records applied to a tracker for each robot, in place of the core."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.arrays import carried, carried_information
from robust_backend.geometry.conventions import from_upper_triangle, to_body_axes
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance, flattened, to_space
from robust_backend.graph import ROBOT_SHIFT, Kind
from robust_backend.result import Event, Result
from robust_backend.stream.intake.questions import End
from robust_backend.stream.log import records
from robust_backend.stream.log.records import Keyframe, Record
from robust_backend.stream.odometry_noise import doubtful_covariance
from robust_backend.stream.solving.localisation.stored_places import StoredPlaces
from robust_backend.stream.solving.localisation.tracker import FORGOTTEN, Tracker, Verdict
from robust_backend.stream.solving.localisation.trail import Trail
from robust_backend.stream.solving.mapper import Anchor
from robust_backend.stream.tally import EVENT_LIMIT

UNSTATED = np.diag(np.repeat([0.05, 0.01], 3) ** -2.0)
LOST_AFTER = 20  # refused matches in a row
LOST_BEYOND = 1.0  # metres of sigma


class Fix(NamedTuple):
    """What is known of where a robot is."""

    anchor: Anchor
    trouble: str | None


class Localiser:
    """The map is a result, which nothing changes. With a `trail`, all that happens is kept."""

    def __init__(self, map_: Result, planar: bool, trail: Trail | None) -> None:
        self.trail, self.events = trail, deque[Event](maxlen=EVENT_LIMIT)
        self._map, self._dimension = map_, 2 if planar else map_.dimension
        # What the map's data showed of the noise, but never less than is stated.
        self._odometry, self._closures = (
            np.maximum([map_.noise.odometry, map_.noise.closures], 1) ** 2
        )
        self._trackers = defaultdict[int, Tracker](Tracker)
        self._newest: dict[int, Keyframe] = {}
        self._unlinked: Keyframe | None = None
        self._early: dict[int, records.InitialPose] = {}  # that came before any odometry
        self._places: StoredPlaces | None = None

    def apply(self, record: Record) -> None:
        match record:
            case Keyframe(starts=True):
                self._advance(record, None)
            case Keyframe():
                self._unlinked = record
            case records.Odometry() if self._unlinked is not None:
                keyframe, self._unlinked = self._unlinked, None
                self._advance(keyframe, record)
            case records.InitialPose():
                self._place(record)
            case records.Match():
                self._match(record)
            case records.PosePrior(pose_id, pose, information):
                self._observe(Kind.PRIOR, pose_id, pose_id, pose, from_upper_triangle(information))
            case records.PositionPrior():
                self._position(record)

    def fixes(self) -> dict[int, Fix]:
        return {robot: self._fix(keyframe) for robot, keyframe in self._newest.items()}

    def in_map(self, end: End) -> tuple[Pose, np.ndarray]:
        """A keyframe's pose, and its covariance. The stored map counts as exact."""
        if end.stored:
            place = int(self._map.ids.searchsorted(np.uint64(end.id)))
            if not self._map.placed[place]:
                raise InputError("its stored keyframe is not tied to the map")
            return to_space(self._map.poses[place]), np.zeros((6, 6))
        robot = self._robot_of(end.id)
        if (since := self._trackers[robot].motion(end.id)) is None:
            raise InputError(FORGOTTEN)
        anchor = self._fix(self._newest[robot]).anchor
        if not anchor.placed:
            raise InputError("the robot is not placed in the map yet")
        return compose(anchor.pose, inverse(since[0])), carried(
            anchor.covariance + since[1], since[0]
        )

    def relative(self, parent: End, child: End) -> tuple[Pose, np.ndarray]:
        """One keyframe as seen from another, and the covariance on its own axes."""
        if not (parent.stored or child.stored) and (
            motion := self._trackers[self._robot_of(parent.id)].motion(parent.id, child.id)
        ):
            return motion
        (start, first), (end, second) = self.in_map(parent), self.in_map(child)
        return between(start, end), carried(first, between(end, start)) + second

    def candidates(self, keyframe: Keyframe, reach: float) -> list[End]:
        """In the stored map."""
        if self._places is None or self._places.reach != reach:
            self._places = StoredPlaces(self._map, reach)
        try:
            return [
                End(each, stored=True) for each in self._places.near(*self.in_map(End(keyframe.id)))
            ]
        except InputError:
            return []

    def _fix(self, keyframe: Keyframe) -> Fix:
        tracker = self._trackers[keyframe.robot]
        best, rival, trouble = tracker.best, tracker.contender, None
        if best is None or not tracker.is_placed:
            anchor = Anchor(keyframe, best.pose if best else keyframe.pose, np.zeros((6, 6)), False)
            return Fix(anchor, "lost: waiting for three matches that agree, or for initialpose")
        covariance, sigma = best.covariance, np.sqrt(best.covariance.diagonal()[:2].max())
        if rival is not None:
            apart = distance(best.pose, rival.pose), angle(best.pose, rival.pose)
            added = np.repeat(apart, 3) ** 2
            added[2:5] *= self._dimension == 3
            covariance = covariance + np.diag(added)
            trouble = (
                f"may be lost: {rival.support:.0f} matches agree on a place {apart[0]:.3g} m away"
            )
        elif tracker.refusals >= LOST_AFTER:
            trouble = f"may be lost: the last {tracker.refusals} matches were refused"
        elif sigma > LOST_BEYOND:
            trouble = (
                f"may be lost: its position is known only to {sigma:.2g} m, for lack of matches"
            )
        return Fix(Anchor(keyframe, best.pose, covariance, True), trouble)

    def _flat(self, pose: Sequence[float]) -> Pose:
        return flattened(tuple(pose), self._dimension)

    def _advance(self, keyframe: Keyframe, edge: records.Odometry | None) -> None:
        """Only the newest keyframe is followed, so one that comes late is passed over."""
        robot, previous = keyframe.robot, self._newest.get(keyframe.robot, keyframe)
        if keyframe.stamp < previous.stamp:
            return
        tracker = self._trackers[robot]
        motion = between(self._flat(previous.pose), self._flat(keyframe.pose))
        if edge is None:
            tracker.restart(keyframe.id, motion, doubtful_covariance(motion))
        else:
            covariance = np.linalg.inv(from_upper_triangle(edge.information))
            tracker.advance(keyframe.id, motion, self._odometry * covariance)
        self._newest[robot] = keyframe
        if self.trail is not None and edge is not None:
            self.trail.add_odometry(edge)
        self._note(robot)
        if robot in self._early:
            self._place(self._early.pop(robot))

    def _place(self, given: records.InitialPose) -> None:
        if given.robot not in self._newest:
            self._early[given.robot] = given
            return
        covariance = carried(np.linalg.inv(from_upper_triangle(given.information)), given.offset)
        pose = self._flat(compose(given.pose, inverse(given.offset)))
        self._trackers[given.robot].place(pose, covariance)
        self._note(given.robot)

    def _match(self, match: records.Match) -> None:
        place = int(self._map.ids.searchsorted(np.uint64(match.stored_id)))
        stated = UNSTATED if match.information is None else from_upper_triangle(match.information)
        seen, information = match.measurement, stated / self._closures
        if not match.from_map:
            seen, information = inverse(seen), carried_information(information, inverse(seen))
        pose = compose(to_space(self._map.poses[place]), seen)
        if self._map.placed[place]:
            self._observe(Kind.CLOSURE, match.stored_id, match.id, pose, information, match.trusted)
        else:
            verdict = Verdict("rejected", np.nan, "its stored keyframe is not tied to the map")
            self._tell(Kind.CLOSURE, match.stored_id, match.id, pose, information, verdict)

    def _position(self, prior: records.PositionPrior) -> None:
        """As a pose that has the heading which the tracker expects, and no information on it."""
        expected = self._trackers[self._robot_of(prior.id)].pose_of(prior.id)
        if expected is not None:
            arm, point = (*prior.offset, *IDENTITY[3:]), (*prior.position, *expected[3:])
            information = np.zeros((6, 6))
            information[:3, :3] = from_upper_triangle(prior.information)
            information = carried_information(to_body_axes(information, point), inverse(arm))
            kind = Kind.GNSS if prior.gnss else Kind.PRIOR
            self._observe(kind, prior.id, prior.id, compose(point, inverse(arm)), information)

    def _robot_of(self, pose_id: int) -> int:
        return max(self._newest, key=lambda robot: pose_id >> ROBOT_SHIFT == robot, default=0)

    def _observe(
        self,
        kind: Kind,
        source: int,
        pose_id: int,
        pose: Pose,
        information: np.ndarray,
        trusted: bool = False,
    ) -> None:
        robot, pose = self._robot_of(pose_id), self._flat(pose)
        verdict = self._trackers[robot].observe(
            pose_id, pose, information, trusted, kind == Kind.CLOSURE
        )
        self._tell(kind, source, pose_id, pose, information, verdict)
        self._note(robot)

    def _tell(
        self,
        kind: Kind,
        source: int,
        pose_id: int,
        pose: Pose,
        information: np.ndarray,
        verdict: Verdict,
    ) -> None:
        status, chi2, reason = verdict
        weight = float(status == "accepted")
        self.events.append(Event(-1, source, pose_id, kind, status, None, weight, chi2, reason))
        if self.trail is not None:
            self.trail.add_match(pose_id, pose, information, verdict)

    def _note(self, robot: int) -> None:
        if self.trail is not None and robot in self._newest:
            self.trail.set_pose(self._fix(self._newest[robot]).anchor)
