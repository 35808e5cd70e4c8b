"""Absolute references: gravity from an IMU, GNSS fixes and pose priors."""

from __future__ import annotations

import numpy as np

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.accuracy import positions
from robust_backend.simulation.world import Edges, World, by_axis

_BURST = 8  # fixes in one spell of multipath


def with_gravity(world: World, sigma: float = 0.01, seed: int = 0, every: int = 1) -> World:
    """A reading of the up direction, good to `sigma` radians, at every so many poses."""
    if world.dimension != 3:
        raise InputError("gravity needs a 3D world")
    rows = np.arange(0, len(world.truth), every)
    up = arrays.rotation_matrices(world.truth[rows])[:, 2, :]
    up = up + sigma * np.random.default_rng([seed, 4]).standard_normal(up.shape)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    information = np.diag([0, 0, 0, 1, 1, 0]) / sigma**2
    readings = Edges.of(Kind.GRAVITY, np.c_[rows, rows], _unturned(up), information)
    return world.changed("gravity", edges=world.edges + readings)


def with_gnss(
    world: World,
    sigma: float = 1.0,
    seed: int = 0,
    every: int = 1,
    burst_share: float = 0.0,
    displacement: float = 20.0,
    heading: float = 0.0,
) -> World:
    """A fix, good to `sigma` metres, at every so many poses.

    About `burst_share` of the fixes are false: moved sideways by `displacement` metres, in bursts.
    The robot starts at `heading` radians from east, and the truth is turned to match.
    """
    rng, axes = np.random.default_rng([seed, 5]), world.dimension
    start = np.array([0, 0, heading])
    truth = arrays.compose(start if axes == 2 else arrays.to_3d(start), world.truth)
    rows = np.arange(0, len(truth), every)
    points = positions(truth[rows]) + sigma * rng.standard_normal((len(rows), axes))
    spell = np.arange(len(rows)) // _BURST
    spells = spell[-1] + 1
    false = (rng.permutation(spells) < round(burst_share * spells))[spell]
    bearing = rng.uniform(0, 2 * np.pi, spells)[spell[false]]
    points[false, :2] += displacement * np.c_[np.cos(bearing), np.sin(bearing)]
    information = np.diag(np.arange(world.edges.information.shape[1]) < axes) / sigma**2
    fixes = Edges.of(Kind.GNSS, np.c_[rows, rows], _unturned(points), information, false)
    return world.changed("GNSS", truth=truth, edges=world.edges + fixes)


def with_pose_priors(
    world: World,
    translation_sigma: float = 0.05,
    rotation_sigma: float = 0.02,
    seed: int = 0,
    every: int = 1,
) -> World:
    """A whole pose in the world, as a surveyed marker gives, at every so many poses."""
    rows = np.arange(0, len(world.truth), every)
    sigmas = by_axis(world.dimension, translation_sigma, rotation_sigma)
    noise = sigmas * np.random.default_rng([seed, 7]).standard_normal((len(rows), len(sigmas)))
    poses = arrays.compose(world.truth[rows], arrays.exp(noise))
    priors = Edges.of(Kind.PRIOR, np.c_[rows, rows], poses, np.diag(sigmas**-2.0))
    return world.changed("pose priors", edges=world.edges + priors)


def _unturned(points: np.ndarray) -> np.ndarray:
    """Poses with these translations and no rotation."""
    poses = np.tile(arrays.identity(points.shape[1]), (len(points), 1))
    poses[:, : points.shape[1]] = points
    return poses
