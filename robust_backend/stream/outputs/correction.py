"""The robot's corrected pose, from the last solution and the odometry since."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.arrays import carried
from robust_backend.geometry.conventions import covariance_to_ros
from robust_backend.geometry.poses import IDENTITY, Pose, flattened
from robust_backend.stream.log.clock import Clock
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.odometry_noise import modelled_covariance
from robust_backend.stream.solving.mapper import Anchor

UNPLACED_COVARIANCE = 1e6 * np.eye(6)


class Corrected(NamedTuple):
    """A pose in the map, with its covariance in ROS's convention, and the transform behind it."""

    stamp: int
    odom_frame: str
    body_frame: str
    pose: Pose
    covariance: np.ndarray
    map_from_odom: Pose | None
    placed: bool


class Corrector:
    """Corrects one robot's newest odometry."""

    def __init__(self, ledger: Ledger, robot: int) -> None:
        self._ledger = ledger
        self._settings = ledger.settings
        self._track = ledger.tracks[robot]
        self._matched: tuple[tuple[int, int, bool], Pose] | None = None

    def correct(self, anchor: Anchor | None, noise_factor: float) -> Corrected | None:
        """Until the robot's first keyframe is solved, its map is its odometry frame."""
        track = self._track
        if track.newest is None:
            return None if anchor is None else _at_keyframe(anchor, track.clock)
        (stamp, odometry), frames = track.newest, track.frames[-1]
        if anchor is None:
            start = track.keyframes[0].pose if track.source == "odom" else odometry
            map_from_track, known, placed = IDENTITY, np.zeros((6, 6)), self._is_origin()
        else:
            start = self._odometry_at(anchor, track.newest)
            map_from_track, known = compose(anchor.pose, inverse(start)), anchor.covariance
            placed = anchor.placed
        if len(track.frames) > 1:
            placed = placed and anchor is not None and anchor.keyframe.stamp >= frames.stamp
        pose, motion = compose(map_from_track, odometry), between(start, odometry)
        covariance = UNPLACED_COVARIANCE
        if placed:
            growth = noise_factor**2 * modelled_covariance(self._settings, motion)
            covariance = _for_ros(carried(known, inverse(motion)) + growth, pose)
        map_from_odom = compose(map_from_track, frames.shift)
        stamp = track.clock.reading(stamp)
        return Corrected(
            stamp, frames.odom_frame, frames.body_frame, pose, covariance, map_from_odom, placed
        )

    def _is_origin(self) -> bool:
        """Whether the map's first keyframe is this robot's, or can only be."""
        if self._ledger.stored is not None:
            return False
        first = next(iter(self._ledger.keyframes.values()), None)
        if first is None:
            return self._settings.robot_count == 1
        return self._ledger.tracks[first.robot] is self._track

    def _odometry_at(self, anchor: Anchor, newest: tuple[int, Pose]) -> Pose:
        """Where `odom` was at the anchor's time, or as near to that time as it reaches."""
        keyframe, track = anchor.keyframe, self._track
        if keyframe.source == "odom":
            return keyframe.pose
        reached = keyframe.stamp <= newest[0]
        key = (keyframe.id, keyframe.stamp, reached)
        if self._matched is None or self._matched[0] != key:
            found = track.odometry_at(max(keyframe.stamp, track.frames[0].stamp))
            self._matched = (key, flattened(found or newest[1], self._settings.dimension))
        return self._matched[1]


def _at_keyframe(anchor: Anchor, clock: Clock) -> Corrected:
    covariance = _for_ros(anchor.covariance, anchor.pose) if anchor.placed else UNPLACED_COVARIANCE
    stamp = clock.reading(anchor.keyframe.stamp)
    return Corrected(stamp, "", "base_link", anchor.pose, covariance, None, anchor.placed)


def _for_ros(covariance: np.ndarray, pose: Pose) -> np.ndarray:
    if not np.isfinite(covariance).all():
        return UNPLACED_COVARIANCE
    return covariance_to_ros(covariance, pose)
