"""What the store reports, completed with the history and put in the caller's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.geometry.arrays import carried
from robust_backend.geometry.conventions import from_upper_triangle
from robust_backend.graph import Graph, Kind
from robust_backend.lifelong.history import SUMMARY, History
from robust_backend.result import STATUS_NAMES, Event, Health, Result
from robust_backend.robust import frames
from robust_backend.robust.readout import Readout, Stated, overrides_of
from robust_backend.robust.reasons import FIELDS, Reasons, word
from robust_backend.robust.store.neighbours import NEARBY
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import UNTESTED


class _Edges:
    """Merges columns of the store's edges with those of the folded ones."""

    def __init__(self, history: History, readout: Readout) -> None:
        self.rows, self.folded = history.rows(readout.store), history.edges.rows
        self.count = len(self.rows) - history.shift

    def merged(self, folded: np.ndarray, active: np.ndarray) -> np.ndarray:
        column = np.empty((self.count + 1, *active.shape[1:]), active.dtype)
        column[: len(folded)] = folded
        column[self.rows] = active  # summaries land in the spare last row
        return column[:-1]


def _poses(history: History, readout: Readout) -> tuple[np.ndarray, ...]:
    """Ids, estimates, dead reckoning and segments, in order of arrival."""
    store, table, newer = readout.store, history.poses.rows[1:], len(history.kept_serials)
    points = store.solver.estimates()
    older = arrays.compose(
        points[history.kept_serials.searchsorted(table["anchor"])], table["offset"]
    )
    return (
        np.r_[table["id"], np.array(readout.ids[newer:], np.uint64)],
        readout.lifted(np.r_[older, points[newer:]]),
        readout.lifted(np.r_[table["reckoned"], store.tracks["reckoned"][newer:]]),
        np.r_[table["segment"], store.solver.poses["segment"][newer:]],
    )


def result(history: History, readout: Readout, active: Result) -> Result:
    assert isinstance(active.reasons, Reasons)
    columns, edges = _poses(history, readout), _Edges(history, readout)
    order = np.argsort(columns[0], kind="stable")
    ids, poses, reckoned, segments = (column[order] for column in columns)
    findings, folded = dict(active.reasons.findings), edges.folded
    findings["other"] = np.where(findings["other"] >= 0, edges.rows[findings["other"]], -1)
    findings = {name: edges.merged(folded[name], findings[name]) for name in (*FIELDS, "weight")}
    pairs = edges.merged(folded["pair"], active.pairs)
    return replace(
        active,
        ids=ids,
        poses=poses,
        dead_reckoning=reckoned,
        segments=segments,
        placed=frames.placed(readout.store)[segments],
        pairs=pairs,
        kinds=findings["kind"],
        status_codes=edges.merged(folded["status"], active.status_codes),
        weights=findings["weight"],
        chi2=edges.merged(folded["stated_chi2"], active.chi2),
        reasons=Reasons(findings, pairs, np.arange(edges.count)),
        doubt_details=tuple(
            doubt if doubt.row is None else replace(doubt, row=int(edges.rows[doubt.row]))
            for doubt in active.doubt_details
        ),
    )


def stated_edge(history: History, readout: Readout, row: int) -> tuple[int, Stated]:
    """The kind and the values of one of the caller's edges."""
    if (place := history.row_in_store(row)) is not None:
        return int(readout.store.verdicts["kind"][place]), readout.stated_edge(place)
    edge = history.edges.rows[[row]][0]
    information = history.invalid.get(row, from_upper_triangle(edge["information"]))
    pair = tuple(edge["pair"].tolist())
    return int(edge["kind"]), Stated(pair, edge["measurement"], information, edge["offset"])


def graph(history: History, readout: Readout) -> Graph:
    active, edges = readout.graph(), _Edges(history, readout)
    assert active.offsets is not None and active.overrides is not None
    folded = edges.folded
    information = edges.merged(from_upper_triangle(folded["information"]), active.information)
    for row, matrix in history.invalid.items():
        information[row] = matrix
    ids, poses, *_ = _poses(history, readout)
    return replace(
        active,
        pairs=edges.merged(folded["pair"], active.pairs),
        measurements=edges.merged(folded["measurement"], active.measurements),
        information=information,
        kinds=edges.merged(folded["kind"], active.kinds),
        vertex_ids=ids,
        vertex_poses=poses,
        offsets=edges.merged(folded["offset"], active.offsets),
        overrides=edges.merged(overrides_of(folded["reason"]), active.overrides),
    )


def covariance(
    history: History, store: Store, pose_ids: Sequence[int], rows: list[int], solved: np.ndarray
) -> np.ndarray:
    """The joint marginal of some poses, given that of these rows: their own, or their anchors'."""
    dof = store.solver.dof
    transfer, unsolved = np.eye(len(solved)), np.zeros_like(solved)
    for place, (pose_id, row) in enumerate(zip(pose_ids, rows)):
        own = slice(dof * place, dof * place + dof)
        if pose_id in history.retired:
            transfer[own, own] = arrays.adjoint(arrays.inverse(history.anchor(pose_id)[1]))
        variances = history.unsolved_variances(pose_id, store.tracks["robot"][row])
        same = [other == pose_id for other in pose_ids]
        unsolved[own] = np.kron(same, np.diag(variances[store.parts]))
    return transfer @ solved @ transfer.T + unsolved


def relative_covariance(
    history: History, store: Store, pose_ids: Sequence[int], rows: list[int], solved: np.ndarray
) -> np.ndarray:
    """Of the second pose as seen from the first, given that of their rows in the solver."""
    solver, tracks = store.solver, store.tracks[rows]
    retired = [pose_id in history.retired for pose_id in pose_ids]
    one_stretch = np.ptp(tracks["depth"]) <= NEARBY and not np.ptp(solver.poses["segment"][rows])
    if pose_ids[0] == pose_ids[1] or (one_stretch and not any(retired)):
        return solved
    offsets = [
        history.anchor(pose_id)[1] if gone else arrays.identity(solver.dimension)
        for pose_id, gone in zip(pose_ids, retired)
    ]
    first, second = arrays.compose(
        np.array([solver.estimate(row) for row in rows]), np.array(offsets)
    )
    own = [
        np.diag(history.unsolved_variances(pose_id, robot)[store.parts])
        for pose_id, robot in zip(pose_ids, tracks["robot"])
    ]
    return (
        carried(solved, arrays.inverse(offsets[1]))
        + carried(own[0], arrays.between(second, first))
        + own[1]
    )


def health(history: History, readout: Readout) -> Health:
    active, (accepted, _, rejected, invalid) = readout.health(), history.statuses.tolist()
    return replace(
        active,
        poses=active.poses + len(history.retired),
        edges=active.edges - history.shift,
        accepted=active.accepted + accepted - int((history.kept_rows == SUMMARY).sum()),
        rejected=active.rejected + rejected,
        invalid=active.invalid + invalid,
        slipped=active.slipped + history.slips,
    )


def events(history: History, readout: Readout) -> list[Event]:
    """Edges that were folded before they were told of come first."""
    edges, start, found = history.edges.rows, history.first_untold, []
    history.first_untold = len(edges)
    for row in (start + np.flatnonzero(edges["told"][start:] != edges["status"][start:])).tolist():
        edge = {name: edges[row][name].tolist() for name in edges.dtype.names or ()}
        other = edges["pair"][edge["other"]] if edge["other"] >= 0 else None
        previous = None if edge["told"] == UNTESTED else STATUS_NAMES[edge["told"]]
        (i, j), status = edge["pair"], STATUS_NAMES[edge["status"]]
        verdict = status, previous, edge["weight"], edge["stated_chi2"], word(edge, other)
        found.append(Event(row, i, j, Kind(edge["kind"]), *verdict))
        edges["told"][row] = edge["status"]
    active = readout.events()
    rows = history.rows(readout.store) if active else ()
    return found + [replace(event, row=int(rows[event.row])) for event in active]


def told(history: History, readout: Readout) -> np.ndarray:
    """For each edge, the status in its last event."""
    return _Edges(history, readout).merged(
        history.edges.rows["told"], readout.store.verdicts["told"]
    )


def mark_told(history: History, readout: Readout, statuses: np.ndarray) -> None:
    edges, rows = history.edges.rows, history.rows(readout.store)
    edges["told"] = np.where(edges["folded"], statuses[: len(edges)], edges["status"])
    history.first_untold = 0
    readout.store.annotate(np.flatnonzero(rows != SUMMARY), told=statuses[rows[rows != SUMMARY]])
