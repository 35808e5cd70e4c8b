"""A better measurement for an edge, and the verdicts that must then be made again."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import frames
from robust_backend.robust.overrides import drop_slip
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store import overwriting
from robust_backend.robust.store.overwriting import Checked
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, INVALID, ODOMETRY, UNTESTED, Reason

_BEYOND_REVIEW = Reason.TRUSTED, Reason.VETOED, Reason.SUMMARY, Reason.ONLY_LINK


def creates_pose(store: Store, row: int) -> bool:
    edge = store.solver.edges[row]
    return bool(store.solver.poses["parent_edge"][max(edge["source"], edge["target"])] == row)


def replace(schedule: Schedule, row: int, new: Checked) -> np.ndarray | None:
    """The edge must be valid and judged. Returns the motion of the dead reckoning beyond it."""
    store = schedule.store
    if creates_pose(store, row):
        return _replace_step(schedule, row, new)
    status = store.verdicts["status"][row]
    drop_slip(schedule, row)
    overwriting.overwrite(store, row, new)
    joins = store.verdicts["kind"][row] == ODOMETRY  # two segments, so it is never excluded
    if joins:
        schedule.solve()
    _retest(schedule, store.open_rows(accepted=False) if joins else np.array([row]))
    if joins or store.verdicts["status"][row] != status:
        schedule.reviewer.request()
    if store.verdicts["status"][row] == store.verdicts["told"][row]:
        store.annotate([row], told=UNTESTED)  # so that an event gives the new verdict
    return None


def _replace_step(schedule: Schedule, row: int, new: Checked) -> np.ndarray:
    store, solver = schedule.store, schedule.store.solver
    slipped = drop_slip(schedule, row)
    old, stated = solver.edges[[row]][0], store.verdicts["stated"][row].copy()
    parent, child = sorted((int(old["source"]), int(old["target"])))
    poses = overwriting.descendants(store, child)
    newest = store.tracks["reckoned"][poses[-1], : solver.dimension].copy()
    overwriting.overwrite(store, row, new)
    motion = overwriting.reckon_again(store, row, stated, poses)
    across = _across(store, row, poses)
    if not solver.edges["weight"][across].any():  # then those poses follow the step exactly
        measurements = old["measurement"], solver.edges["measurement"][row]
        steps = (overwriting.step_of(store, row, each) for each in measurements)
        solver.move_rows(poses, overwriting.step_change(solver.poses["point"][parent], *steps))
    schedule.solve()
    shift = np.linalg.norm(store.tracks["reckoned"][poses[-1], : solver.dimension] - newest)
    significant = slipped or _is_significant(store, old, solver.edges[row])
    if significant and shift > store.mean_step / 2 and not store.totals["retired"]:
        overwriting.measure_route(store)
    if significant and len(across):
        verdicts = store.verdicts[across]
        doubted = (verdicts["status"] != ACCEPTED) | verdicts["confirmed"] | verdicts["copy"]
        doubted |= _strains_map(store, row, old)
        store.annotate(across[doubted], confirmed=False, copy=False)
        schedule.reviewer.request()
        _retest(schedule, across[doubted])
    return motion


def _across(store: Store, row: int, poses: np.ndarray) -> np.ndarray:
    """The other edges with one end among the poses that this one leads to. All came after it."""
    edges = store.solver.edges[row + 1 :]
    sources, targets = (np.isin(edges[end], poses) for end in frames.ENDS)
    valid = store.verdicts["status"][row + 1 :] != INVALID
    return row + 1 + np.flatnonzero((sources != targets) & valid)


def _is_significant(store: Store, old: np.void, new: np.void) -> bool:
    """Does a step differ by more than either version's noise, or have quite another noise?"""
    change = arrays.log(arrays.between(old["measurement"], new["measurement"]))
    chi2 = max(np.sum((edge["whitener"] @ change) ** 2) for edge in (old, new))
    ratios = new["whitener"].diagonal() / old["whitener"].diagonal()
    return bool(chi2 > store.model["gate_limits"][len(change)] or (abs(np.log2(ratios)) > 1).any())


def _strains_map(store: Store, row: int, old: np.void) -> bool:
    """Has the change of a step raised the cost of the map by more than noise explains?"""
    new = store.solver.edges[row]
    change = arrays.log(arrays.between(new["measurement"], old["measurement"]))
    rise = (new["whitener"] @ change) @ (
        new["whitener"] @ store.solver.residuals(np.array([row]))[0]
    )
    return bool(rise > store.model["gate_limits"][len(change)])


def _retest(schedule: Schedule, rows: np.ndarray) -> None:
    """Take edges out of the map, and put them before the gate as if they were new."""
    store, verdicts = schedule.store, schedule.store.verdicts[rows]
    rows = rows[~np.isin(verdicts["reason"], _BEYOND_REVIEW) & (verdicts["kind"] != ODOMETRY)]
    if len(rows):
        store.annotate(rows, fixed=False)
        store.set_verdicts(rows, UNTESTED, Reason.NOT_JUDGED)
        frames.regroup(store)
        schedule.solve()
        store.requeue(rows)
    schedule.update()
