"""The excluded clusters that are worth a trial, the most promising first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import labels
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, DORMANT, REJECTED, Reason

BEST, LATEST = 40, 200  # clusters that are compared with each other
SUPPORTERS = 8  # of one cluster, at the most
OPPOSED = 8, 3  # within so many steps of a lone closure, so many accepted ones rule it out
CHANCE = 2.5  # nats that unrelated mistakes may agree by, beyond the log of how many there are


class Candidate(NamedTuple):
    cluster: int
    rows: np.ndarray
    promise: float  # roughly what the score would gain, if the drift that it implies were free
    is_cluster: bool  # or only an edge or two


def own_promise(sizes: np.ndarray, lengths: np.ndarray, coincidence: np.ndarray) -> np.ndarray:
    """Of clusters, each taken alone: a mistake seldom lasts long, or misses by little."""
    lasting = PRIORS.persistence * lengths.astype(float)
    return lasting + (np.log(sizes) + np.maximum(coincidence, -2.0))


def candidates(store: Store, rows: np.ndarray, pending: bool) -> list[Candidate]:
    """The clusters that wait to join segments, or else those that the map contradicts."""
    verdicts = store.verdicts
    if pending:
        rows = rows[verdicts["reason"][rows] == Reason.UNPLACED]
    else:
        rows = rows[verdicts["status"][rows] == REJECTED]
    if not len(rows):
        return []
    clusters, places = np.unique(verdicts["cluster"][rows], return_index=True)
    leaders = rows[places]
    own = labels.coincidence(store, leaders, store.solver.residuals(leaders)) * (not pending)
    promise = own_promise(
        verdicts["cluster_size"][leaders], verdicts["cluster_length"][leaders], own
    )
    odds = labels.rates(store)[verdicts["kind"][leaders], labels.STARTS_CLUSTER]
    long = verdicts["cluster_size"][leaders] >= labels.SHORTEST_CLUSTER
    promise += np.maximum(odds, 0.0) * long
    some = np.union1d(np.argsort(-promise)[:BEST], np.arange(len(places))[-LATEST:])
    closures = some[verdicts["kind"][leaders[some]] == CLOSURE]
    if len(closures) > 1:
        promise[closures] += _support(store, leaders[closures], np.maximum(own[closures], 0.0))
    some, of_row = some[np.argsort(-promise[some], kind="stable")], verdicts["cluster"][rows]
    return [
        Candidate(int(clusters[k]), rows[of_row == clusters[k]], promise[k], long[k])
        for k in some[: 2 * BEST]
    ]


def are_ruled_out(store: Store, rows: np.ndarray, lone: np.ndarray) -> np.ndarray:
    """For each excluded edge: is it a `lone` closure, with accepted ones a few steps away?"""
    edges, verdicts, segments = store.solver.edges, store.verdicts, store.solver.poses["segment"]

    def places(rows: np.ndarray) -> np.ndarray:
        later = np.maximum(edges["source"][rows], edges["target"][rows])
        return (segments[later].astype(np.int64) << 32) + store.tracks["depth"][later]

    others = store.reviewable()
    status = verdicts["status"][others]
    status = np.where(
        status == DORMANT, verdicts["status"][verdicts["representative"][others]], status
    )
    held = np.sort(places(others[(status == ACCEPTED) & (verdicts["kind"][others] == CLOSURE)]))
    own, (steps, count) = places(rows), OPPOSED
    against = held.searchsorted(own + steps, "right") - held.searchsorted(own - steps)
    closures = (verdicts["kind"][rows] == CLOSURE) & (verdicts["status"][rows] == REJECTED)
    return lone & closures & (against >= count)


def may_end_clusters(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each of these edges: do its neighbours among them lead back far enough for a cluster?"""
    neighbours, reached = store.verdicts["neighbours"][rows], np.ones(len(rows), bool)
    for _ in range(labels.SHORTEST_CLUSTER - 1):
        reached = np.isin(neighbours, rows[reached]).any(1)
    return reached


def _support(store: Store, rows: np.ndarray, present: np.ndarray) -> np.ndarray:
    """For each closure: how much better than at `present` others fit, if the map moves to it."""
    edges, poses = store.solver.edges, store.solver.evaluate()[0]
    sources, targets = edges["source"][rows], edges["target"][rows]
    measurements = edges["measurement"][rows]
    forward = np.where((sources > targets)[:, None], arrays.inverse(measurements), measurements)
    later = poses[np.maximum(sources, targets)]
    wanted = arrays.compose(poses[np.minimum(sources, targets)], forward)
    corrections = arrays.compose(wanted, arrays.inverse(later))
    others = _most_alike(store, arrays.compose(corrections, later[-1]))
    moved = arrays.compose(corrections[:, None], later[others])
    errors = arrays.log(arrays.between(wanted[others], moved))
    support = labels.coincidence(store, rows[others.ravel()], errors.reshape(others.size, -1))
    support = support.reshape(others.shape) - present[others] - CHANCE - np.log(len(rows))
    return np.maximum(support, 0.0).sum(1)


def _most_alike(store: Store, poses: np.ndarray) -> np.ndarray:
    """For each pose, the places of the nearest others, with a turn counted over the whole route."""
    positions = poses[:, : store.solver.dimension]
    turns = arrays.rotation_matrices(poses).reshape(len(poses), -1)
    points = np.c_[positions - positions[0], 0.5 * store.totals["spread"] * turns]
    distances = (points**2).sum(1) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    count = min(SUPPORTERS, len(poses) - 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]
