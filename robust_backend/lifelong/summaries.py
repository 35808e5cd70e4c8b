"""What retired poses knew of the map, as edges between poses that stay.

The retired odometry is cut at poses that have a closure, and each cut is tied to a nearby key pose.
The odometry from one cut to the next then measures one key pose from another. So each step counts
once. Both edges at a cut use the same tie, whose error therefore cancels along the route; each edge
is widened by it all the same. Edges between the same two key poses are fused, which keeps their
number in proportion to the area.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.geometry.arrays import carried
from robust_backend.lifelong.coverage import Retirement
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.store.retention import Summaries
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, Reason
from robust_backend.solver.solver import roots_of
from robust_backend.solver.tables import NONE

KEY_SPACING = 16  # steps
# A summary is worth so many passes at the most. They share errors that no averaging removes: the
# odometry's own habits, and those of the retired poses that they were tied to.
MOST_PASSES = 32


def _keys(store: Store, retirement: Retirement, permanent: np.ndarray) -> np.ndarray:
    """For each retired pose: the first anchor on the short stretch that its own lies on."""
    anchors = np.union1d(retirement.anchors, np.flatnonzero(permanent))
    stretches = store.solver.poses["segment"][anchors].astype(np.int64) << 32
    stretches += store.tracks["depth"][anchors] // KEY_SPACING
    _, first, own = np.unique(stretches, return_index=True, return_inverse=True)
    return anchors[first[own]][np.searchsorted(anchors, retirement.anchors)]


def _chains(parents: np.ndarray, retired: np.ndarray) -> np.ndarray:
    """The poses that a retired step leads to, each straight after its parent if that is retired."""
    rows = np.flatnonzero(retired | retired[parents] & (parents != NONE))
    firsts = np.where(retired[parents] & (parents != NONE), parents, np.arange(len(parents)))
    return rows[np.argsort(roots_of(firsts)[rows], kind="stable")]


def _cuts(
    fit: MapFit, rows: np.ndarray, starts: np.ndarray, keys: np.ndarray, poses: np.ndarray
) -> np.ndarray:
    """A mask of each chain's end, and of the closure nearest to a key pose on each visit to it."""
    closures = fit.long_inliers[fit.kinds[fit.long_inliers] == CLOSURE]
    closed = np.isin(rows, [fit.early[closures], fit.late[closures]])
    distances = fit.store.lengths(arrays.log(arrays.between(poses[keys], poses[rows])))[:, 0]
    visits = np.cumsum(starts | np.r_[True, np.diff(keys) != 0])
    order = np.lexsort((distances, ~closed, visits))
    cuts = np.zeros(len(rows), bool)
    cuts[order[np.r_[True, np.diff(visits[order]) != 0]]] = True
    # The edge that carries a chain on must come from an earlier pose.
    return cuts & closed & (keys < rows) | np.r_[starts[1:], True]


def _odometry(
    store: Store, rows: np.ndarray, origins: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The motion to each cut from its origin, and the covariance of that."""
    solver, ends = store.solver, rows[cuts]
    reckoned, steps = solver.dead_reckoning(), solver.edges[solver.poses["parent_edge"][rows]]
    roots = np.linalg.inv(steps["whitener"])
    covariances = roots @ roots.swapaxes(1, 2) / steps["weight"][:, None, None]
    pieces = np.cumsum(cuts) - cuts
    covariances = carried(
        covariances, arrays.between(reckoned[ends[pieces]], reckoned[steps["target"]])
    )
    sums = np.add.reduceat(covariances, np.flatnonzero(np.r_[True, cuts[:-1]]))
    return arrays.between(reckoned[origins], reckoned[ends]), sums


def summarise(fit: MapFit, retirement: Retirement, permanent: np.ndarray) -> Summaries:
    """All summary edges of the next graph."""
    store, solver = fit.store, fit.store.solver
    poses, parents = solver.estimates(), solver.parents()
    retired, key_of = np.zeros(len(poses), bool), np.arange(len(poses))
    retired[retirement.rows], key_of[retirement.rows] = True, _keys(store, retirement, permanent)
    rows = _chains(parents, retired)
    starts = ~retired[parents[rows]]
    cuts = _cuts(fit, rows, starts, key_of[rows], poses)
    firsts = np.flatnonzero(np.r_[True, cuts[:-1]])
    ends = np.stack([parents[rows[firsts]], rows[cuts]])
    motions, covariances = _odometry(store, rows, ends[0], cuts)

    keys = key_of[ends]
    ties = arrays.between(poses[keys], poses[ends])
    slack = solver.relative_covariances(keys.ravel(), ends.ravel()).reshape(2, *covariances.shape)
    covariances += carried(slack[0], arrays.inverse(motions)) + slack[1]
    measurements = arrays.compose(arrays.compose(ties[0], motions), arrays.inverse(ties[1]))
    new = Summaries(
        keys.T, measurements, np.linalg.inv(carried(covariances, ties[1])), ~retired[ends[1]]
    )
    return _with_earlier(store, new, poses)


def _with_earlier(store: Store, new: Summaries, poses: np.ndarray) -> Summaries:
    """Fuse all that measure the same two poses, except those that carry a chain on."""
    edges, queued = store.solver.edges, store.queued()
    old = edges[queued[store.verdicts["reason"][queued] == Reason.SUMMARY]]
    loose = ~new.carries & (new.ends[:, 0] != new.ends[:, 1])
    ends = np.r_[np.c_[old["source"], old["target"]], new.ends[loose]]
    measurements = np.r_[old["measurement"], new.measurements[loose]]
    information = np.r_[old["whitener"].swapaxes(1, 2) @ old["whitener"], new.information[loose]]
    back = ends[:, 0] > ends[:, 1]
    measurements[back] = arrays.inverse(measurements[back])
    information[back] = arrays.carried_information(information[back], measurements[back])

    pairs, group = np.unique(np.sort(ends, axis=1), axis=0, return_inverse=True)
    group, present = group.ravel(), arrays.between(*poses[pairs.T])
    errors = arrays.log(arrays.between(present[group], measurements))
    total = np.zeros((len(pairs), *information.shape[1:]))
    pulls = np.zeros((*total.shape[:2], 1))
    renewals = np.bincount(group[len(old) :], minlength=len(pairs))[group[: len(old)]]
    information[: len(old)] *= (1 - 1 / MOST_PASSES) ** renewals[:, None, None]
    np.add.at(total, group, information)
    np.add.at(pulls, group, information @ errors[..., None])
    means = arrays.compose(present, arrays.exp(np.linalg.solve(total, pulls)[..., 0]))
    fused = Summaries(pairs, means, total, np.zeros(len(pairs), bool))
    return Summaries(*(np.r_[ours[new.carries], theirs] for ours, theirs in zip(new, fused)))
