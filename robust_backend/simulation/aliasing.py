"""Perceptual aliasing at a chosen time: one stretch of the route is taken for another.

The false closures agree with each other and with the odometry between them, and replace the true
closures of their poses. `start` and `at` are rows of the truth.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import positions
from robust_backend.simulation.faults import donors
from robust_backend.simulation.selection import arriving, chain, stretch
from robust_backend.simulation.world import Edges, World

_APART = 4.0  # metres, at least, between a place and the one it is taken for
_PASSING = 1.0  # metres within which a later pose passes the same place
_NEARNESS = 0.05  # of two stretches of one shape, the nearer is confused


def look_alike(world: World, start: int, length: int = 40, seed: int = 0) -> World:
    """So many poses in a row are matched to the earlier stretch that is most like theirs."""
    poses = stretch(world, start, length)
    edges = _mismatched(world, poses, poses, seed)
    return world.changed(f"{length} look-alikes from pose {start}", edges=edges)


def repeated_look_alike(world: World, start: int, length: int = 8, seed: int = 0) -> World:
    """As `look_alike`, and the same mistake whenever the robot passes that way again."""
    first, points = stretch(world, start, length), positions(world.truth)
    distances, nearest = KDTree(points[first]).query(points[start:])
    yaw = arrays.to_2d(world.truth)[:, 2]
    same_way = np.cos(yaw[start:] - yaw[first[nearest]]) > 0.7
    poses = start + np.flatnonzero((distances < _PASSING) & same_way)
    edges = _mismatched(world, first, poses, seed)
    return world.changed(f"{len(poses)} repeated look-alikes from pose {start}", edges=edges)


def parked_mismatch(world: World, at: int, length: int = 100, seed: int = 0) -> World:
    """The robot stands after pose `at` for so many new poses, each with the same wrong match."""
    world = _parked(world, int(stretch(world, at, 1)[0]), length)
    poses = stretch(world, at + 1, length)
    edges = _mismatched(world, poses[:1], poses, seed)
    return world.changed(f"parked at pose {at} for {length} wrong matches", edges=edges)


def wrong_join(world: World, at: int, length: int = 6, seed: int = 0) -> World:
    """Odometry restarts at this pose, and the first closures after it name the wrong place."""
    first, poses = stretch(world, at, 1), stretch(world, at + 1, length)
    edges = _mismatched(world, poses, poses, seed)
    edges = edges[(edges.ends[:, 1] != first[0]) | (edges.kinds > Kind.CLOSURE)]
    return world.changed(f"restart at pose {at} with {length} wrong matches", edges=edges)


def _mismatched(world: World, pattern: np.ndarray, poses: np.ndarray, seed: int) -> Edges:
    """The world's edges, with `poses` matched to the stretch that looks like `pattern`."""
    truth, similar = world.truth, _most_similar(world, pattern)
    mistaken = arrays.compose(truth[similar[0]], arrays.between(truth[pattern[0]], truth[poses]))
    older = similar[KDTree(positions(truth[similar])).query(positions(mistaken))[1]]
    lies = donors(world, len(poses), np.random.default_rng([seed, 11]))
    noise = arrays.exp(lies.residuals(*truth[lies.ends.T]))
    measurements = arrays.compose(arrays.between(truth[older], mistaken), noise)
    lies = replace(lies, ends=np.c_[older, poses], measurements=measurements)
    return world.edges[~(arriving(world, Kind.CLOSURE, poses) & world.true_closures)] + lies


def _most_similar(world: World, poses: np.ndarray) -> np.ndarray:
    """The earlier stretch, in another place, that is most like these poses in shape and heading."""
    candidates = np.arange(max(poses[0] - len(poses), 0))[:, None] + np.arange(len(poses))
    here, there = world.truth[poses], world.truth[candidates]
    apart = np.linalg.norm(positions(here) - there[..., : world.dimension], axis=2).min(axis=1)
    if not (apart >= _APART).any():
        raise InputError(f"no earlier stretch of {len(poses)} poses lies {_APART:g} m away")
    shapes = arrays.between(here[0], here), arrays.between(there[:, :1], there)
    unlike = np.linalg.norm(arrays.log(arrays.between(*shapes)), axis=2).mean(axis=1)
    turn = arrays.to_2d(arrays.between(here[0], there[:, 0]))[:, 2]
    costs = unlike + abs(turn) + _NEARNESS * apart
    return candidates[np.argmin(np.where(apart >= _APART, costs, np.inf))]


def _parked(world: World, at: int, length: int) -> World:
    """The run with so many copies of a pose after it, joined by odometry that reads zero."""
    if length < 1:
        raise InputError(f"a robot must park for at least one pose, not {length}")
    rows, edges = chain(world), world.edges
    ends = edges.ends + length * (edges.ends > at)
    ends[rows[at:], 0] = ends[rows[at:], 1] - 1
    still = np.tile(arrays.identity(world.dimension), (length, 1))
    pairs = at + np.arange(length)[:, None] + [0, 1]
    standing = Edges.of(Kind.ODOMETRY, pairs, still, edges.information[rows[at - 1]])
    truth = np.insert(world.truth, [at] * length, world.truth[at], axis=0)
    ids = np.arange(len(truth), dtype=np.uint64)
    edges = replace(edges, ends=ends) + standing
    return replace(world, ids=ids, truth=truth, stamps=ids.astype(float), edges=edges)
