"""The skeleton: the odometry, and a few edges of each cluster. It decides which clusters are true.

The edges of a cluster share their errors in ways that no covariance states. With all of them in the
score, how well they agree with each other would outweigh whether they fit the map. So only the
ends of a cluster vote, and one edge for each long piece of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from robust_backend.robust import clusters, frames, labels, noise
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.store import Parameters, Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    DORMANT,
    PENDING,
    REJECTED,
    Reason,
)
from robust_backend.solver.tables import NONE

CLOSURE_PIECE = 0.5  # spreads of the route
REFERENCE_PIECE = 16  # steps
LOOSER = 4.0  # how much further than the full graph the skeleton may expect an edge to miss
SHORTEST_PIECE = 0.25  # of a whole one: a shorter cluster has one edge in the skeleton


def measure_clusters(store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each edge: its link, and its cluster's size and length in the front-end's range."""
    links = clusters.link(store, rows, store.verdicts["neighbours"][rows], repeats=False)
    leaders, lengths = links["leader"], np.zeros(len(rows))
    np.maximum.at(lengths, leaders, links["along"])
    sizes, sights = np.bincount(leaders), np.bincount(leaders, labels.sights(store, rows))
    return links, sizes[leaders], lengths[leaders] * sizes[leaders] / sights[leaders]


def _find_clusters(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """Note the cluster of each edge that is open to review. Returns those rows, and their links."""
    rows = store.reviewable()
    store.solver.estimates()
    links, sizes, lengths = measure_clusters(store, rows)
    store.annotate(rows, cluster=rows[links["leader"]], cluster_size=sizes, cluster_length=lengths)
    return rows, links


def excluded_clusters(store: Store) -> np.ndarray:
    """The rows of the clusters that have no accepted edge."""
    rows, links = _find_clusters(store)
    accepted = store.verdicts["status"][rows] == ACCEPTED
    return rows[np.bincount(links["leader"], accepted)[links["leader"]] == 0]


def _representatives(store: Store, rows: np.ndarray, links: np.ndarray) -> np.ndarray:
    """For each link, the place of the edge that stands for its piece."""
    closures = store.verdicts["kind"][rows] == CLOSURE
    length = np.where(
        closures, CLOSURE_PIECE * store.totals["spread"], REFERENCE_PIECE * store.mean_step
    )
    length += store.mean_step
    ends = np.zeros(len(links))
    np.maximum.at(ends, links["leader"], links["along"])
    ends = ends[links["leader"]]
    pieces = np.ceil(ends / length - SHORTEST_PIECE)
    at = links["along"] / np.maximum(ends, 1e-300) * pieces
    piece = np.rint(at)
    excluded = store.verdicts["status"][rows] != ACCEPTED
    central = np.where(pieces > 0, np.abs(at - piece), np.abs(links["along"] - ends / 2))
    order = np.lexsort((central, excluded, piece, links["leader"]))
    first = np.r_[True, (np.diff(links["leader"][order]) != 0) | (np.diff(piece[order]) != 0)]
    chosen = np.empty(len(links), int)
    chosen[order] = order[first][np.cumsum(first) - 1]
    return chosen


def _link_skeleton(store: Store, rows: np.ndarray, links: np.ndarray, chosen: np.ndarray) -> None:
    """Note how each edge of the skeleton would be explained, if it were false.

    That is settled before the search, so the excluded edges have no say in the noise or the map.
    """
    verdicts, places = store.verdicts, np.unique(chosen)
    by_cluster = places[np.argsort(links["leader"][places], kind="stable")]
    before = np.full(len(rows), NONE)
    before[by_cluster[1:]] = np.where(
        np.diff(links["leader"][by_cluster]) == 0, by_cluster[:-1], NONE
    )
    own, before, continues = rows[places], before[places], before[places] != NONE
    neighbours = verdicts["neighbours"][verdicts["cluster"][own]]
    neighbours = np.where(neighbours == NONE, NONE, verdicts["representative"][neighbours])
    neighbours[continues] = rows[before[continues], None]
    neighbours[continues, 1:] = neighbours[neighbours >= own[:, None]] = NONE
    found = clusters.link(store, own, neighbours, repeats=True)
    parents = np.where(found["parent"] == NONE, NONE, own[found["parent"]])
    near = labels.coincidence(store, own, store.solver.residuals(own)) - PRIORS.near_miss
    agreement = np.maximum(found["agreement"], near * (verdicts["status"][own] == REJECTED))
    driven = np.abs(links["along"][places] - links["along"][before]) / labels.sights(store, own)
    store.annotate(
        own,
        parent=np.where(continues, rows[before], parents),
        agreement=agreement - PRIORS.persistence * driven * continues,
    )


class Skeleton:
    """It has its own noise, biases and slips, which describe the drift over long distances."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.changed = False  # did the last search change a verdict?
        self.votes = 0, 0  # as that began: the accepted edges, and the excluded ones in clusters
        self.parameters: Parameters | None = None
        self.full = store.parameters()  # those of the full graph, at the last search

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Reduce the store to the skeleton. Afterwards, clusters follow their representatives."""
        store, verdicts = self.store, self.store.verdicts
        every, links = _find_clusters(store)
        chosen = _representatives(store, every, links)
        store.annotate(every, representative=every[chosen])
        accepted = verdicts["status"][every] == ACCEPTED
        opposed = ~accepted & (verdicts["cluster_size"][every] >= labels.SHORTEST_CLUSTER)
        self.votes = int(accepted.sum()), int(opposed.sum())
        rows = np.unique(every[chosen])
        short = np.flatnonzero(verdicts["reason"] == Reason.CONFIRMED)
        saved, full, before = store.save(), store.parameters(), verdicts.copy()
        self.changed, self.full = False, full
        try:
            store.set_verdicts(np.setdiff1d(every, rows), DORMANT, Reason.NOT_JUDGED)
            store.set_verdicts(short, DORMANT, Reason.NOT_JUDGED)
            excluded = store.open_rows(accepted=False)
            store.annotate(excluded, expected=LOOSER * verdicts["expected"][excluded])
            store.full_factors = full.factors
            start = self.parameters or full
            store.set_parameters(replace(start, factors=noise.limited(store, start.factors)))
            _link_skeleton(store, every, links, chosen)
            frames.regroup(store)
            yield
            old, self.parameters = self.parameters or full, store.parameters()
            flipped = verdicts["status"] != before["status"]
            biases = self._for_full_graph(full.factors).biases
            altered = old.slips != store.slips or (biases != full.biases).any()
            if flipped[rows].any() or altered:
                store.set_verdicts(short, ACCEPTED, Reason.CONFIRMED)
                self._follow(every, every[chosen], flipped, before, full)
                self.changed = True
        finally:
            store.full_factors = None
            if not self.changed:
                store.restore(saved)

    def _for_full_graph(self, factors: np.ndarray) -> Parameters:
        """The skeleton's slips, and those of its biases that a step's noise does not cover."""
        store = self.store
        sigmas = store.step_sigmas(np.maximum(factors, store.model["factors"]))
        biases = store.model["biases"]
        evident = np.abs(biases) * store.mean_step > PRIORS.evident_bias * sigmas
        return Parameters(factors, biases * evident, store.slips)

    def _follow(
        self,
        rows: np.ndarray,
        representatives: np.ndarray,
        flipped: np.ndarray,
        before: np.ndarray,
        full: Parameters,
    ) -> None:
        """Wake the dormant edges. Those whose representative changed its verdict are excluded, to
        be tested again."""
        store = self.store
        dormant = rows != representatives
        kept = dormant & ~flipped[representatives] & (before["status"][rows] == ACCEPTED)
        waiting = dormant & (store.verdicts["status"][representatives] == PENDING)
        store.set_verdicts(rows[kept], ACCEPTED, Reason.FITS)
        frames.wait(store, rows[waiting])
        store.set_verdicts(rows[dormant & ~kept & ~waiting], REJECTED, Reason.MISFIT)
        same = rows[store.verdicts["status"][rows] == before["status"][rows]]
        store.annotate(same, reason=before["reason"][same])
        store.annotate(rows[flipped[representatives]], expected=np.inf)
        store.full_factors = None
        store.set_parameters(self._for_full_graph(full.factors))
        frames.regroup(store)
