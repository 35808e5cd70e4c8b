"""Doubts from what the map does not fit: odometry, an accepted edge, or an excluded cluster."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robust_backend.result import Doubt
from robust_backend.robust import labels
from robust_backend.robust.candidates import own_promise
from robust_backend.robust.doubts import wording
from robust_backend.robust.doubts.map_fit import INLIER, MapFit
from robust_backend.robust.skeleton import measure_clusters
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    GNSS,
    ODOMETRY,
    PENDING,
    PRIOR,
    REJECTED,
    Reason,
)
from robust_backend.solver.tables import WORLD

BEYOND_BELIEF = 7.0  # sigmas, of a poor sensor or the edges' own, whichever are larger
STRETCHES = 4 ** np.arange(5)  # steps of odometry, over which errors are added up
CONVINCING = 20.0  # nats of promise, which few false clusters reach
OPPOSED = 0.25  # inliers on an excluded cluster's stretches, for each of its own edges


def _largest_sigmas(fit: MapFit, rows: np.ndarray, family: int) -> np.ndarray:
    """That can be believed of each edge, by part."""
    diagonal = np.diagonal(fit.store.solver.edges["whitener"], axis1=1, axis2=2)[rows]
    own = fit.store.lengths(1 / np.where(fit.verdicts["measured"][rows], diagonal, np.inf))
    return np.maximum(own, fit.poor_sigmas[family])


def _displaced_robots(fit: MapFit, pose: int) -> np.ndarray:
    """A strain at this pose distorts all that is tied to it, except where references hold it."""
    frames = fit.store.solver.segments["frame"]
    return fit.uncorrected(fit.robots_on(frames == frames[fit.segments[pose]]), WORLD, pose)


def bent_odometry(fit: MapFit) -> Iterator[Doubt]:
    """The stretch of odometry that the map departs from most. A slip has larger sigmas."""
    rows = np.flatnonzero((fit.kinds == ODOMETRY) & (fit.weights >= INLIER))
    rows = rows[np.argsort(fit.along[fit.late[rows]], kind="stable")]
    # By Cauchy and Schwarz, no stretch's squared ratio exceeds the sum of its steps'.
    squares = np.cumsum((fit.misses[rows] / fit.poor_sigmas[ODOMETRY]) ** 2, axis=0)
    squares[STRETCHES[-1] :] -= squares[: -STRETCHES[-1]].copy()
    if squares.max(initial=0) < BEYOND_BELIEF**2:
        return
    segments = fit.segments[fit.late[rows]]
    forward = np.where(fit.store.solver.edges["target"][rows] == fit.late[rows], 1, -1)
    sums, variances = (
        np.cumsum(np.pad(each, ((1, 0), (0, 0))), axis=0)
        for each in (fit.errors[rows] * forward[:, None], _largest_sigmas(fit, rows, ODOMETRY) ** 2)
    )
    worst, found = BEYOND_BELIEF, None
    for steps in STRETCHES[len(rows) >= STRETCHES]:
        misses = fit.store.lengths(sums[steps:] - sums[:-steps])
        ratios = misses / np.sqrt(variances[steps:] - variances[:-steps] + 1e-300)
        ratios[segments[steps - 1 :] != segments[: len(ratios)]] = 0.0
        start = int(np.argmax(ratios)) // 2
        if ratios[start].max() > worst:
            worst, found = ratios[start].max(), (rows[start : start + steps], misses[start])
    if found is not None:
        stretch, miss = found
        first, last = fit.early[stretch[0]], fit.late[stretch[-1]]
        suspect = _pulling_hardest(fit, first, last)
        template = wording.bent(miss, None if suspect is None else fit.kinds[suspect])
        yield fit.doubt(template, [first, last], suspect, miss, _displaced_robots(fit, last))


def _pulling_hardest(fit: MapFit, first: int, last: int) -> int | None:
    """Of the edges that could be vetoed, and that span this stretch or lead off its segment."""
    rows = fit.inliers
    rows = rows[~np.isin(fit.verdicts["reason"][rows], (Reason.TRUSTED, Reason.ONLY_LINK))]
    early, late = fit.early[rows], fit.late[rows]
    on_segment = fit.segments[np.array([early, late])] == fit.segments[last]
    rows = rows[np.where(on_segment.all(0), (early <= last) & (late >= first), on_segment.any(0))]
    whitened = np.einsum("kij,kj->ki", fit.store.solver.edges["whitener"][rows], fit.errors[rows])
    pulls = fit.weights[rows] * np.linalg.norm(whitened, axis=1)
    return int(rows[np.argmax(pulls)]) if len(rows) else None


def contradicted_edge(fit: MapFit) -> Iterator[Doubt]:
    """The inlier that the map misses most."""
    rows = fit.inliers[~fit.near[fit.inliers]]
    ratios = (fit.misses[rows] / _largest_sigmas(fit, rows, CLOSURE)).max(1)
    if count := int((ratios > BEYOND_BELIEF).sum()):
        row = rows[np.argmax(ratios)]
        template = wording.contradicted(fit.kinds[row], fit.misses[row], count - 1)
        robots = _displaced_robots(fit, fit.late[row])
        yield fit.doubt(template, (), row, fit.misses[row], robots)


def outvoted_references(fit: MapFit) -> Iterator[Doubt]:
    """No more of them place the map than say that it is elsewhere."""
    if not fit.store.totals["statuses"][[PRIOR, GNSS]].any():
        return
    rows = np.flatnonzero((fit.kinds == PRIOR) | (fit.kinds == GNSS))
    held = np.isin(rows, fit.inliers)
    open_ = (
        np.isin(fit.verdicts["status"][rows], (ACCEPTED, REJECTED)) & ~fit.verdicts["fixed"][rows]
    )
    excluded = rows[~held & open_ & (fit.misses[rows, 0] > fit.least_shift)]
    if len(excluded) >= held.sum() > 0 and not fit.verdicts["fixed"][rows[held]].any():
        row = excluded[-1]
        template = wording.outvoted(fit.kinds[row], len(excluded), int(held.sum()), fit.misses[row])
        yield fit.doubt(template, (), row, fit.misses[row], np.unique(fit.store.robots(excluded)))


def excluded_clusters(fit: MapFit) -> Iterator[Doubt]:
    """The unopposed clusters that are long enough to raise a doubt on their own."""
    for cluster in unopposed_clusters(fit, CONVINCING):
        row, first, last = (
            cluster[len(cluster) // 2],
            fit.late[cluster].min(),
            fit.late[cluster].max(),
        )
        template = wording.excluded(fit.kinds[row], len(cluster), fit.misses[row])
        robots = fit.uncorrected(fit.store.robots(cluster), fit.early[cluster].max(), last)
        yield fit.doubt(template, [first, last], row, fit.misses[cluster].max(0), robots)


def unopposed_clusters(fit: MapFit, least_promise: float) -> Iterator[np.ndarray]:
    """Clusters that the map does not follow and few inliers speak against. The best first."""
    store, rows = fit.store, fit.store.reviewable()
    rows = rows[fit.weights[rows] < INLIER]
    if len(rows) < labels.SHORTEST_CLUSTER:
        return
    rows = rows[fit.misses[rows, 0] > fit.least_shift]
    rows = rows[~fit.near[rows] & (fit.verdicts["status"][rows] != PENDING)]
    if len(rows) < labels.SHORTEST_CLUSTER:
        return
    links, sizes, lengths = measure_clusters(store, rows)
    order = np.argsort(links["leader"], kind="stable")
    leaders, starts = np.unique(links["leader"][order], return_index=True)
    nearness = labels.coincidence(store, rows[leaders], fit.errors[rows[leaders]])
    promise = own_promise(sizes[leaders], lengths[leaders], nearness)
    promise[sizes[leaders] < labels.SHORTEST_CLUSTER] = -np.inf
    held = np.sort(fit.along[np.r_[fit.early[fit.long_inliers], fit.late[fit.long_inliers]]])
    for place in np.argsort(-promise)[: (promise > least_promise).sum()]:
        cluster = rows[order[starts[place] :][: sizes[leaders[place]]]]
        ends = np.stack([fit.early[cluster], fit.late[cluster]])
        stretches = np.sort(fit.along[ends], axis=0)[int(ends[0, 0] == WORLD) :]
        before = np.searchsorted(held, stretches.min(1))
        if (np.searchsorted(held, stretches.max(1), "right") - before).min() < OPPOSED * len(
            cluster
        ):
            yield cluster
