"""Ways in which fixes and pose priors go wrong. The world must have them already.

`start` is a row of the truth, and `length` and `period` count poses.
"""

from __future__ import annotations

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.selection import arriving, share_of, stretch
from robust_backend.simulation.world import Edges, World

_MARKER = 2.0  # metres ahead of the robot


def gnss_creep(
    world: World, start: int, length: int = 60, metres: float = 6, seed: int = 0
) -> World:
    """Fixes move off steadily until they are `metres` wrong, and then snap back."""
    rows = _fixes(world, stretch(world, start, length))
    progress = (world.edges.ends[rows, 1] - start + 1) / length
    offsets = metres * progress[:, None] * _directions(1, np.random.default_rng([seed, 12]))
    note = f"GNSS creeps {metres:g} m from pose {start}"
    return world.changed(note, edges=_displaced(world.edges, rows, offsets))


def gnss_frozen(world: World, start: int, length: int = 80) -> World:
    """The receiver repeats the first fix of this stretch until its end."""
    rows = _fixes(world, stretch(world, start, length))
    edges = world.edges.updated(
        rows[1:], measurements=world.edges.measurements[rows[0]], false=True
    )
    return world.changed(f"GNSS frozen from pose {start}", edges=edges)


def gnss_late(world: World, seconds: float = 0.5) -> World:
    """Each fix gives the place where the robot was so long before."""
    rows = _fixes(world, np.arange(len(world.truth)))
    path, poses = world.truth[:, : world.dimension], world.edges.ends[rows, 1]
    before = [np.interp(world.stamps[poses] - seconds, world.stamps, axis) for axis in path.T]
    measurements = world.edges.measurements[rows]
    measurements[:, : world.dimension] += np.transpose(before) - path[poses]
    edges = world.edges.updated(rows, measurements=measurements)
    return world.changed(f"GNSS late by {seconds:g} s", edges=edges)


def rtk_float(
    world: World, period: int = 25, metres: float = 1.5, sigma: float = 0.25, seed: int = 0
) -> World:
    """Every other period is a float solution, which states `sigma` and has an offset of its own."""
    if period < 1:
        raise InputError(f"the period must be at least one pose, not {period}")
    spells = np.arange(len(world.truth)) // period
    rows = _fixes(world, np.flatnonzero(spells % 2))
    offsets = metres * _directions(spells[-1] + 1, np.random.default_rng([seed, 13]))
    edges = _displaced(world.edges, rows, offsets[spells[world.edges.ends[rows, 1]]])
    information = (edges.information[rows] != 0) / sigma**2
    return world.changed("RTK float", edges=edges.updated(rows, information=information))


def flipped_priors(world: World, share: float, degrees: float = 35, seed: int = 0) -> World:
    """That share of the pose priors is the other solution for a planar marker 2 m ahead.

    The pose is turned about the marker by `degrees`.
    """
    priors = world.edges.kinds == Kind.PRIOR
    if not priors.any():
        raise InputError("this fault needs pose priors: add them with `with_pose_priors`")
    rows = share_of(priors, share, np.random.default_rng([seed, 14]))
    flip = arrays.compose(np.array([_MARKER, 0, np.radians(degrees)]), np.array([-_MARKER, 0, 0]))
    flip = flip if world.dimension == 2 else arrays.to_3d(flip)
    measurements = arrays.compose(world.edges.measurements[rows], flip)
    edges = world.edges.updated(rows, measurements=measurements, false=True)
    return world.changed(f"{len(rows)} flipped", edges=edges)


def _fixes(world: World, poses: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(arriving(world, Kind.GNSS, poses))
    if not len(rows):
        raise InputError("this fault needs fixes on its poses: add them with `with_gnss`")
    return rows


def _directions(count: int, rng: np.random.Generator) -> np.ndarray:
    bearings = rng.uniform(0, 2 * np.pi, count)
    return np.c_[np.cos(bearings), np.sin(bearings)]


def _displaced(edges: Edges, rows: np.ndarray, offsets: np.ndarray) -> Edges:
    measurements = edges.measurements[rows]
    measurements[:, :2] += offsets
    return edges.updated(rows, measurements=measurements, false=True)
