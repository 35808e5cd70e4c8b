"""The true paths that simulated robots take, with poses about a metre apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

AISLES_LAP = 140
_MOVES = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


@dataclass(frozen=True)
class Route:
    """A kind of place, and when a front-end can recognise a spot in it."""

    waypoints: Callable[[int, int, np.random.Generator], np.ndarray]  # (poses, dimension, rng)
    rounding: float  # metres over which corners are rounded
    wander: float  # metres that the robot strays from the middle of the way
    hills: float  # typical slope of the ground, in 3D
    sway: float  # radians of roll and pitch, in 3D
    reach: float  # metres within which a spot is recognised
    view: float  # radians by which the headings of the two visits may differ
    gap: int  # poses that must lie between the two visits


def _walk(
    moves: int, shape: tuple[int, int, int], rng: np.random.Generator, back: float, creep: float = 0
) -> np.ndarray:
    """The junctions of a random walk in a box of a lattice, as (moves + 1, 3) integers.

    The walker prefers to go straight, and `back` weighs turning round. The box advances along x
    by `creep` junctions a move.
    """
    here, last = (0, 0, 0), _MOVES[0]
    junctions = [here]
    for count, chance in enumerate(rng.random(moves).tolist()):
        (x, y, z), west = here, int(count * creep)
        ways = [
            (a, b, c)
            for a, b, c in _MOVES
            if (west <= x + a < west + shape[0] or (a > 0 and x < west))
            and 0 <= y + b < shape[1]
            and 0 <= z + c < shape[2]
        ]
        reverse = (-last[0], -last[1], -last[2])
        weights = [back if way == reverse else 2.0 if way == last else 1.0 for way in ways]
        chance *= sum(weights)
        for last, weight in zip(ways, weights):  # noqa: B007
            chance -= weight
            if chance < 0:
                break
        here = (x + last[0], y + last[1], z + last[2])
        junctions.append(here)
    return np.array(junctions)


def _town(poses: int, block: float, back: float, rng: np.random.Generator) -> np.ndarray:
    """Waypoints on unevenly spaced streets, so many that about half of the way is new."""
    moves = int(poses / block) + 1
    side = max(2, round(np.sqrt(moves / 3)))
    streets = np.cumsum(block * rng.uniform(0.7, 1.3, (side + 1, 3)), axis=0)
    junctions = _walk(2 * moves + 2, (side + 1, side, 1), rng, back)
    return streets[junctions, [0, 1, 2]]


def _roads(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    block = float(np.clip(poses / 25, 6, 100))
    waypoints = _town(poses, block, 0.0, rng)
    bend = np.sin(waypoints[:, [1, 0]] / block + rng.uniform(0, 2 * np.pi, 2))
    waypoints[:, :2] += 0.2 * block * bend
    return waypoints


def _corridors(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    return _town(poses, float(np.clip(poses / 25, 5, 12)), 0.3, rng)


def _grid(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    side = max(3, round((poses / 6) ** (1 / dimension)))
    return 2.0 * _walk(poses, (side, side, side if dimension == 3 else 1), rng, back=0.0)


def _explore(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    return 10.0 * _walk(poses // 10 + 2, (4, 4, 1), rng, back=0.0, creep=0.1)


def _loop(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """One uneven lap, which overlaps its start for the last fiftieth of the way."""
    angle = np.linspace(0, 4 * np.pi, 401)
    phases = rng.uniform(0, 2 * np.pi, 2)
    radius = 1 + 0.2 * np.sin(2 * angle + phases[0]) + 0.1 * np.sin(3 * angle + phases[1])
    laps = np.c_[radius * np.cos(angle), radius * np.sin(angle), np.zeros_like(angle)]
    return laps * 2 * (0.98 * poses - 2) / _distances(laps)[-1]


def _aisles(poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Laps of `AISLES_LAP` metres, up and down four aisles that are 25 m long and 5 m apart."""
    lap = [(0, 0), (25, 0), (25, 5), (0, 5), (0, 10), (25, 10), (25, 15), (-5, 15), (-5, 0)]
    corners = np.tile(lap, (poses // AISLES_LAP + 2, 1))
    return np.c_[corners, np.zeros(len(corners))]


ROUTES = {
    "roads": Route(_roads, 2.0, 0.4, 0.04, 0.01, reach=3.0, view=0.8, gap=20),
    "corridors": Route(_corridors, 0.7, 0.2, 0.0, 0.01, reach=1.5, view=np.pi, gap=15),
    "grid": Route(_grid, 0.3, 0.1, 0.0, 0.25, reach=0.8, view=np.pi, gap=6),
    "explore": Route(_explore, 0.7, 0.2, 0.03, 0.02, reach=1.5, view=np.pi, gap=15),
    "loop": Route(_loop, 0.3, 0.3, 0.04, 0.01, reach=3.0, view=0.8, gap=20),
    "aisles": Route(_aisles, 0.7, 0.15, 0.0, 0.01, reach=1.5, view=0.8, gap=15),
}


def drive(route: Route, poses: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """True poses along a route, as (poses, 3) or (poses, 7)."""
    waypoints = route.waypoints(poses, dimension, rng)
    distances = _distances(waypoints)
    points = np.column_stack([np.interp(np.arange(poses), distances, axis) for axis in waypoints.T])
    points = gaussian_filter1d(points, route.rounding, axis=0, mode="nearest")
    yaw = _headings(points)
    points[:, :2] += route.wander * _smooth_noise(poses, 2, rng)
    if dimension == 2:
        return np.c_[points[:, :2], (yaw + np.pi) % (2 * np.pi) - np.pi]
    height = 30 * route.hills * np.sin(points[:, :2] / 30 + rng.uniform(0, 2 * np.pi, 2)).sum(1)
    points[:, 2] += height
    pitch, roll = route.sway * _smooth_noise(poses, 2, rng).T
    angles = np.c_[yaw, pitch - np.arctan(np.gradient(height)), roll]
    angles[:, 1:] *= np.minimum(np.arange(poses) / 5, 1)[:, None]  # a level start keeps z up
    return np.c_[points, Rotation.from_euler("ZYX", angles).as_quat()]


def _distances(points: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def _headings(points: np.ndarray) -> np.ndarray:
    """The direction of travel, unwrapped. It holds while the robot climbs or turns round."""
    velocity = np.gradient(points[:, :2], axis=0)
    moving = np.linalg.norm(velocity, axis=1) > 0.05
    latest = np.maximum.accumulate(np.where(moving, np.arange(len(points)), 0))
    yaw = np.unwrap(np.arctan2(velocity[latest, 1], velocity[latest, 0]))
    return gaussian_filter1d(yaw, 0.6, mode="nearest")


def _smooth_noise(count: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Noise of unit variance that changes over several metres."""
    span = 4.0
    noise = gaussian_filter1d(rng.standard_normal((count, columns)), span, axis=0)
    return noise * np.sqrt(2 * np.sqrt(np.pi) * span)
