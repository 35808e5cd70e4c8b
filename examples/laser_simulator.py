"""A robot with a short-range laser and drifting wheels, driving round an office floor."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

ODOMETRY_PERIOD = 0.125  # seconds
SCAN_PERIOD = 0.3
SPEED = 0.8  # metres a second
TURN_RATE = 0.8  # radians a second

LASER_POSE = (0.25, -0.1, 0.2)  # on the body. It hangs upside down
ANGLES = np.radians(np.arange(-120.0, 121.0))
RANGE_MIN, RANGE_MAX, RANGE_SIGMA = 0.1, 5.6, 0.02

ROUTE = [
    *[(7, 5), (16, 5), (16, 2), (16, 5), (29, 5), (29, 17), (21, 17), (21, 20), (21, 17), (9, 17)],
    *[(9, 20), (9, 17), (1, 17), (1, 5), (10, 5), (10, 2), (10, 5), (15, 5), (15, 11), (20, 11)],
    *[(15, 11), (15, 17), (29, 17), (29, 5), (22, 5), (22, 2), (22, 5), (12, 5)],
]


@dataclass
class Drive:
    odometry_times: np.ndarray
    odometry: np.ndarray  # (x, y, yaw) at each of those times, as the wheels count it
    scan_times: np.ndarray
    ranges: np.ndarray
    truth: np.ndarray  # (x, y, yaw) at each scan


def box(x0: float, y0: float, x1: float, y1: float) -> list[tuple[float, float]]:
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]


def building() -> np.ndarray:
    """Walls as (n, 2 ends, 2). The corridors at the east and west ends are bare."""
    lines = [box(0, 0, 30, 22), box(2, 6, 14, 16)]
    for y, back, doors in ((4, 0, (4, 10, 16, 22, 26)), (18, 22, (3, 9, 15, 21, 27))):
        edges = [0, *(door + side for door in doors for side in (-0.6, 0.6)), 30]
        inner = y + (0.3 if back > y else -0.3)
        lines += [box(left, y, right, inner) for left, right in zip(edges[::2], edges[1::2])]
        lines += [box(x - 0.1, inner, x + 0.1, back) for x in (6, 12, 18, 24)]
    lines += [[(16, 10), (16, 6), (28, 6), (28, 16), (16, 16), (16, 12)], [(24, 6), (24, 16)]]
    desks = [(7, 1), (13.5, 0.6), (19, 2), (7, 20), (22.5, 20.5), (18, 8), (21, 13), (22, 9)]
    lines += [box(x, y, x + 0.8, y + 0.6) for x, y in desks]
    return np.array([wall for line in lines for wall in pairwise(line)], float)


def true_poses() -> tuple[np.ndarray, np.ndarray]:
    """The times at which the robot starts to turn or to drive, and its poses then."""
    poses = [(*ROUTE[0], 0.0)]
    for (x0, y0), (x1, y1) in pairwise(ROUTE):
        yaw = float(np.unwrap([poses[-1][2], np.arctan2(y1 - y0, x1 - x0)])[1])
        poses += [(x0, y0, yaw), (x1, y1, yaw)]
    steps = np.diff(poses, axis=0)
    durations = np.hypot(*steps[:, :2].T) / SPEED + abs(steps[:, 2]) / TURN_RATE
    return np.append(0, durations.cumsum()), np.array(poses)


def cast(walls: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The true range of each beam, for a body at this pose."""
    origin = complex(*pose[:2]) + np.exp(1j * pose[2]) * complex(*LASER_POSE[:2])
    beams = np.exp(1j * (pose[2] + LASER_POSE[2] - ANGLES))[:, None]
    starts, ends = (walls @ [1, 1j] - origin).T
    with np.errstate(divide="ignore", invalid="ignore"):
        starts, ends = starts / beams, ends / beams  # each beam now lies along the real axis
        share = starts.imag / (starts.imag - ends.imag)
        ranges = starts.real + share * (ends.real - starts.real)
    return np.where((share >= 0) & (share <= 1) & (ranges > 0), ranges, np.inf).min(axis=1)


def count_wheels(poses: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Odometry from wheels that are 1% too large, unequal, and slip a little."""
    steps = np.diff(poses, axis=0)
    distances, turns = np.hypot(*steps[:, :2].T), steps[:, 2]
    turns = 1.02 * turns + 0.004 * distances
    turns += random.normal(0, 0.01 * np.sqrt(distances + abs(turns)))
    distances = 1.01 * distances + random.normal(0, 0.02 * np.sqrt(distances))
    yaws = turns.cumsum()
    places = (distances * np.exp(1j * (yaws - turns / 2))).cumsum()
    return np.vstack([np.zeros(3), np.column_stack([places.real, places.imag, yaws])])


def simulate(seed: int = 0) -> Drive:
    """The scans begin before the odometry, and have lost beams and a second of blindness."""
    random, walls, (times, poses) = np.random.default_rng(seed), building(), true_poses()

    def poses_at(when: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(when, times, column) for column in poses.T])

    odometry_times = np.arange(0, times[-1] + SCAN_PERIOD, ODOMETRY_PERIOD)
    scan_times = np.arange(-2 * SCAN_PERIOD, times[-1], SCAN_PERIOD)
    truth = poses_at(scan_times)
    ranges = np.array([cast(walls, pose) for pose in truth])
    ranges += random.normal(0, RANGE_SIGMA, ranges.shape)
    ranges[ranges > RANGE_MAX] = np.inf
    ranges[random.random(ranges.shape) < 0.01] = np.nan
    ranges[random.random(ranges.shape) < 0.01] = 0.0
    ranges[abs(scan_times - 30) < 0.5] = np.nan
    odometry = count_wheels(poses_at(odometry_times), random)
    return Drive(odometry_times, odometry, scan_times, ranges, truth)
