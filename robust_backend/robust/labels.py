"""Which edges are true: the prior on those labels, and proposals to revoke accepted ones."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import gammaln

from robust_backend.geometry import arrays
from robust_backend.graph import Kind
from robust_backend.robust import frames, kernels, offsets
from robust_backend.robust.offsets import Fit
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    ALONE,
    BESIDE_ACCEPTED,
    BESIDE_EXCLUDED,
    CLOSURE,
    PENDING,
    REJECTED,
    Reason,
)
from robust_backend.solver.tables import NONE, RELATIVE

STARTS_CLUSTER, AFTER_ACCEPTED, AFTER_EXCLUDED = range(3, 6)  # further contexts, in the skeleton
SHORTEST_CLUSTER = 3
HOLDS = 0.9  # the leverage from which an edge holds the map in place
FINEST = 0.02  # of a false edge's widths: a stated sigma beyond that is not believed of a near miss
ROOT_2PI = np.sqrt(2 * np.pi)  # a Gaussian's width over its sigma


def contexts(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each edge, its row of `Priors.counts`."""
    verdicts = store.verdicts
    others = verdicts["parent"][rows] if store.in_skeleton else verdicts["neighbours"][rows, 0]
    accepted = verdicts["status"][others] == ACCEPTED
    found = np.where(others == NONE, ALONE, np.where(accepted, BESIDE_ACCEPTED, BESIDE_EXCLUDED))
    if store.in_skeleton:
        found[(others == NONE) & (verdicts["cluster_size"][rows] >= SHORTEST_CLUSTER)] = (
            STARTS_CLUSTER
        )
        continues = (others != NONE) & (verdicts["cluster"][others] == verdicts["cluster"][rows])
        found[continues] = np.where(accepted[continues], AFTER_ACCEPTED, AFTER_EXCLUDED)
    return found


def _counts(store: Store, waiting_too: bool) -> np.ndarray:
    """Real and imaginary edges, by kind and context: the true, then the false."""
    verdicts, prior = store.verdicts, np.array(PRIORS.counts)
    rows = store.reviewable()
    status = verdicts["status"][rows]
    rows = rows[(status == ACCEPTED) | (status == REJECTED) | (status == PENDING) & waiting_too]
    cells = len(prior) * verdicts["kind"][rows].astype(int) + contexts(store, rows)
    cells = 2 * cells + (verdicts["status"][rows] != ACCEPTED)
    counts = np.bincount(cells, minlength=len(Kind) * prior.size).reshape(-1, *prior.shape) + prior
    if store.in_skeleton:
        counts[CLOSURE, ALONE, 1] += store.settled.sum()
    else:
        counts[CLOSURE, : len(store.settled), 1] += store.settled
    return counts


def log_prior(store: Store) -> float:
    """Of the labels, with their rates integrated out."""
    counts = _counts(store, waiting_too=True)
    return gammaln(counts).sum() - gammaln(counts.sum(2)).sum()


def rates(store: Store) -> np.ndarray:
    """The prior log-odds that an edge is true, by kind and context."""
    counts = _counts(store, waiting_too=False)
    return np.log(counts[..., 0] / counts[..., 1])


def sights(store: Store, rows: np.ndarray) -> np.ndarray:
    """How far the front-end saw to make each edge, and no less than a step."""
    verdicts = store.verdicts
    lengths = np.linalg.norm(verdicts["stated"][rows, : store.solver.dimension], axis=1)
    return lengths * (verdicts["kind"][rows] == CLOSURE) + store.mean_step


def coincidence(store: Store, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How unlikely it is, in nats, that an arbitrary mistake would miss by as little as this."""
    axes, widths = store.counted_axes(rows), store.verdicts["widths"][rows]
    diagonal = np.diagonal(store.solver.edges["whitener"][rows], axis1=1, axis2=2)
    by_part = store.parts[:, None] == store.parts
    variances = (errors**2 * axes) @ by_part / np.maximum(axes.astype(int) @ by_part, 1)
    variances += np.minimum(np.where(axes, diagonal, 1.0) ** -2.0, (FINEST * widths) ** 2)
    return (axes * np.log(widths / np.sqrt(2 * np.pi * np.e * variances))).sum(-1)


def _agreement(store: Store, rows: np.ndarray) -> np.ndarray:
    """What each edge gains, if it is false, from being no new and arbitrary mistake."""
    return store.verdicts["agreement"][rows].astype(float) * store.in_skeleton


def excluded_log_likelihood(store: Store) -> float:
    """Of the excluded edges, given that they are false. Their noise adds to their widths."""
    rows = store.open_rows(accepted=False)
    axes = store.counted_axes(rows)
    sharpness = np.diagonal(store.solver.edges["whitener"], axis1=1, axis2=2)[rows][axes]
    squares = store.verdicts["widths"][rows][axes] ** 2 + 2 * np.pi / sharpness**2
    return float(_agreement(store, rows).sum() - 0.5 * np.log(squares).sum())


def cluster_leaders(store: Store, rows: np.ndarray) -> np.ndarray:
    """For each edge, the place of its cluster's first. Only the skeleton has clusters."""
    clusters = store.verdicts["cluster"][rows] if store.in_skeleton else rows
    _, first, cluster = np.unique(clusters, return_index=True, return_inverse=True)
    return first[cluster]


def _lasting(store: Store, rows: np.ndarray) -> np.ndarray:
    """What it would cost for each edge's cluster to be a mistake, because of its length."""
    return PRIORS.persistence * store.verdicts["cluster_length"][rows] * store.in_skeleton


def prior_log_odds(store: Store, rows: np.ndarray) -> np.ndarray:
    """That each of these excluded edges is true, and its whole cluster with it."""
    odds = rates(store)[store.verdicts["kind"][rows], contexts(store, rows)]
    return (odds - _agreement(store, rows))[cluster_leaders(store, rows)] + _lasting(store, rows)


def revoke(store: Store, rows: np.ndarray) -> None:
    store.set_verdicts(rows, REJECTED, Reason.REVOKED)
    store.annotate(rows, expected=np.inf)
    frames.regroup(store)


def forget_findings(store: Store) -> None:
    """Have every excluded edge tested again, however far off it seemed."""
    store.annotate(store.open_rows(accepted=False), expected=np.inf)


def revocations(fit: Fit) -> Iterator[Proposal]:
    """Revoking the edges and clusters that fit worst or, should that fail, only the very worst."""
    store = fit.store
    rows = store.open_rows(accepted=True)
    rows = rows[~store.verdicts["pinned"][rows] & (fit.weights[rows] > 0)]
    if not store.in_skeleton:  # an edge that holds the map in place is for the skeleton to judge
        leverages = np.diagonal(fit.covariances[rows], axis1=1, axis2=2) * store.counted_axes(rows)
        rows = rows[fit.weights[rows] * leverages.max(1) < HOLDS]
    if not len(rows):
        return
    odds = rates(store)[store.verdicts["kind"][rows], contexts(store, rows)]
    leaders = cluster_leaders(store, rows)
    odds -= _agreement(store, rows)
    alone = _edge_gains(fit, rows) - odds
    together = _cluster_gains(store, rows, leaders) - odds[leaders] - _lasting(store, rows)
    gains = np.maximum(alone, together)
    best = int(np.argmax(gains))
    many = gains > (gains[best] / 2 if store.in_skeleton else 0.0)
    few = leaders == leaders[best] if together[best] >= alone[best] else rows == rows[best]
    yield Proposal(gains[best], partial(revoke, store, rows[many]))
    if (many != few).any():
        yield Proposal(gains[best], partial(revoke, store, rows[few]))


def _edge_gains(fit: Fit, rows: np.ndarray) -> np.ndarray:
    store, weights = fit.store, fit.weights[rows]
    verdicts, axes = store.verdicts, store.counted_axes(rows)
    diagonal = np.diagonal(store.solver.edges["whitener"][rows], axis1=1, axis2=2)
    gains = offsets.gains(
        *fit.of_edges(rows), axes * diagonal * verdicts["widths"][rows] / ROOT_2PI
    )
    chi2, limits = (
        (fit.errors[rows] ** 2).sum(1),
        store.model["gate_limits"][verdicts["rank"][rows]],
    )
    tail = limits * kernels.pareto_cost(chi2 / limits) - weights * chi2
    return gains + 0.5 * (tail + axes.sum(1) * np.log(weights))


def _cluster_gains(store: Store, rows: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """For each edge, the gain from one offset on its whole cluster. A lone edge has none."""
    gains = np.full(len(rows), -np.inf)
    places = np.flatnonzero(np.bincount(leaders)[leaders] > 1)
    if not len(places):
        return gains
    places = places[np.argsort(leaders[places], kind="stable")]
    first, starts, cluster = np.unique(leaders[places], return_index=True, return_inverse=True)
    members, heads, edges = rows[places], rows[first], store.solver.edges
    points = store.solver.poses["point"]
    ends = np.stack([edges["source"][members], edges["target"][members]])
    # The offset moves the end that lies on the same stretch as the leader's target.
    target, segment = edges["target"][heads][cluster], store.solver.poses["segment"]
    side = np.argmin(np.abs(ends - target) + len(points) * (segment[ends] != segment[target]), 0)
    moved = ends[side, np.arange(len(members))]
    effects = edges["jacobians"][members, side] @ arrays.adjoint(
        arrays.between(points[moved], points[target])
    )
    in_world = edges["form"][members] != RELATIVE
    effects[in_world] = edges["whitener"][members[in_world]]
    sigmas = store.counted_axes(heads) * store.verdicts["widths"][heads] / ROOT_2PI
    found = offsets.gains(*offsets.of_blocks(store, members, starts, effects), sigmas)
    gains[places] = found[cluster]
    return gains
