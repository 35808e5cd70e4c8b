"""A new store with some of an old one's poses and edges, and with summaries of the rest."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    ALONE,
    CLOSURE,
    INVALID,
    ODOMETRY,
    REJECTED,
    Reason,
)
from robust_backend.solver.tables import NONE


class Summaries(NamedTuple):
    """Edges that stand for retired odometry, under the learned noise."""

    ends: np.ndarray  # (m, 2) poses of the old store
    measurements: np.ndarray
    information: np.ndarray
    carries: np.ndarray  # does it take the place of the odometry that created its target?


def _places(kept: np.ndarray, count: int) -> np.ndarray:
    """The new row of each old one, or NONE. NONE itself indexes a spare last entry."""
    places = np.full(count + 1, NONE)
    places[kept] = np.arange(len(kept))
    return places


def retained(store: Store, anchors: np.ndarray, rows: np.ndarray, summaries: Summaries) -> Store:
    """The poses that are their own anchor, these edges in their order, and then the summaries.

    An edge that ends on another pose is moved to its anchor. The result has yet to be solved.
    """
    solver, count = store.solver, len(rows)
    kept, points = np.flatnonzero(anchors == np.arange(len(anchors))), solver.estimates()
    pose_places, edge_places = _places(kept, len(anchors)), _places(rows, len(store.verdicts))
    edges, verdicts = solver.edges[rows], store.verdicts[rows]
    _move_to_anchors(edges, verdicts, anchors, points)
    for name in ("neighbours", "parent", "other"):
        verdicts[name] = edge_places[verdicts[name]]
    for name in ("cluster", "representative"):
        places = edge_places[verdicts[name]]
        verdicts[name] = np.where(places == NONE, np.arange(count), places)
    more = _tables_of(store, summaries, count)
    edges, verdicts = (_joined(*both) for both in zip((edges, verdicts), more))
    for end in ("source", "target"):
        edges[end] = pose_places[edges[end]]
    added = count + np.arange(len(summaries.ends))
    parent_edges = edge_places[solver.poses["parent_edge"][kept]]
    parent_edges[edges["target"][added[summaries.carries]]] = added[summaries.carries]

    tracks, queued = store.tracks[kept], edge_places[store.queued()]
    _link_by_later_pose(edges[:count], verdicts[:count], tracks)
    queued = np.r_[added[~summaries.carries], queued[queued != NONE]]
    verdicts["queue"][: len(queued)] = queued
    new = store.successor(
        solver.successor(kept, points[kept], parent_edges, edges), verdicts, tracks
    )
    _count(new, store, len(queued))
    slips = ((slip, edge_places[slip.rows]) for slip in store.slips)
    new.slips = tuple(
        replace(slip, rows=left[left != NONE], sigmas=slip.sigmas * np.mean(left != NONE) ** 0.5)
        for slip, left in slips
        if (left != NONE).any()
    )
    return new


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Unlike `np.concatenate`, this keeps the padding of the records."""
    both = np.zeros(len(first) + len(second), first.dtype)
    both[: len(first)], both[len(first) :] = first, second
    return both


def _move_to_anchors(
    edges: np.ndarray, verdicts: np.ndarray, anchors: np.ndarray, points: np.ndarray
) -> None:
    sources, targets = edges["source"], edges["target"]
    turned, rows = (
        np.flatnonzero(moves)
        for moves in (
            anchors[targets] != targets,
            (anchors[sources] != sources) | (anchors[targets] != targets),
        )
    )
    before = arrays.between(points[anchors[sources[rows]]], points[sources[rows]])
    after = arrays.between(points[targets[rows]], points[anchors[targets[rows]]])
    for column in (edges["measurement"], verdicts["stated"]):
        column[rows] = arrays.compose(arrays.compose(before, column[rows]), after)
    whiteners = edges["whitener"][turned] @ arrays.adjoint(after[np.isin(rows, turned)])
    edges["whitener"][turned] = _whiteners(whiteners.swapaxes(1, 2) @ whiteners)
    edges["source"], edges["target"] = anchors[sources], anchors[targets]


def _whiteners(information: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(information).swapaxes(1, 2)


def _tables_of(store: Store, summaries: Summaries, start: int) -> tuple[np.ndarray, np.ndarray]:
    """A summary is beyond review and teaches no noise, but follows the odometry's noise factors."""
    count, family = len(summaries.ends), usual_family(store.totals["members"], ODOMETRY)
    edges, verdicts = (np.zeros(count, each.dtype) for each in (store.solver.edges, store.verdicts))
    edges["source"], edges["target"] = summaries.ends.T
    edges["measurement"] = verdicts["stated"] = summaries.measurements
    edges["whitener"], edges["weight"] = _whiteners(summaries.information), 1.0
    verdicts["kind"], verdicts["family"], verdicts["reason"] = CLOSURE, family, Reason.SUMMARY
    verdicts["status"] = verdicts["told"] = ACCEPTED
    verdicts["scale"], verdicts["rank"] = store.model["factors"][family], store.solver.dof
    verdicts["widths"] = np.array([store.totals["spread"] + store.mean_step, np.pi])[store.parts]
    verdicts["cluster"] = verdicts["representative"] = start + np.arange(count)
    for name in ("neighbours", "parent", "other", "earlier"):
        verdicts[name] = NONE
    for name in ("novelty", "inflation", "measured", "exact", "fixed"):
        verdicts[name] = 1
    return edges, verdicts


def _link_by_later_pose(edges: np.ndarray, verdicts: np.ndarray, tracks: np.ndarray) -> None:
    rows = np.flatnonzero((verdicts["status"] != INVALID) & (verdicts["reason"] != Reason.SUMMARY))
    later = np.maximum(edges["source"], edges["target"])
    rows = rows[np.argsort(later[rows], kind="stable")]
    follows = np.diff(later[rows], prepend=NONE) == 0
    verdicts["earlier"][rows] = np.where(follows, np.roll(rows, 1), NONE)
    tracks["latest_edge"] = NONE
    np.maximum.at(tracks["latest_edge"], later[rows], rows)


def _count(new: Store, old: Store, queued: int) -> None:
    verdicts, statuses = new.verdicts, np.zeros_like(old.totals["statuses"])
    np.add.at(statuses, (verdicts["kind"], verdicts["status"]), 1)
    new.set_counters(
        statuses=statuses,
        queued=queued,
        judged=queued,
        first_changed=0,
        retired=old.totals["retired"] + len(old.tracks) - len(new.tracks),
        folded=old.totals["folded"] + old.totals["queued"] - queued,
    )
    settled = verdicts["fixed"] & (verdicts["status"] == REJECTED)
    new.settled[ALONE] = np.count_nonzero(settled & (verdicts["reason"] != Reason.VETOED))
