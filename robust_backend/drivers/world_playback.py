"""A simulated world as a robot would send it: `odom` at a steady rate, and the rest by time."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.geometry.conventions import covariance_to_ros
from robust_backend.graph import Graph, Kind
from robust_backend.stream.fields import SECOND
from robust_backend.stream.names import Name, format_name
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.outputs.messages import (
    doubles,
    header,
    make,
    quaternion,
    serialised,
    vector,
)
from robust_backend.stream.outputs.tables import split_ids
from robust_backend.stream.topics import ODOMETRY_TYPE, REFERENCE_TYPES, Timed

if TYPE_CHECKING:
    from robust_backend.simulation import World

START = 1_700_000_000 * SECOND
"""The stamp at which a played run begins."""
DATUM = (48.0, 11.0, 500.0)
"""Where on Earth a simulated world lies."""


def robot_names(world: World) -> tuple[str, ...]:
    """`robot0`, `robot1` and so on, or none for a single robot."""
    count = int(split_ids(world.ids)[0].max()) + 1
    return tuple(f"robot{robot}" for robot in range(count)) if count > 1 else ()


def world_stamps(world: World) -> np.ndarray:
    """The stamp of each of the world's poses."""
    return START + np.round(world.stamps * SECOND).astype(np.int64)


def world_messages(
    world: World, rate: float = 20.0, robots: Sequence[str] | None = None
) -> Iterator[Timed]:
    """All inputs in order of time. After each gap in the odometry, it restarts at its origin."""
    names = robot_names(world) if robots is None else tuple(robots)
    reckoned, owners = world.dead_reckoning(), split_ids(world.ids)[0].tolist()
    streams = []
    for rows in _stretches(world):
        poses = arrays.between(reckoned[rows[0]], reckoned[rows])
        prefix = _prefix(names, owners[rows[0]])
        streams.append(_odometry(*_resampled(world_stamps(world)[rows], poses, rate), prefix))
    return heapq.merge(*streams, _constraints(world, names), key=attrgetter("stamp"))


def dense_truth(world: World, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The stamp and the true pose of every `odom` message."""
    stamps = world_stamps(world)
    parts = [_resampled(stamps[rows], world.truth[rows], rate) for rows in _stretches(world)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def constraint_covariances(graph: Graph) -> np.ndarray:
    """(m, 6, 6) in ROS's convention. Zero where the information is not stated or has no inverse."""
    information = graph.information
    usable = np.isfinite(information).all(axis=(1, 2))
    usable[usable] = np.linalg.det(information[usable]) != 0
    covariances = np.zeros_like(information)
    covariances[usable] = np.linalg.inv(information[usable])
    return covariance_to_ros(covariances, graph.measurements)


def _prefix(names: Sequence[str], robot: int) -> str:
    return f"{names[robot]}/" if names else ""


def _stretches(world: World) -> list[np.ndarray]:
    """The rows of each unbroken run of odometry."""
    reached = world.edges.ends[world.edges.kinds == Kind.ODOMETRY].max(axis=1)
    rows = np.arange(len(world.ids))
    return np.split(rows, np.setdiff1d(rows[1:], reached))


def _resampled(stamps: np.ndarray, poses: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The poses, and evenly spaced ones between them."""
    intervals = np.diff(stamps)
    steps = max(1, round(rate * float(np.median(intervals)) / SECOND)) if len(intervals) else 1
    shares = np.arange(steps) / steps
    motions = arrays.log(arrays.between(poses[:-1], poses[1:]))
    between = arrays.compose(poses[:-1, None], arrays.exp(motions[:, None] * shares[:, None]))
    times = stamps[:-1, None] + intervals[:, None] * np.arange(steps) // steps
    dense = np.concatenate([between.reshape(-1, poses.shape[1]), poses[-1:]])
    return np.append(times, stamps[-1]), arrays.to_3d(dense)


def _odometry(stamps: np.ndarray, poses: np.ndarray, prefix: str) -> Iterator[Timed]:
    frames, unstated = (f"{prefix}odom", f"{prefix}base_link"), np.zeros(36)
    for stamp, pose in zip(map(int, stamps), poses):
        data = odometry_message(stamp, frames, pose, unstated)
        yield Timed(stamp, f"{prefix}odom", ODOMETRY_TYPE, data)


def _constraints(world: World, names: tuple[str, ...]) -> Iterator[Timed]:
    graph, ends = world.graph, world.edges.ends
    stamps, owners = world_stamps(world)[ends].tolist(), split_ids(graph.pairs)[0].tolist()
    covariances, poses = constraint_covariances(graph), arrays.to_3d(graph.measurements)
    for row in sorted(range(len(ends)), key=lambda row: max(stamps[row])):
        stamp, prefix = max(stamps[row]), _prefix(names, owners[row][0])
        if graph.kinds[row] == Kind.CLOSURE:
            parent, child = (
                format_name(Name(robot, stamp=time), names)
                for robot, time in zip(owners[row], stamps[row])
            )
            data = odometry_message(stamps[row][1], (parent, child), poses[row], covariances[row])
            yield Timed(stamp, "loop_closure", ODOMETRY_TYPE, data)
        elif graph.kinds[row] == Kind.GNSS:
            data = _fix(stamp, prefix, poses[row, :3], 1 / graph.information[row, 0, 0])
            yield Timed(stamp, f"{prefix}fix", REFERENCE_TYPES["fix"], data)
        elif graph.kinds[row] == Kind.GRAVITY:
            data = _imu(stamp, prefix, poses[row, :3], 1 / graph.information[row, 3, 3])
            yield Timed(stamp, f"{prefix}imu", REFERENCE_TYPES["imu"], data)


def _fix(stamp: int, prefix: str, position: np.ndarray, variance: float) -> bytes:
    from pymap3d import enu2geodetic

    has_fix, from_gps, diagonal_known = 0, 1, 2
    return serialised(
        "sensor_msgs/NavSatFix",
        header(stamp, f"{prefix}base_link"),
        make("sensor_msgs/NavSatStatus", has_fix, from_gps),
        *enu2geodetic(*position, *DATUM),
        doubles(variance * np.eye(3)),
        diagonal_known,
    )


def _imu(stamp: int, prefix: str, up: np.ndarray, variance: float) -> bytes:
    """An orientation with the right tilt and no heading: the shortest turn from `up` to z."""
    orientation = np.array([up[1], -up[0], 0.0, 1 + up[2]])
    absent = vector(np.zeros(3)), np.r_[-1.0, np.zeros(8)]
    return serialised(
        "sensor_msgs/Imu",
        header(stamp, f"{prefix}base_link"),
        quaternion(orientation / np.linalg.norm(orientation)),
        doubles(variance * np.eye(3)),
        *absent,  # the angular velocity
        *absent,  # the acceleration
    )
