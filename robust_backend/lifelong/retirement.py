"""One retirement: poses and their edges move to the history, and a smaller store carries on."""

from __future__ import annotations

from array import array

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.geometry.conventions import to_upper_triangle
from robust_backend.graph import Graph
from robust_backend.lifelong import coverage, summaries
from robust_backend.lifelong.coverage import Retirement
from robust_backend.lifelong.history import SUMMARY, History
from robust_backend.result import Result
from robust_backend.robust import frames, methods
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.readout import Readout, Stated
from robust_backend.robust.reasons import FIELDS, Reasons
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store.retention import retained
from robust_backend.robust.store.tables import CLOSURE, INVALID, ODOMETRY, REJECTED


def retire(history: History, schedule: Schedule, readout: Readout) -> tuple[Schedule, Readout]:
    """Returns the schedule and the readout of the new store, or these if no pose can go."""
    store, ids = readout.store, np.array(readout.ids, np.uint64)
    result, fit = readout.result(False, schedule.rivals), MapFit(store, readout.ids)
    permanent = np.zeros(len(ids), bool)
    permanent[: len(history.permanent)] = history.permanent
    named = np.array([pose for doubt in result.doubt_details for pose in doubt.ids], np.uint64)
    doubted = np.flatnonzero(np.isin(ids, named))
    chosen = coverage.choose(fit, permanent, doubted[doubted > 0])
    if len(chosen.rows) < len(ids) // 16:
        return schedule, readout

    history.inherited = _inherited(history, readout, fit, permanent)
    summary = summaries.summarise(fit, chosen, permanent)
    anchors, rows = np.arange(len(ids)), history.rows(store)
    anchors[chosen.rows] = chosen.anchors
    stays = anchors == np.arange(len(ids))
    kept = _edges_that_stay(fit, result, stays, permanent, rows)
    new = retained(store, anchors, np.flatnonzero(kept), summary)
    frames.regroup(new)
    methods.reweight(new, 1e-3, 10)

    graph, successor = readout.graph(), Readout(new, readout.dimension)
    successor.ids = array("Q", ids[stays].tobytes())
    for place, row in enumerate(np.flatnonzero(kept).tolist()):
        if row in readout.stated or not stays[fit.early[row]]:
            successor.stated[place] = _stated(graph, row)
    permanent[chosen.anchors] = permanent[summary.ends[:, 0]] = True
    permanent[summary.ends[~summary.carries, 1]] = True
    _record_poses(history, readout, chosen)
    _record_edges(history, readout, result, graph, ~kept & (rows != SUMMARY))
    history.kept_rows = np.r_[rows[kept], np.full(len(summary.ends), SUMMARY)]
    history.tie_variances = np.median(chosen.variances, axis=0)
    history.shift = len(history.kept_rows) - len(history.edges)
    history.permanent = permanent[stays]
    history.slips += len(store.slips) - len(new.slips)
    return schedule.successor(new), successor


def _inherited(
    history: History, readout: Readout, fit: MapFit, permanent: np.ndarray
) -> np.ndarray:
    """By robot, the mean variances of the retired poses that its closures have named.

    Neighbouring ones share most of their error, so it does not average out as the solver assumes.
    Each pass smooths it by its own odometry, so over many it grows as by diffusion.
    """
    rows = fit.long_inliers
    rows = rows[
        (fit.kinds[rows] == CLOSURE) & permanent[fit.early[rows]] & ~permanent[fit.late[rows]]
    ]
    variances = np.zeros((len(rows), 2))
    for place, row in enumerate(rows.tolist()):
        for pose_id in readout.stated[row].pair if row in readout.stated else ():
            if pose_id in history.retired:
                pose = history.poses.rows[history.retired[pose_id]]
                variances[place] += np.hypot(pose["variances"], pose["inherited"])
    inherited, robots = history.inherited.copy(), fit.store.robots(rows)
    for robot in np.unique(robots):
        inherited[robot] = variances[robots == robot].mean(0)
    return inherited


def _edges_that_stay(
    fit: MapFit, result: Result, stays: np.ndarray, permanent: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Those of the poses that stay, less settled exclusions and summaries that are renewed."""
    status = fit.verdicts["status"]
    kept = stays[fit.late] & (status != INVALID) & ~((status == REJECTED) & permanent[fit.late])
    kept[[doubt.row for doubt in result.doubt_details if doubt.row is not None]] = True
    queued, steps = fit.store.queued(), fit.store.solver.poses["parent_edge"]
    kept[queued[rows[queued] == SUMMARY]] = False
    kept[steps[(steps >= 0) & ~stays[fit.store.solver.parents()]]] = False
    return kept


def _stated(graph: Graph, row: int) -> Stated:
    assert graph.offsets is not None
    columns = graph.measurements, graph.information, graph.offsets
    return Stated(tuple(graph.pairs[row].tolist()), *(column[row].copy() for column in columns))


def _record_poses(history: History, readout: Readout, chosen: Retirement) -> None:
    store, rows = readout.store, chosen.rows
    serials, points = history.serials(store), store.solver.estimates()
    history.poses.grow(serials[-1] + 1)
    poses, ids = history.poses.rows, np.array(readout.ids, np.uint64)
    poses["id"][serials], poses["reckoned"][serials] = ids, store.tracks["reckoned"]
    poses["anchor"][serials], poses["segment"][serials] = serials, store.solver.poses["segment"]
    poses["offset"][serials] = arrays.identity(store.solver.dimension)
    poses["inherited"][serials] = history.inherited[store.tracks["robot"]]
    poses["anchor"][serials[rows]] = serials[chosen.anchors]
    poses["offset"][serials[rows]] = arrays.between(points[chosen.anchors], points[rows])
    poses["variances"][serials[rows]] = chosen.variances
    history.retired.update(zip(ids[rows].tolist(), serials[rows].tolist()))
    history.kept_serials = np.delete(serials, rows)


def _record_edges(
    history: History, readout: Readout, result: Result, graph: Graph, leaves: np.ndarray
) -> None:
    assert isinstance(result.reasons, Reasons) and graph.offsets is not None
    every, findings = history.rows(readout.store), result.reasons.findings
    history.edges.grow(len(history.edges) + len(every) - len(history.kept_rows))
    edges, rows, information = history.edges.rows, every[leaves], graph.information[leaves]
    columns = {name: findings[name] for name in FIELDS} | {
        "pair": graph.pairs,
        "measurement": graph.measurements,
        "offset": graph.offsets,
        "weight": result.weights,
        "stated_chi2": result.chi2,
        "status": result.status_codes,
        "told": readout.store.verdicts["told"],
        "other": np.where(findings["other"] >= 0, every[findings["other"]], -1),
        "folded": leaves,
    }
    for name, column in columns.items():
        edges[name][rows] = column[leaves]
    edges["information"][rows] = to_upper_triangle(information)
    invalid = result.status_codes[leaves] == INVALID
    history.invalid.update(zip(rows[invalid].tolist(), information[invalid]))
    counted = result.status_codes[leaves & (result.kinds != ODOMETRY)]
    history.statuses += np.bincount(counted, minlength=len(history.statuses))
    history.first_untold = rows.min(initial=history.first_untold)
