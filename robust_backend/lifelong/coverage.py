"""Which poses add no new place to the map, and the older pose that each would hang from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.store.neighbours import NEARBY
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, PENDING, REJECTED
from robust_backend.solver.tables import NONE, WORLD

FIRST_LOOK = 1024  # poses: a smaller graph is cheap whatever its shape
REPEATED = 0.7  # the share of poses on later passes, from which the first are retired
LEAST_SURPLUS = 256, 0.25  # poses, and a share of all, that are worth each further retirement
WINDOW = 128  # each robot's newest poses, whose verdicts may still change
RADIUS = 2.0  # steps, within which a pose covers a place
NEAREST = 16  # cells that are looked at around a pose


class Retirement(NamedTuple):
    rows: np.ndarray  # the poses to retire, ascending
    anchors: np.ndarray  # for each, the pose that it hangs from
    variances: np.ndarray  # of its offset from that, for an axis of translation and of rotation


def _step(store: Store) -> float:
    """A length that is a step on a drive, and more than the jitter of a parked robot."""
    return max(store.mean_step, 3 * store.step_sigmas(store.model["factors"])[0])


def _cells(store: Store, rows: np.ndarray, width: float) -> np.ndarray:
    """A number for the cell of a grid that each pose is in."""
    corners = np.floor(store.solver.poses["point"][rows, : store.solver.dimension] / width)
    return corners.astype(np.int64) @ np.array([1, 1 << 21, 1 << 42])[: corners.shape[1]]


def next_look(poses: int) -> int:
    return poses + max(WINDOW, poses // 8)


def is_worthwhile(store: Store) -> bool:
    """Do enough poses lie where the robot has passed often? Later passes count for more."""
    rows = np.arange(1, len(store.tracks))
    cells = _cells(store, rows, RADIUS * _step(store))
    segments, depths = store.solver.poses["segment"][rows], store.tracks["depth"][rows]
    order = np.lexsort((depths, segments, cells))
    same_cell = np.diff(cells[order]) == 0
    # A stay of many poses in one cell counts as many passes.
    steps = np.where(np.diff(segments[order]) == 0, np.diff(depths[order]), NEARBY)
    passes = np.r_[0, np.cumsum(np.clip(steps, 0, NEARBY))]
    passes -= np.maximum.accumulate(passes * np.r_[True, ~same_cell])
    passes //= NEARBY
    if store.totals["retired"]:
        return bool(passes.sum() >= max(LEAST_SURPLUS[0], LEAST_SURPLUS[1] * len(rows)))
    # In a large map, very many passes through one part cost more than all the rest.
    return bool(np.mean(passes > 0) >= REPEATED or np.maximum(passes - 2, 0).mean() >= 1)


def _covered(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each of these poses: has an earlier pass among them been at its place?"""
    step, points = _step(store), store.solver.poses["point"][:, : store.solver.dimension]
    firsts = rows[np.unique(_cells(store, rows, step), return_index=True)[1]]
    near = KDTree(points[firsts]).query(points[rows], NEAREST, distance_upper_bound=RADIUS * step)
    oldest = np.minimum(np.append(firsts, rows[-1])[near[1]].min(1), rows)
    segments, depths = store.solver.poses["segment"], store.tracks["depth"]
    return (segments[oldest] != segments[rows]) | (depths[rows] - depths[oldest] > NEARBY)


def _unsettled(fit: MapFit, doubted: np.ndarray) -> np.ndarray:
    """A mask of the poses that a verdict may still move against their neighbours."""
    store, status = fit.store, fit.verdicts["status"]
    robots, mask = store.tracks["robot"], np.zeros(len(fit.segments), bool)
    excluded = np.flatnonzero((status == REJECTED) & ~fit.near & ~fit.verdicts["fixed"])
    for robot in np.unique(robots[1:]):
        own = 1 + np.flatnonzero(robots[1:] == robot)
        mask[own[-WINDOW:]] = True
        # While only excluded edges come, the robot may be lost.
        confirmed, denied = (fit.late[rows] for rows in (fit.long_inliers, excluded))
        last = confirmed[robots[confirmed] == robot].max(initial=0)
        if ((robots[denied] == robot) & (denied > last)).any():
            mask[own[own >= last]] = True
    mask[fit.early[status == PENDING]] = mask[fit.late[status == PENDING]] = True
    for pose in doubted:
        mask |= np.abs(fit.along - fit.along[pose]) <= NEARBY
    return mask


def choose(fit: MapFit, permanent: np.ndarray, doubted: np.ndarray) -> Retirement:
    """`permanent` masks the poses that others hang from. Those near `doubted` stay too."""
    store, solver = fit.store, fit.store.solver
    covered = np.r_[False, _covered(store, np.arange(1, len(permanent)))]
    # References are dropped with their poses, so older ones must hold the map at that place.
    for kind in np.unique(fit.kinds[fit.kinds > CLOSURE]):
        rows = np.unique(fit.late[(fit.kinds == kind) & (fit.verdicts["status"] == ACCEPTED)])
        if len(rows):
            covered[rows] &= _covered(store, rows)
    parents = solver.parents()
    free = covered & ~permanent & ~_unsettled(fit, doubted) & (parents != NONE)
    free &= np.bincount(parents[parents != NONE], minlength=len(free)) <= 1
    # An edge that lacks some axes cannot be moved to another target.
    partial = (fit.verdicts["rank"] < solver.dof) & (
        solver.edges["source"] > solver.edges["target"]
    )
    free[fit.early[partial & ~free[fit.late]]] = free[WORLD] = False

    rows, places = np.flatnonzero(free), 1 + np.flatnonzero((~covered | permanent)[1:])
    points, frames = solver.estimates()[:, : solver.dimension], solver.segments["frame"]
    reach = RADIUS * _step(store)
    nearest = KDTree(points[places]).query(points[rows], NEAREST, distance_upper_bound=2 * reach)[1]
    near = np.append(places, len(free) - 1)[nearest]
    usable = (near < rows[:, None]) & (
        frames[fit.segments[near]] == frames[fit.segments[rows, None]]
    )
    rows, anchors = rows[usable.any(1)], near[np.arange(len(rows)), usable.argmax(1)][usable.any(1)]
    if 2 * len(rows) > len(free):
        solver.dissect()
    variances = np.diagonal(solver.relative_covariances(anchors, rows), axis1=1, axis2=2)
    axes = (store.parts[:, None] == [0, 1]) & store.totals["axes"][:, None]
    variances = variances @ (axes / axes.sum(0))
    tied = variances[:, 0] < reach**2
    return Retirement(rows[tied], anchors[tied], variances[tied])
