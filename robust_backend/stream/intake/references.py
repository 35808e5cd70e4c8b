"""From GNSS fixes, IMU orientations and pose priors to edges on single keyframes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import compose, inverse
from robust_backend.geometry.arrays import carried_information
from robust_backend.geometry.conventions import poses_from_euler, to_body_axes
from robust_backend.geometry.poses import IDENTITY, Pose, flattened, normalised
from robust_backend.geometry.se3 import rotate
from robust_backend.stream.covariances import (
    HUGE_VARIANCE,
    OUT_OF_PLANE,
    measured_axes,
    packed,
    partial_information,
)
from robust_backend.stream.fields import read_pose, read_stamp
from robust_backend.stream.intake.closures import OUTSIDE
from robust_backend.stream.intake.keyframer import checked_pose
from robust_backend.stream.intake.mountings import Mountings
from robust_backend.stream.intake.waiting import WaitingRoom
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.log.track import Place
from robust_backend.stream.names import Name

_PER_KEYFRAME = {"fix": 1, "imu": 1, "pose_prior": 10}
_UP = (0.0, 0.0, 1.0)
_HIGHEST = 1e6  # metres of altitude
_UNSTATED_PRIOR = np.diag(3 * [0.5**2] + 3 * [0.25**2])
_LEAST_AGREEMENT = math.cos(math.radians(45))


class References:
    """Attaches references to the keyframe before them, once odometry has reached their time.

    A keyframe takes the first usable fix and IMU message after it. Their errors last for
    seconds, so more would add confidence and no knowledge, and a parked robot would grow the graph.
    """

    def __init__(self, ledger: Ledger, mountings: Mountings) -> None:
        self._ledger = ledger
        self._mountings = mountings
        self._tickets = 0
        self.room: WaitingRoom[tuple[str, int, Any]] = WaitingRoom(ledger.settings.max_waiting)
        self._attach: dict[str, Callable[[Any, Place], None]] = {
            "fix": self._fix,
            "imu": self._imu,
            "pose_prior": self._prior,
        }

    def receive(self, role: str, message: Any, robot: int) -> None:
        """Attach a message, drop it, or let it wait."""
        ledger, track = self._ledger, self._ledger.tracks[robot]
        stamp = track.time_of_input(read_stamp(message.header.stamp))
        try:
            keyframe = track.keyframe_at(stamp)
        except InputError as error:
            ledger.tally.count(f"{role} dropped: {OUTSIDE}", str(error))
            return
        if keyframe is None:
            self.room.put(self._tickets, (role, robot, message), Name(robot, stamp=stamp))
            self._tickets += 1
            if (oldest := self.room.overflow()) is not None:
                ledger.tally.count(f"{self.room.take(oldest)[0]} dropped: no odometry for its time")
        elif ledger.references[role, keyframe.id] < _PER_KEYFRAME[role]:
            self._attach[role](message, track.place(keyframe, stamp))
        else:
            ledger.tally.count(f"{role} skipped: its keyframe has enough", level="info")

    def retry(self, tickets: list[int]) -> None:
        """Attach the messages whose time has come."""
        for ticket in tickets:
            role, robot, message = self.room.take(ticket)
            self.receive(role, message, robot)

    def _fix(self, message: Any, place: Place) -> None:
        from pymap3d import geodetic2enu

        ledger, settings = self._ledger, self._ledger.settings
        latitude, longitude, altitude = message.latitude, message.longitude, message.altitude
        if message.status.status < 0:
            return ledger.tally.count("fix ignored: the receiver has no fix", level="info")
        if not (abs(latitude) <= 90 and abs(longitude) <= 360) or latitude == longitude == 0:
            return ledger.tally.count("fix dropped: not a place on Earth")
        covariance = np.array(message.position_covariance, dtype=float).reshape(3, 3)
        if covariance[0, 0] >= HUGE_VARIANCE or covariance[1, 1] >= HUGE_VARIANCE:
            return ledger.tally.count("fix ignored: its sigma is 100 m or more", level="info")
        if not measured_axes(covariance)[:2].all():
            ledger.tally.count("fix repaired: no covariance, so gnss_sigma is used", level="info")
            covariance = np.diag([1.0, 1.0, 4.0]) * settings.gnss_sigma**2
        has_altitude = abs(altitude) < _HIGHEST
        if ledger.datum is None and ledger.stored is not None:
            return ledger.tally.count("fix ignored: the stored map was made without GNSS")
        if ledger.datum is None:
            first = (latitude, longitude, altitude if has_altitude else 0.0)
            ledger.write(records.Datum(*map(float, settings.datum or first)))
            ledger.tally.log("info", f"the map's origin is at {ledger.datum}")
        assert ledger.datum is not None
        height = altitude if has_altitude else ledger.datum.altitude
        position = list(map(float, geodetic2enu(latitude, longitude, height, *ledger.datum)))
        measured = measured_axes(covariance)
        measured[2] &= has_altitude and settings.dimension == 3
        information = packed(partial_information(covariance, measured, "fix", ledger.tally))
        antenna = (*settings.gnss_offset, *IDENTITY[3:])
        if not any(settings.gnss_offset):
            antenna = self._mounting("fix", message, place, "gnss_offset") or IDENTITY
        offset = compose(place.offset, antenna)[:3]
        ledger.write(records.PositionPrior(place.keyframe.id, position, information, offset, True))

    def _imu(self, message: Any, place: Place) -> None:
        ledger, settings = self._ledger, self._ledger.settings
        if settings.dimension == 2:
            return ledger.tally.count("imu ignored: gravity needs dimension 3")
        turn = message.orientation
        orientation = normalised((0.0, 0.0, 0.0, turn.x, turn.y, turn.z, turn.w))
        covariance = np.array(message.orientation_covariance, dtype=float).reshape(3, 3)
        left_blank = orientation == IDENTITY and not covariance.any()
        if orientation is None or covariance[0, 0] < 0 or left_blank:
            return ledger.tally.count("imu ignored: it carries no orientation")
        variance = float(covariance.diagonal()[:2].max())
        if variance > 1.0:
            return ledger.tally.count("imu ignored: its roll and pitch are too uncertain")
        sigma = math.sqrt(variance) if variance > 1e-12 else settings.imu_sigma
        mounting: Pose | None = tuple(poses_from_euler((0, 0, 0, *settings.imu_rotation)).tolist())
        if not any(settings.imu_rotation):
            mounting = self._mounting("imu", message, place, "imu_rotation")
        up = rotate(compose(place.offset, mounting or IDENTITY), rotate(inverse(orientation), _UP))
        agreement = np.dot(up, rotate(inverse(place.keyframe.pose), _UP))
        if mounting is None and agreement < _LEAST_AGREEMENT:
            return ledger.tally.count(
                "imu dropped: it is not mounted level, so it needs /tf_static or imu_rotation"
            )
        ledger.write(records.Gravity(place.keyframe.id, up, sigma))

    def _is_in_map(self, role: str, message: Any) -> bool:
        frame, wanted = message.header.frame_id.lstrip("/"), self._ledger.settings.map_frame
        if frame not in ("", wanted):
            detail = f"{frame[:80]!r} is not {wanted!r}"
            self._ledger.tally.count(f"{role} dropped: not in the map frame", detail)
        return frame in ("", wanted)

    def receive_initial_pose(self, message: Any, robot: int) -> None:
        """It speaks of the present, whatever its stamp. RViz states no variance on some axes."""
        ledger, track = self._ledger, self._ledger.tracks[robot]
        pose = checked_pose(read_pose(message.pose.pose), "initialpose", ledger.tally)
        if pose is None:
            return ledger.tally.count("initialpose dropped: null or non-finite pose")
        if self._is_in_map("initialpose", message):
            variances = np.array(message.pose.covariance, dtype=float).reshape(6, 6).diagonal()
            usable = (variances > 1e-12) & (variances < 1e12)
            information = np.diag(1 / np.where(usable, variances, _UNSTATED_PRIOR.diagonal()))
            offset, now = IDENTITY, track.now()
            if track.keyframes and now is not None:
                offset = track.place(track.keyframes[-1], now).offset
            on_body = packed(to_body_axes(information, pose))
            ledger.write(records.InitialPose(robot, pose, on_body, offset))

    def _prior(self, message: Any, place: Place) -> None:
        ledger, settings = self._ledger, self._ledger.settings
        if not self._is_in_map("pose_prior", message):
            return
        covariance = np.array(message.pose.covariance, dtype=float).reshape(6, 6)
        if not covariance.any():
            ledger.tally.count("pose_prior repaired: zero covariance, so 0.5 m and 0.25 rad")
            covariance = _UNSTATED_PRIOR
        measured = measured_axes(covariance)
        if settings.dimension == 2:
            measured[OUT_OF_PLANE] = False
        values = read_pose(message.pose.pose)
        has_rotation = measured[3:].any() and any(values[3:])
        pose = checked_pose(
            values if has_rotation else (*values[:3], *IDENTITY[3:]), "pose_prior", ledger.tally
        )
        measured[3:] &= has_rotation
        if pose is None or not measured.any():
            return ledger.tally.count("pose_prior dropped: no usable pose or covariance")
        pose = flattened(pose, settings.dimension)
        information = partial_information(covariance, measured, "pose_prior", ledger.tally)
        if not has_rotation:
            position = (pose[:3], packed(information[:3, :3]), place.offset[:3])
            return ledger.write(records.PositionPrior(place.keyframe.id, *position, False))
        back = inverse(place.offset)
        information = carried_information(to_body_axes(information, pose), back)
        ledger.write(records.PosePrior(place.keyframe.id, compose(pose, back), packed(information)))

    def _mounting(self, role: str, message: Any, place: Place, setting: str) -> Pose | None:
        frames = self._ledger.tracks[place.keyframe.robot].frames
        body_frame = frames[-1].body_frame if frames else "base_link"
        sensor_frame = message.header.frame_id.lstrip("/")
        mounting = self._mountings.find(body_frame, sensor_frame)
        if mounting is None:
            self._ledger.tally.count(
                f"{role} has no known mounting, so it is taken to sit at the body frame",
                f"/tf_static has no {body_frame[:80]!r} to {sensor_frame[:80]!r}; or set {setting}",
                "info",
            )
        return mounting
