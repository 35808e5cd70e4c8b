"""Closures that name the right place, but measure little or measure it wrongly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.simulation.faults import is_clear, true_closures
from robust_backend.simulation.selection import chain, share_of
from robust_backend.simulation.world import Edges, World

_UNKNOWN = 1e4  # the variance of an axis that is not measured


def copied_links(world: World, span: int = 4) -> World:
    """Each pose gets closures to those 2 to `span` steps back, composed from the odometry.

    They state the covariance of one step, and tell nothing that the odometry does not.
    """
    if not 2 <= span < len(world.truth):
        raise InputError(f"links must span from 2 to {len(world.truth) - 1} steps, not {span}")
    steps, poses, edges = world.edges[chain(world)], world.dead_reckoning(), world.edges
    for back in range(2, span + 1):
        ends = np.arange(len(poses) - back)[:, None] + [0, back]
        measurements = arrays.between(poses[:-back], poses[back:])
        links = Edges.of(Kind.CLOSURE, ends, measurements, steps.information[back - 1 :])
        edges += replace(links, copied=np.ones(len(links), bool))
    return world.changed(f"links copied over {span} steps", edges=edges)


def position_only(world: World) -> World:
    """Closures measure no rotation: it is the identity, with a variance of 10,000."""
    edges, axes = world.edges, world.dimension
    rows = (edges.kinds == Kind.CLOSURE) & ~edges.copied
    measurements, information = edges.measurements[rows], edges.information[rows]
    measurements[:, axes:] = arrays.identity(axes)[axes:]
    information[:, axes:] = information[:, :, axes:] = 0
    information[:, axes:, axes:] = np.eye(information.shape[1] - axes) / _UNKNOWN
    edges = edges.updated(rows, measurements=measurements, information=information)
    return world.changed("closures of position only", edges=edges)


def same_place(world: World) -> World:
    """Closures measure the identity, as place recognition without registration does.

    Their sigmas become the real spread between the two visits.
    """
    closures = true_closures(world)
    offsets = arrays.log(arrays.between(*world.truth[closures.ends.T]))
    variances = np.mean(offsets**2, axis=0) + 1 / np.diag(closures.information[0])
    edges = world.edges.updated(
        (world.edges.kinds == Kind.CLOSURE) & ~world.edges.copied,
        measurements=arrays.identity(world.dimension),
        information=np.diag(1 / variances),
    )
    return world.changed("closures of zero", edges=edges)


def near_misses(world: World, share: float, metres: float = 1.5, seed: int = 0) -> World:
    """That share of the true closures becomes false: off by `metres`, give or take a third."""
    rng = np.random.default_rng([seed, 9])
    rows = share_of(world.true_closures, share, rng)
    bearing = rng.uniform(0, 2 * np.pi, len(rows))
    twists = np.zeros_like(world.edges.bias[rows])
    twists[:, :2] = np.c_[np.cos(bearing), np.sin(bearing)]
    twists *= metres * rng.uniform(2 / 3, 4 / 3, (len(rows), 1))
    measurements = arrays.compose(world.edges.measurements[rows], arrays.exp(twists))
    edges = world.edges.updated(rows, measurements=measurements, false=True)
    return world.changed(f"{len(rows)} near misses", edges=edges)


def inverted(world: World, share: float = 1.0, seed: int = 0) -> World:
    """That share of the true closures measures the older pose from the newer.

    One that is nearly its own inverse still fits the truth, and is not marked false.
    """
    rows = share_of(world.true_closures, share, np.random.default_rng([seed, 10]))
    edges = world.edges.updated(rows, measurements=arrays.inverse(world.edges.measurements[rows]))
    edges = edges.updated(rows, false=is_clear(world, edges[rows]))
    return world.changed(f"{len(rows)} inverted", edges=edges)


def in_sensor_frame(world: World, mounting: ArrayLike) -> World:
    """Closures measure the motion of a sensor, whose pose on the body is `mounting`."""
    rows, pose = np.flatnonzero(world.true_closures), np.asarray(mounting, float)
    if pose.shape != world.truth.shape[1:]:
        raise InputError(f"the mounting must be a pose of {world.truth.shape[1]} numbers")
    seen = arrays.between(pose, arrays.compose(world.edges.measurements[rows], pose))
    edges = world.edges.updated(rows, measurements=seen)
    edges = edges.updated(rows, false=is_clear(world, edges[rows]))
    return world.changed("closures in a sensor's frame", edges=edges)
