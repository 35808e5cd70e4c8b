"""Odometry whose errors are not the noise that it states.

`start` and `at` are rows of the truth. A step belongs to the pose that it leads to.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import positions
from robust_backend.simulation.selection import arriving, chain, stretch
from robust_backend.simulation.world import Edges, World

_EXACT = 1000.0  # the oracle needs finite weights: exact odometry counts as this much sharper


def exact_odometry(world: World) -> World:
    """Odometry has no error, as in a robot simulator, and states the same covariance as before."""
    rows = world.edges.kinds == Kind.ODOMETRY
    edges = world.edges.updated(
        rows,
        measurements=_true_motion(world, rows),
        information=world.edges.information[rows] * _EXACT**2,
        slipped=False,
        bias=0,
    )
    old, closures = world.stated
    factor = 1 if old.constant else _EXACT
    new = replace(old, translation=old.translation * factor, rotation=old.rotation * factor)
    return world.changed("exact odometry", edges=edges, stated=(new, closures))


def steering_bias(world: World, radians_per_metre: float = 0.01) -> World:
    """Odometry turns to the left of the truth, as with wheels of unequal size."""
    return _drifting(world, -1, radians_per_metre, f"steering bias {radians_per_metre:g} rad/m")


def height_drift(world: World, slope: float = 0.03) -> World:
    """Odometry climbs by `slope` metres for each metre driven."""
    if world.dimension != 3:
        raise InputError("height drift needs a 3D world")
    return _drifting(world, 2, slope, f"height drift {slope:g} m/m")


def tunnel(world: World, start: int, length: int = 20, lost: float = 0.7) -> World:
    """So many steps lose that share of their length, and no place along them is recognised."""
    poses = stretch(world, start, length)
    rows = arriving(world, Kind.ODOMETRY, poses)
    shift = np.tile(arrays.identity(world.dimension), (rows.sum(), 1))
    shift[:, : world.dimension] = -lost * positions(_true_motion(world, rows))
    edges = _measuring(world.edges, rows, arrays.compose(shift, world.edges.measurements[rows]))
    unseen = (edges.kinds == Kind.CLOSURE) & np.isin(edges.ends, poses[:-1]).any(axis=1)
    return world.changed(f"tunnel of {length} steps from pose {start}", edges=edges[~unseen])


def jumped(world: World, at: int, metres: float = 5, degrees: float = 10, seed: int = 0) -> World:
    """One step jumps in a random level direction and turns, as after a failed scan match."""
    rows = arriving(world, Kind.ODOMETRY, stretch(world, at, 1))
    bearing = np.random.default_rng([seed, 8]).uniform(0, 2 * np.pi)
    jump = np.array([metres * np.cos(bearing), metres * np.sin(bearing), np.radians(degrees)])
    jump = jump if world.dimension == 2 else arrays.to_3d(jump)
    edges = _measuring(world.edges, rows, arrays.compose(world.edges.measurements[rows], jump))
    note = f"jump of {metres:g} m and {degrees:g} degrees to pose {at}"
    return world.changed(note, edges=edges.updated(rows, slipped=True))


def kidnapped(world: World, start: int, length: int = 20) -> World:
    """The robot is carried past so many poses, which leave the run. Odometry reports one step."""
    row = chain(world)[stretch(world, start, length + 1)[0] - 1]
    kept = np.ones(len(world.truth), bool)
    kept[start : start + length] = False
    missed = arrays.between(world.truth[start + length], world.truth[start])
    edges = world.edges.updated(
        row, ends=(start - 1, start + length), slipped=True, bias=arrays.log(missed)
    )
    edges = edges[kept[edges.ends].all(axis=1)]
    return world.changed(
        f"carried past {length} poses to pose {start}",
        ids=world.ids[: kept.sum()],
        truth=world.truth[kept],
        stamps=world.stamps[: kept.sum()],
        edges=replace(edges, ends=(np.cumsum(kept) - 1)[edges.ends]),
    )


def _true_motion(world: World, rows: np.ndarray) -> np.ndarray:
    return arrays.between(*world.truth[world.edges.ends[rows].T])


def _drifting(world: World, axis: int, per_metre: float, note: str) -> World:
    rows = world.edges.kinds == Kind.ODOMETRY
    twists = np.zeros_like(world.edges.bias[rows])
    twists[:, axis] = per_metre * np.linalg.norm(positions(_true_motion(world, rows)), axis=1)
    measurements = arrays.compose(world.edges.measurements[rows], arrays.exp(twists))
    return world.changed(note, edges=_measuring(world.edges, rows, measurements))


def _measuring(edges: Edges, rows: np.ndarray, measurements: np.ndarray) -> Edges:
    """The edges with new measurements in these rows, and the change recorded as bias."""
    change = arrays.log(arrays.between(edges.measurements[rows], measurements))
    return edges.updated(rows, measurements=measurements, bias=edges.bias[rows] + change)
