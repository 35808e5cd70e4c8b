"""Records applied to the core, for one graph."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.arrays import carried, carried_information
from robust_backend.geometry.conventions import from_upper_triangle, planar_block, spatial_block
from robust_backend.geometry.poses import Pose, to_plane, to_space
from robust_backend.graph import ROBOT_SHIFT, Kind
from robust_backend.result import Doubt
from robust_backend.stream.intake.questions import End
from robust_backend.stream.log import records
from robust_backend.stream.log.clock import Clock
from robust_backend.stream.log.ledger import digest, pair
from robust_backend.stream.log.records import Keyframe, Record
from robust_backend.stream.odometry_noise import doubtful_covariance
from robust_backend.stream.solving.edge_rows import EdgeRows, Entry

if TYPE_CHECKING:
    from robust_backend.backend import Backend

_UNUSABLE, _UNSTATED = 7 * (math.nan,), 21 * (math.nan,)
_OPERATORS = 0  # in place of the digest of information that an operator has stated


class Anchor(NamedTuple):
    """A robot's newest solved keyframe: its pose in the map, and the covariance on its own axes."""

    keyframe: Keyframe
    pose: Pose
    covariance: np.ndarray
    placed: bool


class Whereabouts(NamedTuple):
    """Each robot's clock and latest location. Their records may come before any keyframe."""

    clocks: defaultdict[int, Clock]
    locations: dict[int, records.Location]


class Mapper:
    """Updates after every record, so that no verdict depends on how records were batched."""

    def __init__(
        self, dimension: int, config: Config, whereabouts: Whereabouts, *, modelled: bool
    ) -> None:
        from robust_backend.backend import Backend

        self.backend: Backend = Backend(dimension, config, odometry_scale_known=not modelled)
        self.datum: records.Datum | None = None
        self.newest: dict[int, Keyframe] = {}
        self._dimension = dimension
        self._clocks, self._locations = whereabouts
        self._ids = array("Q")
        self._stamps = array("q")
        self._odometry, self._closures = EdgeRows(), EdgeRows()
        self._vetoed: set[tuple[int, int]] = set()
        self._unlinked: Keyframe | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"backend": self.backend.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from robust_backend.backend import Backend

        vars(self).update(state, backend=Backend.__new__(Backend))
        self.backend.__setstate__(state["backend"])

    def apply(self, record: Record) -> None:
        """Add what a record says to the graph."""
        backend, side = self.backend, self._dimension
        match record:
            case records.Keyframe():
                return self._add_keyframe(record)
            case records.Datum():
                self.datum = record
            case records.Odometry():
                self._add_odometry(record)
            case records.Closure():
                self._add_closure(record)
            case records.Override():
                self._override(record)
            case records.PosePrior(pose_id, pose, information):
                backend.add_pose_prior(pose_id, self._pose(pose), self._information(information))
            case records.PositionPrior(pose_id, position, information, offset, gnss):
                backend.add_position_prior(
                    pose_id,
                    position[:side],
                    from_upper_triangle(information)[:side, :side],
                    offset=offset[:side],
                    kind=Kind.GNSS if gnss else Kind.PRIOR,
                )
            case records.Gravity():
                backend.add_gravity(*record)
            case records.Review() if self._ids:
                backend.result()
        backend.update()

    def anchor(self, robot: int) -> Anchor:
        """The solution at a robot's newest keyframe, or where its front-end has put it since."""
        keyframe, location = self.newest[robot], self._locations.get(robot)
        if location is None or location.stamp < keyframe.stamp:
            return Anchor(keyframe, *self._solution(keyframe.id))
        if location.id not in self.backend:
            return Anchor(keyframe, *self._solution(keyframe.id))._replace(placed=False)
        pose, covariance, placed = self._solution(location.id)
        covariance = carried(covariance, inverse(location.offset))
        if not location.linked:
            covariance = covariance + doubtful_covariance(location.offset)
        there = keyframe._replace(id=location.id, stamp=location.stamp)
        return Anchor(there, compose(pose, location.offset), covariance, placed)

    def doubt_variances(self, robot: int, doubts: Sequence[Doubt]) -> np.ndarray:
        """What these doubts add to the variances of a robot's newest pose, on its six axes."""
        own = self.newest[robot].id >> ROBOT_SHIFT
        sizes = [(each.metres, each.radians) for each in doubts if own in each.robots]
        variances = np.repeat(np.max([(0.0, 0.0), *sizes], axis=0), 3) ** 2
        variances[2:5] *= self._dimension == 3 and not self.backend.config.planar
        return variances

    def _solution(self, pose_id: int) -> tuple[Pose, np.ndarray, bool]:
        covariance = np.asarray(self.backend.covariance(pose_id))
        if self._dimension == 2:
            covariance = spatial_block(covariance)
        return to_space(self.backend.pose(pose_id)), covariance, self.backend.placed(pose_id)

    def in_map(self, end: End) -> tuple[Pose, np.ndarray]:
        """A keyframe's pose, and its covariance. Raises `InputError`, as does `relative`."""
        pose, covariance, placed = self._solution(end.id)
        if not placed:
            raise InputError("it is not placed in the map yet")
        return pose, covariance

    def relative(self, parent: End, child: End) -> tuple[Pose, np.ndarray]:
        """One keyframe as seen from another, and the covariance on its own axes."""
        try:
            pose, covariance = self.backend.predict(parent.id, child.id)
        except InputError:
            raise InputError("nothing ties the two together yet, as one is not placed") from None
        return to_space(pose), spatial_block(covariance) if self._dimension == 2 else covariance

    def candidates(self, keyframe: Keyframe, reach: float) -> list[End]:
        known = keyframe.id in self.backend
        return [End(each) for each in self.backend.candidates(keyframe.id, reach)] if known else []

    def stamps(self, ids: np.ndarray) -> np.ndarray:
        """The stamps of keyframes, as their robots' clocks showed them."""
        known = np.array(self._ids, dtype=np.uint64)
        order = np.argsort(known, kind="stable")
        return np.array(self._stamps, dtype=np.int64)[order[np.searchsorted(known[order], ids)]]

    def _add_keyframe(self, keyframe: Keyframe) -> None:
        self._ids.append(keyframe.id)
        self._stamps.append(self._clocks[keyframe.robot].reading(keyframe.stamp))
        self._unlinked = keyframe
        if keyframe.starts:
            guess, previous = keyframe.pose, self.newest.get(keyframe.robot)
            if previous is not None:
                solved = to_space(self.backend.pose(previous.id))
                guess = compose(solved, between(previous.pose, keyframe.pose))
            self.backend.add_pose(keyframe.id, self._pose(guess))
            self._link()

    def _link(self) -> None:
        """The last keyframe is now in the graph."""
        keyframe, self._unlinked = self._unlinked, None
        if keyframe is None or keyframe.id not in self.backend:
            return
        if keyframe.stamp >= self.newest.get(keyframe.robot, keyframe).stamp:
            self.newest[keyframe.robot] = keyframe

    def _add_odometry(self, edge: records.Odometry) -> None:
        from_id, to_id, measurement, packed, replaces = edge
        for earlier in self._odometry.between(from_id, to_id) if replaces else ():
            information = from_upper_triangle(packed)
            if earlier.from_id != from_id:
                measurement = inverse(measurement)
                information = carried_information(information, measurement)
            return self.backend.replace(
                earlier.row, self._pose(measurement), self._block(information)
            )
        values = self._pose(measurement), self._information(packed)
        self._odometry.add(from_id, to_id, self.backend.add_odometry(from_id, to_id, *values))
        self._link()

    def _add_closure(self, closure: records.Closure) -> None:
        """A trusted one that repeats another vouches for that one, and its information stands."""
        backend, (from_id, to_id, measurement, packed, trusted, may_replace) = self.backend, closure
        values = self._pose(measurement or _UNUSABLE), self._information(packed or _UNSTATED)
        content = digest(from_id, *(measurement or ()))
        noise = _OPERATORS if trusted and packed else digest(*(packed or ()))
        first = self._first_like(from_id, to_id, content) if trusted or may_replace else None
        if trusted:
            replaces = may_replace and packed is not None
        else:
            replaces = first is not None and first.information not in (noise, _OPERATORS)
        if first is None or not (trusted or replaces):
            row = backend.add_loop_closure(from_id, to_id, *values)
            self._closures.add(from_id, to_id, row, (content, noise))
        else:
            row = first.row
            if replaces:
                backend.replace(row, *values)
                self._closures.set_information(first, noise)
        if trusted:
            backend.trust(row)
        elif pair(from_id, to_id) in self._vetoed:
            backend.veto(row)

    def _first_like(self, from_id: int, to_id: int, measurement: int) -> Entry | None:
        """The closure with this measurement that later ones only repeat."""
        entries = self._closures.between(from_id, to_id)
        return min((each for each in entries if each.measurement == measurement), default=None)

    def _override(self, override: records.Override) -> None:
        ends = pair(override.from_id, override.to_id)
        closures = list(self._closures.between(*ends))
        if override.trusted:
            self._vetoed.discard(ends)
            self.backend.trust(
                (self._first_like(*ends, closures[0].measurement) or closures[0]).row
            )
        else:
            self._vetoed.add(ends)
            for entry in reversed(closures):
                self.backend.veto(entry.row)

    def _pose(self, pose: Sequence[float]) -> Pose:
        return tuple(pose) if self._dimension == 3 else to_plane(pose)

    def _information(self, packed: Sequence[float]) -> np.ndarray:
        return self._block(from_upper_triangle(packed))

    def _block(self, matrix: np.ndarray) -> np.ndarray:
        return matrix if self._dimension == 3 else planar_block(matrix)
