"""Giving an edge that is in the tables new values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.geometry import arrays, group
from robust_backend.robust.store.checks import SOUND, check
from robust_backend.robust.store.insertion import apply_model, count_member, describe, note_axes
from robust_backend.robust.store.route import count_step, extend_spread, is_move
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ODOMETRY, STATIONARY, Reason, Tables, for_numba
from robust_backend.solver import incremental
from robust_backend.solver.jit import entry, fixed, fixed_row, store, wide
from robust_backend.solver.solver import roots_of
from robust_backend.solver.substitution import parent_of
from robust_backend.solver.tables import NONE


class Checked(NamedTuple):
    """The store's incoming edge in the tables' form, as one row of each."""

    edge: np.ndarray
    verdict: np.ndarray
    fault: int


def checked(into: Store, kind: int, creates: bool) -> Checked:
    """Check the incoming edge, and change nothing. One that `creates` a pose needs full rank."""
    edge, verdict = np.zeros(1, into.solver.edges.dtype), np.zeros(1, into.verdicts.dtype)
    edge["target"], verdict["kind"], verdict["family"] = 1, kind, kind
    fault = _check(into.tables, edge, for_numba(verdict))
    repaired = verdict["reason"][0] == Reason.REPAIRED
    if fault == SOUND and (repaired or (creates and not edge["whitener"][0].diagonal().all())):
        fault = Reason.INDEFINITE
    return Checked(edge, verdict, fault)


def overwrite(into: Store, row: int, new: Checked) -> None:
    """Its verdict and weight stay."""
    _overwrite(into.tables, row, new.edge, for_numba(new.verdict))


def descendants(of: Store, pose: int) -> np.ndarray:
    """A pose, and all that are dead-reckoned from it. A summary carries a whole segment on."""
    solver = of.solver
    later, parents = solver.poses[pose:], solver.parents(pose) - pose
    summarised = of.verdicts["reason"][later["parent_edge"]] == Reason.SUMMARY
    parents[summarised & (later["segment"] == later["segment"][0])] = 0
    roots = roots_of(np.where(parents < 0, np.arange(len(parents)), parents))
    return pose + np.flatnonzero(roots == 0)


def step_of(into: Store, row: int, measurement: np.ndarray) -> np.ndarray:
    """The pose that an edge created, as seen from its parent."""
    edge = into.solver.edges[row]
    return measurement if edge["target"] > edge["source"] else arrays.inverse(measurement)


def step_change(parent: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The rigid motion of all poses beyond a step that changes."""
    old, new = (group.compose(parent.tolist(), step.tolist()) for step in (before, after))
    return np.array(group.compose(new, group.inverse(old)))


def move_reckoning(into: Store, poses: np.ndarray, motion: np.ndarray) -> None:
    into.tracks["reckoned"][poses] = arrays.compose(motion, into.tracks["reckoned"][poses])


def reckon_again(into: Store, row: int, stated: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Mend the tracks of an edge's descendants, as it `stated` otherwise. Returns their motion."""
    tracks, edge = into.tracks, into.solver.edges[row]
    steps = [step_of(into, row, each) for each in (stated, into.verdicts["stated"][row])]
    motion = step_change(tracks["reckoned"][min(edge["source"], edge["target"])], *steps)
    move_reckoning(into, poses, motion)
    length, angle = np.diff(into.lengths(arrays.log(np.array(steps))), axis=0)[0]
    tracks["travel"][poses] += length
    tracks["advance"][poses] += length if edge["target"] > edge["source"] else -length
    tracks["turned"][poses] += angle
    return motion


def measure_route(into: Store) -> None:
    """Make the sums over the route afresh."""
    sums = ("moves", "travel", "moment", "second_moment", "up", "last_step", "scatter")
    into.set_counters(**dict.fromkeys(sums, 0))
    _measure_route(into.tables)


@entry
def _check(tables: Tables, edges: np.ndarray, verdicts: np.ndarray) -> int:
    return check(edges[0], verdicts[0], tables.scratch[0])


@entry
def _overwrite(tables: Tables, row: int, edges: np.ndarray, verdicts: np.ndarray) -> None:
    state, totals = tables.state, tables.totals[0]
    edge, verdict, new = state.edges[row], tables.verdicts[row], verdicts[0]
    count_member(edge, verdict, totals, wide(-1))
    store(edge.measurement, fixed(edges[0].measurement))
    store(edge.arm, fixed(edges[0].arm))
    store(verdict.stated, fixed(new.stated))
    store(verdict.scale, (1.0, 1.0))
    for k in range(len(edge.error)):
        store(edge.whitener[k], fixed_row(edges[0].whitener, k))
        verdict.measured[k] = new.measured[k]
    verdict.rank, verdict.family = new.rank, new.family
    verdict.novelty = verdict.inflation = 1.0
    verdict.exact = verdict.copy = verdict.confirmed = False
    note_axes(edge, verdict, totals)
    later = wide(max(edge.source, edge.target))
    if state.poses[later].parent_edge == row:
        verdict.family -= verdict.kind - ODOMETRY
        length, angle = group.lengths(group.log(fixed(edge.measurement)))
        if verdict.family == ODOMETRY and not is_move(length, angle, totals):
            verdict.family += STATIONARY
        if verdict.reason <= Reason.REPAIRED.value:
            verdict.reason = new.reason
        tables.tracks[later].family = verdict.family
        apply_model(edge, verdict, wide(tables.tracks[later].robot), tables.model[0])
    else:
        describe(tables, row)
        later = state.workspace[0].poses - 1
    count_member(edge, verdict, totals, wide(1))
    incremental.mark_changed(state, row, later)
    totals.dirty = True


@entry
def _measure_route(tables: Tables) -> None:
    state, totals = tables.state, tables.totals[0]
    poses, workspace = state.poses, state.workspace[0]
    for index in range(workspace.poses):
        pose = poses[index]
        if pose.parent_edge != NONE:
            _, step = parent_of(state.edges[pose.parent_edge], index)
            length, _ = group.lengths(group.log(step))
            count_step(step, totals)
            extend_spread(pose, poses[state.segments[pose.segment].root], length, totals)
    workspace.unit = max(totals.mean_step, 1.0)
