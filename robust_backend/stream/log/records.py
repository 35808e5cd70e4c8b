"""What the intake makes of messages: the log from which the whole state can be rebuilt.

The database stores these by class name and field name, so neither may ever change. A new field
needs a default. Information is the upper triangle, row by row, in the core's convention.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from robust_backend.geometry.poses import Pose
from robust_backend.stream.names import Name

SAMPLE = struct.Struct("<q7d")
"""A stamp and a pose."""


class Samples(NamedTuple):
    """Packed odometry samples, in the robot's unbroken frame (see `Frames`)."""

    robot: int
    data: bytes


class Frames(NamedTuple):
    """Odometry starts, or starts again after a break that began at `since`.

    `shift` takes its poses to the robot's unbroken frame, in which the robot stood still
    through every break.
    """

    robot: int
    since: int
    stamp: int
    odom_frame: str
    body_frame: str
    shift: Pose


class ClockStep(NamedTuple):
    """After the time `since`, the robot's times are its clock's readings plus `offset`."""

    robot: int
    since: int
    offset: int


class Doubt(NamedTuple):
    """The robot's next odometry edge spans something that odometry cannot vouch for."""

    robot: int


class Keyframe(NamedTuple):
    """A new pose, dead-reckoned. Unless it `starts` a segment, its `Odometry` follows.

    `modelled` says that the noise of its odometry is the motion model's, and not the robot's.
    """

    id: int
    robot: int
    stamp: int
    pose: Pose
    starts: bool
    source: str
    modelled: bool


class Location(NamedTuple):
    """A front-end says that the robot is at `offset` from a keyframe, which may be still to come.

    `linked` says that it measured this, and does not merely estimate it.
    """

    robot: int
    stamp: int
    id: int
    offset: Pose
    linked: bool


class Odometry(NamedTuple):
    """An odometry edge. It may be one that `replaces` the edge between the same keyframes."""

    from_id: int
    to_id: int
    measurement: Pose
    information: Sequence[float]
    replaces: bool = False


class Closure(NamedTuple):
    """A candidate, or an operator's trusted closure. An unusable measurement is None.

    One that `may_replace` gives its information to an earlier one with the same measurement.
    """

    from_id: int
    to_id: int
    measurement: Pose | None
    information: Sequence[float] | None
    trusted: bool = False
    may_replace: bool = False


class Override(NamedTuple):
    """An operator trusts the newest closure between two keyframes, or vetoes them all."""

    from_id: int
    to_id: int
    trusted: bool


class PosePrior(NamedTuple):
    """Where a keyframe is in the map, and how it is turned."""

    id: int
    pose: Pose
    information: Sequence[float]


class PositionPrior(NamedTuple):
    """Where the point at `offset` from a keyframe is in the map."""

    id: int
    position: Sequence[float]
    information: Sequence[float]
    offset: Sequence[float]
    gnss: bool


class Gravity(NamedTuple):
    """Which way is up, on a keyframe's axes."""

    id: int
    up: Sequence[float]
    sigma: float


class Datum(NamedTuple):
    """The origin of the east-north-up frame: WGS 84 degrees, and metres above the ellipsoid."""

    latitude: float
    longitude: float
    altitude: float


class Constraint(NamedTuple):
    """A constraint as it was sent: an unchecked pose, and a covariance in ROS's convention."""

    role: str
    parent: Name
    child: Name
    pose: Pose
    covariance: Sequence[float]


class Waiting(NamedTuple):
    """A constraint came before its poses."""

    ticket: int
    constraint: Constraint


class Released(NamedTuple):
    """A constraint waits no longer."""

    ticket: int


class Match(NamedTuple):
    """While localising, a closure between a stored keyframe and a new one. It is never stored."""

    stored_id: int
    id: int
    from_map: bool  # is the new one seen from the stored one?
    measurement: Pose
    information: Sequence[float] | None
    trusted: bool


class InitialPose(NamedTuple):
    """While localising, where the robot is at `offset` from its newest keyframe. Never stored."""

    robot: int
    pose: Pose
    information: Sequence[float]
    offset: Pose


class Review(NamedTuple):
    """An operator asked for a full review and a converged solution."""


Record = (
    Samples
    | Frames
    | ClockStep
    | Doubt
    | Keyframe
    | Location
    | Odometry
    | Closure
    | Override
    | PosePrior
    | PositionPrior
    | Gravity
    | Datum
    | Waiting
    | Released
    | Match
    | InitialPose
    | Review
)
